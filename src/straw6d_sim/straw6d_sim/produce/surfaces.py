"""What tables, walls and household things are made of."""

import string
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from fruit_core.arrays import Array
from fruit_core.images import read_rgb, resize
from straw6d_sim.painting import between, mix, noise, to_bytes
from straw6d_sim.scene import Material


class Surfaces:
    """Each method paints a new material, `side` texels square."""

    def __init__(self, rng: Generator, photos: Sequence[Path]) -> None:
        self._rng, self._photos = rng, photos

    def any(self, side: int = 384) -> Material:
        makers: list[Callable[[int], Material]] = [self.steel, self.tiles, self.printed, self.wood]
        makers += [self.wood, self.stone, self.cloth, self.plain, self.photo] * 2
        return makers[self._rng.integers(len(makers))](side)

    def colour(self) -> Array:
        """White, dark or grey more often than bright."""
        rng = self._rng
        grey = rng.choice([rng.uniform(205, 245), rng.uniform(15, 60), rng.uniform(60, 205)], p=[0.45, 0.2, 0.35])
        return mix(np.full(3, grey), rng.uniform(10, 245, 3), rng.choice([0.04, 0.25, 1], p=[0.5, 0.25, 0.25]))

    def plain(self, side: int = 32) -> Material:
        return self._shaded(self.colour(), 0.012 * noise(self._rng, (32, 32), 4), (0.15, 0.8))

    def wood(self, side: int = 256) -> Material:
        rng, shape = self._rng, (side, side)
        colour = between(rng, (58, 36, 24), (128, 78, 42), (186, 134, 80), (222, 192, 146), (160, 150, 138))
        figure = np.sin(np.linspace(0, rng.uniform(40, 160), side, dtype=np.float32) + 3 * noise(rng, shape, (3, 7)))
        grain = 0.5 * figure + 0.6 * noise(rng, shape, (8, side // 2)) + 0.6 * noise(rng, shape, (3, 14))
        if rng.random() < 0.5:
            plank = side // int(rng.integers(3, 9))
            grain += rng.normal(0, 0.9, side)[np.arange(side) // plank] - 5 * (np.arange(side) % plank == 0)
        return self._shaded(colour, rng.uniform(0.04, 0.13) * grain, (0.28, 0.75))

    def cardboard(self, side: int = 128) -> Material:
        colour = between(self._rng, (150, 112, 72), (196, 162, 116))
        return self._shaded(colour, 0.025 * noise(self._rng, (side, side), (4, 50)), (0.7, 0.9))

    def stone(self, side: int = 256) -> Material:
        rng, shape = self._rng, (side, side)
        cloud = noise(rng, shape, 4) + 0.4 * noise(rng, shape, 14) + 0.15 * noise(rng, shape, 50)
        veins, speckle = np.exp(-abs(cloud) * rng.uniform(3, 14)), noise(rng, shape, int(rng.integers(70, side)))
        pattern = 0.04 * cloud - rng.uniform(0, 0.35) * veins + rng.choice([0.02, 0.08, 0.25]) * speckle
        return self._shaded(
            mix(np.full(3, rng.uniform(30, 235)), (190, 165, 135), rng.random() / 2), pattern, (0.15, 0.7)
        )

    def cloth(self, side: int = 256) -> Material:
        rng, shape = self._rng, (side, side)
        stripes = (np.arange(side) * rng.integers(3, 24) / side % 1 < rng.uniform(0.1, 0.5)) * rng.choice([0, 0.5, 0.5])
        image = mix(self.colour(), self.colour() * rng.uniform(0.3, 1, 3), stripes + stripes[:, None] * rng.integers(2))
        if rng.random() < 0.25:
            image = mix(image, rng.uniform(0, 255, 3), 4 * noise(rng, shape, int(rng.integers(10, 40))) - 4)
        return self._shaded(image, 0.04 * noise(rng, shape, side) + 0.05 * noise(rng, shape, (3, 9)), (0.85, 1))

    def wicker(self, side: int = 256) -> Material:
        turns = np.linspace(0, 2 * np.pi, side, dtype=np.float32)
        weave = np.sin(18 * turns) * np.sign(np.sin(22 * turns))[:, None] + 1.5 * abs(np.sin(22 * turns))[:, None]
        return self._shaded(between(self._rng, (96, 60, 32), (196, 156, 98)), 0.22 * (weave - 1), (0.5, 0.7))

    def steel(self, side: int = 256) -> Material:
        rng, shape = self._rng, (side, side)
        brushed = 0.03 * noise(rng, shape, (3, side)) + 0.1 * noise(rng, shape, (2, 5))
        return self._shaded(np.full(3, rng.uniform(110, 190)) * (0.98, 1, 1.03), brushed, (0.18, 0.35))

    def tiles(self, side: int = 256) -> Material:
        rng = self._rng
        joints = np.arange(side) % (side // rng.choice([2, 4, 8, 16])) < 2
        pattern = 0.03 * noise(rng, (side, side), 12) + rng.uniform(-0.5, 0.2) * (joints | joints[:, None])
        return self._shaded(self.colour(), pattern, (0.15, 0.6))

    def printed(self, side: int = 128) -> Material:
        """Packaging, or a page."""
        rng = self._rng
        image = np.full((side, side, 3), to_bytes(self.colour()))
        for corner, other in rng.integers(0, side, (rng.integers(1, 5), 2, 2)).tolist():
            cv2.rectangle(image, corner, other, rng.uniform(0, 255, 3).tolist(), -1)
        ink = rng.uniform(0, 200, 3).tolist()
        for corner in rng.integers(0, side, (rng.integers(3, 14), 2)).tolist():
            word = "".join(rng.choice(list(string.ascii_letters + string.digits), 7))
            cv2.putText(image, word, corner, 0, rng.uniform(0.3, 1.1), ink, int(rng.integers(1, 3)), cv2.LINE_AA)
        return Material(image, rng.uniform(0.25, 0.7))

    def photo(self, side: int = 512) -> Material:
        """One of the user's, or stone if there are none."""
        if not self._photos:
            return self.stone(side)
        return Material(_read_photo(self._photos[int(self._rng.integers(len(self._photos)))]), 0.85)

    def greenery(self, side: int = 384) -> Material:
        """Distant leaves with sky between them."""
        rng, shape = self._rng, (side, side)
        leaves = 0.3 * noise(rng, shape, 110) + 0.25 * noise(rng, shape, 40) + 0.2 * noise(rng, shape, 8)
        green = between(rng, (36, 66, 34), (84, 126, 56), (146, 180, 100)) * np.exp(leaves)[..., None]
        gaps = 3 * (noise(rng, shape, 5) + 0.7 * noise(rng, shape, 60) - rng.uniform(0, 2.5))
        return Material(to_bytes(mix(green, between(rng, (160, 196, 240), (252, 252, 255)), gaps)), 0.9)

    def _shaded(self, colour: Array, change: Array, roughness: tuple[float, float]) -> Material:
        planes = [to_bytes(colour[..., channel].astype(np.float32) * (1 + change)) for channel in range(3)]
        return Material(cv2.merge(planes), self._rng.uniform(*roughness))


@lru_cache(128)
def _read_photo(path: Path) -> Array:
    return resize(read_rgb(path), 512, 512)
