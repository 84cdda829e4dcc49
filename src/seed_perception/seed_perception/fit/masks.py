"""What a mask gives the fit: points on its outline, and patches of the depth inside it. Lengths are in spans."""

from typing import NamedTuple

import cv2
import numpy as np

from fruit_core.arrays import Array
from fruit_core.transforms import unit
from seed_perception.estimates import MASK_SIDE

OUTLINE_POINTS, PATCHES = 32, 64
STEPS = ((np.arange(MASK_SIDE) + 0.5) / MASK_SIDE - 0.5).astype(np.float32)
"""Where the rows and columns of a mask lie."""
PATCH_SIDE = 3
_SMEARED_PIXELS, _LEAST_MARGIN = 1.5, 1.2
_MIDDLE_OF_BOX = 0.3
_DENT, _DENT_REACH = 0.06, 0.8
"""In radii."""


class Outline(NamedTuple):
    points: Array
    normals: Array
    blur: Array
    """How wide the edge is. Infinite in rows that only fill the array."""


class Patches(NamedTuple):
    places: Array
    depth: Array
    spread: Array
    """The standard deviation of the depths inside each."""
    pixels: Array
    """How many of the depth camera's pixels each is the mean of. Zero in rows that only fill the array."""


def box_masks(sides: Array) -> Array:
    """For a model that gives no masks: the middle of boxes whose sides (n, 2) are in spans."""
    x, y = np.square(STEPS / (_MIDDLE_OF_BOX * sides.T[..., None]))
    return (x[:, None] + y[:, :, None] < 1).astype(np.float32)


def outline(masks: Array) -> Outline:
    """Where masks (n, side, side) cross a half, between pixels, spread evenly around each."""
    flat, inside = masks.ravel(), masks > 0.5
    crossings = np.zeros((2, *masks.shape), bool)
    crossings[0, :, :, :-1], crossings[1, :, :-1] = inside[..., 1:] != inside[..., :-1], inside[:, 1:] != inside[:, :-1]
    down, first = np.divmod(np.flatnonzero(crossings), flat.size)
    if not len(first):
        nothing = np.zeros((len(masks), OUTLINE_POINTS, 2))
        return Outline(nothing, nothing, np.full(nothing.shape[:2], np.inf))
    owner, y, x = np.unravel_index(first, masks.shape)
    order = np.argsort(8 * owner + np.arctan2(STEPS[y], STEPS[x]))
    chosen, real = _evenly(owner, len(masks), OUTLINE_POINTS)
    down, first, y, x = (each[order[chosen]] for each in (down, first, y, x))
    second = first + np.where(down, MASK_SIDE, 1)
    step = flat[second] - flat[first]
    share = (0.5 - flat[first]) / step
    points = np.stack([STEPS[x] + share * (1 - down) / MASK_SIDE, STEPS[y] + share * down / MASK_SIDE], axis=-1)
    slopes = [cv2.Sobel(masks.reshape(-1, MASK_SIDE), -1, *axis, ksize=5).ravel() for axis in ((1, 0), (0, 1))]
    normals = -unit(np.stack([slope[first] * (1 - share) + slope[second] * share for slope in slopes], axis=-1))
    across = abs(np.where(down, normals[..., 1], normals[..., 0])).clip(0.5)
    return Outline(points, normals, np.where(real, across / abs(step) / MASK_SIDE, np.inf))


def dents(edge: Outline, radius: Array) -> Array:
    """Which points have others nearby that lie well beyond their tangent. `radius` is each fruit's."""
    points = (edge.points @ (1, 1j) / radius[:, None]).astype(np.complex64)
    others = (points[:, None] - points[..., None]) * (edge.normals @ (1, -1j)).astype(np.complex64)[..., None]
    nearby = (abs(others.imag) < _DENT_REACH) & np.isfinite(edge.blur)[:, None]
    return (others.real * nearby).max(-1) > _DENT


def patches(masks: Array, depths: Array, pixel: Array) -> Patches:
    """Means of `depths` (n, side, side) over small squares, clear of the masks' edges, where depth is smeared.

    `pixel` is the side of one pixel of the depth camera.
    """
    inside = (masks > 0.5).view(np.uint8).reshape(-1, MASK_SIDE)
    clearance = cv2.distanceTransform(inside, cv2.DIST_L2, 3).reshape(masks.shape)
    margin = np.minimum(_LEAST_MARGIN + _SMEARED_PIXELS * pixel * MASK_SIDE, 0.6 * clearance.max((1, 2)))
    used = ((clearance > margin[:, None, None]) & (depths > 0)).astype(np.float32)
    layers = used, used * STEPS, used * STEPS[:, None], used * depths, used * np.square(depths, dtype=float)
    across = MASK_SIDE // PATCH_SIDE
    share, *sums = (
        cv2.resize(layer.reshape(-1, MASK_SIDE), (across, across * len(masks)), interpolation=cv2.INTER_AREA).ravel()
        for layer in layers
    )
    filled = np.flatnonzero(share > 0.2)
    chosen, real = _evenly(filled // across**2, len(masks), PATCHES)
    chosen = np.append(filled, 0)[chosen]
    share = share[chosen]
    x, y, depth, square = (total[chosen] / np.maximum(share, 0.1) for total in sums)
    pixels = share * np.square(PATCH_SIDE / np.maximum(pixel * MASK_SIDE, 1))[:, None]
    return Patches(np.stack([x, y], axis=-1), depth, np.sqrt((square - depth**2).clip(0)), pixels * real)


def _evenly(owner: Array, owners: int, count: int) -> tuple[Array, Array]:
    """Indices (owners, count) spread over each owner's run of a sorted list, and which of them are not padding."""
    totals = np.bincount(owner, minlength=owners)[:, None]
    steps = np.arange(count) * np.maximum(totals, count) // count
    real = steps < totals
    return (totals.cumsum(0) - totals + steps) * real, real
