"""Finds how a scan lies, on a few views, from starts all round. It trusts no first pose.

Perception often takes tip for stem, and never knows a round fruit's turn about its axis. Shape settles the axis, and
then turns about it are compared by texture. Whatever fits about as well as the winner is declared a symmetry.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from fruit_core.arrays import Array
from fruit_core.transforms import apply, frame_along, rigid, turns_about_z
from pear_capture.annotation.crops import Crops
from pear_capture.annotation.objective import CLOSE, GEOMETRY, MASKS, NEAR, Level, Objective, Settings
from pear_capture.annotation.scans import Scan
from pear_capture.annotation.solver import Solution, State, solve

_ROUGH, _TURNING = Level(220, (*MASKS, "colour"), fine=False), Level(700, (*GEOMETRY, "colour"))
_AXES, _SPINS, _FINE_SPINS, _SHAKES = 20, 5, 24, 48
_UNEXPLAINED = 0.65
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


def by_shape(scan: Scan, crops: Crops, centre: Array, first: Array | None, settings: Settings) -> Solution:
    """The few poses whose outlines and depth fit best. The last comes from `first`, a `T_world_scan`, if given."""
    few = np.arange(min(len(crops), 3))
    rotations = np.concatenate([_all_round(), *([] if first is None else [first[None, :3, :3]])])
    rough = solve(Objective(scan, crops[few], _ROUGH, settings), _centred(scan, crops[few], rotations, centre), 3)
    rows = _leaders(rough, 8, 2 * _APART, by_axis=True)
    starts = rough.state.T_world_scan[rows + [-1] * (first is not None)]
    state = _centred(scan, crops, starts[:, :3, :3], np.median(starts[:, :3, 3], axis=0))
    state = solve(Objective(scan, crops, _ROUGH, settings), state, 2).state
    return solve(Objective(scan, crops, NEAR, settings), state, 4)


def by_texture(scan: Scan, crops: Crops, near: Solution, favour_last: bool, settings: Settings) -> Found:
    """From `by_shape`'s poses. A favoured one is kept in the running, and wins where nothing tells against it."""
    few = np.arange(min(len(crops), 3))
    turning, ends = Objective(scan, crops[few], _TURNING, settings), near.state[_leaders(near, 2, _FLIPPED, True)]
    spun = solve(turning, _turned(ends.in_views(few), turns_about_z(_FINE_SPINS)), 3)
    if "colour" in spun.evaluation.residuals:
        best = _leaders(spun, 1, 0)
        if spun.evaluation.residuals["colour"][best].mean() > _UNEXPLAINED:
            # Seen end on, an outline says little about the tilt, and fine texture has narrow basins.
            spun = _joined(spun, solve(turning, _shaken(spun.state[best]), 4))
    rows = _leaders(spun, 4, _APART)
    rows += [row for row in _leaders(spun, 2, _FLIPPED, by_axis=True) if row not in rows]
    starts = np.concatenate([spun.state.T_world_scan[rows], near.state.T_world_scan[_leaders(near, 1, 0)]])
    if favour_last:
        starts = np.concatenate([starts, near.state.T_world_scan[-1:]])
    state = _centred(scan, crops, starts[:, :3, :3], near.state.T_world_scan[_leaders(near, 1, 0)[0], :3, 3])
    state = solve(Objective(scan, crops, NEAR, settings), state, 2).state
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


def _turned(state: State, rotations: Array) -> State:
    """Each candidate, turned in its own frame by each rotation."""
    count = len(rotations)
    turns = np.tile(rigid(rotations, np.zeros((count, 3))), (len(state.shared), 1, 1))
    state = state[np.arange(len(state.shared)).repeat(count)]
    return replace(state, T_world_scan=state.T_world_scan @ turns, T_view_scan=state.T_view_scan @ turns[:, None])


def _shaken(state: State) -> State:
    turns = Rotation.from_rotvec(np.random.default_rng(0).normal(0, _APART, (_SHAKES, 3))).as_matrix()
    return _turned(state, turns)


def _joined(first: Solution, second: Solution) -> Solution:
    """For ranking: only poses and costs are kept up."""
    poses = np.concatenate([first.state.T_world_scan, second.state.T_world_scan])
    return replace(first, state=replace(first.state, T_world_scan=poses), cost=np.vstack([first.cost, second.cost]))


def _leaders(solution: Solution, count: int, apart: float, by_axis: bool = False) -> list[int]:
    """The cheapest candidates that differ from each other."""
    poses, rows = solution.state.T_world_scan, list[int]()
    for row in solution.cost.sum(1).argsort().tolist():
        if len(rows) < count and (not rows or _angles(poses[rows], poses[row], by_axis).min() > apart):
            rows.append(row)
    return rows


def _angles(poses: Array, other: Array, by_axis: bool) -> Array:
    if by_axis:
        return np.arccos((poses[:, :3, 2] @ other[:3, 2]).clip(-1, 1))
    return np.asarray(Rotation.from_matrix(poses[:, :3, :3] @ other[:3, :3].T).magnitude())
