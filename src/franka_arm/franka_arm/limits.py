"""What the joints can do, from Franka's data sheets."""

from dataclasses import dataclass, replace

import numpy as np

from fruit_core.arrays import Array


@dataclass(frozen=True, eq=False)
class Limits:
    """Seven values each, in radians and seconds."""

    lower: Array
    upper: Array
    velocity: Array
    acceleration: Array
    jerk: Array

    def contains(self, q: Array) -> Array:
        return np.asarray(((self.lower <= q) & (q <= self.upper)).all(-1))

    def within(self, other: "Limits") -> "Limits":
        """What both allow."""
        return Limits(
            np.maximum(self.lower, other.lower),
            np.minimum(self.upper, other.upper),
            np.minimum(self.velocity, other.velocity),
            np.minimum(self.acceleration, other.acceleration),
            np.minimum(self.jerk, other.jerk),
        )


PANDA = Limits(
    lower=np.array([-2.8973, -1.7628, -2.8973, -3.0718, -2.8973, -0.0175, -2.8973]),
    upper=np.array([2.8973, 1.7628, 2.8973, -0.0698, 2.8973, 3.7525, 2.8973]),
    velocity=np.array([2.175, 2.175, 2.175, 2.175, 2.61, 2.61, 2.61]),
    acceleration=np.array([15, 7.5, 10, 12.5, 15, 20, 20]),
    jerk=np.array([7500.0, 3750, 5000, 6250, 7500, 10000, 10000]),
)
FR3 = Limits(
    lower=np.array([-2.7437, -1.7837, -2.9007, -3.0421, -2.8065, 0.5445, -3.0159]),
    upper=np.array([2.7437, 1.7837, 2.9007, -0.1518, 2.8065, 4.5169, 3.0159]),
    velocity=np.array([2.62, 2.62, 2.62, 2.62, 5.26, 4.18, 5.26]),
    acceleration=np.full(7, 10.0),
    jerk=np.full(7, 5000.0),
)
OVERLAP = replace(PANDA, lower=PANDA.within(FR3).lower, upper=PANDA.within(FR3).upper)
"""Positions that both robots reach (franky-sim is an FR3), at the Panda's speeds."""

ROBOTS = {"any": OVERLAP, "panda": PANDA, "fr3": FR3}
