"""Where the camera goes: PEAR's concentric spheres around the object (section III-B1)."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fruit_core.arrays import Array

CENTRE = (0.80, 0.0, 0.0)
RADII = (0.5, 0.6, 0.7)
VIEWS, MOST_PLANNED = 90, 1000
_SIDE_ELEVATIONS, _SIDE_ARC = np.radians([15, 30, 45]), math.radians(80)
_TOP_ELEVATION, _TOP_AZIMUTHS = math.radians(80), np.radians([-10, 0, 10])
# The paper's text has eleven azimuths, which make 108 views. Nine make the 90 that it counts.
_FEWEST_AZIMUTHS = 9
_FINEST_STEP = math.radians(1.5)


@dataclass(frozen=True)
class Viewpoint:
    radius: float
    elevation: float
    azimuth: float
    """Zero between the robot and the object, and positive toward the robot's left."""

    @classmethod
    def toward(cls, radius: float, direction: Array) -> "Viewpoint":
        x, y, z = direction
        return cls(radius, math.atan2(z, math.hypot(x, y)), math.atan2(y, -x))

    @property
    def direction(self) -> Array:
        """From the object to the camera, with x pointing away from the robot."""
        level = math.cos(self.elevation)
        return np.array([-level * math.cos(self.azimuth), level * math.sin(self.azimuth), math.sin(self.elevation)])

    def position(self, centre: Array) -> Array:
        """In the base frame. The arcs are centred on the line from the robot to the object."""
        turned = Viewpoint(self.radius, self.elevation, self.azimuth - math.atan2(centre[1], centre[0]))
        return centre + self.radius * turned.direction

    def angle_to(self, other: "Viewpoint") -> float:
        return 2 * math.asin(min(1.0, math.dist(self.direction, other.direction) / 2))

    def neighbours(self) -> Iterator["Viewpoint"]:
        """Other places on the upper half of this sphere, the nearest first, in rings that coarsen with distance."""
        up = Viewpoint(self.radius, self.elevation + math.pi / 2, self.azimuth).direction
        side = np.cross(up, self.direction)
        angle = _FINEST_STEP
        while angle < math.pi:
            step = max(_FINEST_STEP, angle / 5)
            for turn in np.linspace(0, 2 * math.pi, math.ceil(2 * math.pi * math.sin(angle) / step), endpoint=False):
                across = math.cos(turn) * up + math.sin(turn) * side
                direction = math.cos(angle) * self.direction + math.sin(angle) * across
                if direction[2] > 0:
                    yield Viewpoint.toward(self.radius, direction)
            angle += step


def spheres(count: int = VIEWS, radii: Sequence[float] = RADII) -> list[Viewpoint]:
    """`count` views, listed by radius, elevation and azimuth. More add azimuths; fewer are an evenly spread choice."""
    needed = (count / len(radii) - len(_TOP_AZIMUTHS)) / len(_SIDE_ELEVATIONS)
    azimuths = np.linspace(-_SIDE_ARC / 2, _SIDE_ARC / 2, max(_FEWEST_AZIMUTHS, math.ceil(needed)))
    rows = [(elevation, azimuths) for elevation in _SIDE_ELEVATIONS] + [(_TOP_ELEVATION, _TOP_AZIMUTHS)]
    views = [Viewpoint(radius, elevation, azimuth) for radius in radii for elevation, row in rows for azimuth in row]
    return [views[index] for index in _spread(np.array([view.radius * view.direction for view in views]), count)]


def _spread(points: Array, count: int) -> list[int]:
    """Farthest-point sampling."""
    chosen, gaps = [0], np.full(len(points), np.inf)
    while len(chosen) < count:
        gaps = np.minimum(gaps, np.linalg.norm(points - points[chosen[-1]], axis=1))
        chosen.append(int(gaps.round(9).argmax()))
    return sorted(chosen)
