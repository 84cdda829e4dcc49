"""A long fruit that a leaf cuts in two is often found twice. The crop network judges whether two pieces are one."""

import numpy as np

from fruit_core.arrays import Array
from fruit_core.camera import Camera
from seed_perception.crops import Views
from seed_perception.estimates import LIKELY, MASK_SIDE, CropReader, Estimates
from seed_perception.runtime import Candidates
from seed_perception.suppression import is_long

_WIDEST_GAP, _MOST_PAIRS = 0.6, 24
_COVERED, _SCORE_KEPT = 0.65, 0.6
_PIXELS = (np.dstack(np.meshgrid(*[np.arange(0, MASK_SIDE, 2)] * 2)).reshape(1, -1, 2) + 0.5) / MASK_SIDE - 0.5


def rejoined(rgb: Array, camera: Camera, reader: CropReader, candidates: Candidates, found: Estimates) -> Estimates:
    """`found`, which has a row for each candidate, with each pair of pieces replaced by their whole."""
    long = np.flatnonzero(is_long(candidates) & (candidates.score > LIKELY))
    first, second = long[np.array(np.triu_indices(len(long), 1))]
    a, b = found.box[first], found.box[second]
    gap = (np.maximum(a, b)[:, :2] - np.minimum(a, b)[:, 2:]).max(1) / np.sqrt(candidates.box_area[first])
    pairs = np.flatnonzero((gap < _WIDEST_GAP) & (found.category[first] == found.category[second]))[:_MOST_PAIRS]
    if not len(pairs):
        return found
    first, second, boxes = first[pairs], second[pairs], np.hstack([np.minimum(a, b)[:, :2], np.maximum(a, b)[:, 2:]])
    wholes = reader.estimate(rgb, camera, candidates.rows(first)._replace(box=boxes[pairs]), looks=1)
    covered = np.minimum(*(_covered(camera, found.rows(piece), wholes) for piece in (first, second)))
    spare, joined = np.ones(len(found.score), bool), np.zeros(len(pairs), bool)
    for pair in np.flatnonzero((covered > _COVERED) & (wholes.score > _SCORE_KEPT * found.score[first])):
        both = [first[pair], second[pair]]
        joined[pair], spare[both] = spare[both].all(), False
    return Estimates(*map(np.concatenate, zip(found.rows(spare), wholes.rows(joined), strict=True)))


def _covered(camera: Camera, pieces: Estimates, wholes: Estimates) -> Array:
    """The share of each piece's mask that lies in its whole's."""
    rows, own = np.arange(len(pieces.box))[:, None], pieces.mask[:, ::2, ::2].reshape(len(pieces.box), -1) > 0.5
    points = Views.aimed(camera, wholes.box).points(Views.aimed(camera, pieces.box).rays(_PIXELS))
    x, y = np.moveaxis(((points + 0.5) * MASK_SIDE).astype(int).clip(0, MASK_SIDE - 1), -1, 0)
    return (own & (wholes.mask[rows, y, x] > 0.5)).sum(1) / np.maximum(own.sum(1), 1)
