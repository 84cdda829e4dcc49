"""Scanned fruit for test sets: Poly Haven's apple and lemon, read from the user's own copy."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy.spatial import cKDTree

from fruit_core.arrays import Array
from fruit_core.categories import Category
from fruit_core.errors import InputError
from fruit_core.mesh_files import texture_of
from fruit_core.meshes import Mesh
from fruit_core.own_category import read_upright
from fruit_core.transforms import frame_along, rigid
from straw6d_sim.normals import smooth_normals
from straw6d_sim.produce.items import Item
from straw6d_sim.produce.sculpted import unrelated_body
from straw6d_sim.produce.shapes import overall_size
from straw6d_sim.scene import Material, Part, SceneFruit

SCANNED = ("apple", "lemon")
_THICKEST_STEM = 0.004


def find_scans(folder: Path) -> tuple[Path, ...]:
    """One mesh file from `folder`/CATEGORY for each of SCANNED."""
    found = []
    for name in SCANNED:
        files = sorted(path for path in (folder / name).glob("[!.]*") if path.suffix in (".obj", ".gltf", ".glb"))
        if not files:
            raise InputError(f"--scans: {folder / name} holds no .obj, .gltf or .glb file")
        _read(files[0])
        found.append(files[0])
    return tuple(found)


def scanned_fruit(rng: Generator, category: Category, path: Path) -> Item:
    """With the scan's proportions and texture, at a size drawn like any other fruit's."""
    mesh, stem, material = _read(path)
    extent = np.ptp(mesh.vertices, axis=0)
    body = unrelated_body(category, mesh, overall_size(rng, category, extent))
    calyx = Part(replace(stem, vertices=stem.vertices * body.size / extent), material) if stem else None
    return Item([SceneFruit(category.name, 1, body.size, body.lattice, Part(body.mesh, material), calyx, True)])


@cache
def _read(path: Path) -> tuple[Mesh, Mesh | None, Material]:
    """The body and the stem, in the fruit frame."""
    surface, _ = read_upright(path, axis="+y")
    if (texture := texture_of(surface)) is None:
        raise InputError(f"{path}: its texture is missing")
    mesh = Mesh(np.array(surface.vertices), np.array(surface.faces), surface.visual.uv * (1, -1) + (0, 1))  # type: ignore[union-attr]
    if path.parent.name == "lemon":
        # It was scanned leaning.
        tip, top = mesh.vertices[mesh.vertices[:, 2].argsort()[[0, -1]]]
        mesh = mesh.transformed(rigid(frame_along(top - tip, (0, 1, 0)).T, np.zeros(3)))
    on_stem = _on_stem(mesh)[mesh.faces].min(1)
    body = _piece(mesh, ~on_stem)
    centring = rigid(np.eye(3), -(body.vertices.min(0) + body.vertices.max(0)) / 2)
    stem = _piece(mesh, on_stem).transformed(centring) if on_stem.any() else None
    return body.transformed(centring), stem, Material(texture, 0.38)


def _on_stem(mesh: Mesh) -> Array:
    """Which vertices are by a thin part of the upper half: one whose two sides lie close and face apart."""
    tree, normals = cKDTree(mesh.vertices), smooth_normals(mesh)
    a, b = tree.query_pairs(_THICKEST_STEM, output_type="ndarray").T
    thin = a[((normals[a] * normals[b]).sum(1) < -0.7) & (mesh.vertices[a, 2] > 0)]
    return cKDTree(mesh.vertices[thin]).query(mesh.vertices)[0] < _THICKEST_STEM


def _piece(mesh: Mesh, faces: Array) -> Mesh:
    used, renumbered = np.unique(mesh.faces[faces], return_inverse=True)
    return Mesh(mesh.vertices[used], renumbered.reshape(-1, 3), mesh.uv[used])
