"""PEAR's joint optimisation: every frame has its own pose, and a consistency term draws them together.

The mean squared distance over all pairs of poses is twice their variance, so the pairwise term equals a pull toward
one shared pose. That pose is an unknown here. Each frame's own is eliminated first, so a step is linear in frames.
Distances are measured against the error of a camera's pose, which moves the fruit more sideways than along the ray.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from fruit_core.arrays import Array
from fruit_core.transforms import rigid
from pear_capture.annotation.crops import Crops
from pear_capture.annotation.objective import Evaluation, Objective
from pear_capture.annotation.rows import BIASES, DEPTH_BIAS, SCALE_BIAS
from seed_perception.tracking.tracker import POSE_DOUBT

_TAIL = 8.0
_EDGE_BIAS, _MASK_BIAS, _DEPTH_BIAS, _SCALE_BIAS = 0.25, 1.0, 0.0006, 0.005
"""Standard deviations: pixels, pixels, metres and a share."""
_LONGEST_SHIFT, _LONGEST_TURN = 0.01, 0.35
_NOISE_SHARES = (0.1, 2.0)


@dataclass(frozen=True)
class State:
    """Several candidates, optimised side by side."""

    T_world_scan: Array
    """(candidates, 4, 4): the shared pose."""
    T_view_scan: Array
    """(candidates, views, 4, 4): each frame's own."""
    shared: Array
    """The biases, then any shape coefficients."""
    noise_share: float = 1.0
    """The camera poses' error, over the nominal one."""

    @classmethod
    def agreed(cls, T_world_scan: Array, crops: Crops, modes: int = 0) -> "State":
        return cls(
            T_world_scan, crops.T_view_world @ T_world_scan[:, None], np.zeros((len(T_world_scan), BIASES + modes))
        )

    @classmethod
    def joined(cls, parts: list["State"]) -> "State":
        poses, own_poses, shared = zip(
            *((part.T_world_scan, part.T_view_scan, part.shared) for part in parts), strict=True
        )
        return cls(np.concatenate(poses), np.concatenate(own_poses), np.concatenate(shared))

    def __getitem__(self, rows: Array | list[int]) -> "State":
        return State(self.T_world_scan[rows], self.T_view_scan[rows], self.shared[rows], self.noise_share)

    def in_views(self, views: Array) -> "State":
        return replace(self, T_view_scan=self.T_view_scan[:, views])


@dataclass(frozen=True)
class Solution:
    state: State
    evaluation: Evaluation
    """From before the last step."""
    cost: Array
    """(candidates, views), with consistency."""
    covariance: Array
    """(candidates, 6, 6) of the shared pose: shift, then turn about the world's axes."""


def solve(
    objective: Objective, state: State, steps: int, *, learn_noise: bool = False, frames_only: bool = False
) -> Solution:
    """Gauss-Newton steps with reweighting. With `frames_only`, all that the frames share stays as it is."""
    for _ in range(steps):
        if learn_noise:
            state = replace(state, noise_share=_noise_share(surprise(state, objective.crops)[0]))
        solution = _step(objective, state, frames_only)
        state = solution.state
    return solution


def surprise(state: State, crops: Crops) -> Array:
    """How far each frame's pose is from the shared one, squared, in nominal standard deviations of the camera's."""
    gaps, information = _disagreement(state, crops)
    return (_t(gaps) @ information @ gaps)[..., 0, 0]


def moved(T: Array, twists: Array) -> Array:
    """Poses shifted, and turned about their own origins, by twists (..., 6)."""
    turns = Rotation.from_rotvec(twists[..., 3:].reshape(-1, 3)).as_matrix().reshape(*twists.shape[:-1], 3, 3)
    return rigid(turns @ T[..., :3, :3], T[..., :3, 3] + twists[..., :3])


def twists_between(T_from: Array, T_to: Array) -> Array:
    turns = T_to[..., :3, :3] @ np.swapaxes(T_from[..., :3, :3], -1, -2)
    vectors = Rotation.from_matrix(turns.reshape(-1, 3, 3)).as_rotvec().reshape(turns.shape[:-1])
    return np.concatenate([T_to[..., :3, 3] - T_from[..., :3, 3], vectors], axis=-1)


def _step(objective: Objective, state: State, frames_only: bool) -> Solution:
    evaluation = objective(state.T_view_scan, state.shared)
    equations = _loosened(evaluation.equations, 6 + SCALE_BIAS, _SCALE_BIAS)
    H, b = equations[..., :-1, :-1], equations[..., :-1, -1:]
    candidates, views, unknowns = H.shape[:3]
    gaps, pull = _disagreement(state, objective.crops)
    pull = pull / state.noise_share**2
    squares, weight = _t(gaps) @ pull @ gaps, max(objective.settings.weights.consistency, 1e-6)
    pull = pull * weight * (_TAIL + 3) / (_TAIL + squares)
    cost = evaluation.cost + weight * (_TAIL + 3) / 2 * np.log1p(squares[..., 0, 0] / _TAIL)

    to_view = np.zeros((views, 6, 6))
    to_view[:, :3, :3] = to_view[:, 3:, 3:] = objective.crops.T_view_world[:, :3, :3]
    damping = np.diag(np.repeat([_LONGEST_SHIFT, _LONGEST_TURN], 3) ** -2.0) / views
    own, own_b = np.linalg.inv(H[..., :6, :6] + pull + damping), b[..., :6, :] - pull @ gaps
    cross = np.concatenate([-pull @ to_view, H[..., :6, 6:]], axis=-1)
    doubts = np.r_[
        objective.pixel * _EDGE_BIAS,
        objective.pixel * _MASK_BIAS,
        _DEPTH_BIAS,
        _SCALE_BIAS,
        np.ones(unknowns - 6 - BIASES),
    ]
    # A depth camera is taken to be true until the views say otherwise, and may then be far off.
    doubts[DEPTH_BIAS] = np.hypot(_DEPTH_BIAS, np.median(state.shared[:, DEPTH_BIAS]) / 2)
    joint = np.zeros((candidates, unknowns, unknowns))
    joint[:, :6, :6] = (_t(to_view) @ pull @ to_view).sum(1)
    joint[:, 6:, 6:] = H[..., 6:, 6:].sum(1) + np.diag(doubts**-2)
    joint_b = np.concatenate([_t(to_view) @ pull @ gaps, b[..., 6:, :]], axis=-2).sum(1)
    joint_b[:, 6:, 0] -= state.shared / doubts**2
    covariance = np.linalg.inv(joint - (_t(cross) @ own @ cross).sum(1))
    step = covariance @ (joint_b - (_t(cross) @ own @ own_b).sum(1)) * (not frames_only)
    own_steps = (own @ (own_b - cross @ step[:, None]))[..., 0]
    cost += np.square(state.shared / doubts).sum(1, keepdims=True) / (2 * views)
    after = State(
        moved(state.T_world_scan, _limited(step[:, :6, 0])),
        moved(state.T_view_scan, _limited(own_steps)),
        state.shared + step[:, 6:, 0],
        state.noise_share,
    )
    return Solution(after, evaluation, cost, covariance[:, :6, :6])


def _loosened(equations: Array, column: int, doubt: float) -> Array:
    """As if each view had its own further error in one unknown.

    How large a fruit looks varies a little with blur and shadow. Many views would read that as a sure distance.
    """
    shared = equations[..., column, None]
    return equations - shared @ _t(shared) / (shared[..., column, None, :] + doubt**-2)


def _disagreement(state: State, crops: Crops) -> tuple[Array, Array]:
    """Twists (candidates, views, 6, 1) from the shared pose to each frame's, and their nominal information."""
    expected = crops.T_view_world @ state.T_world_scan[:, None]
    # The camera turns about itself, which swings the fruit sideways.
    at_camera = np.tile(np.eye(6), (*expected.shape[:2], 1, 1))
    at_camera[..., :3, 3:] = np.cross(np.eye(3), expected[..., None, :3, 3])
    at_camera /= np.repeat(POSE_DOUBT, 3)[:, None]
    return twists_between(expected, state.T_view_scan)[..., None], _t(at_camera) @ at_camera


def _noise_share(squares: Array) -> float:
    """Each frame shows its two sideways errors and some of the third. Three in all go on the shared position."""
    free = max(2.6 * len(squares) - 3, 1) / len(squares)
    typical = np.minimum(squares, 6 * np.median(squares)).mean()
    return float(np.clip(np.sqrt(typical / free), *_NOISE_SHARES))


def _limited(twists: Array) -> Array:
    lengths = np.linalg.norm(twists.reshape(*twists.shape[:-1], 2, 3), axis=-1) / (_LONGEST_SHIFT, _LONGEST_TURN)
    return twists / np.repeat(np.maximum(lengths, 1), 3, axis=-1)


def _t(matrices: Array) -> Array:
    return np.swapaxes(matrices, -1, -2)
