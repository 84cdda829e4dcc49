"""Ways to hold one fruit, from its axis and its mesh."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.spatial.transform import Rotation
from scipy.stats import qmc

from fruit_core.arrays import Array
from fruit_core.transforms import frame_along, rigid
from harvest_planner.fruits import Fruit
from harvest_planner.row import UP
from harvest_planner.tool import Tool

_SPINS, _VARIANTS, _MOST_BACKWARD = 36, 512, -0.3
_MOST_TILT, _AXIS_TOLERANCE, _TILT_DOUBTS = np.radians(15), np.radians(19.5), 1.8
_SHALLOW, _MOST_ASIDE = (0.6, -0.1), 0.3
"""The pads may stop short of the fruit's centre or pass beside it, by these shares of their half length and width."""
_GAP, _GAP_DOUBTS, _MOST_SQUEEZE = 0.0012, 1.5, 0.1
_GAP_FOR_MISFIT = 0.006
_STEM_CUT = 0.007
_ODDNESS_COST, _SWING_COST, _FAR_SIDE = 0.3, 0.25, 1.0


@dataclass(frozen=True, eq=False)
class Grasp:
    T_base_tool: Array
    opening: float
    width: float
    """What the fingers close to."""
    twist: float
    """Radians, signed."""
    sidestep: Array
    """Metres in the tool frame by which the pull leaves the line of the approach."""
    clearance: float
    """Metres to the nearest hazard, at the worst moment."""
    cost: float

    @property
    def approach(self) -> Array:
        return self.T_base_tool[:3, 2]


def candidates(tool: Tool, fruit: Fruit, facing: Array) -> tuple[Array, Array]:
    """Tool poses (n, 4, 4) and their costs, cheapest first.

    They take every spin about the fruit's axis, for each way that the gripper can hold it. Most are also tilted, as far
    as the doubt about that axis allows, and off centre.
    """
    spins, tilts, shifts, oddness = _in_fruit_frame(tuple(map(tuple, tool.fruit_axes)))
    tilt = np.clip(_AXIS_TOLERANCE - _TILT_DOUBTS * fruit.tilt_doubt, 0, _MOST_TILT)
    turns = frame_along(fruit.axis, facing) @ Rotation.from_rotvec(tilt * tilts).as_matrix() @ spins
    half_pad = np.array([tool.hand.finger_size[0], 0, tool.pad_length]) / 2
    centres = fruit.centre + np.einsum("nij,nj->ni", turns, shifts * half_pad)
    kept = turns[:, :, 2] @ facing > _MOST_BACKWARD
    if tool.detach == "cut":
        missed = fruit.stem_point + _STEM_CUT * fruit.axis - centres - turns @ tool.blade
        kept &= np.linalg.norm(missed, axis=1) < tool.blade_reach - 2 * fruit.doubt
    # The arm is quickest, and the camera sees best, with the hand level and upright.
    swing = (1 - turns[:, :, 2] @ facing) + (1 - turns[:, :, 0] @ UP) / 2
    # The far side of a fruit is seldom seen, so its width is surest across the line of sight.
    swing += _FAR_SIDE * (turns[:, :, 1] @ facing) ** 2
    costs = (_ODDNESS_COST * oddness + _SWING_COST * swing)[kept]
    return rigid(turns[kept], centres[kept])[costs.argsort()], np.sort(costs)


def fitted(tool: Tool, fruit: Fruit, poses: Array) -> tuple[Array, Array, Array]:
    """`poses` centred on the body between the fingers; how far to open (0 if it is too wide); and to close."""
    half_width, half_pad = tool.hand.finger_size[0] / 2, tool.pad_length / 2
    offsets = np.einsum("nij,ni->nj", poses[:, :3, :3], fruit.centre - poses[:, :3, 3]).astype(np.float32)
    body, turns = (fruit.surface - fruit.centre).astype(np.float32), poses[:, :3, :3].astype(np.float32)
    x, y, z = (turns[:, :, n] @ body.T + offsets[:, n, None] for n in range(3))
    beyond = np.maximum(np.abs(x) - half_width, z - half_pad)
    met, passed = y * (beyond <= 0), y * (beyond <= 2 * fruit.doubt)
    width, low, high = np.ptp(met, axis=1), passed.min(1), passed.max(1)
    closing = poses[:, :3, 1]
    sideways = np.sqrt(np.einsum("ni,ij,nj->n", closing, fruit.covariance[:3, :3], closing))
    openings = high - low + 2 * (_GAP + _GAP_DOUBTS * (sideways + fruit.width_doubt) + _GAP_FOR_MISFIT * fruit.misfit)
    centred = rigid(poses[:, :3, :3], poses[:, :3, 3] + closing * ((low + high) / 2)[:, None])
    usable = (openings <= tool.hand.opening) & (width > 0)
    return centred, openings * usable, width - np.minimum(tool.squeeze, _MOST_SQUEEZE * width)


def pull_shares(pulled: Array) -> tuple[Array, Array]:
    """How much of the twist, and of the sidestep, is made after this share of the pull.

    The twist begins once the fruit has left its neighbours, and eases off a little beyond the pull's end.
    """
    early, late = (pulled - 0.1).clip(0, 0.3), (pulled - 0.9).clip(0, 0.4)
    twist = early**2 / 0.6 + (pulled - 0.4).clip(0, 0.5) + late - late**2 / 0.8
    return twist / 0.7375, 1 - (1 - pulled.clip(0, 1)) ** 2


@lru_cache(4)
def _in_fruit_frame(fruit_axes: tuple[tuple[float, ...], ...]) -> tuple[Array, Array, Array, Array]:
    """Rotations from the tool's frame to the fruit's; tilts and shifts as shares of the most; and how odd each is."""
    plain = np.c_[np.arange(_SPINS) / _SPINS, np.zeros(_SPINS), np.zeros(_SPINS), np.full((_SPINS, 2), 0.5)]
    spin, tilt, tilt_heading, aside, deep = np.vstack([plain, qmc.Sobol(5, seed=0).random(_VARIANTS)]).T
    spins = Rotation.from_rotvec(np.outer(2 * np.pi * spin, UP)).as_matrix()
    heading = 2 * np.pi * tilt_heading
    tilts = np.sqrt(tilt)[:, None] * np.c_[np.cos(heading), np.sin(heading), 0 * heading]
    shifts = np.c_[_MOST_ASIDE * (2 * aside - 1), 0 * aside, -np.interp(deep, (0, 1), _SHALLOW)]
    oddness = 3 * tilt + (2 * aside - 1) ** 2 / 2 + (2 * deep - 1) ** 2 / 2
    turns = np.concatenate([spins @ frame_along(axis, [0, 1, 0]).T for axis in np.array(fruit_axes)])
    count = len(fruit_axes)
    return turns, np.tile(tilts, (count, 1)), np.tile(shifts, (count, 1)), np.tile(oddness, count)
