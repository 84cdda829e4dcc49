"""Targets that lead franky along a timed trajectory, which it has no motion for.

Waypoints with velocities are fragile: one lost packet makes the next unreachable, and franky swings round to it.
A target at rest can always be reached. Told to stop at one in exactly `horizon_seconds`, each joint ramps to a
steady speed, holds it and brakes. So each STEP gets a target as far ahead as makes that speed the trajectory's.
"""

import numpy as np

from franka_arm.limits import Limits
from franka_arm.timing import Trajectory
from fruit_core.arrays import Array

STEP = 0.02
_GAIN = 0.2


def horizon_seconds(limits: Limits) -> float:
    """Long enough to stop from any speed."""
    return round((limits.velocity / limits.acceleration).max() + 0.11, 2)


def leading_targets(trajectory: Trajectory, limits: Limits, factor: float) -> Array:
    """A target (n, 7) for each STEP, for a motion generator with this share of the limits."""
    acceleration, jerk, horizon = factor * limits.acceleration, factor * limits.jerk, horizon_seconds(limits)

    def ramp_seconds(change: Array) -> Array:
        change = np.abs(change)
        is_full = change > acceleration**2 / jerk
        return np.where(is_full, change / acceleration + acceleration / jerk, 2 * np.sqrt(change / jerk))

    even = trajectory.every(STEP)
    gains = np.diff(even.velocities, axis=0)
    # A little more than the step's mean speed makes up for the time spent getting up to it.
    speeds = np.diff(even.positions, axis=0) / STEP + gains * ramp_seconds(gains) / (2 * STEP)
    most = acceleration * (STEP - acceleration / jerk)
    q, velocity, targets = even.positions[0], np.zeros(7), []
    for wanted, speed in zip(even.positions, speeds, strict=False):
        change = (speed + _GAIN * (wanted - q) / STEP - velocity).clip(-most, most)
        velocity = velocity + change
        q = q + velocity * STEP - change * ramp_seconds(change) / 2
        targets.append(q + velocity * (horizon - STEP - ramp_seconds(velocity) / 2))
    return np.array(targets)
