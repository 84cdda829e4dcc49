"""Meshes on disk."""

from pathlib import Path

import numpy as np
import trimesh

from fruit_core.arrays import Array
from fruit_core.errors import InputError, blame
from fruit_core.files import replacing
from fruit_core.meshes import Mesh

MAX_MESH_BYTES = 500_000_000


def load_surface(path: Path) -> trimesh.Trimesh:
    """Every part of an OBJ, PLY, STL or glTF file as one mesh, in the file's own unit."""
    # trimesh's readers fail on damaged files in every way there is.
    with blame(path, Exception):
        if path.stat().st_size > MAX_MESH_BYTES:
            raise InputError(f"is over the limit of {MAX_MESH_BYTES // 10**6} MB")
        surface = trimesh.load_mesh(path, process=False)
        corners = surface.vertices[surface.faces]
        if corners.shape[1:] != (3, 3) or not np.isfinite(surface.vertices).all() or not surface.extents.min() > 0:
            raise InputError("holds no solid surface of triangles")
    return surface


def read_mesh(path: Path, metres_per_unit: float = 1) -> Mesh:
    """The surface alone, with texture coordinates of zero."""
    surface = load_surface(path)
    return Mesh(surface.vertices * metres_per_unit, np.array(surface.faces), np.zeros((len(surface.vertices), 2)))


def write_mesh(path: Path, mesh: Mesh, metres_per_unit: float = 1) -> None:
    """With its seams welded, so that a closed surface is watertight."""
    surface = trimesh.Trimesh(mesh.vertices / metres_per_unit, mesh.faces)
    surface.update_faces(surface.nondegenerate_faces(height=1e-12))
    with replacing(path) as scratch:
        surface.export(scratch)


def texture_of(surface: trimesh.Trimesh) -> Array | None:
    material = getattr(surface.visual, "material", None)
    image = getattr(material, "baseColorTexture", None) or getattr(material, "image", None)
    # trimesh stands a 2x2 grey image in for one that is missing.
    return np.asarray(image.convert("RGB")) if image and max(image.size) > 2 else None


def colours_at(surface: trimesh.Trimesh, points: Array, faces: Array) -> Array | None:
    """RGB or RGBA from 0 to 255 at points (n, 3) on `faces` (n,), or None if the file has no colours."""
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
