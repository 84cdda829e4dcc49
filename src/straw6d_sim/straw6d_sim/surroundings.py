"""What plants stand on and in front of: beds, gutters, ground, backdrop and light."""

import string
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from fruit_core.arrays import Array
from fruit_core.images import read_rgb
from fruit_core.meshes import Mesh
from fruit_core.transforms import unit
from straw6d_sim.painting import between, mix, noise, to_bytes
from straw6d_sim.scene import Light, Material, Part

_SHAPE = (512, 512)
_WHITE, _BLACK = ((205, 208, 214), (244, 244, 240)), ((24, 24, 28), (78, 84, 98))
_SOIL, _GRASS = ((52, 40, 30), (128, 100, 72), (200, 176, 140)), ((50, 86, 36), (128, 168, 70))
_STRAW, _CLAY = ((150, 120, 70), (214, 190, 130)), ((96, 60, 44), (196, 104, 66))
_GREEN_FILM = ((14, 56, 40), (40, 110, 84))


class Surroundings:
    """Makes one scene's scenery. `photos`, if any, dress some of the ground and the backdrop."""

    def __init__(self, rng: Generator, photos: Sequence[Path]) -> None:
        self._rng, self._photos = rng, photos

    def ground(self, height: float, tile: float) -> Part:
        texture = self._photo(0.6, self._earth())
        return Part(_extruded([(-4, height), (4, height)], 8, tile), Material(texture, 0.9))

    def bed(self, length: float, half_width: float) -> Part:
        """A raised bed along x whose top is at z = 0."""
        rng = self._rng
        cover = Material(self.film(), rng.uniform(0.25, 0.6)) if rng.random() < 0.6 else Material(self._earth(), 0.9)
        outline = [(-half_width - 0.12, -0.15), (-half_width, 0), (half_width, 0), (half_width + 0.12, -0.15)]
        return Part(_extruded(outline, length, 0.5), cover)

    def gutter(self, length: float, half_width: float) -> list[Part]:
        """A grow bag along x whose top is at z = 0, on a gutter with posts and pipes."""
        rng, w = self._rng, half_width
        bag, depth = rng.uniform(0.04, 0.12), rng.uniform(0.13, 0.32)
        top = _extruded([(-w, -bag), (-w, -0.015), (0.02 - w, 0), (w, 0), (w, -depth)], length, 0.45)
        side = _extruded([(w, -depth), (-w, -depth), (-w, -bag)], length, 0.45)
        bars = [_bar([x, 0, -1], [x, 0, -depth], 0.015) for x in rng.uniform(-length / 2, length / 2, 3)]
        for y, z in rng.uniform((-w, -0.6), (0.6, -depth), (rng.integers(0, 4), 2)):
            bars.append(_bar([-length, y, z], [length, y, z + rng.normal(0, 0.1)], rng.uniform(0.003, 0.015)))
        metal = np.full((4, 4, 3), rng.uniform(15, 210), np.uint8)
        return [
            Part(top, Material(self.film(), 0.45)),
            Part(side, Material(self.film(), 0.5)),
            Part(Mesh.merged(bars), Material(metal, 0.4)),
        ]

    def table(self) -> Part:
        texture = self._photo(0.35, self._plain() if self._rng.random() < 0.6 else self.film())
        return Part(_extruded([(-4, 0), (4, 0)], 8, 0.6), Material(texture, self._rng.uniform(0.4, 1)))

    def backdrop(self, plain: bool = False) -> Part:
        turn, rise = np.meshgrid(np.linspace(2 * np.pi, 0, 17), np.linspace(-np.pi / 2, np.pi / 2, 9))
        sphere = 4 * np.stack([np.cos(turn) * np.cos(rise), np.sin(turn) * np.cos(rise), np.sin(rise)], axis=-1)
        texture = self._photo(0.5, self._plain() if plain else self._greenhouse())
        return Part(
            Mesh.from_grid(sphere, np.stack([turn * 2.5, -rise * 2.5], -1) / np.pi), Material(texture, glows=True)
        )

    def daylight(self) -> tuple[list[Light], Array]:
        """The sun, a fill light from the viewer's side, and ambient light: from hard sunshine to overcast."""
        rng = self._rng
        sunny, warmth = rng.random(), rng.normal(0, 0.06) * np.array([1, 0, -1.3])
        sun = unit([rng.normal(0, 0.7), rng.normal(0.55, 0.55), -rng.uniform(0.4, 1.2)])
        fill = unit([rng.normal(0, 0.6), 1, rng.normal(-0.5, 0.4)])
        lights = [
            Light(sun, (0.5 + 1.5 * sunny) * (1 + warmth), True),
            Light(fill, rng.uniform(0.25, 1.0) * (1 - 0.5 * sunny) * (1 - warmth), False),
        ]
        return lights, rng.uniform(0.5, 1.0) * (1 - 0.35 * sunny) * (1 - warmth / 2)

    def _photo(self, chance: float, otherwise: Array) -> Array:
        if not self._photos or self._rng.random() > chance:
            return otherwise
        photo = read_rgb(self._photos[int(self._rng.integers(len(self._photos)))])
        return cv2.resize(photo, _SHAPE, interpolation=cv2.INTER_AREA)

    def _colour(self, *families: tuple[tuple[int, int, int], ...]) -> Array:
        return between(self._rng, *families[self._rng.integers(len(families))])

    def _plain(self) -> Array:
        rng = self._rng
        colour = mix(np.full(3, rng.uniform(0, 255)), rng.uniform(0, 255, 3), rng.random() ** 2)
        return to_bytes(colour * (1 + rng.uniform(0, 0.06) * noise(rng, _SHAPE, 4))[..., None])

    def _earth(self) -> Array:
        """Soil, grass or straw."""
        rng = self._rng
        grain = np.sum([noise(rng, _SHAPE, cells) for cells in (6, 24, 90, 256)], axis=0)
        image = to_bytes(self._colour(_SOIL, _SOIL, _GRASS) * (1 + rng.uniform(0.05, 0.16) * grain)[..., None])
        for _ in range(rng.choice([10, 60, 1500])):
            start = rng.uniform(0, _SHAPE[0], 2)
            _stroke(image, start, start + rng.normal(0, 35, 2), self._colour(_STRAW), int(rng.integers(1, 4)))
        return image

    def film(self) -> Array:
        """Plastic, paint or wood, creased and sometimes ribbed or printed."""
        rng = self._rng
        creases = noise(rng, _SHAPE, (5, 60)) * noise(rng, _SHAPE, 5) + noise(rng, _SHAPE, 7)
        colour = self._colour(_WHITE, _WHITE, _WHITE, _BLACK, _BLACK, _CLAY, _GREEN_FILM)
        image = to_bytes(colour + rng.uniform(2, 12) * np.rot90(creases, int(rng.integers(2)))[..., None]).copy()
        if rng.random() < 0.3:
            image[:: rng.integers(6, 40)] //= 2
            image[:, :: rng.choice([9, 14, 512])] //= 2
        ink = rng.uniform(0, 210, 3).tolist()
        for _ in range(rng.choice([0, 0, 8])):
            word = "".join(rng.choice(list(string.ascii_letters), 6))
            cv2.putText(image, word, rng.integers(0, 450, 2).tolist(), 0, rng.uniform(0.6, 2.5), ink, 3, cv2.LINE_AA)
        return image

    def _greenhouse(self) -> Array:
        """Blurred greenery and sky behind a frame of struts."""
        rng = self._rng
        greenery = self._colour(_GRASS) * (1 + 0.2 * noise(rng, _SHAPE, 50) + 0.2 * noise(rng, _SHAPE, 12))[..., None]
        sky = between(rng, (150, 190, 235), (250, 250, 252), (255, 255, 255))
        image = to_bytes(mix(greenery, sky, 2 * noise(rng, _SHAPE, 4) + rng.normal(0.5, 2)))
        for start, end in rng.uniform(-100, 600, (rng.integers(0, 30), 2, 2)):
            _stroke(image, start, end, np.full(3, rng.uniform(50, 220)), int(rng.integers(1, 5)))
        return image


def _stroke(image: Array, start: Array, end: Array, colour: Array, thickness: int) -> None:
    cv2.line(image, start.astype(int).tolist(), end.astype(int).tolist(), colour.tolist(), thickness, cv2.LINE_AA)


def _extruded(outline_yz: Sequence[tuple[float, float]], length: float, tile: float) -> Mesh:
    """Flat strips along x under each edge of an outline, with a texture that repeats every `tile` metres."""
    outline = np.array(outline_yz, float)
    arc = np.r_[0, np.linalg.norm(np.diff(outline, axis=0), axis=1).cumsum()]
    rows = np.arange(len(outline) - 1)[:, None] + (0, 1)
    x = np.array([-length / 2, length / 2])
    points = np.stack(np.broadcast_arrays(x, outline[rows, :1], outline[rows, 1:]), axis=-1)
    return Mesh.from_grid(points, np.stack(np.broadcast_arrays(x, -arc[rows, None]), axis=-1) / tile)


def _bar(start: ArrayLike, end: ArrayLike, radius: float) -> Mesh:
    return Mesh.tube(np.array([start, end], float), radius, sides=6)
