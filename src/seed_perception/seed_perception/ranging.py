"""Distance and size from depth: the one scale that RGB leaves open."""

import numpy as np

from fruit_core.arrays import Array
from fruit_core.camera import Camera
from fruit_core.depth import DepthImage
from fruit_core.transforms import unit

RANGE_DOUBT = 0.004
"""Metres."""
_SAMPLES = np.stack(np.meshgrid(*[np.linspace(0.28, 0.72, 5)] * 2), axis=-1).reshape(-1, 2)
_AGREEING_SHARE = 0.7
_PLAUSIBLE_SCALE = 2.0
_SURFACE_HEIGHT = 0.85
"""How far the middle of the visible side stands in front of the centre, in radii."""


def depth_scales(depth: DepthImage, camera: Camera, boxes: Array, T_camera_fruit: Array, size: Array) -> Array:
    """What to multiply each fruit's position and size by; NaN where depth is missing or shows several surfaces."""
    rays = camera.rays(boxes[:, None, :2] + _SAMPLES * (boxes[:, None, 2:] - boxes[:, None, :2]) - 0.5)
    ranges = depth.at(rays) * np.linalg.norm(rays, axis=-1)
    middle = np.median(ranges, axis=1)
    position = T_camera_fruit[:, :3, 3]
    ray_in_fruit = (unit(position)[:, None] @ T_camera_fruit[:, :3, :3])[:, 0]
    radius = 1 / np.linalg.norm(ray_in_fruit / (size / 2), axis=1)
    scale = middle / (np.linalg.norm(position, axis=1) - _SURFACE_HEIGHT * radius)
    agreeing = (abs(ranges - middle[:, None]) < (radius * scale)[:, None]).mean(1)
    trusted = (agreeing >= _AGREEING_SHARE) & (scale > 1 / _PLAUSIBLE_SCALE) & (scale < _PLAUSIBLE_SCALE)
    return np.where(trusted, scale, np.nan)
