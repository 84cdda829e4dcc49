"""Finds how a scan lies, on a few views, from starts all round. It trusts no first pose.

Perception often takes tip for stem, and never knows a round fruit's turn about its axis. Shape settles the axis, and
then turns about it are compared by texture. Whatever fits about as well as the winner is declared a symmetry.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from fruit_core.arrays import Array
from fruit_core.transforms import apply, frame_along, rigid, turns_about_z, unit
from pear_capture.annotation.crops import Crops
from pear_capture.annotation.objective import CLOSE, GEOMETRY, MASKS, NEAR, Level, Objective, Settings
from pear_capture.annotation.scans import Scan
from pear_capture.annotation.solver import Solution, State, solve

_ROUGH, _TURNING = Level(220, (*MASKS, "colour"), fine=False), Level(700, (*GEOMETRY, "colour"))
_AXES, _SPINS, _FINE_SPINS = 20, 5, 24
_UNEXPLAINED, _SHAKE = 0.55, np.radians(7)
_APART, _FLIPPED = np.radians(12), np.radians(60)
_CLEAR_LEAD, _CLEAR_SCATTER = 1.0, 3.0
"""A rival has lost if it costs this much more a view, and that is this many standard errors."""


@dataclass(frozen=True)
class Found:
    state: State
    cost: float
    spin_known: bool
    T_scan_flipped: Array | None
    """A turn end for end that fits as well, if there is one."""


@dataclass(frozen=True)
class _Pool:
    """Candidates to choose from."""

    state: State
    cost: Array
    unexplained: Array
    """Their share of the skin's pattern. Zero with no texture."""

    @classmethod
    def of(cls, solution: Solution) -> "_Pool":
        unexplained = solution.evaluation.residuals.get("colour", 0 * solution.cost)
        return cls(solution.state, solution.cost.mean(1), unexplained.mean(1))

    def __add__(self, other: "_Pool") -> "_Pool":
        cost, unexplained = np.r_[self.cost, other.cost], np.r_[self.unexplained, other.unexplained]
        return _Pool(State.joined([self.state, other.state]), cost, unexplained)

    def leaders(self, count: int, apart: float, by_axis: bool = False) -> list[int]:
        """The cheapest that differ from each other."""
        poses, rows = self.state.T_world_scan, list[int]()
        for row in self.cost.argsort().tolist():
            if len(rows) < count and (not rows or _angles(poses[rows], poses[row], by_axis).min() > apart):
                rows.append(row)
        return rows


def by_shape(scan: Scan, crops: Crops, centre: Array, first: Array | None, settings: Settings) -> Solution:
    """The few poses whose outlines and depth fit best. The last comes from `first`, a `T_world_scan`, if given."""
    few = np.arange(min(len(crops), 3))
    rotations = np.concatenate([_all_round(), *([] if first is None else [first[None, :3, :3]])])
    rough = solve(Objective(scan, crops[few], _ROUGH, settings), _centred(scan, crops[few], rotations, centre), 3)
    rows = _Pool.of(rough).leaders(8, 2 * _APART, by_axis=True)
    starts = rough.state.T_world_scan[rows + [-1] * (first is not None)]
    state = _centred(scan, crops, starts[:, :3, :3], np.median(starts[:, :3, 3], axis=0))
    state = solve(Objective(scan, crops, _ROUGH, settings), state, 2).state
    return solve(Objective(scan, crops, NEAR, settings), state, 4)


def by_texture(scan: Scan, crops: Crops, near: Solution, favour_last: bool, settings: Settings) -> Found:
    """From `by_shape`'s poses. A favoured one is kept in the running, and wins where nothing tells against it."""
    few, shaped = np.arange(min(len(crops), 3)), _Pool.of(near)
    turning, ends = Objective(scan, crops[few], _TURNING, settings), shaped.leaders(2, _FLIPPED, by_axis=True)
    pool = _Pool.of(solve(turning, _turned(near.state[ends].in_views(few), turns_about_z(_FINE_SPINS)), 3))
    # Fine texture has narrow basins, and an outline may say little about the tilt.
    for count, turns in _further_turns(scan):
        if not pool.unexplained[pool.cost.argmin()] > _UNEXPLAINED:
            break
        pool += _Pool.of(solve(turning, _turned(pool.state[pool.leaders(count, _APART)], turns), 3))
    rows = pool.leaders(4, _APART)
    rows += [row for row in pool.leaders(2, _FLIPPED, by_axis=True) if row not in rows]
    widened = _in_all_views(pool.state[rows], near.state[ends[:1]], crops)
    state = State.joined([widened, near.state[ends[:1] + [-1] * favour_last]])
    state = solve(Objective(scan, crops, _TURNING, settings), state, 2).state
    return _verdict(solve(Objective(scan, crops, CLOSE, settings), state, 5), favour_last)


def _verdict(final: Solution, last_was_given: bool) -> Found:
    best = int(final.cost.sum(1).argmin())
    leads = final.cost - final.cost[best]
    scatter = leads.std(1) / np.sqrt(max(leads.shape[1] - 1, 1))
    close = leads.mean(1) <= np.maximum(_CLEAR_LEAD, _CLEAR_SCATTER * scatter)
    poses = final.state.T_world_scan
    turned, tilted = _angles(poses, poses[best], False) > _APART / 2, _angles(poses, poses[best], True) > _FLIPPED
    winner = -1 if last_was_given and turned[-1] and leads[-1].mean() < _CLEAR_LEAD / 2 else best
    flips = np.flatnonzero(close & (_angles(poses, poses[winner], True) > _FLIPPED))
    flip = np.linalg.inv(poses[winner]) @ poses[flips[leads[flips].mean(1).argmin()]] if len(flips) else None
    return Found(final.state[[winner]], float(final.cost[winner].mean()), not (close & turned & ~tilted).any(), flip)


def _all_round() -> Array:
    """Axes on a Fibonacci spiral, each with a few turns about it."""
    height, turn = 1 - (2 * np.arange(_AXES) + 1) / _AXES, np.arange(_AXES) * np.pi * (3 - np.sqrt(5))
    axes = np.c_[np.sqrt(1 - height**2)[:, None] * np.c_[np.cos(turn), np.sin(turn)], height]
    return (frame_along(axes, (0, 0, 1))[:, None] @ turns_about_z(_SPINS)).reshape(-1, 3, 3)


def _centred(scan: Scan, crops: Crops, rotations: Array, centre: Array) -> State:
    """Each frame's pose moved sideways until the middle of its silhouette is that of its mask."""
    state = State.agreed(rigid(rotations, np.tile(centre, (len(rotations), 1))), crops)
    poses = state.T_view_scan.copy()
    points = apply(poses, scan.coarse.flesh.vertices)
    shown = abs(scan.coarse.flesh.normals @ poses[..., 2, :3, None])
    drawn = (points[..., :2] / points[..., 2:] * shown).sum(-2) / shown.sum(-2)
    steps = (2 * np.arange(crops.side) + 1) / crops.side - 1
    area = crops.mask.sum((1, 2))[:, None]
    seen = np.c_[crops.mask.sum(1) @ steps, crops.mask.sum(2) @ steps] / np.maximum(area, 1) * crops.half_span[:, None]
    poses[..., :2, 3] += (seen - drawn) * poses[..., 2:3, 3] * (area > 0)
    return replace(state, T_view_scan=poses)


def _in_all_views(state: State, guide: State, crops: Crops) -> State:
    """Candidates from the first few views, placed in the rest with the camera errors that `guide` found there."""
    poses = crops.T_view_world @ state.T_world_scan[:, None]
    poses[..., 3] += (guide.T_view_scan - crops.T_view_world @ guide.T_world_scan)[..., 3]
    poses[:, : state.T_view_scan.shape[1]] = state.T_view_scan
    return replace(state, T_view_scan=poses)


def _turned(state: State, rotations: Array) -> State:
    """Each candidate, turned in its own frame by each rotation."""
    count = len(rotations)
    turns = np.tile(rigid(rotations, np.zeros((count, 3))), (len(state.shared), 1, 1))
    state = state[np.arange(len(state.shared)).repeat(count)]
    return replace(state, T_world_scan=state.T_world_scan @ turns, T_view_scan=state.T_view_scan @ turns[:, None])


def _further_turns(scan: Scan) -> Iterator[tuple[int, Array]]:
    """Rounds of rotations, each with how many of the leaders to try them on."""
    if scan.stemward.any():
        # A lopsided fruit is roundest about another axis than its stem's.
        yield 1, Rotation.from_rotvec(np.outer(np.radians(np.arange(0, 360, 10)), unit(scan.stemward))).as_matrix()
    for seed in range(2):
        yield 6 - 3 * seed, Rotation.from_rotvec(np.random.default_rng(seed).normal(0, _SHAKE, (12, 3))).as_matrix()


def _angles(poses: Array, other: Array, by_axis: bool) -> Array:
    if by_axis:
        return np.arccos((poses[:, :3, 2] @ other[:3, 2]).clip(-1, 1))
    return np.asarray(Rotation.from_matrix(poses[:, :3, :3] @ other[:3, :3].T).magnitude())
