"""The detector's batches: crops, mosaics and fruit pasted on photos. Batch n of a seed is always the same."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, TypeVar

import cv2
import numpy as np
import torch
from numpy.random import Generator

from fruit_core.arrays import Array
from fruit_core.images import resize
from seed_perception.crops import OUTSIDE
from seed_perception.keypoints import MIRRORED
from seed_perception.training import team
from seed_perception.training.collage import collage
from seed_perception.training.examples import Example, Labels
from seed_perception.training.image_cache import fruit_mask, load
from seed_perception.training.losses import Batch
from seed_perception.training.photometric import degrade
from seed_perception.training.workers import MOST_WORKERS

_SIDE, _LARGE_SIDE, _LARGE_EVERY = 256, 384, 5
_SMALLEST_BOX = 6
SHARES, FINE_TUNING_SHARES = (0.52, 0.25, 0.12, 0.11), (0.3, 0.55, 0.1, 0.05)
"""Of rendered, photographed, fruitless and collaged samples."""
_PASTED, _SMALLEST_PASTED = 0.2, 18
# Renders are crowded with fruit, so false detections on real backgrounds must cost more to be learnt at all.
_PHOTO_BACKGROUND, _FRUITLESS_BACKGROUND = 2.0, 6.0
_SHARDED_FROM, _MOST_CUT_FROM = 2000, 600
_Choice = TypeVar("_Choice")


@dataclass(frozen=True)
class Batches:
    """Each list holds data sets, which are drawn from equally."""

    rendered: list[list[Example]]
    photos: list[list[Example]]
    fruitless: list[list[Example]]
    size: int
    seed: int
    shares: tuple[float, ...] = SHARES

    def __getitem__(self, step: int) -> Batch:
        rng = np.random.default_rng([self.seed, step, team.RANK])
        # Now and then, fewer and larger images teach close-ups.
        side = _LARGE_SIDE if step % _LARGE_EVERY == 0 else _SIDE
        count = max(2, self.size * _SIDE**2 // side**2)
        samples = (self._sample(rng, side, step % MOST_WORKERS) for _ in range(count))
        images, parts, background_weight, ripe_only = zip(*samples, strict=True)
        labels = Labels.joined(list(parts))
        return Batch(
            torch.from_numpy(np.stack(images)),
            torch.tensor(background_weight),
            torch.tensor(ripe_only),
            torch.from_numpy(np.repeat(np.arange(count), [len(part.boxes) for part in parts])),
            torch.from_numpy(labels.boxes).float(),
            torch.from_numpy(labels.categories),
            torch.from_numpy(labels.ripeness).float(),
            torch.from_numpy(labels.doubtful),
            torch.from_numpy(labels.keypoints).float(),
            torch.from_numpy(labels.size_ratio).float(),
        )

    def _sample(self, rng: Generator, side: int, shard: int) -> tuple[Array, Labels, float, bool]:
        def some(kind: list[list[Example]]) -> list[Example]:
            examples = kind[rng.integers(len(kind))]
            # Each loading process keeps to its own part of a large set, so that their caches together hold it once.
            return examples[shard::MOST_WORKERS] if len(examples) > _SHARDED_FROM else examples

        kinds = self.rendered, self.photos, self.fruitless, self._cutouts
        shares = np.array(self.shares) * [bool(kind) for kind in kinds]
        kind: Any = kinds[rng.choice(len(kinds), p=shares / shares.sum())]
        if kind is self._cutouts:
            photo = _mosaic(rng, some(self.fruitless), side, 1)[0] if self.fruitless else None
            image, labels = collage(rng, lambda: _one(rng, _one(rng, kind)), photo, side)
            return degrade(rng, image), labels, _PHOTO_BACKGROUND, False
        examples = some(kind)
        example = _one(rng, examples)
        weight = _PHOTO_BACKGROUND if kind is self.photos else _FRUITLESS_BACKGROUND
        if kind is not self.rendered:
            image, labels = _mosaic(rng, examples, side, int(rng.choice([1, 2], p=[0.5, 0.5])))
        elif self.fruitless and rng.random() < _PASTED:
            image, labels = _pasted(rng, example, some(self.fruitless), side)
        else:
            (image, labels, _), weight = _crop(rng, example, side), 1.0
        return degrade(rng, image), labels, weight, example.ripe_only

    @cached_property
    def _cutouts(self) -> list[list[tuple[Example, int]]]:
        """Whole fruit, in a group for each category and each of rendered and photographed."""
        groups = defaultdict(list)
        for example in chain(*(examples[:_MOST_CUT_FROM] for examples in self.rendered), *self.photos):
            for row in example.whole_fruit:
                groups[example.labels.categories[row], bool(example.instance_image)].append((example, row))
        return list(groups.values())


def _one(rng: Generator, choices: Sequence[_Choice]) -> _Choice:
    return choices[int(rng.integers(len(choices)))]


def _mosaic(rng: Generator, examples: list[Example], side: int, across: int) -> tuple[Array, Labels]:
    image, parts, tile = np.empty((side, side, 3), np.uint8), [], side // across
    for y, x in np.ndindex(across, across):
        crop, labels, _ = _crop(rng, _one(rng, examples), tile)
        image[y * tile : (y + 1) * tile, x * tile : (x + 1) * tile] = crop
        parts.append(labels.shifted(x * tile, y * tile))
    return image, Labels.joined(parts)


def _pasted(rng: Generator, example: Example, backgrounds: list[Example], side: int) -> tuple[Array, Labels]:
    """Rendered fruit on a photo, so that a real background is no sign that there is no fruit."""
    image, labels, affine = _crop(rng, example, side)
    # A tiny berry with no plant around it looks just like a spot on a leaf.
    sides = np.sqrt(np.prod(labels.boxes[:, 2:] - labels.boxes[:, :2], axis=1))
    labels = labels[(labels.visibility > 0.6) & (sides >= _SMALLEST_PASTED)]
    mask = fruit_mask(example, np.flatnonzero(np.isin(example.labels.instances, labels.instances)))
    alpha = cv2.warpAffine(mask, affine, (side, side)).astype(np.float32) / 255
    return cv2.blendLinear(image, _mosaic(rng, backgrounds, side, 1)[0], alpha, 1 - alpha), labels


def _crop(rng: Generator, example: Example, side: int) -> tuple[Array, Labels, Array]:
    """A square that is scaled, stretched, turned and maybe mirrored; its labels; and the map of pixel indices."""
    source, labels = load(example.image), example.labels
    extent = np.array(source.shape[1::-1])
    boxes = labels.boxes.reshape(-1, 2, 2) * extent
    centre, scale = rng.random(2) * extent, rng.lognormal(-0.4, 0.4)
    if len(sure := boxes[~labels.doubtful]) and rng.random() < 0.9:
        box = sure[rng.integers(len(sure))]
        # Halfway between the size that the detector would see this fruit at, and a size at random.
        wanted = rng.lognormal(np.log(120 if side > _SIDE else 34), 0.75)
        scale = np.sqrt(0.8 * wanted / max(np.sqrt(np.prod(box[1] - box[0])), 4)) * rng.lognormal(0, 0.2)
        scale = min(scale, 0.85 * side / max((box[1] - box[0]).max(), 4))
        centre = box.mean(0) + rng.uniform(-0.35, 0.35, 2) * side / scale
    scale = float(np.clip(scale, 0.7 * side / extent.min(), max(2.0, side / extent.min())))
    reach = np.minimum(0.46 * side / scale, extent / 2)
    centre = centre.clip(reach, extent - reach)

    mirrored, stretch = rng.random() < 0.5, rng.lognormal(-0.05, 0.13) if rng.random() < 0.7 else 1
    # Boxes loosen when turned, except by right angles.
    angle = rng.normal(0, 0.09) + np.pi / 2 * rng.choice(4, p=[0.58, 0.14, 0.14, 0.14])
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = scale * np.diag([stretch * (-1 if mirrored else 1), 1 / stretch]) @ turn
    shift = side / 2 - linear @ centre
    affine = np.c_[linear, shift + linear @ (0.5, 0.5) - 0.5]
    if scale < 0.5:
        source = resize(source, *np.ceil(extent * scale * 1.5).astype(int))
    shrunk = linear * (extent / source.shape[1::-1])
    fill = OUTSIDE if rng.random() < 0.6 else rng.uniform(0, 255, 3).tolist()
    image = cv2.warpAffine(source, np.c_[shrunk, shift + shrunk @ (0.5, 0.5) - 0.5], (side, side), borderValue=fill)

    # Each box moves as the ellipse inside it does.
    middles = boxes.mean(1) @ linear.T + shift
    halves = np.sqrt(((boxes[:, 1] - boxes[:, 0]) / 2) ** 2 @ (linear**2).T)
    clipped = np.hstack([middles - halves, middles + halves]).clip(0, side)
    sides = clipped[:, 2:] - clipped[:, :2]
    shown = sides.prod(1) / np.maximum(4 * halves.prod(1), 1e-6)
    doubtful = labels.doubtful | (shown * labels.visibility < 0.2) | (sides.min(1) < 3) | (sides.max(1) < _SMALLEST_BOX)
    labels = replace(labels, boxes=clipped, doubtful=doubtful)[shown > 0]
    keypoints = (labels.keypoints * extent) @ linear.T + shift
    return image, replace(labels, keypoints=keypoints[:, :, MIRRORED] if mirrored else keypoints), affine
