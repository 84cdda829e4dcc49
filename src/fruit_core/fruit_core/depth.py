"""Depth images, and their registration to another camera."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fruit_core.arrays import Array
from fruit_core.camera import Camera
from fruit_core.errors import InputError
from fruit_core.transforms import apply

_REGISTERED_FROM_POINTS = 100_000


@dataclass(frozen=True)
class DepthImage:
    metres: Array
    """Along z, and zero where there is none."""
    camera: Camera

    def __post_init__(self) -> None:
        size = self.camera.height, self.camera.width
        if self.metres.shape != size or self.metres.dtype not in (np.float32, np.float64):
            found = f"{self.metres.dtype} of shape {self.metres.shape}"
            raise InputError(f"depth must be float metres of its camera's shape {size}, not {found}")

    def points(self, step: int = 1) -> Array:
        """The points (n, 3) behind every `step`-th pixel that has depth, row by row."""
        metres = self.metres[::step, ::step].ravel()
        seen = np.flatnonzero(metres)
        return _pixel_rays(self.camera, step).take(seen, axis=0) * metres[seen, None]

    def at(self, points: Array) -> Array:
        """The depth seen in the direction of points (..., 3); zero outside the image."""
        x, y = np.moveaxis(np.rint(self.camera.project(points)).clip(-1, 2**30).astype(int), -1, 0)
        inside = (x >= 0) & (x < self.camera.width) & (y >= 0) & (y < self.camera.height)
        return np.where(inside, readings(self.metres[y * inside, x * inside]), 0)

    def registered(self, T_other_depth: Array) -> "DepthImage":
        """As an ideal pinhole at another optical frame would see it. The nearest surface wins each pixel."""
        step = int(np.ceil(np.sqrt(self.metres.size / _REGISTERED_FROM_POINTS)))
        # Pixels a little larger than the spacing of the points leave no gaps.
        pinhole = Camera.centred(self.camera.width // step, self.camera.height // step, 0.8 * self.camera.fx / step)
        points = apply(T_other_depth.astype(np.float32), self.points(step))
        points = points.compress(points[:, 2] > 1e-3, axis=0)
        x, y = np.rint(pinhole.project(points)).astype(int).T
        inside = (x >= 0) & (x < pinhole.width) & (y >= 0) & (y < pinhole.height)
        nearest = np.full(pinhole.height * pinhole.width, np.inf, points.dtype)
        np.minimum.at(nearest, (y * pinhole.width + x)[inside], points[:, 2][inside])
        return DepthImage(np.where(np.isfinite(nearest), nearest, 0).reshape(pinhole.height, -1), pinhole)


def readings(metres: Array) -> Array:
    """With zero for the NaN, infinities and negative numbers by which some cameras mean none."""
    return np.where(np.isfinite(metres) & (metres > 0), metres, 0).astype(np.float32)


@lru_cache(4)
def _pixel_rays(camera: Camera, step: int) -> Array:
    pixels = np.stack(np.meshgrid(np.arange(0, camera.width, step), np.arange(0, camera.height, step)), axis=-1)
    return camera.rays(pixels.reshape(-1, 2)).astype(np.float32)
