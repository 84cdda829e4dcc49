"""Forward and inverse kinematics. The Panda and the FR3 have the same link lengths."""

import frankik
import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from franka_arm.limits import OVERLAP, Limits
from fruit_core.arrays import Array
from fruit_core.transforms import apply, rigid

JOINT_NAMES = tuple(f"joint{number}" for number in range(1, 8))
LINK_NAMES = ("base", *(f"link{number}" for number in range(1, 8)), "flange")
HOME = np.pi * np.array([0, -0.25, 0, -0.75, 0, 0.5, 0.25])

T_FLANGE_HAND = rigid(Rotation.from_euler("z", -np.pi / 4).as_matrix(), np.zeros(3))
"""The hand approaches along its z, and its fingers slide along y."""
T_FLANGE_TCP = T_FLANGE_HAND @ rigid(np.eye(3), [0, 0, 0.1034])

ORIGINS = rigid(
    Rotation.from_rotvec(np.outer([0, -1, 1, 1, -1, 1, 1, 0], [np.pi / 2, 0, 0])).as_matrix(),
    np.array([[0, 0, 333], [0, 0, 0], [0, -316, 0], [82.5, 0, 0], [-82.5, 384, 0], [0, 0, 0], [88, 0, 0], [0, 0, 107]])
    / 1000,
)
"""Each link in the frame of the one before, with its joint, which turns about z, at zero."""

_TOOL_EXTREMES = np.array([[0.11, 0, 0.05], [-0.11, 0, 0.05], [0, 0.11, 0.05], [0, -0.11, 0.05], [0, 0, 0.16]])
_LARGEST_JOINT_STEP = 0.15


def link_steps(q: ArrayLike) -> Array:
    """Each link after the base in the frame of the one before (..., 8, 4, 4), for joints (..., 7)."""
    q = np.asarray(q, float)
    cos, sin = np.cos(q)[..., None], np.sin(q)[..., None]
    steps = np.broadcast_to(ORIGINS, (*q.shape[:-1], 8, 4, 4)).copy()
    steps[..., :7, :, 0] = cos * ORIGINS[:7, :, 0] + sin * ORIGINS[:7, :, 1]
    steps[..., :7, :, 1] = cos * ORIGINS[:7, :, 1] - sin * ORIGINS[:7, :, 0]
    return steps


def link_poses(q: ArrayLike) -> Array:
    """`T_base_link` (..., 9, 4, 4) of LINK_NAMES."""
    steps = link_steps(q)
    poses = np.empty((*steps.shape[:-3], 9, 4, 4))
    poses[..., 0, :, :] = np.eye(4)
    for link in range(8):
        poses[..., link + 1, :, :] = poses[..., link, :, :] @ steps[..., link, :, :]
    return poses


def flange_pose(q: ArrayLike) -> Array:
    return link_poses(q)[..., -1, :, :]


def landmarks(q: ArrayLike) -> Array:
    """Points (..., 10, 3) at the elbow, wrist and the tool's extremes, by which motion is measured in metres."""
    poses = link_poses(q)
    return np.concatenate([poses[..., 3:8, :3, 3], apply(poses[..., 8, :, :], _TOOL_EXTREMES)], axis=-2)


def apart(q_a: ArrayLike, q_b: ArrayLike) -> Array:
    """Metres (...) between the two places of the landmark that differs most."""
    return np.linalg.norm(landmarks(q_a) - landmarks(q_b), axis=-1).max(-1)


def jacobian(q: ArrayLike) -> Array:
    """(..., 6, 7): the flange's linear, then angular, velocity in the base frame for a unit rate of each joint."""
    return _jacobian(link_poses(q))


def inverse(T_base_flange: Array, limits: Limits = OVERLAP, step: float = np.radians(3)) -> Array:
    """Every solution (k, 7) with joint 7 at a multiple of `step`. Collisions are not considered."""
    wrists = np.arange(np.ceil(limits.lower[6] / step), limits.upper[6] / step) * step
    found = np.array([frankik.ik_full(T_base_flange, HOME, wrist) for wrist in wrists]).reshape(-1, 7)
    found = found[limits.contains(found)]
    # A few of frankik's answers are wrong.
    return found[np.abs(flange_pose(found) - T_base_flange).max((1, 2), initial=0) < 1e-6]


def straight_line(
    q: Array, T_base_tool: Array, T_flange_tool: Array | None = None, limits: Limits = OVERLAP, step: float = 0.005
) -> Array | None:
    """The path (n, 7) on which the tool goes straight to `T_base_tool`, turning evenly, with the least joint motion.

    None if a joint limit or a singularity is in the way. Waypoints are at most `step` metres apart.
    """
    T_flange_tool = np.eye(4) if T_flange_tool is None else T_flange_tool
    start = flange_pose(q) @ T_flange_tool
    shift = T_base_tool[:3, 3] - start[:3, 3]
    turn = Rotation.from_matrix(T_base_tool[:3, :3] @ start[:3, :3].T).as_rotvec()
    count = 1 + int(max(np.linalg.norm(shift), 0.1 * np.linalg.norm(turn)) / step)
    shares = np.linspace(0, 1, count + 1)[1:, None]
    turns = Rotation.from_rotvec(shares * turn).as_matrix()
    goals = rigid(turns @ start[:3, :3], start[:3, 3] + shares * shift) @ np.linalg.inv(T_flange_tool)
    # One Newton step a waypoint follows the line; further steps, for all at once, land on it.
    path = [np.asarray(q, float)]
    for goal in goals:
        path.append(_newton(path[-1], goal, limits))
    rest = np.array(path[1:])
    for _ in range(3):
        rest = _newton(rest, goals, limits)
    line = np.vstack([q, rest])
    is_exact = np.abs(flange_pose(rest) - goals).max() < 1e-6
    is_steady = np.abs(np.diff(line, axis=0)).max() < _LARGEST_JOINT_STEP * max(1, step / 0.005)
    return line if is_exact and is_steady and limits.contains(rest).all() else None


def _jacobian(poses: Array) -> Array:
    axes = poses[..., 1:8, :3, 2]
    levers = poses[..., 8:, :3, 3] - poses[..., 1:8, :3, 3]
    return np.swapaxes(np.concatenate([np.cross(axes, levers), axes], axis=-1), -1, -2)


def _newton(q: Array, T_base_goal: Array, limits: Limits) -> Array:
    poses = link_poses(q)
    flange, J = poses[..., 8, :, :], _jacobian(poses)
    turn = np.cross(flange[..., :3, :3], T_base_goal[..., :3, :3], axis=-2).sum(-1) / 2
    error = np.concatenate([T_base_goal[..., :3, 3] - flange[..., :3, 3], turn], axis=-1)
    # A joint near its limit leaves the work to the others.
    freedom = np.clip(np.minimum(q - limits.lower, limits.upper - q) / 0.3, 0.01, 1)
    weighted = freedom[..., None] * np.swapaxes(J, -1, -2)
    return q + (weighted @ np.linalg.solve(J @ weighted + 1e-9 * np.eye(6), error[..., None]))[..., 0]
