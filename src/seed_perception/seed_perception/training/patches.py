"""Training crops, cut once with a margin and kept on the training device with their labels."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.random import Generator
from PIL import Image
from torch import Tensor
from tqdm import tqdm

from fruit_core import bop
from fruit_core.arrays import Array
from fruit_core.camera import Camera
from fruit_core.categories import Category
from fruit_core.errors import blame
from fruit_core.fruit import LabelledFruit, box_iou
from fruit_core.images import read_photo, read_rgb
from fruit_core.lattice import LATTICE_SIZE, corner_weights, fit_lattice
from fruit_core.photo_sets import Photo
from fruit_core.transforms import frame_along
from seed_perception.crops import Views
from seed_perception.keypoints import facing
from seed_perception.runtime import Runtime
from seed_perception.suppression import distinct
from seed_perception.training import team
from seed_perception.training.photometric import degrade
from seed_perception.training.workers import mapped, memory_bytes

SPANS = 1.25
NO_FRUIT = -1
CALYX, BODY = 1, 2
UNPOSED, AXIS_ONLY, POSED = range(3)
_LEAST_VISIBLE, _LEAST_PIXELS = (0.2, 0.55), 8
_DEGRADED, _MINED_FRAMES, _MINED_SCORE, _MOST_MINED, _MISS_IOU = 0.65, 0.25, 0.15, 3, 0.3
_MINED_PIXELS = (144 * 144, 448 * 336, 448 * 336)
_MEMORY_SHARE = 1 / 3
_PHOTOS_AT_ONCE = 24
_GRID = np.stack(np.meshgrid(*[(-0.35, 0, 0.35)] * 3), axis=-1).reshape(-1, 3)


class Patches(NamedTuple):
    """A row for each. From `rotation` on, the fields are those of `looks.Reading`."""

    pixels: Tensor
    """RGB, and a fourth channel that holds CALYX and BODY."""
    category: Tensor
    ripeness: Tensor
    rendered: Tensor
    masked: Tensor
    visibility: Tensor
    known: Tensor
    """UNPOSED, AXIS_ONLY or POSED."""
    placement: Tensor
    rotation: Tensor
    offset: Tensor
    log_extent: Tensor
    log_scale: Tensor
    lattice: Tensor

    @classmethod
    def joined(cls, parts: Sequence["Patches"]) -> "Patches":
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    def rows(self, index: Tensor) -> "Patches":
        return Patches(*(column[index] for column in self))


class Cutter:
    """Cuts patches of fruit, and of what isn't: boxes at random, and false ones from the `detector` ONNX file."""

    def __init__(self, side: int, categories: Sequence[Category], detector: Path, seed: int) -> None:
        self._side, self._categories, self._detector_file, self._seed = round(side * SPANS), categories, detector, seed
        self._index = {category.name: index for index, category in enumerate(categories)}

    def gather(self, scenes: Sequence[Path], photos: Sequence[tuple[Photo, bool]], device: torch.device) -> Patches:
        """`photos` are each paired with whether all their fruit is labelled. Stops short if memory would run out."""
        # Under torchrun the scenes are shared out, so that the processes' memories add up.
        scenes = scenes[team.RANK % max(len(scenes), 1) :: team.SIZE]
        jobs: list[Callable[[Generator], Patches]] = [partial(self._scene, scene) for scene in scenes]
        jobs += [
            partial(self._photos, photos[at : at + _PHOTOS_AT_ONCE]) for at in range(0, len(photos), _PHOTOS_AT_ONCE)
        ]
        order = np.random.default_rng(self._seed).permutation(len(jobs)).tolist()
        # One block, since joining pieces would need twice the room. Main memory is only taken as it is filled.
        room = int(_MEMORY_SHARE * memory_bytes(device)) // (4 * self._side**2)
        pixels, used = torch.empty(room, self._side, self._side, 4, dtype=torch.uint8, device=device), 0
        labels: list[list[Tensor]] = []
        cut = mapped(lambda job: jobs[job](np.random.default_rng([self._seed, job, team.RANK])), order, device)
        for part in tqdm(cut, "cutting crops", len(jobs), leave=False, mininterval=2, disable=not team.LEADS):
            if used + len(part.pixels) > room:
                tqdm.write(f"Crops fill a third of the memory, so {len(labels) / len(jobs):.0%} of the data is used")
                break
            pixels[used : used + len(part.pixels)] = part.pixels
            used += len(part.pixels)
            labels.append([column.clone() for column in part[1:]])
        return Patches(pixels[:used], *(torch.cat(column).to(device) for column in zip(*labels, strict=True)))

    @cached_property
    def _detector(self) -> Runtime:
        return Runtime(self._detector_file, "cpu", threads=1)

    def _scene(self, scene: Path, rng: Generator) -> Patches:
        return Patches.joined([self._frame(frame, rng) for frame in bop.read_scene(scene, self._categories)])

    def _frame(self, frame: bop.Frame, rng: Generator) -> Patches:
        rgb = read_rgb(frame.image)
        with blame(frame.instance_image), Image.open(frame.instance_image) as file:
            instances = np.asarray(file)
        labelled = np.reshape([fruit.box_xyxy for fruit in frame.fruits], (-1, 4))
        fruits = [
            one
            for one in frame.fruits
            if one.visibility >= rng.uniform(*_LEAST_VISIBLE) and one.pixels_across >= _LEAST_PIXELS
        ]
        misses = self._misses(rng, rgb, labelled, labelled[:0], rng.random() < _MINED_FRAMES)
        patches, views = self._cut(rng, rgb, frame.camera, np.vstack([*(one.box_xyxy for one in fruits), misses]))
        patches.rendered[:] = True
        if count := len(fruits):
            views = Views(*(column[:count] for column in views))
            labels = views.cut(instances, frame.camera, self._side, SPANS)
            body = np.array([2 * fruit.instance + 1 for fruit in fruits], np.uint8)[:, None, None]
            patches.pixels.numpy()[:count, ..., 3] = (labels == body) * np.uint8(BODY) + (labels == body + 1)
            for name, column in self._truth(fruits, views).items():
                getattr(patches, name).numpy()[:count] = column
        return patches

    def _truth(self, fruits: list[LabelledFruit], views: Views) -> dict[str, Array | int]:
        index = np.array([self._index[fruit.category] for fruit in fruits])
        poses, size, lattice, ripeness, visibility = (
            np.array([getattr(fruit, name) for fruit in fruits])
            for name in ("T_camera_fruit", "size", "lattice", "ripeness", "visibility")
        )
        mean_size = np.array([self._categories[row].mean_size for row in index])
        rotation, position = poses[:, :3, :3], poses[:, :3, 3]
        # A round fruit's spin can't be seen, so its shape is described in the frame that faces the camera.
        round_ = np.array([self._categories[row].axisymmetric for row in index])
        spin = np.where(round_[:, None, None], rotation.swapaxes(1, 2) @ facing(rotation, position), np.eye(3))
        turned = _GRID @ spin.swapaxes(1, 2)
        lattice = fit_lattice(_GRID, (turned + corner_weights(turned) @ lattice.reshape(-1, 8, 3)) @ spin)
        log_ratio = np.log(np.linalg.norm(size[..., None] * spin, axis=1) / mean_size)
        metres_per_span = np.linalg.norm(position, axis=1) * views.span
        return {
            "category": index,
            "ripeness": ripeness,
            "masked": True,
            "visibility": visibility,
            "known": POSED,
            "rotation": frame_along(position, views.R_camera_view[..., 1]).swapaxes(1, 2) @ rotation @ spin,
            "offset": views.points(position[:, None])[:, 0],
            "log_extent": log_ratio + np.log(np.linalg.norm(mean_size, axis=1) / metres_per_span)[:, None],
            "log_scale": log_ratio.mean(1),
            "lattice": lattice,
        }

    def _photos(self, photos: Sequence[tuple[Photo, bool]], rng: Generator) -> Patches:
        return Patches.joined([self._photo(rng, *photo) for photo in photos])

    def _photo(self, rng: Generator, photo: Photo, complete: bool) -> Patches:
        rgb, camera = read_photo(photo.image)
        extent = np.array(rgb.shape[1::-1])
        boxes = photo.boxes * np.tile(extent, 2)
        rows = np.flatnonzero(~photo.doubtful & ((boxes[:, 2:] - boxes[:, :2]).min(1) >= _LEAST_PIXELS))
        misses = self._misses(rng, rgb, boxes, boxes[photo.doubtful], True) if complete else boxes[:0]
        patches, views = self._cut(rng, rgb, camera, np.vstack([boxes[rows], misses]))
        for at, row in enumerate(rows.tolist()):
            patches.category[at], patches.ripeness[at] = int(photo.categories[row]), float(photo.ripeness[row])
            if row in photo.outlines:
                view = Views(*(column[at : at + 1] for column in views))
                points = view.points(camera.rays(photo.outlines[row] * extent - 0.5)[None])[0] / SPANS + 0.5
                mask = np.zeros((self._side, self._side), np.uint8)
                cv2.fillPoly(mask, [(points * self._side).astype(np.int32)], (BODY,))
                patches.pixels[at, ..., 3], patches.masked[at] = torch.from_numpy(mask), True
        return patches

    def _misses(self, rng: Generator, rgb: Array, labelled: Array, doubtful: Array, mine: bool) -> Array:
        extent = np.array(rgb.shape[1::-1])
        middle, half = (
            rng.random(2) * extent,
            rng.lognormal(np.log(0.07 * extent.min()), 0.7) * rng.lognormal(0, 0.25, 2),
        )
        boxes = np.r_[middle - half, middle + half].clip(0, np.tile(extent, 2))[None]
        if mine:
            found = self._detector.find(rgb, rng.choice(_MINED_PIXELS), _MINED_SCORE, border=16)
            boxes = np.vstack([distinct(found, _MINED_SCORE).box, boxes])
        middles = (boxes[:, None, :2] + boxes[:, None, 2:]) / 2
        unknown = ((middles > doubtful[:, :2]) & (middles < doubtful[:, 2:])).all(-1).any(1)
        return boxes[~unknown & (box_iou(boxes, labelled).max(1, initial=0) < _MISS_IOU)][:_MOST_MINED]

    def _cut(self, rng: Generator, rgb: Array, camera: Camera, boxes: Array) -> tuple[Patches, Views]:
        """Patches that are labelled as no fruit."""
        count, views = len(boxes), Views.aimed(camera, boxes)
        pixels = np.zeros((count, self._side, self._side, 4), np.uint8)
        crops = views.cut(degrade(rng, rgb) if rng.random() < _DEGRADED else rgb, camera, self._side, SPANS)
        for crop, patch in zip(crops, pixels, strict=True):
            cv2.mixChannels([crop], [patch], (0, 0, 1, 1, 2, 2))
        rendered, masked = torch.zeros(2, count, dtype=torch.bool)
        patches = Patches(
            torch.from_numpy(pixels),
            torch.full((count,), NO_FRUIT),
            torch.full((count,), torch.nan),
            rendered,
            masked,
            torch.ones(count),
            torch.full((count,), UNPOSED),
            torch.from_numpy(views.placement),
            torch.eye(3).repeat(count, 1, 1),
            *(torch.zeros(count, *shape) for shape in ((2,), (3,), (), (LATTICE_SIZE,))),
        )
        return patches, views
