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
from seed_perception.runtime import Candidates, open_session
from seed_perception.uncertainty import keypoint_doubts

MASK_SIDE = 48
DETECTOR_SAY = 0.6
"""A fruit's score is the detector's to this power, times the root of the crop network's."""
_DETECTOR_VOTE = 1.0
_CROPS_AT_ONCE = 64


class Reading(NamedTuple):
    """The crop network's answer, a row for each crop. Lengths are in spans, so none depends on the camera."""

    rotation: Array
    """(n, 3, 3), in a view aimed at the fruit's centre."""
    offset: Array
    """(n, 2): the fruit's centre, from the crop's middle."""
    log_extent: Array
    """(n, 3): its sides, over those of a mean fruit whose diagonal is one span."""
    log_scale: Array
    """Its overall size, over its category's mean. Only looks can tell this, and they tell little."""
    lattice: Array
    log_doubt: Array
    """(n, 5): the expected error of rotation, of offset, and of each of the three extents."""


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

    def estimate(self, rgb: Array, camera: Camera, found: Candidates) -> Estimates:
        views = Views.aimed(camera, found.box)
        crops = views.cut(rgb, camera, self.side)
        votes = _DETECTOR_VOTE * np.eye(len(self._mean_sizes), dtype=np.float32)[found.category]
        parts = [
            self.run(*(column[start : start + _CROPS_AT_ONCE] for column in (crops, views.placement, votes)))
            for start in range(0, len(crops), _CROPS_AT_ONCE)
        ]
        logits, category, ripeness, mask, *rest = map(np.concatenate, zip(*parts, strict=True))
        reading = Reading(*(column.astype(float) for column in rest))
        belief = softmax(logits, axis=1)[np.arange(len(category)), category + 1]

        mean_size, mean_extent = self._mean_sizes[category], reading.log_extent.mean(1)
        size = mean_size * np.exp(reading.log_extent + (reading.log_scale - mean_extent)[:, None])
        metres_per_span = np.linalg.norm(mean_size, axis=1) * np.exp(reading.log_scale - mean_extent)
        R_camera_aimed = frame_along(views.rays(reading.offset[:, None])[:, 0], views.R_camera_view[..., 1])
        position = R_camera_aimed[..., 2] * (metres_per_span / views.span)[:, None]
        rotation = frame_along(reading.rotation[..., 2], reading.rotation[..., 1])
        doubt = np.exp(reading.log_doubt)
        return Estimates(
            score=found.score**DETECTOR_SAY * np.sqrt(belief),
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
