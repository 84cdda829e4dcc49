"""The fit's unknowns, and the surfaces that they describe."""

from typing import NamedTuple

import numpy as np

from fruit_core.arrays import Array
from fruit_core.lattice import refined
from fruit_core.transforms import rigid, unit
from seed_perception.fit.shape_space import SURFACE_POINTS, ShapeSpace, shape_space

_PROBES = 32


class Bodies(NamedTuple):
    """A row for each fruit, in the frame that its sightings are in."""

    category: Array
    """Of `Category` objects."""
    rotation: Array
    position: Array
    size: Array
    """Of the box, before `shape` is applied."""
    lattice: Array
    """As the network read it. The fit leaves it alone."""
    shape: Array
    """The coefficients of the category's modes."""

    @property
    def axisymmetric(self) -> Array:
        return np.array([category.axisymmetric for category in self.category])

    def moved(self, T_new_old: Array) -> "Bodies":
        R, t = T_new_old[:3, :3], T_new_old[:3, 3]
        return self._replace(rotation=R @ self.rotation, position=self.position @ R.T + t)


class Shapes(NamedTuple):
    """Bodies as users get them: each centred in its own box."""

    T_frame_fruit: Array
    size: Array
    lattice: Array
    fine_lattice: Array
    stem: Array
    """This and the rest are in the fruit frame."""
    probes: Array
    """(n, 32, 3) points spread over the surface."""
    probe_normals: Array


class Surfaces:
    """Points on each of some bodies, for any size and shape."""

    def __init__(self, bodies: Bodies) -> None:
        self.space = space = ShapeSpace(*map(np.array, zip(*map(shape_space, bodies.category), strict=True)))
        warped = space.points + space.corner_weights @ bodies.lattice.reshape(-1, 8, 3).astype(np.float32)
        middle, self._extent = _box(warped[:, SURFACE_POINTS:])
        self._rest = warped - middle[:, None]

    def stretch(self, bodies: Bodies) -> Array:
        """(n, 3) from `unit_points` to metres."""
        return (bodies.size / self._extent).astype(np.float32)

    def unit_points(self, bodies: Bodies) -> Array:
        modes = self.space.modes.reshape(len(self._rest), -1, bodies.shape.shape[1])
        return self._rest + (modes @ bodies.shape[..., None].astype(np.float32)).reshape(self._rest.shape)

    def shapes(self, bodies: Bodies) -> Shapes:
        stretch = self.stretch(bodies)[:, None].astype(float)
        points = self.unit_points(bodies) * stretch
        middle, size = _box(points[:, SURFACE_POINTS:])
        return Shapes(
            rigid(bodies.rotation, bodies.position + np.einsum("nij,nj->ni", bodies.rotation, middle)),
            size,
            bodies.lattice + np.einsum("nik,nk->ni", self.space.lattice_modes, bodies.shape),
            refined(bodies.lattice) + np.einsum("npik,nk->npi", self.space.fine_modes, bodies.shape),
            points[:, -1] - middle,
            points[:, :_PROBES] - middle[:, None],
            unit(self.space.normals[:, :_PROBES] / stretch),
        )


def _box(points: Array) -> tuple[Array, Array]:
    low, high = points.min(1), points.max(1)
    return (low + high) / 2, high - low
