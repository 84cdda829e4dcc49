"""When the arm is where on a path: as soon as the joints' limits and the tool's speed allow.

This is time-optimal path parameterisation by a forward and a backward pass. roboplan's has no limit at the tool.
"""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicHermiteSpline

from franka_arm.kinematics import apart, flange_pose, jacobian
from franka_arm.limits import OVERLAP, Limits
from franka_arm.paths import subdivide
from fruit_core.arrays import Array

CORNER_CUT = 0.0003
"""Metres by which a corner of a path is cut, so that the arm need not stop there."""

# What is planned stays below the limits, which leaves the driver room to keep up.
_SPEED_SHARE, _ACCELERATION_SHARE = 0.97, 0.85
_GRID_RADIANS = 0.02


@dataclass(frozen=True)
class Dynamics:
    factor: float = 0.1
    """The share of the joints' velocity and acceleration limits."""
    tool_speed: float = 0.25
    """Metres a second, for the flange and the fingertips."""
    tool_length: float = 0.1124


@dataclass(frozen=True, eq=False)
class Trajectory:
    times: Array
    positions: Array
    velocities: Array

    @property
    def duration(self) -> float:
        return float(self.times[-1])

    def every(self, seconds: float) -> "Trajectory":
        """The same motion sampled every `seconds`, and slowed just enough to end on a sample."""
        times = seconds * np.arange(np.ceil(self.duration / seconds) + 1)
        pace, spline = self.duration / times[-1], CubicHermiteSpline(self.times, self.positions, self.velocities)
        return Trajectory(times, spline(pace * times), pace * spline(pace * times, 1))


def timed(path: Array, dynamics: Dynamics, limits: Limits = OVERLAP, speeds: Array | None = None) -> Trajectory:
    """From rest to rest. `speeds` (n,) are further limits at the tool on the way to each waypoint; 0 is none."""
    path = np.asarray(path, float)
    moves = np.r_[True, np.linalg.norm(np.diff(path, axis=0), axis=1) > 1e-7]
    caps = np.zeros(len(path)) if speeds is None else np.asarray(speeds, float)
    caps = np.where(caps > 0, np.minimum(caps, dynamics.tool_speed), dynamics.tool_speed)[moves][1:]
    if len(path := path[moves]) < 2:
        return Trajectory(np.zeros(1), path, np.zeros((1, 7)))
    s, q, slope, segment = _blended(path)
    steps, bend = np.diff(s), np.abs(np.diff(slope, axis=0))
    steepest = np.maximum(np.abs(slope[1:]), np.abs(slope[:-1])) + 1e-12
    velocity = _SPEED_SHARE * dynamics.factor * limits.velocity
    acceleration = _ACCELERATION_SHARE * dynamics.factor * limits.acceleration
    tool = tool_speeds(q, slope, dynamics.tool_length) + 1e-12
    # The unknown is x = (ds/dt)². A joint's acceleration is at most (steepest |Δx| / 2 + bend x) / Δs.
    most = np.minimum((velocity / steepest) ** 2, acceleration * steps[:, None] / (bend + 1e-12)).min(1)
    most = np.minimum(most, (_SPEED_SHARE * caps[segment] / np.maximum(tool[1:], tool[:-1])) ** 2)
    x = np.minimum(np.r_[0, most], np.r_[most, 0])
    kept, gained = steepest / (steepest + 2 * bend), 2 * steps[:, None] * acceleration / (steepest + 2 * bend)
    for k in range(len(steps)):
        x[k + 1] = min(x[k + 1], (kept[k] * x[k] + gained[k]).min())
    for k in reversed(range(len(steps))):
        x[k] = min(x[k], (kept[k] * x[k + 1] + gained[k]).min())
    rate = np.sqrt(x)
    return Trajectory(np.r_[0, np.cumsum(2 * steps / (rate[1:] + rate[:-1]))], q, slope * rate[:, None])


def duration(path: Array, dynamics: Dynamics, limits: Limits = OVERLAP, speeds: Array | None = None) -> float:
    return timed(path, dynamics, limits, speeds).duration


def straight_durations(q_a: Array, q_b: Array, dynamics: Dynamics, limits: Limits = OVERLAP) -> Array:
    """Seconds (...) for straight joint moves, in closed form. It takes the tool's way as straight, so may be short."""
    turns = np.abs(np.subtract(q_b, q_a))
    way = np.linalg.norm(flange_pose(q_b)[..., :3, 3] - flange_pose(q_a)[..., :3, 3], axis=-1)
    cruise = np.maximum((turns / limits.velocity).max(-1) / dynamics.factor, way / dynamics.tool_speed) / _SPEED_SHARE
    ramp = (turns / limits.acceleration).max(-1) / dynamics.factor / _ACCELERATION_SHARE
    return np.where(cruise**2 > ramp, cruise + ramp / np.maximum(cruise, 1e-12), 2 * np.sqrt(ramp))


def tool_speeds(q: Array, velocities: Array, tool_length: float) -> Array:
    """Of the flange or the fingertips, whichever is faster."""
    twist = (jacobian(q) @ velocities[..., None])[..., 0]
    tip = twist[..., :3] + np.cross(twist[..., 3:], tool_length * flange_pose(q)[..., :3, 2])
    return np.maximum(np.linalg.norm(twist[..., :3], axis=-1), np.linalg.norm(tip, axis=-1))


def _blended(path: Array) -> tuple[Array, Array, Array, Array]:
    """With parabolas for corners: a grid s of joint-space length, q(s), dq/ds, and the segment that each step is on."""
    lengths = np.linalg.norm(np.diff(path, axis=0), axis=1)
    directions, corners = np.diff(path, axis=0) / lengths[:, None], np.cumsum(lengths)[:-1]
    # A parabola of half-length h passes h |change of direction| / 4 from its corner.
    cut_per_radian = apart(path[1:-1], path[1:-1] + 1e-3 * np.diff(directions, axis=0) / 4) / 1e-3
    half = np.minimum(CORNER_CUT / (cut_per_radian + 1e-12), 0.499 * np.minimum(lengths[1:], lengths[:-1]))
    knots = np.r_[0, np.c_[corners - half, corners + half].ravel(), lengths.sum()]
    s = subdivide(knots, np.diff(knots) / min(_GRID_RADIANS, lengths.sum() / 16))
    s = np.union1d(s, corners[np.abs(corners - s[np.searchsorted(s, corners - 1e-9)]) > 1e-9])
    slope = np.array([np.interp(s, knots, joint) for joint in np.repeat(directions, 2, axis=0).T]).T
    q = path[0] + np.r_[np.zeros((1, 7)), np.cumsum(np.diff(s)[:, None] * (slope[1:] + slope[:-1]) / 2, axis=0)]
    return s, q, slope, np.searchsorted(corners, (s[1:] + s[:-1]) / 2)
