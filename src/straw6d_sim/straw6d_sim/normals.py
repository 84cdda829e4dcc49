"""Shading normals that don't show a UV seam, whose crease would give a fruit's axis away to a network."""

import numpy as np
from scipy.spatial import cKDTree

from fruit_core.arrays import Array
from fruit_core.meshes import Mesh
from fruit_core.transforms import unit

_SAME_PLACE = 1e-7
_SOFT_EDGE = 0.3
"""The cosine of the widest angle that is smoothed over. A box keeps its edges, and a leaf its two sides."""


def smooth_normals(mesh: Mesh) -> Array:
    normals = mesh.vertex_normals()
    pairs = cKDTree(mesh.vertices, balanced_tree=False).query_pairs(_SAME_PLACE, output_type="ndarray")
    pairs = pairs[np.einsum("ij,ij->i", normals[pairs[:, 0]], normals[pairs[:, 1]]) > _SOFT_EDGE]
    shared = [np.bincount(pairs.ravel(), axis[pairs[:, ::-1].ravel()], len(normals)) for axis in normals.T]
    return unit(normals + np.transpose(shared))
