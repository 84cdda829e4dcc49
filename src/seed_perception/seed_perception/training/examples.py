"""Labelled images in one form, whether rendered with poses or photographed with boxes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path

import numpy as np

from fruit_core import bop
from fruit_core.arrays import Array
from fruit_core.categories import Category
from fruit_core.photo_sets import PhotoSet
from seed_perception.keypoints import TURNS, project_turns

_LEAST_VISIBLE, _WHOLE, _LEAST_CUT_OUT = 0.2, 0.95, 45


@dataclass(frozen=True)
class Labels:
    """A row for each fruit. In an Example, positions are fractions of the image."""

    boxes: Array
    categories: Array
    ripeness: Array
    doubtful: Array
    keypoints: Array
    size_ratio: Array
    visibility: Array
    instances: Array

    def __getitem__(self, rows: Array) -> "Labels":
        return Labels(*(getattr(self, column.name)[rows] for column in fields(self)))

    @classmethod
    def unposed(cls, boxes: Array, categories: Array, ripeness: Array, doubtful: Array) -> "Labels":
        count = len(boxes)
        keypoints = np.full((count, TURNS, 9, 2), np.nan, np.float32)
        ones = np.ones((count, 3))
        return cls(boxes, categories, ripeness, doubtful, keypoints, ones, ones[:, 0], np.zeros(count, int))

    @classmethod
    def joined(cls, parts: list["Labels"]) -> "Labels":
        return cls(*(np.concatenate([getattr(part, column.name) for part in parts]) for column in fields(cls)))

    def shifted(self, x: int, y: int) -> "Labels":
        return replace(self, boxes=self.boxes + (x, y, x, y), keypoints=self.keypoints + (x, y))


@dataclass(frozen=True)
class Example:
    image: Path
    labels: Labels
    instance_image: Path | None = None
    ripe_only: bool = False
    outlines: Mapping[int, Array] = field(default_factory=dict)
    whole_fruit: Sequence[int] = ()
    """The rows of fruit that can be cut out."""


def rendered_examples(scene: Path, categories: Sequence[Category]) -> list[Example]:
    return [
        Example(
            frame.image,
            _rendered_labels(frame, categories),
            frame.instance_image,
            whole_fruit=[
                row
                for row, fruit in enumerate(frame.fruits)
                if fruit.visibility > _WHOLE and fruit.pixels_across > _LEAST_CUT_OUT
            ],
        )
        for frame in bop.read_scene(scene, categories)
    ]


def photo_examples(photos: PhotoSet) -> list[Example]:
    return [
        Example(
            photo.image,
            Labels.unposed(photo.boxes, photo.categories, photo.ripeness, photo.doubtful),
            ripe_only=photos.ripe_only,
            outlines=photo.outlines,
            whole_fruit=list(photo.outlines),
        )
        for photo in photos.photos
    ]


def _rendered_labels(frame: bop.Frame, catalogue: Sequence[Category]) -> Labels:
    def column(name: str, *shape: int) -> Array:
        return np.array([getattr(fruit, name) for fruit in frame.fruits], float).reshape(-1, *shape)

    names = [category.name for category in catalogue]
    categories = np.array([names.index(fruit.category) for fruit in frame.fruits], int)
    axisymmetric = np.array([category.axisymmetric for category in catalogue])[categories]
    size, poses, extent = column("size", 3), column("T_camera_fruit", 4, 4), (frame.camera.width, frame.camera.height)
    # Spin isn't predicted for a round fruit, so neither is the difference between its two widths.
    size[axisymmetric, :2] = np.sqrt(size[axisymmetric, :2].prod(1, keepdims=True))
    keypoints = (project_turns(frame.camera, poses, size, axisymmetric) + 0.5) / extent
    keypoints[poses[:, 2, 3] < 1.5 * size.max(1)] = np.nan
    return Labels(
        column("box_xyxy", 4) / (extent * 2),
        categories,
        column("ripeness"),
        column("visibility") < _LEAST_VISIBLE,
        keypoints.astype(np.float32),
        size / np.array([category.mean_size for category in catalogue])[categories],
        column("visibility"),
        column("instance").astype(int),
    )
