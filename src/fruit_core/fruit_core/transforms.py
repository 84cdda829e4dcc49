"""Rigid transforms. `T_a_b` is the 4x4 matrix that maps points in frame b to frame a."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from fruit_core.arrays import Array

_NEXT, _LAST = np.array([1, 2, 0]), np.array([2, 0, 1])


def rigid(rotation: ArrayLike, translation: ArrayLike) -> Array:
    """Transforms (..., 4, 4) from rotations (..., 3, 3) and translations (..., 3)."""
    translation = np.asarray(translation)
    T = np.zeros((*translation.shape[:-1], 4, 4))
    T[..., :3, :3], T[..., :3, 3], T[..., 3, 3] = rotation, translation, 1
    return T


def from_quaternion(rotation_xyzw: ArrayLike, translation: ArrayLike) -> Array:
    return rigid(Rotation.from_quat(rotation_xyzw).as_matrix(), translation)


def quaternion_xyzw(T: Array) -> Array:
    return Rotation.from_matrix(T[..., :3, :3]).as_quat()


def apply(T_a_b: Array, points_b: Array) -> Array:
    """Map points (..., n, 3) through transforms (..., 4, 4)."""
    return points_b @ np.swapaxes(T_a_b[..., :3, :3], -1, -2) + T_a_b[..., None, :3, 3]


def unit(vectors: ArrayLike) -> Array:
    vectors = np.asarray(vectors, float)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def _cross(a: Array, b: Array) -> Array:
    """`np.cross` spends ten times as long on its arguments as on a frame's few vectors."""
    return a[..., _NEXT] * b[..., _LAST] - a[..., _LAST] * b[..., _NEXT]


def frame_along(z: ArrayLike, y_hint: ArrayLike) -> Array:
    """Rotations (..., 3, 3) whose third column is `z`, with the second as near `y_hint` as can be."""
    z = unit(z)
    # The nudge picks some x when the hint is parallel to z.
    x = unit(_cross(unit(y_hint) + [3e-9, 5e-9, 7e-9], z))
    y = unit(_cross(z, x))
    return np.stack([_cross(y, z), y, z], axis=-1)


def look_at(eye: ArrayLike, target: ArrayLike, up: ArrayLike = (0, 0, 1)) -> Array:
    """`T_world_camera` of an optical frame at `eye` that faces `target`."""
    return rigid(frame_along(np.subtract(target, eye), np.negative(up)), eye)


def turns_about_z(count: int) -> Array:
    """`count` evenly spaced rotations (count, 3, 3), the identity first."""
    return Rotation.from_rotvec(np.outer(np.arange(count) * 2 * np.pi / count, [0, 0, 1])).as_matrix()
