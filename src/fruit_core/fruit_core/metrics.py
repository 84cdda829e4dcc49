"""How detections are matched to labels and scored."""

import numpy as np

from fruit_core.arrays import Array
from fruit_core.box_overlap import oriented_iou
from fruit_core.fruit import box_iou
from fruit_core.transforms import rigid, turns_about_z

FALSE, EXCUSED = -1, -2
MATCH_IOU = 0.5
_TURNS = rigid(turns_about_z(12), np.zeros((12, 3)))
"""Straw6D scores a round fruit against twelve copies of its label, turned about its axis."""


def match_boxes(found: Array, labelled: Array, excused: Array, min_iou: float = MATCH_IOU) -> Array:
    """For each found box, best score first, the index of its label, FALSE, or EXCUSED if it lies on an excused one."""
    overlaps = box_iou(found, labelled)
    matches, free = np.full(len(found), FALSE), ~excused
    for index, overlap in enumerate(overlaps):
        if (candidates := overlap * free).max(initial=0) >= min_iou:
            matches[index] = candidates.argmax()
            free[matches[index]] = False
        elif overlap[excused].max(initial=0) >= min_iou:
            matches[index] = EXCUSED
    return matches


def average_precision(scores: Array, correct: Array, label_count: int) -> float:
    """COCO's AP: the best precision at or beyond each of 101 levels of recall, averaged."""
    hits = correct[np.argsort(-scores, kind="stable")].cumsum()
    precision = np.maximum.accumulate((hits / np.arange(1, len(hits) + 1))[::-1])[::-1]
    return float(np.r_[precision, 0][np.searchsorted(hits / label_count, np.linspace(0, 1, 101))].mean())


def axis_error(T_a: Array, T_b: Array) -> Array:
    """Radians between two poses' z axes: blind to spin, but not to a tip-for-stem flip."""
    return np.arccos(np.sum(T_a[..., :3, 2] * T_b[..., :3, 2], axis=-1).clip(-1, 1))


def best_turn_rotation_error(T_found: Array, T_true: Array, axisymmetric: Array) -> Array:
    """Radians (n,) between poses (n, 4, 4). Twelve turns leave up to 15° of a round fruit's spin in this error."""
    traces = np.einsum("nij,nik,tkj->nt", T_found[:, :3, :3], T_true[:, :3, :3], _TURNS[:, :3, :3])
    return np.arccos(((np.where(axisymmetric, traces.max(1), traces[:, 0]) - 1) / 2).clip(-1, 1))


def best_turn_iou(T_found: Array, size_found: Array, T_true: Array, size_true: Array, axisymmetric: Array) -> Array:
    """3D IoU (n,) of boxes with poses (n, 4, 4) and sizes (n, 3): for round fruit, the best of twelve turns."""
    # Half a turn gives the same box, so six turns stand for the twelve.
    rows, turns = np.nonzero(axisymmetric[:, None] | (np.arange(6) == 0))
    overlaps = np.zeros((len(T_found), 6))
    overlaps[rows, turns] = oriented_iou(T_found[rows], size_found[rows], T_true[rows] @ _TURNS[turns], size_true[rows])
    return overlaps.max(1)


def without_spin(T_true_found: Array) -> Array:
    """The estimate, turned about its own z axis to the least rotation from the truth."""
    angle = np.arctan2(T_true_found[0, 1] - T_true_found[1, 0], T_true_found[0, 0] + T_true_found[1, 1])
    cos, sin = np.cos(angle), np.sin(angle)
    return T_true_found @ rigid([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]], np.zeros(3))
