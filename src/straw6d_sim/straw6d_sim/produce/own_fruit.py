"""A user's own category, with the colours of their mesh carried over to its simplified surface."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import trimesh
from scipy.spatial import cKDTree

from fruit_core.arrays import Array
from fruit_core.categories import Category
from fruit_core.mesh_files import colours_at
from fruit_core.meshes import Mesh
from fruit_core.own_category import OwnMesh, as_category, read_upright

_CELL, _CELLS_ACROSS = 6, 64
_COLOUR_SAMPLES = 150_000


@dataclass(frozen=True)
class OwnFruit:
    category: Category
    axis: str
    albedo: Array | None
    """A square cell for each triangle of the base mesh, or None if the file has no colours."""

    def unwrapped(self, body: Mesh) -> Mesh:
        """`body`, a warp of the base mesh, with its triangles parted and each laid on its cell."""
        if self.albedo is None:
            return body
        row, column = np.divmod(np.arange(len(body.faces)), _CELLS_ACROSS)
        texels = _CELL * np.c_[column, row][:, None] + 1.5 + (_CELL - 3) * np.array([(0, 0), (1, 0), (0, 1)])
        corners, uv = body.vertices[body.faces].reshape(-1, 3), texels.reshape(-1, 2) / self.albedo.shape[1::-1]
        return Mesh(corners, np.arange(len(corners)).reshape(-1, 3), uv)


@cache
def own_fruit(own: OwnMesh) -> OwnFruit:
    surface, axis = read_upright(own.path, own.unit, own.axis)
    category = as_category(own, surface)
    points, faces = trimesh.sample.sample_surface(surface, _COLOUR_SAMPLES, seed=0)[:2]
    colours = colours_at(surface, points, faces)
    if colours is None:
        return OwnFruit(category, axis, None)
    a, b, c = np.moveaxis((category.base.vertices * category.mean_size)[category.base.faces], 1, 0)[:, :, None, None]
    # The outer texels lie beyond the triangle, so that filtering finds the right colours there.
    steps = ((np.arange(_CELL) - 1) / (_CELL - 3))[:, None]
    cells = colours[cKDTree(points).query(a + (b - a) * steps + (c - a) * steps[:, None])[1], :3]
    cells = np.resize(cells, (-(-len(cells) // _CELLS_ACROSS), _CELLS_ACROSS, _CELL, _CELL, 3))
    return OwnFruit(category, axis, cells.swapaxes(1, 2).reshape(-1, _CELLS_ACROSS * _CELL, 3).astype(np.uint8))
