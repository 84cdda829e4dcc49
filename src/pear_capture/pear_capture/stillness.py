"""Whether the object stayed where it was between the two passes.

Occluders only hide things. So a patch of the object that is found again somewhere else, or depth that now reaches
through where it lay, means that it moved. Patches are followed against the table, which cancels the camera's error.
"""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from fruit_core.arrays import Array
from fruit_core.shots import Shot
from fruit_core.transforms import apply

NOTICEABLE = 0.002
"""Metres."""
VIEWS_TO_AGREE = 5

_SURROUNDINGS, _ABOVE_TABLE = 0.2, 0.008
_SEEN_THROUGH, _MOSTLY, _LEAST_SHOWING = 0.01, 0.3, 0.2
_ROUND_ABOUT = 0.003 * np.array([[0, 0, 0], [1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0]])[:, None]
_PATCH, _SEARCH, _ALIKE = 15, 20, 0.9
# A match far from the patch's old place is more often chance, so it has to be better.
_NEARNESS = 0.1 * (np.abs(np.indices((2 * _SEARCH + 1,) * 2) - _SEARCH).max(0) <= 6).astype(np.float32)
_FEWEST_PATCHES, _FEWEST_POINTS = 4, 20


def drift(before: Shot, after: Shot, centre: Array) -> float | None:
    """Metres by which the object moved across this view. None if too little of it shows."""
    if not (before.depth and after.depth) or before.T_world_camera is None or before.camera != after.camera:
        return None
    step = max(1, round(before.depth.camera.fx / 350))
    points = before.depth.points(step)
    offsets = apply(before.T_world_camera, points) - centre
    reach = np.hypot(offsets[:, 0], offsets[:, 1])
    if not (is_near := (reach < _SURROUNDINGS) & (np.abs(offsets[:, 2]) < 1.5 * _SURROUNDINGS)).any():
        return None
    points, heights = points[is_near], offsets[is_near, 2]
    heights = heights - np.quantile(heights, 0.4)
    on_object, on_table = points[heights > _ABOVE_TABLE], points[np.abs(heights) < _ABOVE_TABLE / 2]
    if len(on_object) < _FEWEST_POINTS:
        return None
    # The nearest of a few readings round about, so that smeared edges and the camera's error don't count.
    seen = after.depth.at(on_object + _ROUND_ABOUT)
    beyond = np.where(seen > 0, seen, np.inf).min(0) - on_object[:, 2]
    shows = np.isfinite(beyond) & (beyond > -_SEEN_THROUGH)
    if shows.sum() < max(_FEWEST_POINTS, _LEAST_SHOWING * len(shows)):
        return None
    on_object, beyond = on_object[shows], beyond[shows]
    if np.mean(beyond > _SEEN_THROUGH) > _MOSTLY:
        return float(np.median(beyond[beyond > _SEEN_THROUGH]))
    spacing = int(np.ceil(step * before.camera.fx / before.depth.camera.fx))
    pixels = _pixels_moved(before, after, on_object, on_table, spacing)
    return None if pixels is None else pixels * float(np.median(on_object[:, 2])) / before.camera.fx


def has_moved(drifts: Sequence[float]) -> bool:
    """By the latest few views that showed the object."""
    return bool(drifts) and bool(np.median(drifts[-VIEWS_TO_AGREE:]) > NOTICEABLE)


def _pixels_moved(before: Shot, after: Shot, on_object: Array, on_table: Array, spacing: int) -> float | None:
    masks = [_mask(before, points, spacing) for points in (on_object, on_table)]
    x, y, width, height = cv2.boundingRect(np.maximum(masks[0], masks[1]))
    window = np.s_[y : y + height, x : x + width]
    if min(width, height) < 2 * _PATCH:
        return None
    images = _detail(before.rgb[window]), _detail(after.rgb[window])
    clear_of_object = cv2.dilate(masks[0], np.ones((2 * _PATCH, 2 * _PATCH))) == 0
    starts, ends = _followed(*images, masks[0][window])
    if len(starts) < _FEWEST_PATCHES:
        return None
    table = _followed(*images, (masks[1] * clear_of_object)[window])
    if len(table[0]) >= 2 * _FEWEST_PATCHES:
        shake = cv2.estimateAffinePartial2D(*table, ransacReprojThreshold=1.0)[0]
        starts = starts if shake is None else starts @ shake[:, :2].T + shake[:, 2]
    return float(np.median(np.linalg.norm(ends - starts, axis=1)))


def _mask(shot: Shot, points: Array, spacing: int) -> Array:
    height, width = shot.rgb.shape[:2]
    mask = np.zeros((height, width), np.uint8)
    x, y = np.rint(shot.camera.project(points)).astype(int).T
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    mask[y[inside], x[inside]] = 1
    joined = cv2.dilate(mask, np.ones((spacing + 1, spacing + 1)))
    # Opening drops the specks that depth noise lifts off the table.
    return cv2.morphologyEx(joined, cv2.MORPH_OPEN, np.ones((3 * spacing + 1, 3 * spacing + 1)))


def _detail(rgb: Array) -> Array:
    """Local contrast, which an occluder's shadow hardly changes."""
    brightness = np.log(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32) + 10)
    return (128 + 200 * (brightness - cv2.GaussianBlur(brightness, (0, 0), 6))).clip(0, 255).astype(np.uint8)


def _followed(first: Array, second: Array, mask: Array) -> tuple[Array, Array]:
    """The corners under `mask` whose patches are found again, and where."""
    starts = cv2.goodFeaturesToTrack(first, 60, 0.02, 4, mask=np.ascontiguousarray(mask))
    if starts is None:
        return np.empty((0, 2)), np.empty((0, 2))
    starts, ends, likenesses = starts.reshape(-1, 2), [], []
    for start in starts.tolist():
        patch = cv2.getRectSubPix(first, (_PATCH,) * 2, start)
        around = cv2.getRectSubPix(second, (_PATCH + 2 * _SEARCH,) * 2, start)
        _, likeness, _, place = cv2.minMaxLoc(cv2.matchTemplate(around, patch, cv2.TM_CCOEFF_NORMED) + _NEARNESS)
        ends.append(np.add(start, place) - _SEARCH)
        likenesses.append(likeness)
    options: dict[str, Any] = {"winSize": (_PATCH,) * 2, "maxLevel": 0, "flags": cv2.OPTFLOW_USE_INITIAL_FLOW}
    refined = cv2.calcOpticalFlowPyrLK(first, second, starts, np.array(ends, np.float32), **options)[0].reshape(-1, 2)
    is_alike = np.greater(likenesses, _ALIKE)
    return starts[is_alike], refined[is_alike]
