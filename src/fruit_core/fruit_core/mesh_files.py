"""Meshes on disk."""

from pathlib import Path

import numpy as np
import trimesh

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
        if not len(surface.faces) or not np.isfinite(surface.vertices).all() or not surface.extents.min() > 0:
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
