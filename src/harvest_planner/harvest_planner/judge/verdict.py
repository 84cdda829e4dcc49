"""The judge: it watches the true path, and sums up each fruit and the scene."""

from typing import Any

import numpy as np

from franka_arm.kinematics import apart, flange_pose
from franka_arm.limits import PANDA
from franka_arm.workcell import Workcell
from fruit_core.arrays import Array
from fruit_core.row_truth import RIPE, UNRIPE, RowTruth
from harvest_planner.judge.handling import Attempt, Handling
from harvest_planner.judge.reach import reachable
from harvest_planner.judge.solids import Solids
from harvest_planner.judge.touches import Touch, find_touches
from harvest_planner.row import basket
from harvest_planner.tool import Tool

_STEP = 0.001
"""Metres that the arm, or the gap between the fingers, moves between two looks at most."""


class Judge:
    def __init__(self, truth: RowTruth, workcell: Workcell, tool: Tool) -> None:
        self.truth, self.workcell, self.tool = truth, workcell, tool
        self._handling = Handling(truth, tool, basket(workcell))
        self._pieces: list[Array] = []
        self._steps = 0

    @property
    def gone(self) -> list[int]:
        """The fruit that have left their plants."""
        return self._handling.gone

    @property
    def attempts(self) -> list[Attempt]:
        return self._handling.attempts

    @property
    def path(self) -> Array:
        """A row for each step: the time, seven joints and the gap between the fingers."""
        return np.concatenate([np.empty((0, 9)), *self._pieces])

    def watch(self, times: Array, joints: Array, gaps: Array) -> None:
        """Take the next samples of the true path. This is quick, since touches are left to `summary`."""
        if not len(times):
            return
        samples = np.c_[times, joints, gaps]
        before = np.vstack([self._pieces[-1][-1] if self._pieces else samples[0], samples[:-1]])
        moved = np.maximum(apart(before[:, 1:8], samples[:, 1:8]), abs(samples[:, 8] - before[:, 8]))
        counts = (moved / _STEP).astype(int) + 1
        sample = np.repeat(np.arange(len(samples)), counts)
        to_go = (counts.cumsum()[sample] - 1 - np.arange(len(sample))) / counts[sample]
        self._pieces.append(steps := samples[sample] + to_go[:, None] * (before - samples)[sample])
        for T_base_tool, gap in zip(flange_pose(steps[:, 1:8]) @ self.tool.T_flange_tool, steps[:, 8], strict=True):
            self._handling.follow(self._steps, T_base_tool, float(gap))
            self._steps += 1

    def summary(self) -> dict[str, Any]:
        path, fruits, solids = self.path, self.truth.fruits, Solids(self.truth, self.workcell)
        times, joints = path[:, 0], path[:, 1:8]
        touches = find_touches(self.truth, solids, self.tool, joints, path[:, 8], self.attempts)
        tries: list[list[dict[str, Any]]] = [[] for _ in fruits]
        since = -1
        for attempt in self.attempts:
            end = len(path) - 1 if attempt.ended is None else attempt.ended
            on_the_way = [touch for touch in touches if since < touch.last and touch.first <= end]
            tries[attempt.fruit].append(_describe(attempt, on_the_way) | {"time": float(times[end])})
            since = end
        picked = {index for index, attempts in enumerate(tries) if attempts and not attempts[-1]["faults"]}
        ripe = [index for index, fruit in enumerate(fruits) if fruit.ripeness >= RIPE]
        # A clean pick proves a grasp, should the search have stepped over it.
        in_reach = reachable(self.truth, solids, self.workcell, self.tool, ripe) | picked
        lapses = np.diff(times)
        speeds = abs(np.diff(joints, axis=0))[lapses > 0] / lapses[lapses > 0, None]
        return {
            "ripe_total": len(ripe),
            "ripe_reachable": len(in_reach.intersection(ripe)),
            "ripe_picked": len(picked.intersection(ripe)),
            "unripe_picked": sum(fruits[index].ripeness < UNRIPE for index in self.gone),
            "half_ripe_picked": sum(UNRIPE <= fruits[index].ripeness < RIPE for index in self.gone),
            "collisions": len(touches),
            "arm_seconds": float(lapses.sum()),
            "top_joint_speed": float((speeds / PANDA.velocity).max(initial=0)),
            "within_joint_range": bool(PANDA.contains(joints).all()),
            "fruits": [
                {
                    "fruit": index,
                    "position": fruit.centre.tolist(),
                    "ripeness": fruit.ripeness,
                    "reachable": index in in_reach if index in ripe else None,
                    "picked": index in picked,
                    "came_off": index in self.gone,
                    "attempts": tries[index],
                }
                for index, fruit in enumerate(fruits)
            ],
            "touches": [{"time": float(times[one.first]), "part": one.part, "thing": one.thing} for one in touches],
        }


def _describe(attempt: Attempt, touches: list[Touch]) -> dict[str, Any]:
    return {
        "faults": attempt.faults() + list(dict.fromkeys(f"touched {touch.thing}" for touch in touches)),
        "axis_error_degrees": float(np.degrees(attempt.seat.axis_error)),
        "width": attempt.seat.width,
        "narrowest_gap": attempt.narrowest,
    }
