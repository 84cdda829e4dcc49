"""Distances between posed surfaces: ADD, ADD-S and Chamfer."""

from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from fruit_core.arrays import Array
from fruit_core.meshes import Mesh
from fruit_core.transforms import apply

MAX_VERTICES = 2000
"""Means over vertices take this many from a denser mesh. Up to here, trying every vertex also beats a tree."""
_SAMPLES = 300
_STRATA = (np.arange(_SAMPLES) + np.random.default_rng(0).random(_SAMPLES)) / _SAMPLES
_BARYCENTRIC = np.random.default_rng(1).dirichlet(np.ones(3), _SAMPLES)
_LONGEST_EDGE = 0.2
"""In box diagonals. Beside longer triangles, the nearest vertex says little about where the nearest point is."""
_GRID_STRIDES = np.array([1, 2**21, 2**42])


class Surface:
    """A mesh made ready for distance queries in its own frame. Metres."""

    def __init__(self, mesh: Mesh) -> None:
        self.vertices, self._faces = _welded(mesh.vertices, mesh.faces)
        self._nodes = self.vertices
        corners = self._nodes[self._faces]
        limit = _LONGEST_EDGE * np.linalg.norm(np.ptp(self.vertices, axis=0))
        if _squares(corners - corners[:, [1, 2, 0]]).max() > limit**2:
            from trimesh.remesh import subdivide_to_size

            self._nodes, self._faces = _welded(*subdivide_to_size(self._nodes, self._faces, limit)[:2])
            corners = self._nodes[self._faces]
        areas = np.sqrt(_squares(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]))).cumsum()
        self.samples: Array = (_BARYCENTRIC[:, None] @ corners[areas.searchsorted(_STRATA * areas[-1])])[:, 0]
        """Points spread evenly by area."""
        self._faces_by_node = self._faces.ravel().argsort() // 3
        self._face_counts = np.bincount(self._faces.ravel())
        self._face_ends = self._face_counts.cumsum()

    @cached_property
    def some_vertices(self) -> Array:
        if len(self.vertices) <= MAX_VERTICES:
            return self.vertices
        return np.random.default_rng(0).choice(self.vertices, MAX_VERTICES, replace=False)

    def distances(self, points: Array) -> Array:
        """From points (n, 3) to the triangles around the vertex nearest to each, so never less than the truth."""
        dense = len(self._nodes) > MAX_VERTICES
        nodes = self._tree.query(points)[1] if dense else _nearest(points, self._nodes)
        counts = self._face_counts[nodes]
        ends = counts.cumsum()
        faces = self._faces_by_node[np.arange(ends[-1]) + np.repeat(self._face_ends[nodes] - ends, counts)]
        corners = np.take(self._nodes.T, self._faces[faces].T, axis=1) - np.repeat(points.T, counts, axis=1)[:, None]
        return np.sqrt(np.minimum.reduceat(_squared_distances_to_origin(corners), ends - counts))

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self._nodes, leafsize=32, compact_nodes=False, balanced_tree=False)


def add(true_points: Array, found_points: Array) -> float:
    """The mean distance between points (n, 3) that correspond row by row."""
    return float(np.sqrt(_squares(true_points - found_points)).mean())


def add_s(true_points: Array, found_points: Array) -> float:
    """The mean distance from each true point (n, 3) to the nearest found one (m, 3)."""
    if len(found_points) > MAX_VERTICES:
        return float(KDTree(found_points, compact_nodes=False, balanced_tree=False).query(true_points)[0].mean())
    return add(true_points, found_points[_nearest(true_points, found_points)])


def chamfer(a: Surface, b: Surface, T_a_b: Array) -> float:
    """The mean distance from one surface to the other, by area, averaged over both directions."""
    there, back = a.distances(apply(T_a_b, b.samples)), b.distances(apply(np.linalg.inv(T_a_b), a.samples))
    return float(there.mean() + back.mean()) / 2


def _squares(vectors: Array) -> Array:
    return np.einsum("...i,...i", vectors, vectors)


def _welded(vertices: Array, faces: Array) -> tuple[Array, Array]:
    """Each used vertex once, to a micrometre, so that seams and poles neither weigh more nor hide neighbours."""
    used = np.flatnonzero(np.bincount(faces.ravel()))
    keys = np.rint(vertices[used] * 1e6).astype(np.int64) @ _GRID_STRIDES
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    renumbered = np.zeros(len(vertices), int)
    renumbered[used] = inverse
    return vertices[used[first]], renumbered[faces]


def _nearest(points: Array, targets: Array) -> Array:
    """The index of each point's nearest target, from one matrix product: |t|² - 2 p·t ranks as |p - t| does."""
    # Centred, so that single precision is enough.
    points, targets = points - targets[0], targets - targets[0]
    left = np.column_stack([points, np.ones(len(points))]).astype(np.float32)
    right = np.vstack([-2 * targets.T, _squares(targets)]).astype(np.float32)
    return (left @ right).argmin(1)


def _squared_distances_to_origin(corners: Array) -> Array:
    """Of triangles (xyz, corner, n): to the plane where the origin's foot is inside, and else to the nearest edge."""
    edges = corners[:, [1, 2, 0]] - corners
    steps = (-_dot(corners, edges) / (_dot(edges, edges) + 1e-30)).clip(0, 1)
    feet = corners + steps * edges
    normals = _cross(edges[:, 0], edges[:, 1])
    inside = (_dot(_cross(corners, edges), normals[:, None]) > 0).all(0)
    to_plane = _dot(corners[:, 0], normals) ** 2 / (_dot(normals, normals) + 1e-60)
    return np.where(inside, to_plane, _dot(feet, feet).min(0))


# With xyz on the first axis these are several times quicker than NumPy's own.
def _dot(a: Array, b: Array) -> Array:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def _cross(a: Array, b: Array) -> Array:
    return np.array([a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]])
