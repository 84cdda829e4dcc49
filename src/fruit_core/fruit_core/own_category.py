"""A user's mesh as a category: in metres, in the fruit frame, and few enough vertices to train on."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import trimesh
from scipy.spatial import cKDTree

from fruit_core.arrays import Array
from fruit_core.base_meshes import in_unit_box
from fruit_core.categories import CATEGORY_NAMES, Category
from fruit_core.errors import InputError
from fruit_core.mesh_files import load_surface
from fruit_core.meshes import Mesh
from fruit_core.transforms import frame_along, rigid, turns_about_z

UNITS = {"m": 1.0, "mm": 0.001}
AXES = ("+x", "-x", "+y", "-y", "+z", "-z")
SYMMETRIES = ("axial", "mirror")
_LENGTHS = (0.01, 0.5)
_VERTICES = (300, 1500)
_ROUND = 0.05
"""How far, in widths, a turn about the axis may move the surface of an axisymmetric fruit."""


@dataclass(frozen=True)
class OwnMesh:
    """What a user says about a mesh. What is None is read from its shape."""

    name: str
    path: Path
    unit: str | None = None
    axis: str | None = None
    """The file's direction from tip to stem."""
    symmetry: str | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z][a-z0-9_]{0,31}", self.name):
            raise InputError(f"--mesh: the name {self.name!r} must be a-z, then up to 31 of a-z, 0-9 and _")
        if self.name in CATEGORY_NAMES:
            raise InputError(f"--mesh: {self.name} is built in; choose another name")


def read_upright(path: Path, unit: str | None = None, axis: str | None = None) -> tuple[trimesh.Trimesh, str]:
    """The surface with its colours, in metres and in the fruit frame, and the file's axis that became +z."""
    surface = load_surface(path)
    surface.remove_unreferenced_vertices()
    surface.apply_translation(-surface.bounds.mean(0))
    surface.apply_scale(_metres_per_unit(path, float(surface.extents.max()), unit))
    if not surface.area > 0:
        raise InputError(f"{path}: holds no solid surface of triangles")
    if np.linalg.det(surface.triangles).sum() < 0:
        surface.invert()
    points = _samples(surface)
    axis = axis or _likely_axis(points, "+y" if path.suffix.lower() in (".glb", ".gltf") else "+z")
    rotation = _to_z(axis)
    surface.apply_transform(rigid(_bend_to_x(points @ rotation.T) @ rotation, np.zeros(3)))
    surface.apply_translation(-surface.bounds.mean(0))
    return surface, axis


def as_category(own: OwnMesh, upright: trimesh.Trimesh) -> Category:
    axisymmetric = own.symmetry == "axial" if own.symmetry else _unroundness(_samples(upright)) < _ROUND
    base = _resampled(upright)
    if not len(base.faces) or not np.ptp(base.vertices, axis=0).min() > 0.01 * upright.extents.max():
        raise InputError(f"{own.path}: is too thin to be a fruit")
    x, y, z = upright.extents.tolist()
    return Category(own.name, in_unit_box(base), (x, y, z), bool(axisymmetric))


def _metres_per_unit(path: Path, length: float, unit: str | None) -> float:
    for name in [unit] if unit else UNITS:
        if _LENGTHS[0] <= length * UNITS[name] <= _LENGTHS[1]:
            return UNITS[name]
    advice = "check --mesh-unit" if unit else "save it in metres or millimetres and give --mesh-unit"
    raise InputError(f"{path}: is {length:.4g} {unit or 'units'} long, and a fruit must be 10 to 500 mm; {advice}")


def _samples(surface: trimesh.Trimesh) -> Array:
    return np.asarray(trimesh.sample.sample_surface(surface, 20_000, seed=0)[0])


def _to_z(axis: str) -> Array:
    direction = np.eye(3)["xyz".index(axis[1])] * (1 if axis[0] == "+" else -1)
    return frame_along(direction, (0, 0, -direction[1]) if direction[1] else (0, 1, 0)).T.round()


def _likely_axis(points: Array, up: str) -> str:
    """A long fruit's length, or else the axis that it is clearly roundest about, or else the format's own up."""
    _, middle, longest = np.sort(extents := np.ptp(points, axis=0))
    if longest > 1.25 * middle:
        return "+" + "xyz"[extents.argmax()]
    unround = {axis: _unroundness(points @ _to_z(axis).T) for axis in AXES[::2]}
    roundest = min(unround, key=unround.__getitem__)
    return roundest if unround[roundest] < min(_ROUND, 0.6 * unround[up]) else up


def _unroundness(points: Array) -> float:
    centred = points - (points.min(0) + points.max(0)) / 2
    gaps = cKDTree(centred).query(centred[:300] @ turns_about_z(7)[1:])[0]
    return float(np.quantile(gaps, 0.9) / np.ptp(points[:, :2], axis=0).max())


def _bend_to_x(points: Array) -> Array:
    """The turn about z that takes a curved fruit's ends toward +x. A straight one is left as it is."""
    length = np.ptp(points[:, 2])
    x, y = sagitta = np.polyfit(2 * points[:, 2] / length, points[:, :2], 2)[0]
    return frame_along((0, 0, 1), (-y, x, 0)).T if np.linalg.norm(sagitta) > 0.04 * length else np.eye(3)


def _resampled(surface: trimesh.Trimesh) -> Mesh:
    """Coarse meshes are divided, and in fine ones the vertices in each cell of a grid become one."""
    welded = trimesh.Trimesh(surface.vertices, surface.faces)
    while len(welded.vertices) < _VERTICES[0]:
        welded = welded.subdivide()
    fewer, cell = welded, np.sqrt(welded.area / _VERTICES[1])
    while len(fewer.vertices) > _VERTICES[1]:
        cells = trimesh.grouping.unique_rows(np.floor(welded.vertices / cell).astype(int))[1]
        centres = np.stack([np.bincount(cells, axis) for axis in welded.vertices.T], -1) / np.bincount(cells)[:, None]
        fewer, cell = trimesh.Trimesh(centres, cells[welded.faces], process=False), cell * 1.1
    fewer.update_faces(fewer.nondegenerate_faces(height=1e-9) & fewer.unique_faces())
    fewer.remove_unreferenced_vertices()
    return Mesh(np.array(fewer.vertices), np.array(fewer.faces), np.zeros((len(fewer.vertices), 2)))
