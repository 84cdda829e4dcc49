"""One answer for each fruit, where the networks give several."""

import cv2
import numpy as np

from fruit_core.arrays import Array
from fruit_core.transforms import unit
from seed_perception.estimates import Estimates
from seed_perception.runtime import Candidates

_SAME_IOU, _SAME_IOU_IF_LONG, _LONG = 0.45, 0.65, 2.5
_SAME_CENTRE = 0.35
"""In thicknesses of the thinner fruit."""


def distinct(found: Candidates, min_score: float) -> Candidates:
    """The best candidate for each fruit, best first. The boxes of long fruit side by side may overlap more."""
    found = found.rows(_unsuppressed(found, found.score, min_score, _SAME_IOU_IF_LONG))
    long = is_long(found)
    kept = np.r_[np.flatnonzero(long), _unsuppressed(found, found.score * ~long, min_score, _SAME_IOU)]
    return found.rows(np.sort(kept))


def is_long(found: Candidates) -> Array:
    return found.size.max(1) > _LONG * found.size.min(1)


def apart(found: Estimates, min_score: float) -> Estimates:
    """Those that reach `min_score`, best first, less any whose centre is seen where a better one's is."""
    found = found.rows(np.argsort(-found.score, kind="stable")[: np.count_nonzero(found.score >= min_score)])
    position = found.T_camera_fruit[:, :3, 3]
    rays, reach = unit(position), _SAME_CENTRE * found.size.min(1) / np.linalg.norm(position, axis=1)
    same = rays @ rays.T > np.cos(np.minimum(reach[:, None], reach))
    return found.rows(~np.tril(same, -1).any(1))


def _unsuppressed(found: Candidates, scores: Array, min_score: float, iou: float) -> Array:
    xywh = np.hstack([found.box[:, :2], found.box[:, 2:] - found.box[:, :2]])
    scores = scores * (xywh[:, 2:] >= 1).all(1)
    return np.array(cv2.dnn.NMSBoxes(xywh.tolist(), scores.tolist(), min_score, iou), int)
