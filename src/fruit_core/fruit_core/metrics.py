"""How detections are matched to labels and scored."""

import numpy as np

from fruit_core.arrays import Array
from fruit_core.fruit import box_iou

FALSE, EXCUSED = -1, -2


def match_boxes(found: Array, labelled: Array, excused: Array, min_iou: float = 0.5) -> Array:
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
