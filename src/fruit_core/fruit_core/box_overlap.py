"""The exact overlap of oriented 3D boxes, for many pairs at once."""

from itertools import combinations

import numpy as np
from scipy.spatial.transform import Rotation

from fruit_core.arrays import Array

# Twelve planes bound an intersection: each box's +x, +y, +z, -x, -y and -z. Any two not opposite may share an edge.
_FIRST, _SECOND = np.array([(i, j) for i, j in combinations(range(12), 2) if i // 6 != j // 6 or j - i != 3]).T
_OWN_PLANES = np.eye(12, dtype=bool)[_FIRST] | np.eye(12, dtype=bool)[_SECOND]
# Two faces in one plane would both be counted. A turn of 0.1 microradians parts them.
_NUDGE = Rotation.from_rotvec([3.1e-8, 5.3e-8, 7.9e-8]).as_matrix()


def oriented_iou(T_a: Array, size_a: Array, T_b: Array, size_b: Array) -> Array:
    """IoU (n,) of centred boxes with poses (n, 4, 4) and sizes (n, 3), right to about 1e-6."""
    # Everything below is in box a's frame.
    offset = ((T_b[:, None, :3, 3] - T_a[:, None, :3, 3]) @ T_a[:, :3, :3])[:, 0]
    near = 2 * np.linalg.norm(offset, axis=1) < np.linalg.norm(size_a, axis=1) + np.linalg.norm(size_b, axis=1)
    axes_b = T_b[near, :3, :3].swapaxes(1, 2) @ T_a[near, :3, :3] @ _NUDGE
    axes_a = np.broadcast_to(np.eye(3), axes_b.shape)
    shift = (axes_b @ offset[near, :, None])[..., 0]
    half_a, half_b = size_a[near] / 2, size_b[near] / 2
    shared = np.zeros(len(near))
    shared[near] = _volume(
        np.concatenate([axes_a, -axes_a, axes_b, -axes_b], 1),
        np.hstack([half_a, half_a, half_b + shift, half_b - shift]),
    )
    return (shared / (size_a.prod(1) + size_b.prod(1) - shared)).clip(0, 1)


def _volume(normals: Array, heights: Array) -> Array:
    """Of the solids `normals` (n, 12, 3) · x ≤ `heights` (n, 12), by Lasserre's recursion.

    A solid is Σ height · area / 3 over its faces, and a face is Σ reach · length / 2 over its edges, where reach is
    the signed distance to the edge from the origin's foot on that face.
    """
    n_i, n_j, h_i, h_j = normals[:, _FIRST], normals[:, _SECOND], heights[:, _FIRST], heights[:, _SECOND]
    along = np.cross(n_i, n_j)
    sine, cosine = np.linalg.norm(along, axis=-1).clip(1e-30), (n_i * n_j).sum(-1)
    along /= sine[..., None]
    reach_i, reach_j = (h_j - cosine * h_i) / sine, (h_i - cosine * h_j) / sine
    start = h_i[..., None] * n_i + reach_i[..., None] * np.cross(along, n_i)

    # Each other plane cuts the line start + t · along from one side.
    slope, room = along @ normals.swapaxes(1, 2), heights[:, None] - start @ normals.swapaxes(1, 2)
    room[:, _OWN_PLANES] = 1e30
    slope[slope == 0] = 1e-30
    cut = room / slope
    length = (np.where(slope > 0, cut, np.inf).min(-1) - np.where(slope < 0, cut, -np.inf).max(-1)).clip(0)
    return (length * (h_i * reach_i + h_j * reach_j)).sum(1) / 6
