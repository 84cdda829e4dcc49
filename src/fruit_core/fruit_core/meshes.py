"""Triangle meshes, and the procedural base mesh of a strawberry."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from fruit_core.arrays import Array
from fruit_core.transforms import apply, frame_along, unit

# Radius against height, from the tip, over the shoulder and into the hollow under the calyx.
_STRAWBERRY_PROFILE = np.array([
    (0.0, 0.0), (0.075, 0.012), (0.155, 0.06), (0.25, 0.16), (0.35, 0.30), (0.43, 0.44), (0.485, 0.58),
    (0.5, 0.70), (0.48, 0.81), (0.42, 0.905), (0.32, 0.97), (0.19, 1.0), (0.08, 0.99), (0.0, 0.975),
])  # fmt: skip
_SIDES = 16


@dataclass(frozen=True)
class Mesh:
    vertices: Array
    faces: Array
    uv: Array
    """Texture coordinates, with v = 0 at the top row of the image."""

    @classmethod
    def from_grid(cls, points: Array, uv: Array | None = None) -> "Mesh":
        """Sheets (..., rows, columns, 3), whose front is where columns run right and rows run up."""
        rows, columns = points.shape[-3:-1]
        index = np.arange(points.size // 3).reshape(-1, rows, columns)
        a, b, c, d = index[:, :-1, :-1], index[:, :-1, 1:], index[:, 1:, 1:], index[:, 1:, :-1]
        if uv is None:
            uv = np.stack(np.meshgrid(np.linspace(0, 1, columns), np.linspace(0, 1, rows)), axis=-1)
        uv = np.broadcast_to(uv, (*points.shape[:-1], 2))
        return cls(points.reshape(-1, 3), np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3), uv.reshape(-1, 2))

    @classmethod
    def tube(cls, path: Array, radius: float, sides: int) -> "Mesh":
        """An open tube along points (n, 3) that lie roughly in one plane."""
        frames = frame_along(np.gradient(path, axis=0), np.cross(path[1] - path[0], path[-1] - path[-2]) + 1e-9)
        turn = np.linspace(0, 2 * np.pi, sides + 1)
        ring = radius * np.stack([np.cos(turn), np.sin(turn), 0 * turn], axis=-1)
        return cls.from_grid(path[:, None] + ring @ frames.transpose(0, 2, 1))

    @classmethod
    def merged(cls, meshes: Iterable["Mesh"]) -> "Mesh":
        meshes = list(meshes)
        starts = np.cumsum([0] + [len(mesh.vertices) for mesh in meshes])
        return cls(
            np.concatenate([mesh.vertices for mesh in meshes]),
            np.concatenate([mesh.faces + start for mesh, start in zip(meshes, starts, strict=False)]),
            np.concatenate([mesh.uv for mesh in meshes]),
        )

    def transformed(self, T: Array) -> "Mesh":
        return replace(self, vertices=apply(T, self.vertices))

    def flipped(self) -> "Mesh":
        return replace(self, faces=self.faces[:, ::-1])

    def vertex_normals(self) -> Array:
        a, b, c = np.moveaxis(self.vertices[self.faces], 1, 0)
        areas = np.repeat(np.cross(b - a, c - a), 3, axis=0)
        sums = np.stack([np.bincount(self.faces.ravel(), area, len(self.vertices)) for area in areas.T], axis=-1)
        return unit(sums + [0, 0, 1e-11])


@cache
def strawberry_mesh() -> Mesh:
    """The base strawberry in the fruit frame, filling the unit box. v runs from tip to stem."""
    radius, height = _STRAWBERRY_PROFILE.T[..., None]
    turn = np.linspace(0, 1, _SIDES + 1)
    x, y = radius * np.cos(2 * np.pi * turn), radius * np.sin(2 * np.pi * turn)
    arc = np.r_[0, np.linalg.norm(np.diff(_STRAWBERRY_PROFILE, axis=0), axis=1).cumsum()]
    uv = np.stack(np.meshgrid(turn, arc / arc[-1]), axis=-1)
    return Mesh.from_grid(np.stack(np.broadcast_arrays(x, y, height - 0.5), axis=-1), uv)
