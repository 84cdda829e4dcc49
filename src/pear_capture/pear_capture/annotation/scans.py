"""A scanned mesh, made ready to render: in metres, about its own axis, and with evenly sized triangles."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import trimesh
from scipy import ndimage

from fruit_core.arrays import Array
from fruit_core.errors import InputError
from fruit_core.mesh_files import colours_at, load_surface
from fruit_core.meshes import Mesh
from fruit_core.transforms import apply, frame_along, rigid, unit
from pear_capture.annotation.skins import Skin

UNITS = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}
MOST_FACES = 5_000_000
_LENGTHS = (0.008, 0.5)
_COARSE, _FINE, _SAVED = 300, 2200, 20_000
"""Vertices, roughly."""
_BALL = 3
"""Voxels."""
_DENSE_FACES, _COLOUR_SAMPLES = 40_000, 250_000


@dataclass(frozen=True)
class Shell:
    """A surface at one level of detail."""

    vertices: Array
    faces: Array
    normals: Array
    fleshy: Array
    """Which vertices are on the body, and not on a stem or calyx."""

    @classmethod
    def clustered(cls, dense: Mesh, fleshy: Array, count: int) -> "Shell":
        """The vertices in each cell of a grid become one, and about `count` are left."""
        a, b, c = dense.vertices[dense.faces.T]
        areas = np.cross(b - a, c - a)
        cell = np.sqrt(0.7 * np.linalg.norm(areas, axis=1).sum() / count)
        cells = trimesh.grouping.unique_rows(np.floor(dense.vertices / cell).astype(int))[1]
        faces = cells[dense.faces]
        vertices = _sums(cells, dense.vertices) / np.bincount(cells)[:, None]
        normals = unit(sum(_sums(corner, areas, len(vertices)) for corner in faces.T))
        faces = faces[(faces != np.roll(faces, 1, axis=1)).all(1)]
        faces = faces[trimesh.grouping.unique_rows(np.sort(faces))[0]]
        return cls(vertices, faces, normals, np.bincount(cells, fleshy) > 0.7 * np.bincount(cells))

    @cached_property
    def flesh(self) -> "Shell":
        """The body's points alone, with no faces."""
        kept = self.fleshy
        return Shell(self.vertices[kept], self.faces[:0], self.normals[kept], kept[kept])

    @cached_property
    def edges(self) -> Array:
        return np.unique(np.sort(self.faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)), axis=0)

    @property
    def mesh(self) -> Mesh:
        return bare(self.vertices, self.faces)


@dataclass(frozen=True)
class Scan:
    """In the scan frame: the origin amid the surface, and z the axis that it is most nearly round about."""

    T_scan_file: Array
    """From the file's own frame, once that is in metres."""
    mesh: Mesh
    coarse: Shell
    fine: Shell
    area: float
    skin: Skin | None

    @classmethod
    def read(cls, path: Path, unit_name: str | None = None) -> "Scan":
        surface = load_surface(path)
        if len(surface.faces) > MOST_FACES:
            raise InputError(f"{path}: has {len(surface.faces)} triangles, and the limit is {MOST_FACES}; decimate it")
        surface.remove_unreferenced_vertices()
        if not surface.area > 0:
            raise InputError(f"{path}: holds no solid surface of triangles")
        scale = _metres_per_unit(path, float(surface.extents.max()), unit_name)
        points, faces = trimesh.sample.sample_surface(surface, _COLOUR_SAMPLES, seed=0)[:2]
        return cls.of(bare(surface.vertices * scale, surface.faces), points * scale, colours_at(surface, points, faces))

    @classmethod
    def of(cls, mesh: Mesh, points: Array | None = None, colours: Array | None = None) -> "Scan":
        """From a mesh in metres, with the colours of some points on it."""
        if np.linalg.det(mesh.vertices[mesh.faces] - mesh.vertices.mean(0)).sum() < 0:
            mesh = mesh.flipped()
        dense = mesh
        while len(dense.faces) < _DENSE_FACES:
            dense = bare(*trimesh.remesh.subdivide(dense.vertices, dense.faces))
        fleshy = _fleshy(dense.vertices)
        T_scan_file = _about_its_axis(Shell.clustered(dense, fleshy, _FINE).flesh)
        dense = dense.transformed(T_scan_file)
        coarse, fine = (Shell.clustered(dense, fleshy, count) for count in (_COARSE, _FINE))
        area = float(trimesh.triangles.area(fine.vertices[fine.faces[fine.fleshy[fine.faces].all(1)]]).sum())
        heavy = len(mesh.faces) > 4 * _SAVED
        kept = Shell.clustered(dense, fleshy, _SAVED).mesh if heavy else mesh.transformed(T_scan_file)
        textured = points is not None and colours is not None and colours[:, :3].std(0).max() > 1
        skin = Skin(apply(T_scan_file, points), colours[:, :3], area) if textured else None  # type: ignore[arg-type, index]
        return cls(T_scan_file, kept, coarse, fine, area, skin)

    @cached_property
    def extents(self) -> Array:
        """Of the body."""
        return np.asarray(np.ptp(self.fine.flesh.vertices, axis=0))

    @cached_property
    def stemward(self) -> Array:
        """Toward its stem or calyx: about 1 long if it clearly has one, and zero if it has none."""
        trimmings = self.fine.vertices[~self.fine.fleshy] - self.fine.flesh.vertices.mean(0)
        return trimmings.sum(0) / (len(trimmings) + 5) / (self.extents.max() / 2)

    @cached_property
    def radius(self) -> float:
        return float(np.linalg.norm(self.fine.vertices, axis=1).max())


def bare(vertices: Array, faces: Array) -> Mesh:
    return Mesh(np.asarray(vertices), np.asarray(faces), np.zeros((len(vertices), 2)))


def _metres_per_unit(path: Path, length: float, name: str | None) -> float:
    for each in [name] if name else ("m", "mm"):
        if _LENGTHS[0] <= length * UNITS[each] <= _LENGTHS[1]:
            return UNITS[each]
    advice = "check --mesh-unit" if name else "give its unit with --mesh-unit"
    raise InputError(f"{path}: is {length:.4g} {name or 'units'} long, and a fruit must be 8 to 500 mm; {advice}")


def _fleshy(vertices: Array) -> Array:
    """Which vertices a ball can reach as it rolls around inside. All of them, if it falls out through a hole."""
    some = vertices[:: len(vertices) // 20_000 + 1]
    axes = np.linalg.eigh(np.cov(some.T))[1]
    extents = np.ptp(some @ axes, axis=0)
    voxel = max(0.15 * extents.min() / _BALL, extents.max() / 200)
    cells = ((vertices @ axes - (vertices @ axes).min(0)) / voxel).astype(int) + _BALL + 1
    empty = np.ones(cells.max(0) + _BALL + 2, bool)
    empty[tuple(cells.T)] = False
    rooms = ndimage.label(ndimage.distance_transform_edt(empty) > _BALL)[0]
    sizes = np.bincount(rooms.ravel())
    sizes[[0, rooms[0, 0, 0]]] = 0
    reached = ndimage.distance_transform_edt(rooms != sizes.argmax())[tuple(cells.T)] < _BALL + 1.8
    return reached if sizes.any() and reached.mean() > 0.15 else np.ones(len(vertices), bool)


def _about_its_axis(shell: Shell) -> Array:
    """The axis is that of the turn which moves the surface least along its normals."""
    centre = shell.vertices.mean(0)
    points, weights = shell.vertices - centre, np.ones((len(shell.vertices), 1))
    moments = np.cross(points, shell.normals)
    for _ in range(4):
        shifts = np.linalg.lstsq(weights * shell.normals, weights * moments, rcond=None)[0]
        left = moments - shell.normals @ shifts
        axis = np.linalg.eigh((weights * left).T @ (weights * left))[1][:, 0]
        moved = abs(left @ axis)[:, None]
        weights = 1 / np.hypot(1, moved / (3 * np.median(moved) + 1e-9))
    across = points - np.outer(points @ axis, axis)
    rotation = frame_along(axis, np.linalg.eigh(across.T @ across)[1][:, 1]).T
    # A curved fruit's axis passes far outside it, so the origin goes only a little way toward it.
    offset = np.cross(shifts @ axis, axis)
    centre = centre + offset * min(1, 0.1 * np.linalg.norm(across, axis=1).mean() / (np.linalg.norm(offset) + 1e-12))
    return rigid(rotation, -rotation @ centre)


def _sums(index: Array, rows: Array, length: int = 0) -> Array:
    return np.stack([np.bincount(index, column, length) for column in rows.T], axis=-1)
