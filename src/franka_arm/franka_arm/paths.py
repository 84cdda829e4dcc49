"""Paths, which are polylines (n, 7) in joint space: the check that each must pass, and making them quicker."""

from collections.abc import Callable

import numpy as np

from franka_arm.collision import CollisionModel
from franka_arm.kinematics import landmarks
from franka_arm.limits import PANDA
from fruit_core.arrays import Array
from fruit_core.errors import InputError

IsFree = Callable[[Array], Array]
"""Says which of the joint positions (n, 7) are allowed."""

_STEP, _STRIDE = 0.005, 4
_MOST_WAYPOINTS, _MOST_RADIANS = 10_000, 200


class PathError(InputError):
    """There is no path, or this one must not be followed."""


def check_path(model: CollisionModel, path: Array) -> None:
    """Raise PathError unless the whole path is within the limits and keeps the workcell's clearance."""
    path = np.asarray(path, float)
    if path.ndim != 2 or path.shape[1] != 7 or not 0 < len(path) <= _MOST_WAYPOINTS or not np.isfinite(path).all():
        raise PathError(f"a path is 1 to {_MOST_WAYPOINTS} waypoints of 7 finite joint angles")
    model = model.leaving(path[0])
    if not (inside := model.limits.contains(path)).all():
        raise PathError(f"at waypoint {inside.argmin()}, {model.objection(path[inside.argmin()])}")
    if np.abs(np.diff(path, axis=0)).max(1).sum() > _MOST_RADIANS:
        raise PathError(f"a path turns the joints by at most {_MOST_RADIANS} rad")
    samples = densify(path)
    # Far from everything, one sample vouches for its neighbours, even if they were twice as far as `densify` says.
    roomy = model.clearance(samples[::_STRIDE]) > model.workcell.clearance + _STRIDE * _STEP
    vouched = np.r_[roomy, False][(np.arange(len(samples)) + _STRIDE // 2) // _STRIDE]
    doubtful = np.flatnonzero(~vouched)
    if len(blocked := doubtful[~model.is_free(samples[doubtful])]):
        worst = blocked[model.clearance(samples[blocked]).argmin()]
        raise PathError(f"{worst / len(samples):.0%} along the path, {model.objection(samples[worst])}")


def densify(path: Array, step: float = _STEP) -> Array:
    """The same path with waypoints so close that the arm moves at most about `step` metres between them."""
    path = subdivide(path, np.abs(np.diff(path, axis=0)).max(1) / 0.2)
    return subdivide(path, np.linalg.norm(np.diff(landmarks(path), axis=0), axis=-1).max(1) / step)


def subdivide(points: Array, pieces: Array) -> Array:
    """Cut each of a polyline's segments into that many equal pieces, rounded up."""
    counts = np.maximum(np.ceil(pieces), 1).astype(int)
    segment = np.repeat(np.arange(len(counts)), counts)
    share = (np.arange(len(segment)) - (np.cumsum(counts) - counts)[segment]) / counts[segment]
    return np.concatenate([points[segment] + (share * np.diff(points, axis=0)[segment].T).T, points[-1:]])


def is_clear(path: Array, is_free: IsFree) -> bool:
    samples = densify(np.asarray(path))
    # Most blocked paths show it in a few samples.
    return bool(is_free(samples[::12]).all() and is_free(samples).all())


def shorten(path: Array, is_free: IsFree, tries: int = 24, seed: int = 0) -> Array:
    """Skip waypoints, and cut across between random points of the path, wherever that is free and saves time."""
    rng = np.random.default_rng(seed)
    path = _skip_waypoints(np.asarray(path), is_free)
    for _ in range(tries if len(path) > 2 else 0):
        along = np.r_[0, np.cumsum(_efforts(path))]
        start, end = np.sort(rng.uniform(0, along[-1], 2))
        cut = np.array([np.interp([start, end], along, joint) for joint in path.T]).T
        before, after = path[along < start], path[along > end]
        if _efforts(cut)[0] < end - start - 0.02 * along[-1] and is_clear(np.r_[before[-1:], cut, after[:1]], is_free):
            path = np.r_[before, cut, after]
    return _skip_waypoints(path, is_free)


def smooth(path: Array, is_free: IsFree) -> Array:
    """Round each corner as widely as is free, so that the arm need not slow down for it."""
    rounded = [path[0]]
    share = np.linspace(0, 1, 13)[:, None]
    for before, corner, after in zip(path, path[1:], path[2:], strict=False):
        for width in (0.5, 0.25, 0.1, 0.03):
            curve = corner + width * ((1 - share) ** 2 * (before - corner) + share**2 * (after - corner))
            if is_clear(np.vstack([rounded[-1], curve, after]), is_free):
                rounded.extend(curve)
                break
        else:
            rounded.append(corner)
    return np.array([*rounded, path[-1]])


def _efforts(path: Array) -> Array:
    return np.linalg.norm(np.diff(path, axis=0) / PANDA.velocity, axis=1)


def _skip_waypoints(path: Array, is_free: IsFree) -> Array:
    kept = [0]
    while (here := kept[-1]) < len(path) - 1:
        further = range(len(path) - 1, here + 1, -1)
        kept.append(next((there for there in further if is_clear(path[[here, there]], is_free)), here + 1))
    return path[kept]
