"""Training images, decoded once, and the masks of their fruit."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image

from fruit_core.arrays import Array
from fruit_core.errors import blame
from fruit_core.images import read_rgb, resize
from seed_perception.training.examples import Example
from seed_perception.training.workers import memory_bytes

_LONGEST_KEPT = 1280
_CACHE_BYTES = memory_bytes(torch.device("cpu")) // 3


class _ImageCache:
    """Keeps decoded images until a third of the memory is used, between all loading processes."""

    def __init__(self) -> None:
        self._images: dict[Path, Array] = {}
        self._bytes = 0

    def __call__(self, path: Path) -> Array:
        if path in self._images:
            return self._images[path]
        image = read_rgb(path)
        if (scale := _LONGEST_KEPT / max(image.shape)) < 1:
            image = resize(image, round(image.shape[1] * scale), round(image.shape[0] * scale))
        worker = torch.utils.data.get_worker_info()
        if self._bytes < _CACHE_BYTES / (worker.num_workers if worker else 1):
            self._images[path] = image
            self._bytes += image.nbytes
        return image


load = _ImageCache()


def fruit_mask(example: Example, rows: Sequence[int] | Array) -> Array:
    """255 on the given fruit and their calyces, at the size that `load` gives."""
    height, width = load(example.image).shape[:2]
    if not example.instance_image:
        outlines = [(example.outlines[row] * (width, height)).astype(np.int32) for row in rows]
        return cv2.fillPoly(np.zeros((height, width), np.uint8), outlines, (255,))
    kept, numbers = np.zeros(256, np.uint8), example.labels.instances[rows]
    kept[2 * numbers + 1] = kept[2 * numbers + 2] = 255
    with blame(example.instance_image), Image.open(example.instance_image) as instances:
        return cv2.resize(cv2.LUT(np.asarray(instances), kept), (width, height))
