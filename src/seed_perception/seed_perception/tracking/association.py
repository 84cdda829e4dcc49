"""Which detection shows which track.

One view fixes a fruit's direction and apparent size well and its distance badly, so each is compared by itself.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from fruit_core.arrays import Array
from fruit_core.transforms import frame_along
from seed_perception.detection import Detection
from seed_perception.tracking.followed import Followed

_SWAY = 0.1
"""In thicknesses: how far fruit may move between two frames."""
_LENGTHWISE = 0.15
"""Of its length beyond its thickness: a long fruit with a hidden end is read as shorter, and off to the other."""
_APPARENT_SIZE, _RIPENESS = 0.04, 0.2
_TAIL, _GATE = 4.0, 19.0
_OTHER_CATEGORY, _OTHER_AXIS, _MOST_RIPENESS_COST = 6.0, 3.0, 6.0
_TRUSTED = 4.0
"""Beside a confirmed track, a new fruit is less likely than a bad reading of the old one."""
_NEARBY_DOUBTS, _SURPRISING = 5.0, 25.0


class Pair(NamedTuple):
    fruit: int
    followed: Followed
    surprising: bool
    """They are further apart than their doubts explain."""


def associate(
    fruits: Sequence[Detection], followed: Sequence[Followed], T_camera_world: Array, pose_doubt: tuple[float, float]
) -> list[Pair]:
    """One to one, at the least total cost. `pose_doubt` is the camera's, in metres and radians."""
    if not fruits or not followed:
        return []
    seen, seen_covariance, seen_size, side_doubts = (
        np.array([getattr(fruit, name) for fruit in fruits], float)
        for name in ("T_camera_fruit", "covariance", "size", "side_doubts")
    )
    known = T_camera_world @ np.array([each.track.T_world_fruit for each in followed])
    size, covariance = np.array([each.track.size for each in followed]), np.array([e.covariance for e in followed])
    R_camera_ray = frame_along(seen[:, :3, 3], (0, 1, 0))
    seen_range, known_range = (np.linalg.norm(poses[:, :3, 3], axis=1) for poses in (seen, known))
    reach = (_NEARBY_DOUBTS * np.sqrt(np.einsum("nii->n", covariance[:, :3, :3])) + size.max(1)) / known_range
    i, j = np.nonzero(R_camera_ray[..., 2] @ known[:, :3, 3].T > known_range * np.cos(reach.clip(0, 1)))

    # Across the ray in metres at the track's distance, then log distance, then log apparent size.
    R_ray_camera, far = R_camera_ray[i].swapaxes(1, 2), known_range[j]
    across = (R_ray_camera @ known[j, :3, 3:])[:, :2, 0]
    farther = np.log(far / seen_range[i])
    miss = np.c_[across, farther, np.log(size[j] / seen_size[i]).mean(1) - farther]
    slopes = np.zeros((len(i), 4, 4))
    slopes[:, :3, :3] = R_ray_camera @ T_camera_world[:3, :3]
    slopes[:, 2] /= far[:, None]
    slopes[:, 3] = (0, 0, 0, 1) - slopes[:, 2]
    noise = (
        np.einsum("nij,njk,nik->ni", R_ray_camera, seen_covariance[i, :3, :3], R_ray_camera) / seen_range[i, None] ** 2
    )
    noise = noise + np.square(pose_doubt[0] / far[:, None]) + np.square((pose_doubt[1], pose_doubt[1], 0))
    noise = np.c_[noise[:, :2] * far[:, None] ** 2, noise[:, 2], np.square(side_doubts[i]).mean(1) + _APPARENT_SIZE**2]
    spread = slopes @ covariance[j] @ slopes.swapaxes(1, 2) + noise[..., None] * np.eye(4)
    axis = (R_ray_camera @ known[j, :3, 2:3])[..., 0] * _LENGTHWISE * (size[j, 2] - size[j].min(1))[:, None]
    axis = np.c_[axis[:, :2], axis[:, 2] / far]
    spread[:, :3, :3] += axis[..., None] * axis[:, None]
    surprising = _squared(miss[:, :3], spread[:, :3, :3]) > _SURPRISING
    sway = _SWAY * size[j].min(1, keepdims=True) * np.c_[np.ones((len(i), 2)), 1 / far, np.zeros(len(i))]
    spread += np.square(sway)[..., None] * np.eye(4)

    # Student's t, since a half-hidden fruit may be read far worse than its doubts say. A vague track fits any fruit.
    cost = (_TAIL + 4) * np.log1p(_squared(miss, spread) / _TAIL)
    cost += np.log(np.linalg.det(spread[:, :2, :2]) / sway[:, 0] ** 4) / 2
    cost -= _TRUSTED * np.array([each.confirmed for each in followed])[j]
    ripeness = np.array([fruit.ripeness for fruit in fruits])[i] - np.array([each.ripeness for each in followed])[j]
    names = np.array([fruit.category for fruit in fruits])[i], np.array([each.track.category for each in followed])[j]
    cost += np.minimum(np.square(ripeness / _RIPENESS), _MOST_RIPENESS_COST) + _OTHER_CATEGORY * (names[0] != names[1])
    cost += _OTHER_AXIS * (1 - (seen[i, :3, 2] * known[j, :3, 2]).sum(1).clip(0))

    gains, surprises = np.zeros((len(fruits), len(followed))), np.zeros((len(fruits), len(followed)), bool)
    gains[i, j], surprises[i, j] = (_GATE - cost).clip(0), surprising
    return [Pair(row, followed[column], surprises[row, column]) for row, column in best_pairs(gains)]


def merge_doubles(changed: Sequence[Followed], nearby: Sequence[Followed]) -> dict[Followed, Followed]:
    """Two fruit can't be in one place. The older track takes over from the younger, and each such pair is returned."""
    heirs: dict[Followed, Followed] = {}
    if not changed:
        return heirs
    poses, size = np.array([each.track.T_world_fruit for each in changed]), np.array([e.track.size for e in changed])
    offsets = np.array([each.track.T_world_fruit[:3, 3] for each in nearby]) - poses[:, None, :3, 3]
    # A curved fruit's box is wider than its body, and may hold its neighbour's centre.
    thickness = np.minimum(size.min(1)[:, None], [each.track.size.min() for each in nearby])
    reach = np.dstack([thickness, thickness, thickness * (size[:, 2] / size.min(1))[:, None]]) / 2
    for one, other in np.argwhere(np.square(offsets @ poses[:, :3, :3] / reach).sum(-1) < 1).tolist():
        older, younger = sorted((changed[one], nearby[other]), key=lambda each: each.id)
        if older is younger or older.lost or younger.lost:
            continue
        if max(np.trace(each.covariance[:3, :3]) for each in (older, younger)) < reach[one, other, 0] ** 2:
            older.absorb(younger)
            heirs[younger] = older
    return heirs


def best_pairs(table: Array) -> list[tuple[int, int]]:
    """The rows and columns, one to one, with the greatest sum. A zero is no pair."""
    pairs = zip(*linear_sum_assignment(table, maximize=True), strict=True)
    return [(int(row), int(column)) for row, column in pairs if table[row, column]]


def _squared(miss: Array, covariance: Array) -> Array:
    return (miss * np.linalg.solve(covariance, miss[..., None])[..., 0]).sum(1)
