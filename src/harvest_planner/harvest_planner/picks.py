"""One pick as two paths: from where the arm is to the fruit, and from the fruit to the basket."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, product

import numpy as np
from scipy.spatial.transform import Rotation

from franka_arm.kinematics import flange_pose, inverse, straight_line
from franka_arm.workcell import Workcell
from fruit_core.arrays import Array
from fruit_core.errors import InputError
from fruit_core.transforms import frame_along, rigid
from harvest_planner.fruits import Fruit
from harvest_planner.grasp_search import STRAIGHT, GraspSearch
from harvest_planner.grasps import Grasp, pull_shares
from harvest_planner.hazards import Hazards
from harvest_planner.motions import Motions, distinct
from harvest_planner.row import UP, Row, basket
from harvest_planner.tool import Tool

_DROP = 0.06
"""Metres from the basket's rim up to the fruit's centre, when it is let go."""
_GRASPS_COMPARED, _MOST_GRASPS, _MOST_TRIES = 3, 18, 8
_SAME_TURN = np.radians(8)
_COST_OF_A_SECOND = 0.25


@dataclass(frozen=True, eq=False)
class Pick:
    fruit: Fruit
    grasp: Grasp
    approach: Array
    retreat: Array
    """It begins with the twist and pull, and ends above the basket."""
    straight: tuple[int, int]
    """How many waypoints at the approach's end, and at the retreat's start, lie among the plants."""


class Picks:
    def __init__(self, workcell: Workcell, tool: Tool, row: Row, motions: Motions) -> None:
        self._tool, self._motions = tool, motions
        self._T_tool_flange = np.linalg.inv(tool.T_flange_tool)
        self.search = GraspSearch(tool, workcell.tool()[-1].moved(self._T_tool_flange), row.facing)
        box = basket(workcell)
        above = np.r_[box.centre[:2], box.corners()[:, 2].max() + _DROP]
        # Never pointing up, and with the fingers side by side, so that the fruit falls clear of the hand.
        turns = Rotation.from_euler("yz", list(product((10, 35, 65), range(-180, 180, 30))), degrees=True)
        approaches = turns.apply([1, 0, 0])
        approaches = approaches[approaches[:, :2] @ (above[:2] / np.linalg.norm(above[:2])) > -0.1]
        poses = rigid(frame_along(approaches, np.cross(approaches, UP)), np.tile(above, (len(approaches), 1)))
        poses = np.vstack([poses, poses @ np.diag([-1, -1, 1, 1])]) @ self._T_tool_flange
        drops = np.vstack([inverse(pose, motions.limits, np.radians(20)) for pose in poses])
        self._drops = drops[motions.is_free(drops, tool.hand.opening)]
        self._drop_costs = motions.seconds(self._drops, motions.ready) / 2 + motions.contortion(self._drops)
        if not len(self._drops):
            raise InputError("the arm can't reach above the basket: it must be within reach, and inside the aisle")

    def plan(self, q: Array, fruit: Fruit, hazards: Hazards, least: float, effort: int) -> Pick | None:
        """The best pick from joints `q` that keeps `least` clearance."""
        grasps, tries = self._varied(self.search.ranked(fruit, hazards, least, False, effort)), 0
        while batch := list(islice(grasps, _GRASPS_COMPARED)):
            options = sorted(
                (option for grasp in batch for option in self._options(q, grasp)), key=lambda each: each[0]
            )
            for _, grasp, joints in (options[n] for n in distinct(np.array([each[2] for each in options]), 0.4, 3)):
                if pick := self._paths(q, fruit, grasp, joints):
                    return pick
                if (tries := tries + 1) == _MOST_TRIES:
                    return None
        return None

    def hope(self, q: Array, fruit: Fruit, hazards: Hazards, least: float, effort: int) -> Grasp | None:
        """A grasp that the arm can take up, and that only unseen space may rule out."""
        grasps = self._varied(self.search.ranked(fruit, hazards, least, True, effort))
        return next((grasp for grasp in grasps if self._options(q, grasp)), None)

    def to_basket(self, line: Array, opening: float) -> Array | None:
        drops = self._drops[(self._motions.seconds(line[-1], self._drops) + self._drop_costs).argsort()]
        for drop in drops[distinct(drops, 0.8, 3)]:
            if (path := self._motions.onward(line, drop, opening)) is not None:
                return path
        return None

    def _varied(self, grasps: Iterator[Grasp]) -> Iterator[Grasp]:
        """Without those that put the arm where a better one does."""
        turns: list[Array] = []
        for grasp in grasps:
            turn = grasp.T_base_tool[:3, :3]
            if all(np.vdot(turn, other) < 1 + 2 * np.cos(_SAME_TURN) for other in turns):
                turns.append(turn)
                yield grasp
            if len(turns) == _MOST_GRASPS:
                return

    def _options(self, q: Array, grasp: Grasp) -> list[tuple[float, Grasp, Array]]:
        """A few postures for a grasp, each with its cost."""
        found, seconds = self._motions.solutions(grasp.T_base_tool @ self._T_tool_flange, q[None])
        usable = self._motions.limits.contains(found + pull_shares(np.array(np.inf))[0] * grasp.twist * np.eye(7)[6])
        usable[usable] = self._motions.is_free(found[usable], grasp.opening, gripper=False)
        rows = np.flatnonzero(usable)[distinct(found[usable], 0.7, 3)]
        return [(grasp.cost + _COST_OF_A_SECOND * 2 * seconds[n], grasp, found[n]) for n in rows]

    def _paths(self, q: Array, fruit: Fruit, grasp: Grasp, joints: Array) -> Pick | None:
        motions = self._motions
        if (line := motions.line_back(joints, STRAIGHT)) is None:
            return None
        if (inward := motions.until_open(line, grasp.opening)) is None:
            return None
        if (pull := self._pull(line, grasp)) is None:
            return None
        if (outward := motions.until_open(pull, grasp.opening, 1.4 * self._tool.pull)) is None:
            return None
        if (approach := motions.onward(inward, q, grasp.opening)) is None:
            return None
        if (retreat := self.to_basket(outward, grasp.opening)) is None:
            return None
        return Pick(fruit, grasp, approach[::-1], retreat, (len(inward), len(outward)))

    def _pull(self, line: Array, grasp: Grasp) -> Array | None:
        """The straight way back, with the grasp's twist and sidestep."""
        flanges = flange_pose(line)
        twisted, aside = pull_shares(np.linalg.norm(flanges[:, :3, 3] - flanges[0, :3, 3], axis=1) / self._tool.pull)
        pull = line + np.outer(grasp.twist * twisted, np.eye(7)[6])
        if not grasp.sidestep.any():
            return pull
        middle = int(aside.argmax())
        beside = rigid(np.eye(3), grasp.T_base_tool[:3, :3] @ grasp.sidestep) @ flanges[middle]
        step = straight_line(line[middle], beside, limits=self._motions.limits)
        return None if step is None else pull + np.outer(aside, step[-1] - step[0])
