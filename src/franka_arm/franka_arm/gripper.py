"""A two-finger gripper as boxes in the hand frame: z is the approach, and the fingers slide along y."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from franka_arm.entries import known, numbers
from franka_arm.shapes import Box, as_entry, read_box
from fruit_core.arrays import Array


@dataclass(frozen=True, eq=False)
class Gripper:
    """The defaults are the Franka Hand's."""

    opening: float = 0.08
    finger_size: tuple[float, ...] = (0.021, 0.0265, 0.054)
    """Width (x), thickness (y) and length (z)."""
    finger_tip: float = 0.1124
    """The z of the fingers' ends."""
    palm: tuple[Box, ...] = (Box.at("palm", [0.064, 0.206, 0.092], [0, -0.0018, 0.02]),)

    @classmethod
    def from_dict(cls, entry: Any) -> "Gripper":
        known(entry, "opening", "finger_size", "finger_tip", "palm")
        return cls(
            float(numbers(entry, "opening", (), cls.opening, within=(0, 0.3))),
            tuple(numbers(entry, "finger_size", (3,), cls.finger_size, within=(1e-4, 0.3)).tolist()),
            float(numbers(entry, "finger_tip", (), cls.finger_tip, within=(0, 0.4))),
            tuple(read_box(box, "palm") for box in entry["palm"]) if "palm" in entry else cls.palm,
        )

    def as_dict(self) -> dict[str, Any]:
        return {
            "opening": float(self.opening),
            "finger_size": np.asarray(self.finger_size).tolist(),
            "finger_tip": float(self.finger_tip),
            "palm": [as_entry(box) for box in self.palm],
        }

    def boxes(self, opening: float | None = None) -> list[Box]:
        """The palm's, then the two fingers with `opening` between their pads (by default, all there is)."""
        y = ((self.opening if opening is None else opening) + self.finger_size[1]) / 2
        z = self.finger_tip - self.finger_size[2] / 2
        left = Box.at("finger_left", self.finger_size, [0, y, z])
        return [*self.palm, left, Box.at("finger_right", self.finger_size, [0, -y, z])]

    def spheres(
        self, opening: float | None = None, finger_cell: float = 0.014, palm_cell: float = 0.035
    ) -> tuple[Array, Array, Array]:
        """Centres, radii and part names of spheres that cover the boxes. They stand about 0.37 cells proud."""
        boxes = self.boxes(opening)
        cells = [palm_cell] * len(self.palm) + 2 * [min(finger_cell, *self.finger_size)]
        centres, radii = zip(*(box.spheres(cell) for box, cell in zip(boxes, cells, strict=True)), strict=True)
        names = np.repeat([box.name for box in boxes], [len(some) for some in radii])
        return np.concatenate(centres), np.concatenate(radii), names


FRANKA_HAND = Gripper()
