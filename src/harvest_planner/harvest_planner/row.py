"""What the harvester is told about its place: roughly where fruit hangs, what is surely free, and the basket."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from franka_arm.entries import numbers
from franka_arm.shapes import Box
from franka_arm.workcell import Workcell
from fruit_core.arrays import Array
from fruit_core.errors import InputError
from harvest_planner.config_files import reading

UP = np.array([0.0, 0, 1])
_LARGEST_REGION = 2.0, 0.5, 1.0
"""Metres along the row, across it and high. The arm reaches no further, and the map grows with it."""


@dataclass(frozen=True, eq=False)
class Row:
    """Both boxes lie along the base frame's axes."""

    region: Box
    aisle: Box

    @classmethod
    def read(cls, path: Path | str) -> "Row":
        with reading(path, "region", "aisle") as entry:
            row = cls(_read_box(entry, "region"), _read_box(entry, "aisle"))
            if (row.region.size @ np.abs([row.along, row.facing, UP]).T > _LARGEST_REGION).any():
                raise InputError("region is at most {:g} m long, {:g} m deep and {:g} m high".format(*_LARGEST_REGION))
            if (np.abs(row.region.centre - row.aisle.centre) < (row.region.size + row.aisle.size) / 2).all():
                raise InputError("the aisle must not reach into the region")
            return row

    @cached_property
    def facing(self) -> Array:
        """The level direction from the robot into the row, across the region's longer side."""
        axis = int(self.region.size[:2].argmin())
        return np.eye(3)[axis] * np.copysign(1, self.region.centre[axis])

    @cached_property
    def along(self) -> Array:
        """To the left, for one who faces the row."""
        return np.cross(UP, self.facing)

    def grown(self, front: float, behind: float, ends: float, below: float, above: float) -> Array:
        """The lowest and highest corners (2, 3) of the region with these margins."""
        size = self.region.size + np.abs(self.facing) * (front + behind) + np.abs(self.along) * 2 * ends
        centre = self.region.centre + (self.facing * (behind - front) + UP * (above - below)) / 2
        return centre + np.outer([-0.5, 0.5], size + UP * (above + below))


def basket(workcell: Workcell) -> Box:
    """Its top is the rim."""
    for shape in workcell.obstacles:
        if shape.name == "basket" and isinstance(shape, Box):
            return shape
    raise InputError("the workcell needs a box named basket among its obstacles")


def _read_box(entry: dict[str, Any], key: str) -> Box:
    lowest, highest = numbers(entry, key, (2, 3))
    if (lowest >= highest).any():
        raise InputError(f"{key} must give its lowest corner, then its highest")
    return Box.at(key, highest - lowest, (lowest + highest) / 2)
