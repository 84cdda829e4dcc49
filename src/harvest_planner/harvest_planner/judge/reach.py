"""Which fruit can be grasped at all, given the truth: a dense search that owes nothing to the planner's."""

from collections.abc import Iterator
from itertools import islice, product

import numpy as np
from scipy.spatial.transform import Rotation

from franka_arm.kinematics import ORIGINS, inverse
from franka_arm.workcell import Workcell
from fruit_core.arrays import Array
from fruit_core.row_truth import RowTruth
from fruit_core.transforms import frame_along, rigid, turns_about_z
from harvest_planner.judge import rule
from harvest_planner.judge.solids import Solid, Solids
from harvest_planner.tool import Tool

_ROLLS = 36
_TILTS = np.radians([(0, 0, 0), (18, 0, 0), (-18, 0, 0), (0, 18, 0), (0, -18, 0)])
_SHIFTS = list(product((0, 0.9, -0.9), (0,), (0, 0.9, -0.9)))
"""Of the way to the edge of the pads."""
_ROOM = 0.001
"""Between the fruit and each open finger."""
_ARM_TRIES = 30
"""Grasps that suit the hand and have joint solutions, all of which are checked."""
_SHOULDER, _ARM_LENGTH = ORIGINS[0, :3, 3], np.linalg.norm(ORIGINS[1:, :3, 3], axis=1).sum()


def reachable(truth: RowTruth, solids: Solids, workcell: Workcell, tool: Tool, wanted: list[int]) -> set[int]:
    """Those of `wanted` that have a touch-free grasp, if need be once others of them are gone."""
    found: set[int] = set()
    search = _Search(truth, solids, workcell, tool)
    while True:
        before = len(found)
        for index in wanted:
            if index not in found and search.has_grasp(index, found):
                found.add(index)
        if len(found) == before:
            return found


class _Search:
    def __init__(self, truth: RowTruth, solids: Solids, workcell: Workcell, tool: Tool) -> None:
        self._truth, self._solids, self._limits, self._tool = truth, solids, workcell.limits, tool
        upright = frame_along(tool.fruit_axes, (0, 1, 0))[:, None]
        self._turns = [
            (upright @ tilt @ turns_about_z(_ROLLS)).reshape(-1, 3, 3)
            for tilt in Rotation.from_rotvec(_TILTS).as_matrix()
        ]

    def has_grasp(self, index: int, gone: set[int]) -> bool:
        postures = (inverse(flange, self._limits) for flange in self._free_for_the_hand(index, gone))
        for joints in islice(filter(len, postures), _ARM_TRIES):
            if (self._is_free(self._solids.links(joints), index, gone) & ~self._solids.meets_itself(joints)).any():
                return True
        return False

    def _free_for_the_hand(self, index: int, gone: set[int]) -> Iterator[Array]:
        """Flange poses, the best centred first."""
        fruit, tool = self._truth.fruits[index], self._tool
        half_pad = np.array([tool.hand.finger_size[0], 0, tool.pad_length]) / 2
        for shift, turns in product(_SHIFTS, self._turns):
            T_tool_fruit = rigid(turns, np.tile(half_pad * shift, (len(turns), 1)))
            seats = [rule.seat(tool, fruit, T, tool.hand.opening) for T in T_tool_fruit]
            offsets, gaps = np.array([(seat.offset, seat.width + 2 * _ROOM) if seat else (0, 1) for seat in seats]).T
            T_tool_fruit[:, 1, 3] -= offsets
            T_base_tool = fruit.T_base_fruit @ np.linalg.inv(T_tool_fruit)
            flanges = T_base_tool @ np.linalg.inv(tool.T_flange_tool)
            free = (gaps <= tool.hand.opening) & (np.linalg.norm(flanges[:, :3, 3] - _SHOULDER, axis=1) < _ARM_LENGTH)
            if free.any():
                free &= self._is_free(self._solids.tool(flanges, gaps), index, gone)
            yield from (flanges[n] for n in np.flatnonzero(free) if self._cuts_cleanly(index, T_base_tool[n]))

    def _is_free(self, robot: list[Solid], index: int, gone: set[int]) -> Array:
        free = np.ones(len(robot[0].poses), bool)
        for step, _, still in self._solids.touched(robot):
            free[step] &= still.fruit in gone or index in still.bears
        return free

    def _cuts_cleanly(self, index: int, T_base_tool: Array) -> bool:
        if self._tool.detach != "cut":
            return True
        stems = self._truth.stems
        return {stems[cut].bears for cut in rule.stems_at_blade(self._tool, stems, T_base_tool)} == {(index,)}
