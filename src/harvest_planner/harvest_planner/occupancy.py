"""Which space depth has shown to be empty. All else is blocked, be it a surface or unseen."""

from functools import lru_cache

import cv2
import numpy as np
from scipy.spatial import cKDTree

from franka_arm.shapes import Box
from fruit_core.arrays import Array
from fruit_core.camera import Camera
from fruit_core.depth import DepthImage, readings
from fruit_core.transforms import apply

_FOCAL = 245.0
"""Depth is resampled to this many pixels a radian, a Femto Bolt's in its wide mode."""
_NEAREST, _EDGE, _BLUR = 0.3, 0.02, 0.002
NO_READING = np.float32(1e6)


class Voxels:
    """The centres (3, n) of those that are still undecided, so that each frame costs less than the last."""

    def __init__(self, centres: Array) -> None:
        self.centres = centres.astype(np.float32)

    def seen_by(self, pinhole: Camera, T_base_camera: Array) -> tuple[Array, Array]:
        """Their depths, and flat indices into an image that is padded by one pixel, which stands for all outside it."""
        T_camera_base = np.linalg.inv(T_base_camera)
        projection = ((pinhole.K + np.outer([1.5, 1.5, 0], [0, 0, 1])) @ T_camera_base[:3]).astype(np.float32)
        x, y, z = projection[:, :3] @ self.centres + projection[:, 3:]
        z[z < 1e-3] = np.inf
        column, row = (x / z).clip(0, pinhole.width + 1), (y / z).clip(0, pinhole.height + 1)
        return z, row.astype(np.int32) * (pinhole.width + 2) + column.astype(np.int32)

    def keep(self, kept: Array) -> None:
        self.centres = self.centres.compress(kept, 1)


class Occupancy:
    """Voxels between two `corners`. Beyond them only the `aisle` is free."""

    def __init__(self, corners: Array, voxel: float, aisle: Box) -> None:
        self.voxel, self._aisle = voxel, aisle
        self._origin = corners[0] + voxel / 2
        shape = np.ceil((corners[1] - corners[0]) / voxel).astype(int)
        axes = [start + voxel * np.arange(count) for start, count in zip(self._origin, shape, strict=True)]
        x, y, z = (np.abs(axis - aisle.centre[n]) <= aisle.size[n] / 2 for n, axis in enumerate(axes))
        self.blocked = ~(x[:, None, None] & y[:, None] & z)
        self.readings = np.zeros((4, *shape), np.float32)
        """The sums of the x, y and z of the readings that fell in each voxel, and their count."""
        # The outermost voxels stay blocked, so that free space is always fenced in.
        inner = np.zeros_like(self.blocked)
        inner[1:-1, 1:-1, 1:-1] = True
        self._pending = np.flatnonzero(self.blocked & inner)
        indices = np.unravel_index(self._pending, shape)
        self._voxels = Voxels(np.array([axis[index] for axis, index in zip(axes, indices, strict=True)]))
        self._tree: cKDTree | None = None

    def carve(self, depth: DepthImage, T_base_camera: Array) -> None:
        """Free each voxel that lies wholly in front of what was measured. A pixel with no reading frees nothing."""
        filled = np.where(depth.metres > 0, depth.metres, NO_READING)
        window = 2 * int(0.7 * (self.voxel - _BLUR) * depth.camera.fx / _NEAREST) + 1
        nearest, neighbours = (cv2.erode(filled, np.ones((side, side))) for side in (window, 3))
        z, pixels = self._voxels.seen_by(depth.camera, T_base_camera)
        empty = z < np.pad(np.where(neighbours < NO_READING, nearest - 0.4 * self.voxel, 0), 1).take(pixels)
        self.blocked.ravel()[self._pending[empty]] = False
        self._pending, self._tree = self._pending[~empty], None
        self._voxels.keep(~empty)

    def add_surfaces(self, depth: DepthImage, T_base_camera: Array) -> None:
        """Smoothed, and without the readings at edges, which are smeared between the near surface and the far one."""
        metres, window = depth.metres, np.ones((3, 3))
        steady = cv2.morphologyEx(metres, cv2.MORPH_GRADIENT, window) < _EDGE
        points = apply(T_base_camera, DepthImage(cv2.blur(metres, (3, 3)) * steady, depth.camera).points(2))
        index, inside = self.locate(points)
        flat = np.ravel_multi_index(tuple(index[inside].T), self.blocked.shape)
        for sums, values in zip(self.readings, [*points[inside].T.astype(np.float32), np.float32(1)], strict=True):
            np.add.at(sums.ravel(), flat, values)

    def assume_empty(self, direction: Array, until: float) -> None:
        self.blocked.ravel()[self._pending[direction @ self._voxels.centres < until]], self._tree = False, None

    def locate(self, points: Array) -> tuple[Array, Array]:
        """The voxels (..., 3) nearest to points, and which points are in the grid."""
        index = np.rint((points - self._origin) / self.voxel).astype(int)
        nearest = index.clip(0, np.array(self.blocked.shape) - 1)
        return nearest, (index == nearest).all(-1)

    def centres(self, index: Array) -> Array:
        return self._origin + self.voxel * index

    def is_blocked(self, points: Array) -> Array:
        index, inside = self.locate(points)
        return (self.blocked[tuple(np.moveaxis(index, -1, 0))] | ~inside) & (self._aisle.distance(points) > 0)

    def is_clear(self, centres: Array, radii: Array) -> Array:
        """Which spheres (..., 3) keep out of blocked space."""
        if self._tree is None:
            self._tree = point_tree(self.centres(np.argwhere(shell(self.blocked))))
        needed = np.broadcast_to(radii + self.voxel / 2, centres.shape[:-1])
        clear = self._aisle.distance(centres) < -radii
        near, needed = centres[exposed := ~clear], needed[~clear]
        gaps = self._tree.query(near, distance_upper_bound=needed.max(initial=0) + 1e-9)[0]
        clear[exposed] = (gaps >= needed) & ~self.is_blocked(near)
        return clear


def shell(solid: Array) -> Array:
    """The voxels of `solid` that have an empty neighbour."""
    padded = np.pad(solid, 1, mode="edge")
    inner = padded[2:, 1:-1, 1:-1] & padded[:-2, 1:-1, 1:-1] & padded[1:-1, 2:, 1:-1] & padded[1:-1, :-2, 1:-1]
    return solid & ~(inner & padded[1:-1, 1:-1, 2:] & padded[1:-1, 1:-1, :-2])


def point_tree(points: Array) -> cKDTree:
    return cKDTree(np.reshape(points, (-1, 3)), balanced_tree=False, compact_nodes=False)


def resampled(depth: DepthImage) -> DepthImage:
    """As a pinhole of the map's resolution would see it, which is what `Occupancy` takes."""
    pinhole, pixels = _resampling(depth.camera)
    return DepthImage(readings(cv2.remap(depth.metres, pixels, None, cv2.INTER_NEAREST)), pinhole)


@lru_cache(2)
def _resampling(camera: Camera) -> tuple[Camera, Array]:
    scale = min(_FOCAL / camera.fx, 1)
    pinhole = Camera.centred(round(camera.width * scale), round(camera.height * scale), camera.fx * scale)
    pixels = np.stack(np.meshgrid(np.arange(pinhole.width), np.arange(pinhole.height)), axis=-1)
    return pinhole, camera.project(pinhole.rays(pixels)).astype(np.float32)
