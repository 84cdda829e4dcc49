"""Triangle meshes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from fruit_core.arrays import Array
from fruit_core.transforms import apply, frame_along, unit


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
