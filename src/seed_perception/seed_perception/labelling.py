"""Model labels for photos: boxes that the detector agrees on across scales and turns, in COCO form."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from tqdm import tqdm

from fruit_core.arrays import Array
from fruit_core.categories import RIPE_FROM
from fruit_core.fruit import box_iou
from fruit_core.images import read_rgb, resize
from fruit_core.photo_sets import Photo, PhotoSet
from seed_perception.runtime import Candidates, Runtime
from seed_perception.suppression import distinct

SURE = 0.5
_DOUBTFUL_BAND = 0.25
"""Scores this far under the sure one are doubtful, and lower ones are background."""
_AREAS = (96**2, 160**2, 256**2, 416**2, 640**2)
_FAMILIAR_SIDES = (14, 220)
"""A view only votes on fruit that it shows at a size the detector knows well."""
_LEAST_VOTE, _SAME_FRUIT_IOU = 0.1, 0.5
_Label = tuple[Array, int, float, float]
"""A box, a category, ripeness and a score."""


def label_photos(
    runtime: Runtime, names: Sequence[str], photos: PhotoSet, out: Path, sure: float = SURE, smallest: float = 0
) -> dict[str, Any]:
    """A COCO document to be saved at `out`. Given boxes are kept, and doubtful ones are marked `iscrowd`."""
    images = []
    annotations: list[dict[str, Any]] = []
    for number, photo in enumerate(tqdm(photos.photos, unit="image")):
        rgb = read_rgb(photo.image)
        height, width = rgb.shape[:2]
        images.append(
            {"id": number, "file_name": os.path.relpath(photo.image, out.parent), "width": width, "height": height}
        )
        labels = _with_given(_consensus(runtime, rgb, sure - _DOUBTFUL_BAND, smallest), photo, (width, height))
        for box, category, ripeness, score in (one for one in labels if one[3] == 1 or not _is_part(one, labels, sure)):
            annotations.append({
                "id": len(annotations) + 1,
                "image_id": number,
                "category_id": 2 * category + 1 + int(not ripeness >= RIPE_FROM),
                "bbox": np.r_[box[:2], box[2:] - box[:2]].round(1),
                "area": np.prod(box[2:] - box[:2]).round(),
                "iscrowd": int(score < sure),
                "ripeness": round(ripeness, 3),
                "score": round(score, 3),
            })  # fmt: skip
    classes = [f"{state} {name}" for name in names for state in ("ripe", "unripe")]
    return {
        "info": {"description": "Model-labelled by fruitpose. Boxes with a score of 1 were given."},
        "categories": [{"id": index, "name": name} for index, name in enumerate(classes, 1)],
        "images": images,
        "annotations": annotations,
    }


def _with_given(found: list[_Label], photo: Photo, extent: tuple[int, int]) -> list[_Label]:
    boxes, given = photo.boxes * (extent * 2), []
    for box, category, ripeness, doubtful in zip(boxes, photo.categories, photo.ripeness, photo.doubtful, strict=True):
        same = [label for label in found if box_iou(box[None], label[0][None]) > 0.35]
        ripeness = ripeness if np.isfinite(ripeness) else same[0][2] if same else RIPE_FROM
        given.append((box, int(category), float(ripeness), float(not doubtful)))
    return given + [label for label in found if box_iou(label[0][None], boxes).max(initial=0) <= 0.35]


def _consensus(runtime: Runtime, rgb: Array, least: float, smallest: float) -> list[_Label]:
    """Each fruit's box, category and ripeness averaged over the views, with its mean score in the better half."""
    height, width = rgb.shape[:2]
    scales = np.sqrt(np.array(_AREAS) / (width * height)).repeat(2)
    views = [_look(runtime, rgb, scale, upturned=bool(index % 2)) for index, scale in enumerate(scales)]
    labels: list[_Label] = []
    leaders = distinct(Candidates.joined(*views), _LEAST_VOTE)
    for box, category in zip(leaders.box, leaders.category, strict=True):
        side = np.sqrt(np.prod(box[2:] - box[:2]))
        votes = []
        for view, scale in zip(views, scales, strict=True):
            if _FAMILIAR_SIDES[0] <= side * scale <= _FAMILIAR_SIDES[1]:
                same = np.flatnonzero((box_iou(box[None], view.box)[0] > _SAME_FRUIT_IOU) & (view.category == category))
                votes.append(
                    [view.score[same[0]], view.ripeness[same[0]], *view.box[same[0]]] if len(same) else [0] * 6
                )
        table = np.reshape(votes, (-1, 6))
        better_half = np.sort(table[:, 0])[-max(2, len(table) // 2) :]
        # What is too small to be seen at two scales needs a clearer vote.
        if side >= smallest and table.any() and (score := better_half.mean() - 0.05 * (len(table) <= 2)) >= least:
            mean = np.average(table[:, 1:], axis=0, weights=table[:, 0])
            # Averaging can bring two leaders to the same fruit.
            if box_iou(mean[None, 1:], np.reshape([label[0] for label in labels], (-1, 4))).max(initial=0) < 0.7:
                labels.append((mean[1:], int(category), float(mean[0]), float(score)))
    return labels


def _is_part(label: _Label, labels: list[_Label], sure: float) -> bool:
    """A doubtful patch of a sure fruit; or a seed, which in a close-up passes for a tiny fruit on a far larger one."""
    box, others = label[0], np.array([other[0] for other in labels])
    area, other_areas = np.prod(box[2:] - box[:2]), np.prod(others[:, 2:] - others[:, :2], axis=1)
    covers = (np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])).clip(0).prod(1) > 0.75 * area
    surer = np.array([label[3] < sure <= other[3] for other in labels])
    return bool((covers & (surer | (other_areas > 25 * area))).any())


def _look(runtime: Runtime, rgb: Array, scale: float, upturned: bool) -> Candidates:
    extent = np.array(rgb.shape[1::-1])
    image = resize(rgb, *np.ceil(extent * scale).astype(int))
    found = distinct(runtime.find(cv2.flip(image, 0) if upturned else image, image.size, _LEAST_VOTE), _LEAST_VOTE)
    boxes = found.box * np.tile(extent / image.shape[1::-1], 2)
    if upturned:
        boxes[:, [1, 3]] = extent[1] - boxes[:, [3, 1]]
    return found._replace(box=boxes)
