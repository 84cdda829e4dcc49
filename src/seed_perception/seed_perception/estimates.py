"""Poses and shapes for the detector's candidates: from the crop network (SEED IV-B), or else from keypoints."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from fruit_core.arrays import Array
from fruit_core.camera import Camera
from fruit_core.categories import Category
from fruit_core.lattice import LATTICE_SIZE
from fruit_core.transforms import frame_along, rigid
from seed_perception.crops import Views
from seed_perception.keypoints import solve_poses
from seed_perception.looks import TURNS, Reading, merged, turned
from seed_perception.runtime import Candidates, open_session
from seed_perception.uncertainty import keypoint_doubts

MASK_SIDE = 48
DETECTOR_SAY, _IS_FRUIT_SAY, _CATEGORY_SAY = 0.5, 1.5, 0.5
"""A score is a product of three chances, each raised to its power here. The last two are the crop network's."""
_DETECTOR_VOTE = 1.0
_CROPS_AT_ONCE, _CROPS_A_FRAME = 64, 12
LIKELY = 0.16
"""Only candidates above this count toward a frame's crops, so that a low `min_score` changes no answer."""


class Estimates(NamedTuple):
    """A row for each fruit."""

    score: Array
    category: Array
    ripeness: Array
    box: Array
    T_camera_fruit: Array
    size: Array
    lattice: Array
    tilt_doubt: Array
    sideways_doubt: Array
    """Metres."""
    side_doubts: Array
    """(n, 3) relative doubts of each side, were the distance known."""
    mask: Array
    """(n, 48, 48): how likely each pixel of the crop is to show the body."""

    def rows(self, index: Array) -> "Estimates":
        return Estimates(*(column[index] for column in self))


def from_keypoints(camera: Camera, found: Candidates) -> Estimates:
    count, size = len(found.score), found.size.astype(float)
    poses = solve_poses(camera.rays(found.keypoints - 0.5), size)
    tilt, sideways = keypoint_doubts(found.confidence, size)
    unread = np.zeros((count, LATTICE_SIZE)), tilt, sideways, np.full((count, 3), 0.06), np.zeros((count, 0, 0))
    return Estimates(found.score, found.category, found.ripeness, found.box, poses, size, *unread)


class CropReader:
    """The exported crop network."""

    def __init__(self, path: Path, categories: Sequence[Category], provider: str = "auto", threads: int = 0) -> None:
        self._session = open_session(path, provider, threads)
        self.side: int = self._session.get_inputs()[0].shape[1]
        self._inputs = [entry.name for entry in self._session.get_inputs()]
        self._mean_sizes = np.array([category.mean_size for category in categories])

    def run(self, crops: Array, placement: Array, votes: Array) -> list[Array]:
        """The network alone. `votes` is added to its class logits when it picks the category to answer for."""
        inputs = {"crops": crops, "placement": placement, "votes": votes}
        return self._session.run(None, {name: inputs[name] for name in self._inputs})

    def estimate(self, rgb: Array, camera: Camera, found: Candidates, looks: int = 0) -> Estimates:
        views = Views.aimed(camera, found.box)
        count = len(found.score)
        # With few fruit there is time to look at each several times, which settles tip against stem above all.
        looks = looks or int(np.clip(_CROPS_A_FRAME // max(int(np.sum(found.score > LIKELY)), 1), 1, len(TURNS)))
        votes = _DETECTOR_VOTE * np.eye(len(self._mean_sizes), dtype=np.float32)[found.category]
        inputs = *turned(views.cut(rgb, camera, self.side), views.placement, looks), np.tile(votes, (looks, 1))
        parts = [
            self.run(*(column[start : start + _CROPS_AT_ONCE] for column in inputs))
            for start in range(0, looks * count, _CROPS_AT_ONCE)
        ]
        all_logits, answered, ripenesses, masks, *rest = (
            np.concatenate(column).reshape(looks, count, *column[0].shape[1:]) for column in zip(*parts, strict=True)
        )
        logits, ripeness, mask = all_logits.mean(0), ripenesses.mean(0), masks[0]
        category = answered[(logits[:, 1:] + votes)[np.arange(count), answered].argmax(0), np.arange(count)]
        reading = merged(Reading(*rest), answered == category)
        chances = softmax(logits, axis=1)
        belief = (1 - chances[:, 0]) ** _IS_FRUIT_SAY * chances[np.arange(count), category + 1] ** _CATEGORY_SAY

        mean_size, mean_extent = self._mean_sizes[category], reading.log_extent.mean(1)
        size = mean_size * np.exp(reading.log_extent + (reading.log_scale - mean_extent)[:, None])
        metres_per_span = np.linalg.norm(mean_size, axis=1) * np.exp(reading.log_scale - mean_extent)
        R_camera_aimed = frame_along(views.rays(reading.offset[:, None])[:, 0], views.R_camera_view[..., 1])
        position = R_camera_aimed[..., 2] * (metres_per_span / views.span)[:, None]
        rotation = frame_along(reading.rotation[..., 2], reading.rotation[..., 1])
        doubt = np.exp(reading.log_doubt)
        return Estimates(
            score=found.score**DETECTOR_SAY * belief,
            category=category,
            ripeness=np.where(category == found.category, (ripeness + found.ripeness) / 2, ripeness),
            box=found.box,
            T_camera_fruit=rigid(R_camera_aimed @ rotation, position),
            size=size,
            lattice=reading.lattice,
            tilt_doubt=doubt[:, 0],
            sideways_doubt=doubt[:, 1] * metres_per_span,
            side_doubts=doubt[:, 2:],
            mask=mask,
        )
