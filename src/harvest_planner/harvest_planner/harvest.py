"""The harvest: scan, then for each ripe fruit look, approach, grasp, detach, retreat, place and verify."""

from collections.abc import Callable

import numpy as np

from franka_arm.kinematics import flange_pose
from franka_arm.workcell import Workcell
from fruit_core.arrays import Array
from harvest_planner.fruits import Fruit
from harvest_planner.grasp_search import STRAIGHT
from harvest_planner.hazards import Hazards
from harvest_planner.ledger import Entry, Ledger
from harvest_planner.motions import Motions
from harvest_planner.picks import Pick, Picks
from harvest_planner.ports import Listener, Robot, Stopped
from harvest_planner.row import UP, Row
from harvest_planner.rules import Rules
from harvest_planner.stopwatch import Stopwatch
from harvest_planner.surroundings import Surroundings
from harvest_planner.tool import Tool
from harvest_planner.views import Aim, Views

_RELEASE, _NEAR_ENOUGH = 0.012, 0.0003
_HOPEFUL, _ROOMY = -0.0005, 0.0023
_DETACHED = 0.3
"""The share of the way to the basket, in time, by which the twist and pull are over."""


class Harvest:
    """One pass over a row. The plants must stand still meanwhile."""

    def __init__(
        self, workcell: Workcell, tool: Tool, row: Row, rules: Rules, robot: Robot, listener: Listener
    ) -> None:
        self.planning = Stopwatch()
        self.arm_time, self.looks, self._holding = 0.0, 0, False
        self._tool, self._row, self._rules, self._robot, self._listener = tool, row, rules, robot, listener
        with self.planning.running():
            self.ledger, self.world = (
                Ledger(row, rules.ripe_from - rules.ripeness_tolerance),
                Surroundings(row, rules.use_depth),
            )
            self._motions = Motions(workcell, tool, self.world)
            self._picks = Picks(workcell, tool, row, self._motions)
            self._views = Views(row, workcell.T_flange_camera, self._motions, self.world)

    def run(self, max_fruit: int = 0) -> None:
        """Raises Stopped if it can't finish. It ends with the arm in the aisle."""
        self._read_arm()
        with self.planning.running():
            if not self._motions.is_free(self._q[None], self._opening)[0]:
                raise Stopped("the arm must start inside the aisle, clear of the workcell's obstacles")
            rules, most = self._rules, max_fruit or np.inf
            self._look()
            self._scan(self._views.scan())
            # Roomy grasps come first: each that is made leaves more room for the tight ones.
            self._work(rules.clearance + _ROOMY, most)
            self._work(rules.clearance, most)
            self._scan(self._views.second_scan())
            self._work(rules.clearance, most)
            self._finish()

    def plan_only(self, max_fruit: int = 0) -> list[Pick]:
        """The picks that one frame from here allows, each planned from here. Nothing moves."""
        self._read_arm()
        picks: list[Pick] = []
        with self.planning.running():
            self._look()
            while len(picks) < (max_fruit or np.inf) and (entry := self.ledger.next(self._tool_position())):
                entry.waiting = True
                if pick := self._plan(entry, Hazards(self.world, entry.fruit), self._rules.clearance):
                    picks.append(pick)
                    entry.outcome, entry.done = "planned", True
                    self.world.remove(entry.fruit)
                    self.ledger.wake(entry.fruit.centre)
        self._listener.planned(picks)
        return picks

    def withdraw(self) -> None:
        """After a stop: back out through the space that this harvest saw, and open over the basket."""
        self._read_arm()
        if self._motions.is_in_aisle(self._q, self._row.aisle) and not self._holding:
            return
        with self.planning.running():
            line: Array | None = self._q[None]
            if not self._motions.is_free(self._q[None], self._opening)[0]:
                line = self._motions.line_back(self._q, STRAIGHT)
                line = None if line is None else self._motions.until_open(line, self._opening, 0.005)
            if line is None or (path := self._picks.to_basket(line, self._opening)) is None:
                raise Stopped("there is no free way back: guide the arm into the aisle")
            self._follow(path, slice(len(line)))
            self._grip(min(self._opening + _RELEASE, self._tool.hand.opening))

    def _scan(self, aims: list[Aim]) -> None:
        self._tell("scan")
        if not sum(self._look_from([aim]) is not None for aim in aims) and not self.ledger.picked:
            raise Stopped("the arm can't bring the camera to face the row's region")

    def _work(self, least: float, most: float) -> None:
        self.ledger.wake()
        while len(self.ledger.picked) < most and (entry := self.ledger.next(self._tool_position())):
            hazards = Hazards(self.world, entry.fruit)
            if pick := self._plan(entry, hazards, least):
                self._pick(entry, pick)
            else:
                entry.waiting = least > self._rules.clearance or not self._look_again(entry, hazards, least)

    def _look_again(self, entry: Entry, hazards: Hazards, least: float) -> bool:
        """From the side of the grasp that a look may free, if there is one, and else from the front."""
        fruit, wanted, up = entry.fruit, self._row.facing, UP
        if len(entry.looks) >= self._rules.most_looks:
            return False
        if self._is_sure(fruit):
            if hope := self._picks.hope(self._q, fruit, hazards, least + _HOPEFUL):
                wanted, up = hope.approach, hope.T_base_tool[:3, 0]
            elif entry.looks:
                return False
        self._tell("look", fruit)
        if (direction := self._look_from(self._views.toward(fruit.centre, wanted, up, entry.looks))) is not None:
            entry.looks.append(direction)
        return direction is not None

    def _is_sure(self, fruit: Fruit) -> bool:
        return fruit.doubt <= self._rules.most_doubt and fruit.tilt_doubt <= self._rules.most_tilt_doubt

    def _plan(self, entry: Entry, hazards: Hazards, least: float) -> Pick | None:
        if not self._is_sure(entry.fruit):
            entry.outcome = "too uncertain"
            return None
        entry.outcome = "no free grasp"
        return self._picks.plan(self._q, entry.fruit, hazards, least)

    def _pick(self, entry: Entry, pick: Pick) -> None:
        fruit, grasp = pick.fruit, pick.grasp
        self._listener.planned([pick])
        entry.attempts, entry.outcome = entry.attempts + 1, "stopped while picking"
        self._tell("approach", fruit)
        self._grip(grasp.opening)
        self._follow(pick.approach, slice(1 - pick.straight[0], None))
        self._tell("grasp", fruit)
        self._holding = True
        if not self._grip(grasp.width, self._tool.force):
            self._grip(grasp.opening)
            self._tell("retreat", fruit)
            self._follow(pick.approach[::-1], slice(pick.straight[0]))
            self._missed(entry, "the gripper closed on nothing")
            return
        # One motion, so that the arm does not stop between them.
        self._tell("detach", fruit)
        untold = ["retreat"]

        def progress(share: float) -> None:
            if share >= _DETACHED and untold:
                self._tell(untold.pop(), fruit)

        self._follow(pick.retreat, slice(pick.straight[1]), progress)
        progress(1)
        self._tell("place", fruit)
        self._grip(min(grasp.width + _RELEASE, self._tool.hand.opening))
        entry.outcome, entry.done = "picked", True
        self.world.remove(fruit)
        self.ledger.wake(fruit.centre)
        self._tell("verify", fruit)
        with self.planning.paused():
            self._robot.check_perception()

    def _missed(self, entry: Entry, outcome: str) -> None:
        entry.outcome, entry.done = outcome, entry.attempts >= self._rules.most_attempts
        entry.looks.clear()

    def _finish(self) -> None:
        """Leave the arm where a new harvest can start."""
        if not self._motions.is_in_aisle(self._q, self._row.aisle):
            if (path := self._picks.to_basket(self._q[None], self._opening)) is None:
                raise Stopped("there is no free way back: guide the arm into the aisle")
            self._follow(path)

    def _look_from(self, aims: list[Aim]) -> Array | None:
        """The direction that it looked in, unless no aim is in reach."""
        if not (found := self._views.path(self._q, aims, self._opening)):
            return None
        self._follow(found[0])
        self._look()
        return found[1]

    def _look(self) -> None:
        with self.planning.paused():
            sight = self._robot.look()
        self.looks += 1
        fruits = sight.fruits if self._rules.use_pose else [fruit.position_alone() for fruit in sight.fruits]
        self.world.update(fruits, sight.depth, sight.T_base_camera)
        for entry in self.ledger.picked:
            if not entry.verified and (still_there := self.world.shows(entry.fruit)) is not None:
                entry.verified = not still_there
                if still_there:
                    self.world.restore(entry.fruit)
                    self._missed(entry, "it stayed on the plant")
        self.ledger.update(self.world.fruits)

    def _follow(
        self, path: Array, among_plants: slice = slice(0), progress: Callable[[float], None] | None = None
    ) -> None:
        speeds = np.zeros(len(path))
        speeds[among_plants] = self._rules.speed_among_plants
        with self.planning.paused():
            self.arm_time += self._robot.follow(path, speeds, progress)
        self._q = path[-1]

    def _grip(self, width: float, force: float = 0.0) -> bool:
        if not force and abs(width - self._opening) < _NEAR_ENOUGH:
            return False
        with self.planning.paused():
            holding, seconds = self._robot.grip(width, force)
        self.arm_time, self._opening, self._holding = self.arm_time + seconds, width, holding and force > 0
        return holding

    def _read_arm(self) -> None:
        self._q, self._opening = self._robot.joints(), self._robot.opening()
        # Only the Franka Hand's width is known before it has moved.
        self._opening = self._opening if np.isfinite(self._opening) else self._tool.hand.opening

    def _tool_position(self) -> Array:
        return (flange_pose(self._q) @ self._tool.T_flange_tool)[:3, 3]

    def _tell(self, phase: str, fruit: Fruit | None = None) -> None:
        self._listener.phase(phase, fruit.id if fruit else 0, len(self.ledger.picked), len(self.ledger.open))
