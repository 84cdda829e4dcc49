"""Labelled images in one form, whether rendered with poses or photographed with boxes."""

from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np

from fruit_core import bop
from fruit_core.arrays import Array
from fruit_core.categories import CATEGORIES, category_index
from fruit_core.photo_sets import PhotoSet
from seed_perception.keypoints import TURNS, project_turns

_LEAST_VISIBLE = 0.2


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
        return Labels(*(getattr(self, field.name)[rows] for field in fields(self)))

    @classmethod
    def joined(cls, parts: list["Labels"]) -> "Labels":
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def shifted(self, x: int, y: int) -> "Labels":
        return replace(self, boxes=self.boxes + (x, y, x, y), keypoints=self.keypoints + (x, y))


@dataclass(frozen=True)
class Example:
    image: Path
    labels: Labels
    instance_image: Path | None = None
    ripe_only: bool = False


def rendered_examples(root: Path) -> list[Example]:
    return [Example(frame.image, _rendered_labels(frame), frame.instance_image) for frame in bop.read_frames(root)]


def photo_examples(photos: PhotoSet) -> list[Example]:
    examples = []
    for photo in photos.photos:
        count = len(photo.boxes)
        unposed = (
            np.full((count, TURNS, 9, 2), np.nan, np.float32),
            np.ones((count, 3)),
            np.ones(count),
            np.zeros(count, int),
        )
        labels = Labels(photo.boxes, photo.categories, photo.ripeness, photo.doubtful, *unposed)
        examples.append(Example(photo.image, labels, ripe_only=photos.ripe_only))
    return examples


def _rendered_labels(frame: bop.Frame) -> Labels:
    def column(name: str, *shape: int) -> Array:
        return np.array([getattr(fruit, name) for fruit in frame.fruits], float).reshape(-1, *shape)

    categories = np.array([category_index(fruit.category) for fruit in frame.fruits], int)
    axisymmetric = np.array([category.axisymmetric for category in CATEGORIES])[categories]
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
        size / np.array([category.mean_size for category in CATEGORIES])[categories],
        column("visibility"),
        column("instance").astype(int),
    )
