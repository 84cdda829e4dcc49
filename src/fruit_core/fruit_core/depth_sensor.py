"""The faults of a real depth camera, put on a perfect depth image."""

import cv2
import numpy as np
from numpy.random import Generator

from fruit_core.arrays import Array
from fruit_core.camera import Camera
from fruit_core.transforms import apply, unit

_NOISE, _EDGE_STEP = 0.002, 0.02
_HOLES, _HOLES_AT_EDGES = 0.01, 0.3
_WIDE_PIXELS_A_RADIAN, _WIDE_RANGE = 512 / np.radians(120), (0.25, 2.88)
_PATCH_WAVELENGTHS, _PATCH_STEP = (0.08, 0.3), 3


def sensed(rng: Generator, metres: Array) -> Array:
    """With 2 mm of noise, holes, and flying pixels between near and far surfaces."""
    edges = cv2.morphologyEx(metres, cv2.MORPH_GRADIENT, np.ones((3, 3))) > _EDGE_STEP
    smeared = np.where(edges, cv2.blur(metres, (3, 3)), metres)
    lost = (metres == 0) | (rng.random(metres.shape, np.float32) < np.where(edges, _HOLES_AT_EDGES, _HOLES))
    return np.where(lost, 0, smeared + _NOISE * rng.standard_normal(metres.shape, np.float32))


def sensed_wide(rng: Generator | None, metres: Array, camera: Camera) -> Array:
    """As a Femto Bolt's wide mode gives it, aligned to the colour `camera`. With no `rng` it has no noise."""
    scale = min(_WIDE_PIXELS_A_RADIAN / camera.fx, 1)
    coarse = cv2.resize(metres, None, fx=scale, fy=scale, interpolation=cv2.INTER_NEAREST_EXACT)
    coarse = sensed(rng, coarse) if rng else coarse
    coarse = np.where((coarse >= _WIDE_RANGE[0]) & (coarse <= _WIDE_RANGE[1]), coarse, 0)
    return cv2.resize(coarse, metres.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)


class Sunlight:
    """Patches of sun that blind a depth camera. They lie on the scene, so looking again does not shift them."""

    def __init__(self, rng: Generator, share: float) -> None:
        self._share = share
        self._waves = unit(rng.normal(size=(12, 3))).T * 2 * np.pi / rng.uniform(*_PATCH_WAVELENGTHS, 12)
        self._phases = rng.uniform(0, 2 * np.pi, 12)

    def blinded(self, sensed_metres: Array, true_metres: Array, camera: Camera, T_world_camera: Array) -> Array:
        """`sensed_metres` without the brightest share of its readings."""
        if not self._share or not sensed_metres.any():
            return sensed_metres
        step = _PATCH_STEP
        depth = true_metres[step // 2 :: step, step // 2 :: step]
        pixels = np.stack(np.meshgrid(*(step * np.arange(n) + step // 2 for n in depth.shape[::-1])), axis=-1)
        points = apply(T_world_camera, camera.rays(pixels) * depth[..., None])
        glare = np.sin((points @ self._waves + self._phases).astype(np.float32)).sum(-1)
        glare = cv2.resize(glare, true_metres.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        return np.where(glare >= np.quantile(glare[sensed_metres > 0], 1 - self._share), 0, sensed_metres)
