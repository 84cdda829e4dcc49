"""A shape with no scanner: the tracker's estimate, bent smoothly until it fits the outlines and depth of many views."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import trimesh
from scipy.spatial.distance import cdist

from fruit_core.arrays import Array
from fruit_core.categories import Category
from fruit_core.lattice import LATTICE_SIZE
from pear_capture.annotation.consensus import NoConsensus
from pear_capture.annotation.evidence import Evidence
from pear_capture.annotation.objective import CLOSE, NEAR, Objective, Settings
from pear_capture.annotation.rows import BIASES, SCALE_BIAS
from pear_capture.annotation.scans import Scan, bare
from pear_capture.annotation.solver import solve
from pear_capture.annotation.target import Target, find_target, identified

_VIEWS, _MODES = 24, 40
_BENDS, _LUMPS = (0.5, 0.05), (0.35, 0.025)
"""A length scale, in the fruit's lengths and in its thicknesses, and a standard deviation in thicknesses."""


def estimate_target(
    evidence: Evidence, category: str | None, categories: Mapping[str, Category], settings: Settings
) -> Target:
    """The mesh file's frame is then the fruit frame."""
    if places := evidence.survey.places(None, category):
        track = places[0].track
        assert track
        scan = Scan.of(categories[track.category].mesh(track.lattice, track.size, track.fine_lattice))
        T_world_scan = track.T_world_fruit @ np.linalg.inv(scan.T_scan_file)
        ids = evidence.key_views(scan, T_world_scan[:3, 3], 6)
        palette = evidence.before_pose(scan, T_world_scan[:3, 3], ids)[1]
    elif category:
        scan = Scan.of(categories[category].mesh(np.zeros(LATTICE_SIZE), np.array(categories[category].mean_size)))
        rough = find_target(evidence, scan, category, categories, settings)
        T_world_scan, palette = rough.T_world_scan, rough.palette
    else:
        raise NoConsensus("no fruit was found in two views or more; name it with --category, or give its --mesh")

    ids = evidence.key_views(scan, T_world_scan[:3, 3], _VIEWS)
    crops, state = evidence.at_pose(scan, T_world_scan, palette, ids)
    field = _smooth_field(scan)
    modes = field(scan.fine.vertices)
    state = replace(state, shared=np.zeros((1, BIASES + modes.shape[2])))
    state = solve(Objective(scan, crops, NEAR._replace(reach=4.0), settings, modes), state, 5).state
    state = solve(Objective(scan, crops, CLOSE, settings, modes), state, 4, learn_noise=True).state

    welded = trimesh.Trimesh(scan.mesh.vertices, scan.mesh.faces).subdivide()
    bent = welded.vertices + field(welded.vertices) @ state.shared[0, BIASES:]
    fitted = Scan.of(bare(bent * (1 + state.shared[0, SCALE_BIAS]), welded.faces))
    T_world_scan = state.T_world_scan[0] @ np.linalg.inv(fitted.T_scan_file)
    body, ripeness = identified(evidence, fitted, T_world_scan, category, categories)
    fitted = replace(fitted, T_scan_file=body.T_scan_fruit)
    return Target(fitted, body, T_world_scan, palette, ripeness, not body.category.axisymmetric, estimated=True)


def _smooth_field(scan: Scan) -> Callable[[Array], Array]:
    """The leading modes (n, 3, k) at any points, of a Gaussian process of displacements. Each has unit variance."""
    length, thickness, anchors = scan.extents.max(), scan.extents.min(), scan.coarse.vertices

    def kernel(points: Array) -> Array:
        squares = cdist(points, anchors, "sqeuclidean")
        scales = (_BENDS[0] * length, _BENDS[1]), (_LUMPS[0] * thickness, _LUMPS[1])
        return np.sum([(size * thickness) ** 2 * np.exp(-squares / (2 * reach**2)) for reach, size in scales], axis=0)

    values, vectors = np.linalg.eigh(kernel(anchors))
    mixing = vectors[:, -_MODES:] / np.sqrt(values[-_MODES:])
    return lambda points: np.einsum("nk,ij->nijk", kernel(points) @ mixing, np.eye(3)).reshape(len(points), 3, -1)
