"""What each view shows around one place, through a pinhole aimed at it. Lens distortion ends here."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import cv2
import numpy as np

from fruit_core.arrays import Array
from fruit_core.camera import Camera
from fruit_core.depth import DepthImage, readings
from fruit_core.shots import Shot
from fruit_core.transforms import apply, frame_along, rigid

MARGIN = 0.014
"""Metres of room around the fruit, for the errors of its first position and of the camera's."""
_SIDES = (48, 224)
_POINTS = 600


@dataclass(frozen=True)
class Crops:
    """A row for each view. A crop's own frame is called the view."""

    source: Array
    T_world_view: Array
    T_camera_view: Array
    distance: Array
    """To the place aimed at."""
    half_span: Array
    """The tangent of half the crop's field of view."""
    rgb: Array
    depth: Array
    """Along the view's z. Zero where there is none, and negative beyond the image's edges."""
    points: Array
    """The depth camera's own readings near the fruit, padded with zeros."""
    mask: Array
    """How surely each pixel shows the fruit, from 0 to 255."""

    def __len__(self) -> int:
        return len(self.half_span)

    def __getitem__(self, rows: Array | slice | list[int]) -> "Crops":
        return Crops(*(getattr(self, column.name)[rows] for column in fields(self)))

    @classmethod
    def joined(cls, parts: Sequence["Crops"]) -> "Crops":
        return cls(*(np.concatenate([getattr(part, column.name) for part in parts]) for column in fields(cls)))

    @property
    def side(self) -> int:
        return int(self.rgb.shape[1])

    @property
    def T_view_world(self) -> Array:
        return np.linalg.inv(self.T_world_view)

    def shrunk(self, side: int) -> "Crops":
        def resized(images: Array, method: int) -> Array:
            return np.array([cv2.resize(image, (side, side), interpolation=method) for image in images])

        if side >= self.side:
            return self
        rgb, mask = resized(self.rgb, cv2.INTER_AREA), resized(self.mask, cv2.INTER_AREA)
        depth, points = resized(self.depth, cv2.INTER_NEAREST_EXACT), self.points[:, : side**2 // 8]
        return replace(self, rgb=rgb, mask=mask, depth=depth, points=points)

    def rays(self, row: int) -> Array:
        """Of each pixel (side, side, 3), in the real camera's frame."""
        return _rays(self.T_camera_view[row], self.half_span[row], self.side)

    def pixels(self, row: int, points_view: Array) -> Array:
        return (points_view[..., :2] / points_view[..., 2:] / self.half_span[row] + 1) * self.side / 2 - 0.5


@dataclass(frozen=True)
class Window:
    """The ball that crops show."""

    centre: Array
    radius: float
    side: int

    @classmethod
    def around(cls, centre: Array, radius: float, camera: Camera, eyes: Array) -> "Window":
        """With pixels about as large as the camera's own, as seen from `eyes` (n, 3)."""
        radius = 1.05 * radius + MARGIN
        across = 2 * radius * camera.fx / np.median(np.linalg.norm(eyes - centre, axis=1))
        return cls(centre, radius, int(np.clip(4 * round(across / 4), *_SIDES)))

    def cut(self, shot: Shot) -> Crops:
        """One row, with an empty mask."""
        assert shot.T_world_camera is not None
        centre = apply(np.linalg.inv(shot.T_world_camera), self.centre[None])[0]
        distance = max(float(np.linalg.norm(centre)), 1.5 * self.radius)
        T_camera_view = rigid(frame_along(centre, (0, 1, 0)), np.zeros(3))
        half_span = self.radius / np.sqrt(distance**2 - self.radius**2)
        rays = _rays(T_camera_view, half_span, self.side)
        pixels = pixels_of(shot.camera, rays)
        inside = ((pixels >= 0) & (pixels <= (shot.camera.width - 1, shot.camera.height - 1))).all(-1)
        depth, points = np.zeros(inside.shape, np.float32), np.zeros((_POINTS, 3), np.float32)
        if shot.depth and inside.any():
            depth[inside] = shot.depth.at(rays[inside]) / rays[inside][:, 2]
            found = _readings(shot.depth, rays[inside], centre, self.radius - MARGIN / 2) @ T_camera_view[:3, :3]
            points[: len(found)] = found
        depth[~inside] = -1
        rgb = _resampled(shot.rgb, pixels, 2 * half_span * shot.camera.fx / self.side)
        T_world_view = shot.T_world_camera @ T_camera_view
        row = T_world_view, T_camera_view, distance, half_span, rgb, depth, points, 0 * rgb[..., 0]
        return Crops(*(np.asarray(column)[None] for column in (shot.source, *row)))


def pixels_of(camera: Camera, rays: Array) -> Array:
    """As `camera.project`, for remapping. What is behind the camera falls outside its image."""
    ahead = rays[..., 2:] > 0.05 * np.linalg.norm(rays, axis=-1, keepdims=True)
    return np.where(ahead, camera.project(np.where(ahead, rays, 1.0)).clip(-9, 30_000), -9).astype(np.float32)


def _rays(T_camera_view: Array, half_span: float, side: int) -> Array:
    steps = ((2 * np.arange(side) + 1) / side - 1) * half_span
    return np.dstack([*np.meshgrid(steps, steps), np.ones((side, side))]) @ T_camera_view[:3, :3].T


def _resampled(rgb: Array, pixels: Array, shrinkage: float) -> Array:
    low = (pixels.min((0, 1)).astype(int) - 8).clip(0, np.array(rgb.shape[1::-1]) - 1)
    high = pixels.max((0, 1)).astype(int).clip(0) + 9
    part = rgb[low[1] : high[1], low[0] : high[0]]
    if shrinkage > 1.3:
        part = cv2.GaussianBlur(part, (0, 0), 0.45 * np.sqrt(shrinkage**2 - 1))
    x, y = cv2.split((pixels - low).astype(np.float32))
    return cv2.remap(part, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def _readings(depth: DepthImage, rays: Array, centre: Array, radius: float) -> Array:
    """Up to `_POINTS` points within `radius` of `centre`, in a random order."""
    x, y = np.rint(depth.camera.project(rays)).astype(int).clip(0, (depth.camera.width - 1, depth.camera.height - 1)).T
    y, x = np.divmod(np.unique(y * depth.camera.width + x), depth.camera.width)
    points = depth.camera.rays(np.c_[x, y].astype(float)) * readings(depth.metres[y, x])[:, None]
    return np.random.default_rng(0).permutation(points[np.linalg.norm(points - centre, axis=1) < radius])[:_POINTS]
