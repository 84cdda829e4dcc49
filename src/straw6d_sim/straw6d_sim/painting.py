"""What procedural textures share. Colours are sRGB floats from 0 to 255."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from fruit_core.arrays import Array
from fruit_core.meshes import Mesh


def noise(rng: Generator, shape: tuple[int, ...], cells: int | tuple[int, int]) -> Array:
    """Smooth noise of about unit spread, with `cells` blobs down and across."""
    coarse = rng.standard_normal((cells, cells) if isinstance(cells, int) else cells, dtype=np.float32)
    return cv2.resize(coarse, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC)


def mix(under: ArrayLike, over: ArrayLike, share: ArrayLike) -> Array:
    under, over = np.asarray(under, np.float32), np.asarray(over, np.float32)
    return under + (over - under) * np.clip(share, 0, 1).astype(np.float32)[..., None]


def between(rng: Generator, *colours: tuple[int, int, int]) -> Array:
    """A colour near a random point on the path through `colours`."""
    place = rng.uniform(0, len(colours) - 1)
    colour = [np.interp(place, range(len(colours)), channel) for channel in zip(*colours, strict=True)]
    return (colour * rng.normal(1, 0.035, 3)).astype(np.float32)


def to_bytes(image: Array) -> Array:
    return image.clip(0, 255).astype(np.uint8)


def normal_map(height: Array) -> Array:
    """The tangent-space normal map of a height field measured in pixels."""
    down, across = np.gradient(height)
    length = np.sqrt(1 + down**2 + across**2)
    return to_bytes(np.stack([-across / length, down / length, 1 / length], axis=-1) * 127.5 + 127.5)


class Atlas:
    """Equal tiles stacked in one image, so that many meshes share one material."""

    def __init__(self, tiles: Sequence[Array]) -> None:
        self.image, self._count = to_bytes(np.concatenate(tiles)), len(tiles)

    def wrap(self, mesh: Mesh, tile: int) -> Mesh:
        # The margin keeps filtering from reaching the next tile.
        return replace(mesh, uv=(mesh.uv * (1, 0.96) + (0, tile + 0.02)) / (1, self._count))
