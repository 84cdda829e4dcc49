"""Whole fruit, cut out of photos and renders, and pasted at any angle and size on other backgrounds."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from fruit_core.arrays import Array
from fruit_core.fruit import box_iou
from seed_perception.crops import OUTSIDE
from seed_perception.training.examples import Example, Labels
from seed_perception.training.image_cache import fruit_mask, load

_CLOSE_UP, _DECOY, _MOST_OVERLAP = 0.35, 0.2, 0.12
_Cutout = tuple[Example, int]


def collage(rng: Generator, choose: Callable[[], _Cutout], photo: Array | None, side: int) -> tuple[Array, Labels]:
    """`choose` gives an example and the row of a whole fruit in it. `photo` has no fruit, and may be the background."""
    close_up = rng.random() < _CLOSE_UP
    if photo is None or rng.random() < (0.7 if close_up else 0.25):
        colour = 255 if rng.random() < 0.5 else rng.uniform(0, 255) * rng.lognormal(0, 0.15, 3)
        image = np.full((side, side, 3), np.clip(colour, 0, 255), np.uint8)
    else:
        image = photo.copy()
    boxes = np.empty((0, 4))
    rows: list[tuple[int, float]] = []
    for _ in range(1 if close_up else rng.integers(2, 7)):
        example, row = choose()
        length = rng.uniform(80, 200) if close_up else min(rng.lognormal(np.log(0.3 * side), 0.5), 0.8 * side)
        colours, alpha = _turned(rng, example, row, length)
        height, width = alpha.shape
        if max(height, width) >= side or min(height, width) < 6:
            continue
        x, y = rng.integers(0, (side - width, side - height))
        box, window = np.array([[x, y, x + width, y + height]], float), np.s_[y : y + height, x : x + width]
        if box_iou(box, boxes).max(initial=0) > _MOST_OVERLAP or _hides(box[0], boxes):
            continue
        # A pasted edge must be no sign of fruit, so some cut-outs show only background.
        if photo is not None and not close_up and rng.random() < _DECOY:
            colours = np.ascontiguousarray(photo[::-1, ::-1][window])
        else:
            boxes, rows = (
                np.vstack([boxes, box]),
                [*rows, (example.labels.categories[row], example.labels.ripeness[row])],
            )
        image[window] = cv2.blendLinear(colours, np.ascontiguousarray(image[window]), alpha, 1 - alpha)
    if close_up and len(boxes):
        margins = rng.random() ** 2 * rng.uniform(0, 0.3 * length, 4) * (-1, -1, 1, 1)
        left, top, right, bottom = (boxes[0] + margins).clip(0, side).astype(int)
        image[:top] = image[bottom:] = image[:, :left] = image[:, right:] = OUTSIDE
    categories, ripeness = np.reshape(rows, (-1, 2)).T
    return image, Labels.unposed(boxes, categories.astype(int), ripeness, np.zeros(len(boxes), bool))


def _hides(box: Array, others: Array) -> bool:
    middles = (others[:, :2] + others[:, 2:]) / 2
    return bool(((middles > box[:2]) & (middles < box[2:])).all(1).any())


def _turned(rng: Generator, example: Example, row: int, length: float) -> tuple[Array, Array]:
    """Colours and opacity, cut tight, of a fruit about `length` pixels long."""
    source = load(example.image)
    corners = example.labels.boxes[row].reshape(2, 2) * source.shape[1::-1]
    (left, top), (right, bottom) = np.floor(corners[0]).astype(int), np.ceil(corners[1]).astype(int)
    rgba = np.dstack([source[top:bottom, left:right], fruit_mask(example, [row])[top:bottom, left:right]])
    scale = min(length / max(rgba.shape[:2]), 3.5)
    rgba = cv2.resize(rgba, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA if scale < 0.7 else cv2.INTER_LINEAR)
    reach = int(np.hypot(*rgba.shape[:2])) + 2
    turn = cv2.getRotationMatrix2D((rgba.shape[1] / 2, rgba.shape[0] / 2), rng.uniform(0, 360), 1)
    turn[:, 2] += (reach - np.array(rgba.shape[1::-1])) / 2
    rgba = cv2.warpAffine(rgba, turn, (reach, reach))[:, :: rng.choice([1, -1])]
    x, y, width, height = cv2.boundingRect((rgba[..., 3] > 160).view(np.uint8))
    rgba = rgba[y : y + height, x : x + width]
    # Half-covered pixels hold the old background, so the edge is drawn in a little.
    return np.ascontiguousarray(rgba[..., :3]), (rgba[..., 3] / np.float32(127.5) - 1).clip(0, 1)
