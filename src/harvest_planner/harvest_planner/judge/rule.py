"""The numbers of the rule in docs/trials.md, and how a true fruit sits in a gripper."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from trimesh.remesh import subdivide

from franka_arm.shapes import Box
from fruit_core.arrays import Array
from fruit_core.row_truth import Rod, TrueFruit
from fruit_core.transforms import apply
from harvest_planner.tool import Tool

AXIS_TOLERANCE = np.radians(20)
LEAST_GAP = 0.8
"""Of the fruit's width. Any tighter is over-squeezed."""
TWIST, PULL, TEAR = np.radians(30), 0.015, 0.05
DROP = 0.1
"""The most metres above the basket's rim from which a fruit is placed."""


@dataclass(frozen=True)
class Seat:
    """A fruit between the fingers, in the tool frame."""

    width: float
    """Along y, where the fingers meet it."""
    offset: float
    """The y of the middle of that width."""
    axis_error: float
    """Radians from its axis to the nearest that the gripper is meant for."""


def seat(tool: Tool, fruit: TrueFruit, T_tool_fruit: Array, gap: float) -> Seat | None:
    """None unless the fruit's centre lies between the pads, which are `gap` apart."""
    x, y, z = abs(T_tool_fruit[:3, 3])
    half_width, half_pad = tool.hand.finger_size[0] / 2, tool.pad_length / 2
    if x > half_width or y > gap / 2 or z > half_pad:
        return None
    surface = apply(T_tool_fruit, _surface(fruit))
    met = surface[(abs(surface[:, 0]) <= half_width) & (surface[:, 2] <= half_pad), 1]
    if not len(met):
        return None
    axis_error = np.arccos(min((tool.fruit_axes @ T_tool_fruit[:3, 2]).max(), 1))
    return Seat(float(np.ptp(met)), float(met.max() + met.min()) / 2, float(axis_error))


def stems_at_blade(tool: Tool, stems: list[Rod], T_base_tool: Array) -> list[int]:
    """Those that closing a cutter here would sever."""
    blade = apply(T_base_tool, tool.blade[None])
    return [
        index
        for index, stem in enumerate(stems)
        if np.linalg.norm(_line(stem) - blade, axis=1).min() <= tool.blade_reach
    ]


def is_over(basket: Box, centre: Array) -> bool:
    x, y, z = apply(np.linalg.inv(basket.T_base_box), centre[None])[0]
    return bool(abs(x) <= basket.size[0] / 2 and abs(y) <= basket.size[1] / 2 and 0 <= z - basket.size[2] / 2 <= DROP)


@lru_cache(128)
def _surface(fruit: TrueFruit) -> Array:
    """Points about a millimetre apart."""
    return subdivide(*subdivide(fruit.mesh.vertices, fruit.mesh.faces))[0]


@lru_cache(128)
def _line(stem: Rod) -> Array:
    return stem.points(0.001)
