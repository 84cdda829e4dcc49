"""How much room each way of holding a fruit leaves, on the way in and on the way out."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from franka_arm.shapes import Box
from fruit_core.arrays import Array
from fruit_core.transforms import apply, rigid
from harvest_planner.fruits import Fruit
from harvest_planner.grasps import Grasp, candidates, fitted, pull_shares
from harvest_planner.hazards import REACH, Hazards
from harvest_planner.tool import Tool

STRAIGHT = 0.16
"""Metres of the approach and the retreat that are checked."""
_ROOMY, _CROWDING_COST = 0.006, 2.0
"""More clearance than this is no better."""
_STEP, _PALM_STEP, _SIDESTEP = 0.004, 0.012, 0.014
_PULLED = np.array([0.1, 0.25, 0.45, 0.65, 0.85, 1.05, 1.3, 1.6, 1.9, 2.3, 2.7])
_ROUGH_STEPS, _HELD_RADIUS = [1, 3, 5, 7, 9], 0.0005
_FIRST, _MOST_PULLS, _GOOD_ENOUGH = 160, 3, 0.25
_BRUSH_COST, _SIDESTEP_COST, _MOST_EXCUSED = 0.3, 0.15, 0.0012
_WIDER, _WRIST = 0.002, (0.045, np.array([0.03, 0.08, 0.13]))
"""Each finger opens this much further if there is room. The wrist holds such balls, so far behind the flange."""


class _Screened(NamedTuple):
    T_base_tool: Array
    opening: float
    width: float
    clearance: float
    """At most."""


class GraspSearch:
    """`camera` is the camera's body in the tool frame, and `facing` the direction from the robot into the row."""

    def __init__(self, tool: Tool, camera: Box, facing: Array) -> None:
        self._tool, self._facing = tool, facing
        width, thickness, length = tool.hand.finger_size
        # A finger is a row of thin rods.
        across = np.linspace(-1, 1, 1 + int(width / thickness - 0.4)) * max(width - thickness, 0) / 2
        self._radius = 0.58 * thickness
        along = tool.pad_length / 2 - thickness / 2 - np.arange(0, length, _STEP)
        rods = np.array([[(x, 0, z) for x in across] for z in along])
        self._finger, self._tip = rods.reshape(-1, 3), rods[:12:2].reshape(-1, 3)
        self._closed = np.vstack([rods[:4], rods[5:16:2], rods[18::4]]).reshape(-1, 3)
        self._hand = np.vstack([_swept(box) for box in (*tool.boxes()[:-2], camera)])
        self._wrist = np.outer(-tool.T_flange_tool[2, 3] - _WRIST[1], [0, 0, 1])
        twists = (tool.twist, -tool.twist) if tool.detach == "twist" else (0.0,)
        steps = _SIDESTEP * np.array([(0, 0, 0), (1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0)])
        self._pulls = [(twist, step) for step, twist in product(steps, twists)]
        self._moves = np.array([self._pulled(*pull) for pull in self._pulls])
        self._ways = self._moves[:: len(twists), _ROUGH_STEPS, :3, 3]
        self._pull_costs = np.array([_SIDESTEP_COST * step.any() for _, step in self._pulls])

    def ranked(self, fruit: Fruit, hazards: Hazards, least: float, hopeful: bool, effort: int) -> Iterator[Grasp]:
        """The grasps that keep `least` clearance, best first.

        Each is worked out in full only when its turn comes, and `effort` of them at most.
        """
        all_poses, all_costs = candidates(self._tool, fruit, self._facing)
        # A fruit that hangs against something may leave it, so long as it comes no nearer.
        excused = np.clip(least + 0.0003 - hazards.clearance(fruit.surface, hopeful).min(), 0, _MOST_EXCUSED)
        # The odder candidates are screened only if none of the first will do, and if the effort allows it.
        parts = [slice(_FIRST), slice(_FIRST, None)][: 1 + (len(all_costs) > _FIRST and effort > _FIRST / 8)]
        queue: list[tuple[float, slice | _Screened | Grasp]] = [(all_costs[part][:1].sum(), part) for part in parts]
        while queue:
            queue.sort(key=lambda item: -item[0])
            cost, item = queue.pop()
            if isinstance(item, Grasp):
                yield item
            elif isinstance(item, slice):
                queue += self._screened(fruit, hazards, least, hopeful, all_poses[item], all_costs[item])
            elif (effort := effort - 1) >= 0:
                grasp = self._checked(fruit, hazards, least, hopeful, excused, cost, item)
                queue += [(grasp.cost - _GOOD_ENOUGH, grasp)] if grasp else []

    def _screened(
        self, fruit: Fruit, hazards: Hazards, least: float, hopeful: bool, poses: Array, costs: Array
    ) -> list[tuple[float, _Screened]]:
        """Those that seem to leave room to go in and to come out, each with the least that it can cost."""
        kept = hazards.is_open(apply(poses, self._wrist), _WRIST[0]).all(1)
        if self._tool.detach == "cut":
            blades = apply(poses, self._tool.blade[None])[:, 0]
            kept &= hazards.ball_clearance(blades, self._tool.blade_reach, hopeful) > 0
        poses, costs = poses[kept], costs[kept]
        poses, openings, widths = fitted(self._tool, fruit, poses)
        gaps = np.where(openings > 0, REACH, -1.0)
        for part, is_finger in ((self._tip, True), (self._finger[::3], True), (self._hand[::11], False)):
            rows = np.flatnonzero(gaps >= least)
            points = self._between(part, openings[rows]) if is_finger else part
            room = hazards.clearance(apply(poses[rows], points), hopeful).min(1) - self._radius
            gaps[rows] = np.minimum(gaps[rows], room)
        rows, core = np.flatnonzero(gaps >= least), np.percentile(np.linalg.norm(fruit.skin, axis=1), 20)
        centres = apply(np.linalg.inv(poses[rows]), fruit.centre[None])
        ways = apply(poses[rows], (centres[:, None] + self._ways).reshape(len(rows), self._ways.size // 3, 3))
        room = hazards.ball_clearance(ways, core, hopeful).reshape(len(rows), *self._ways.shape[:2])
        gaps[rows] = np.minimum(gaps[rows], room.min(2).max(1))
        return [
            (costs[n] + _crowding(gaps[n]), _Screened(poses[n], float(openings[n]), float(widths[n]), gaps[n]))
            for n in np.flatnonzero(gaps >= least)
        ]

    def _checked(
        self,
        fruit: Fruit,
        hazards: Hazards,
        least: float,
        hopeful: bool,
        excused: float,
        cost: float,
        candidate: _Screened,
    ) -> Grasp | None:
        pose, opening, width, screened = candidate

        def room(points: Array) -> Array:
            return hazards.clearance(points, hopeful)

        closed = self._between(self._closed, np.array([width]))[0]
        carried = apply(np.linalg.inv(pose), fruit.surface[:: len(fruit.surface) // 100 + 1])
        moves, held_radius = pose @ self._moves, _HELD_RADIUS - excused * (1.5 - 2 * _PULLED).clip(0, 1)
        # A rough look at each pull says which are worth a close one.
        rough = (room(apply(moves[:, _ROUGH_STEPS], carried[::5])).min(2) - held_radius[_ROUGH_STEPS]).min(1)
        if rough.max() < least:
            return None
        fingers, hand = apply(pose, self._between(self._finger, np.array([opening]))[0]), apply(pose, self._hand)
        if (gap := room(np.vstack([fingers, hand])).min() - self._radius) < least:
            return None
        # Whatever lies between a finger and the fruit would be pinched.
        closing = apply(pose, self._between(self._closed, np.array([width, (opening + width) / 2])))
        if room(closing).min() - self._radius < least / 2:
            return None
        cost += min(hazards.brushed(fingers).sum() / 4 + hazards.brushed(hand).sum() / 20, 3) * _BRUSH_COST
        best: Grasp | None = None
        wider = min(opening + 2 * float(np.clip(gap - _ROOMY + _WIDER, 0, _WIDER)), self._tool.hand.opening)
        bounds = np.array([_crowding(min(gap, each)) for each in rough]) + self._pull_costs - _crowding(screened)
        for pull in np.argsort(bounds + 1e3 * (rough < least), kind="stable")[:_MOST_PULLS]:
            if rough[pull] < least or (best and best.cost <= cost + bounds[pull] + _GOOD_ENOUGH):
                break
            held = apply(moves[pull], carried)
            if (leaving := min(gap, (room(held).min(1) - held_radius).min())) < least:
                continue
            gripper = [apply(moves[pull], closed), apply(moves[pull, (3, 6)], self._hand[::2])]
            leaving = min(leaving, room(np.vstack([part.reshape(-1, 3) for part in gripper])).min() - self._radius)
            total = cost + _crowding(leaving) - _crowding(screened) + self._pull_costs[pull]
            total += _BRUSH_COST * min(hazards.brushed(held[3:]).sum() / 30, 3)
            if leaving >= least and (not best or total < best.cost):
                twist, sidestep = self._pulls[pull]
                best = Grasp(pose, wider, width, twist, sidestep, float(leaving), float(total))
        return best

    def _between(self, finger: Array, openings: Array) -> Array:
        """Both fingers' points (n, m, 3)."""
        aside = (openings[:, None, None] + self._tool.hand.finger_size[1]) / 2 * np.array([0, 1, 0])
        return np.concatenate([finger + aside, finger - aside], axis=1)

    def _pulled(self, twist: float, sidestep: Array) -> Array:
        """The tool's poses during a pull, in the frame where it began."""
        twisted, aside = pull_shares(_PULLED)
        turns = Rotation.from_rotvec(np.outer(twist * twisted, [0, 0, 1])).as_matrix()
        return rigid(turns, np.outer(_PULLED * self._tool.pull, [0, 0, -1]) + np.outer(aside, sidestep))


def _crowding(clearance: float) -> float:
    return _CROWDING_COST * (1 - min(clearance, _ROOMY) / _ROOMY)


def _swept(box: Box) -> Array:
    """Points on the front of a box in the tool frame, and on the tube that it leaves behind as it advances."""
    low, high = box.corners().min(0), box.corners().max(0)
    x, y = np.meshgrid(*(np.linspace(low[n], high[n], 2 + int((high[n] - low[n]) / _PALM_STEP)) for n in (0, 1)))
    rim = np.isin(x, (low[0], high[0])) | np.isin(y, (low[1], high[1]))
    front = np.stack([x, y, np.full_like(x, high[2])], axis=-1)
    sides = front[rim] - np.outer(np.arange(1, 9) * 1.5 * _PALM_STEP, [0, 0, 1])[:, None]
    return np.vstack([front.reshape(-1, 3), sides.reshape(-1, 3)])
