"""A user's own category, with the colours of their mesh carried over to its simplified surface."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import trimesh
from scipy.spatial import cKDTree

from fruit_core.arrays import Array
from fruit_core.categories import Category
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
    colours = _colours_at(surface, points, faces)
    if colours is None:
        return OwnFruit(category, axis, None)
    a, b, c = np.moveaxis((category.base.vertices * category.mean_size)[category.base.faces], 1, 0)[:, :, None, None]
    # The outer texels lie beyond the triangle, so that filtering finds the right colours there.
    steps = ((np.arange(_CELL) - 1) / (_CELL - 3))[:, None]
    cells = colours[cKDTree(points).query(a + (b - a) * steps + (c - a) * steps[:, None])[1], :3]
    cells = np.resize(cells, (-(-len(cells) // _CELLS_ACROSS), _CELLS_ACROSS, _CELL, _CELL, 3))
    return OwnFruit(category, axis, cells.swapaxes(1, 2).reshape(-1, _CELLS_ACROSS * _CELL, 3).astype(np.uint8))


def texture_of(surface: trimesh.Trimesh) -> Array | None:
    material = getattr(surface.visual, "material", None)
    image = getattr(material, "baseColorTexture", None) or getattr(material, "image", None)
    # trimesh stands a 2x2 grey image in for one that is missing.
    return np.asarray(image.convert("RGB")) if image and max(image.size) > 2 else None


def _colours_at(surface: trimesh.Trimesh, points: Array, faces: Array) -> Array | None:
    visual, texture = surface.visual, texture_of(surface)
    weights = np.nan_to_num(trimesh.triangles.points_to_barycentric(surface.triangles[faces], points))[..., None]

    def blended(at_vertices: Array) -> Array:
        return (at_vertices[surface.faces[faces]] * weights).sum(1).clip(at_vertices.min(), at_vertices.max())

    if isinstance(visual, trimesh.visual.ColorVisuals):
        return blended(visual.vertex_colors) if visual.defined else None
    assert isinstance(visual, trimesh.visual.TextureVisuals)
    if texture is not None and visual.uv is not None:
        u, v = (blended(visual.uv) * texture.shape[1::-1]).astype(int).T
        return texture[(-1 - v) % texture.shape[0], u % texture.shape[1]]
    if (painted := visual.vertex_attributes.get("color")) is not None:
        return blended(trimesh.visual.to_rgba(painted))
    colour = visual.material.main_color[:3]
    # Grey is what exporters write when they have nothing to say.
    return np.tile(colour, (len(points), 1)) if np.ptp(colour) else None
