"""How a gripper picks. The tool frame lies midway between the pads: +z is the approach, and y the closing."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from franka_arm.entries import numbers
from franka_arm.gripper import Gripper
from franka_arm.kinematics import T_FLANGE_HAND
from franka_arm.shapes import Box
from fruit_core.arrays import Array
from fruit_core.errors import InputError
from fruit_core.transforms import rigid, unit
from harvest_planner.config_files import reading

_RANGES = {
    "pad_length": (0.002, 0.1),
    "squeeze": (0, 0.02),
    "force": (0.1, 70),
    "speed": (0.001, 0.5),
    "twist": (0, 1.6),
    "pull": (0.005, 0.08),
    "blade_reach": (0.001, 0.1),
}


@dataclass(frozen=True, eq=False)
class Tool:
    hand: Gripper
    pad_length: float = 0.02
    fruit_axes: Array = field(default_factory=lambda: np.array([[1.0, 0, 0], [-1, 0, 0], [0, 0, 1]]))
    """The directions (k, 3) in which a held fruit's stem may point."""
    squeeze: float = 0.0035
    force: float = 5.0
    speed: float = 0.1
    detach: str = "twist"
    twist: float = 0.61
    """Radians about the approach, made within the first `pull` metres of the retreat."""
    pull: float = 0.04
    blade: Array = field(default_factory=lambda: np.zeros(3))
    blade_reach: float = 0.012

    @classmethod
    def read(cls, path: Path | str, hand: Gripper) -> "Tool":
        with reading(path, *_RANGES, "fruit_axes", "detach", "blade") as entry:
            given: dict[str, Any] = {
                key: float(numbers(entry, key, (), within=within)) for key, within in _RANGES.items() if key in entry
            }
            if (detach := entry.get("detach", cls.detach)) not in ("twist", "cut"):
                raise InputError(f"detach must be twist or cut, not {detach!r}")
            if detach == "cut":
                given["blade"] = numbers(entry, "blade", (3,), within=(-0.2, 0.2))
            if "fruit_axes" in entry:
                given["fruit_axes"] = _read_axes(entry)
            tool = cls(hand, detach=detach, **given)
            if tool.pad_length > hand.finger_size[2]:
                raise InputError("pad_length is more than the fingers' length")
            return tool

    @cached_property
    def T_flange_tool(self) -> Array:
        return T_FLANGE_HAND @ self._T_hand_tool

    def boxes(self, opening: float | None = None) -> list[Box]:
        """The palm's, then the two fingers, in the tool frame."""
        return [box.moved(np.linalg.inv(self._T_hand_tool)) for box in self.hand.boxes(opening)]

    @property
    def _T_hand_tool(self) -> Array:
        return rigid(np.eye(3), [0, 0, self.hand.finger_tip - self.pad_length / 2])


def _read_axes(entry: dict[str, Any]) -> Array:
    count = len(entry["fruit_axes"]) if isinstance(entry["fruit_axes"], list) else 1
    axes = unit(numbers(entry, "fruit_axes", (max(count, 1), 3), within=(-1, 1)))
    if axes[:, 1].any() or not axes.any(1).all() or (np.triu(axes @ axes.T, 1) > 1e-6).any():
        raise InputError("fruit_axes must be directions with y = 0, at least 90° apart")
    return axes
