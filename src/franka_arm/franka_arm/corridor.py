"""How far the arm is from the path that was checked."""

import numpy as np

from franka_arm.kinematics import landmarks
from franka_arm.paths import densify
from fruit_core.arrays import Array


class Corridor:
    def __init__(self, path: Array) -> None:
        points = landmarks(densify(np.r_[path, path[-1:]]))
        self._starts = points[:-1].reshape(len(points) - 1, -1)
        self._steps = np.diff(points, axis=0).reshape(self._starts.shape)
        self._squares = (self._steps**2).sum(1) + 1e-18

    def locate(self, q: Array) -> tuple[float, float]:
        """Metres from the nearest place on the path, for the landmark that is furthest off, and the share gone by."""
        offsets = landmarks(q).ravel() - self._starts
        along = (np.einsum("ij,ij->i", offsets, self._steps) / self._squares).clip(0, 1)
        offsets -= along[:, None] * self._steps
        nearest = np.einsum("ij,ij->i", offsets, offsets).argmin()
        deviation = np.linalg.norm(offsets[nearest].reshape(-1, 3), axis=1).max()
        return float(deviation), float((nearest + 1) / len(offsets))
