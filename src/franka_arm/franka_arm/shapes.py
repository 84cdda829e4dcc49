"""Boxes and spheres, which is all that obstacles and tools are made of."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from franka_arm.entries import known, numbers
from fruit_core.arrays import Array
from fruit_core.errors import InputError, blame
from fruit_core.transforms import apply, rigid

_CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))


@dataclass(frozen=True, eq=False)
class Box:
    name: str
    size: Array
    T_base_box: Array
    """The parts of a tool are in the tool's frame instead."""

    @classmethod
    def at(cls, name: str, size: ArrayLike, centre: ArrayLike) -> "Box":
        return cls(name, np.asarray(size, float), rigid(np.eye(3), centre))

    @property
    def centre(self) -> Array:
        return self.T_base_box[:3, 3]

    def moved(self, T: Array) -> "Box":
        return Box(self.name, self.size, T @ self.T_base_box)

    def corners(self) -> Array:
        return apply(self.T_base_box, _CORNERS * self.size)

    def distance(self, points: Array) -> Array:
        """From points (..., 3) to the surface; negative inside."""
        x, y, z = np.moveaxis(np.abs((points - self.centre) @ self.T_base_box[:3, :3]) - np.divide(self.size, 2), -1, 0)
        outside = np.sqrt(np.maximum(x, 0) ** 2 + np.maximum(y, 0) ** 2 + np.maximum(z, 0) ** 2)
        return outside + np.minimum(np.maximum(np.maximum(x, y), z), 0)

    def spheres(self, cell: float) -> tuple[Array, Array]:
        """Centres and radii that cover the box, one for each piece at most `cell` long."""
        counts = np.ceil(np.divide(self.size, cell) - 1e-9).astype(int)
        centres = ((np.indices(counts.tolist()).reshape(3, -1).T + 0.5) / counts - 0.5) * self.size
        return apply(self.T_base_box, centres), np.full(len(centres), np.linalg.norm(self.size / counts) / 2)


@dataclass(frozen=True, eq=False)
class Sphere:
    name: str
    radius: float
    centre: Array

    def distance(self, points: Array) -> Array:
        """From points (..., 3) to the surface; negative inside."""
        return np.linalg.norm(points - self.centre, axis=-1) - self.radius


Shape = Box | Sphere


def box_gap(size: Array, T_base_box: Array, other: Box) -> Array:
    """The widest gap (...) to `other` on the 15 separating axes. It is never more than the distance."""
    T_other_box = np.linalg.inv(other.T_base_box) @ T_base_box
    edges, offset = np.swapaxes(T_other_box[..., :3, :3], -1, -2), T_other_box[..., :3, 3:]
    crossed = np.cross(edges[..., None, :], np.eye(3)).reshape(*edges.shape[:-2], 9, 3)
    axes = np.concatenate([np.broadcast_to(np.eye(3), edges.shape), edges, crossed], axis=-2)
    reach = np.abs(axes @ T_other_box[..., :3, :3]) @ size[..., None] + np.abs(axes) @ np.reshape(other.size, (3, 1))
    gaps, lengths = (np.abs(axes @ offset) - reach / 2)[..., 0], np.sqrt(np.einsum("...i,...i", axes, axes))
    return np.where(lengths > 1e-6, gaps / np.maximum(lengths, 1e-6), -np.inf).max(-1)


def read_shape(entry: Any, name: str) -> Shape:
    """From `{box: [x, y, z], centre: [...], rpy: [...]}` or `{sphere: radius, centre: [...]}`."""
    with blame(name):
        known(entry, "name", "box", "sphere", "centre", "rpy")
        name, centre = str(entry.get("name", name)), numbers(entry, "centre", (3,))
        if ("box" in entry) == ("sphere" in entry):
            raise InputError("needs either box or sphere")
        if "sphere" in entry:
            return Sphere(name, float(numbers(entry, "sphere", (), within=(1e-4, 20))), centre)
        turn = Rotation.from_euler("xyz", numbers(entry, "rpy", (3,), np.zeros(3), within=(-7, 7))).as_matrix()
        return Box(name, numbers(entry, "box", (3,), within=(1e-4, 20)), rigid(turn, centre))


def read_box(entry: Any, name: str) -> Box:
    if not isinstance(box := read_shape(entry, name), Box):
        raise InputError(f"{name}: must be a box")
    return box


def as_entry(shape: Shape) -> dict[str, Any]:
    entry = {"name": shape.name, "centre": np.asarray(shape.centre).tolist()}
    if isinstance(shape, Sphere):
        return entry | {"sphere": float(shape.radius)}
    return entry | {"box": np.asarray(shape.size).tolist(), "rpy": roll_pitch_yaw(shape.T_base_box)}


def roll_pitch_yaw(T: Array) -> list[float]:
    """As URDF counts them. SciPy's conversion warns at a pitch of 90°, which is common here."""
    yaw = np.arctan2(T[1, 0], T[0, 0])
    R = Rotation.from_euler("z", -yaw).as_matrix() @ T[:3, :3]
    return [float(np.arctan2(-R[1, 2], R[1, 1])), float(np.arctan2(-R[2, 0], R[0, 0])), float(yaw)]
