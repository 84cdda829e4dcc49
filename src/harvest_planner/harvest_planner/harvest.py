"""The harvest: scan, then for each ripe fruit look, approach, grasp, detach, retreat, place and verify."""

from collections.abc import Callable

import numpy as np

from franka_arm.kinematics import flange_pose
from franka_arm.workcell import Workcell
from fruit_core.arrays import Array
from harvest_planner.fruits import Fruit, overlap, positions_alone
from harvest_planner.grasp_search import STRAIGHT
from harvest_planner.grasps import Grasp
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
_ROOMY, _GLANCE, _SEARCH = 0.0023, 12, 120
"""Metres beyond the least clearance; and how many grasps are checked for such a one, and for any."""
_MOST_MISFIT = 0.25, 0.4
_MOST_FRAMES = 300
"""Each look may show new tracks, which earn looks of their own. This ends that."""
_SAME_SIDE = np.cos(np.radians(45))
_DETACHED = 0.3
"""The share of the way to the basket, in time, by which the twist and pull are over."""


class Harvest:
    """One pass over a row. The plants must stand still meanwhile."""

    def __init__(
        self, workcell: Workcell, tool: Tool, row: Row, rules: Rules, robot: Robot, listener: Listener
    ) -> None:
        self.planning = Stopwatch()
        self.arm_time, self.looks, self._holding = 0.0, 0, False
        self._q, self._opening = np.zeros(7), tool.hand.opening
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
            most = max_fruit or np.inf
            self._look()
            self._scan(self._views.scan())
            # Roomy grasps come first: each that is made leaves more room for the tight ones.
            self._work(self._pick_if_roomy, most)
            if len(self.ledger.picked) < most:
                self._scan(self._views.second_scan())
            self._work(self._pick_or_look, most)
            self._scan([self._views.overview()])
            self._work(self._pick_or_look, most)
            self._finish()

    def plan_only(self, max_fruit: int = 0) -> list[Pick]:
        """The picks that one frame from here allows, each planned from here. Nothing moves."""
        self._read_arm()
        picks: list[Pick] = []
        with self.planning.running():
            self._look()
            while len(picks) < (max_fruit or np.inf) and (entry := self.ledger.next(self._tool_position())):
                entry.waiting = True
                if pick := self._plan(entry, Hazards(self.world, entry.fruit), self._rules.clearance, _SEARCH):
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

    def _work(self, step: Callable[[Entry, Hazards], bool], most: float) -> None:
        """`step` says whether it got anywhere."""
        self.ledger.wake()
        while len(self.ledger.picked) < most and (entry := self.ledger.next(self._tool_position())):
            if self._rules.use_pose:
                entry.fruit = self.world.checked(entry.fruit)
            entry.waiting = not step(entry, Hazards(self.world, entry.fruit))

    def _pick_if_roomy(self, entry: Entry, hazards: Hazards) -> bool:
        if pick := self._plan(entry, hazards, self._rules.clearance + _ROOMY, _GLANCE):
            self._pick(entry, pick)
        return pick is not None

    def _pick_or_look(self, entry: Entry, hazards: Hazards) -> bool:
        """It looks from the side of the grasp that a look may free, if there is one, and else from the front."""
        fruit, rules, wanted, up, hope = entry.fruit, self._rules, self._row.facing, UP, None
        entry.outcome = "no free grasp" if self._is_sure(entry) else "too uncertain"
        if self._is_sure(entry) and (hope := self._picks.hope(self._q, fruit, hazards, rules.clearance, _SEARCH)):
            if pick := self._plan(entry, hazards, rules.clearance, _SEARCH):
                if not self._checks_first(entry, pick.grasp):
                    self._pick(entry, pick)
                return True
            wanted, up, entry.outcome = hope.approach, hope.T_base_tool[:3, 0], "its way in could not be seen"
        entry.hopeless = self._is_sure(entry) and not hope
        if entry.hopeless or len(entry.looks) >= rules.most_looks:
            return False
        return self._look_at(entry, self._views.toward(fruit.centre, wanted, up, entry.looks))

    def _checks_first(self, entry: Entry, grasp: Grasp) -> bool:
        """A tight grasp from a side that no frame has shown gets a look first: meshes are least sure on that side."""
        if grasp.clearance >= self._rules.clearance + _ROOMY or len(entry.looks) >= self._rules.most_looks:
            return False
        if any(direction @ grasp.approach > _SAME_SIDE for direction in [self._row.facing, *entry.looks]):
            return False
        aims = self._views.toward(entry.fruit.centre, grasp.approach, grasp.T_base_tool[:3, 0], entry.looks)
        return self._look_at(entry, [aim for aim in aims if aim.direction @ grasp.approach > _SAME_SIDE])

    def _look_at(self, entry: Entry, aims: list[Aim]) -> bool:
        if self.looks >= _MOST_FRAMES:
            return False
        self._tell("look", entry.fruit)
        if (direction := self._look_from(aims)) is not None:
            entry.looks.append(direction)
        return direction is not None

    def _is_sure(self, entry: Entry) -> bool:
        """Whatever the covariance says, a mesh must agree with depth, and tracks that overlap can't both be right."""
        fruit = entry.fruit
        # Leaves that lie against a fruit count as misfit too, so after looking closely it takes more.
        if fruit.misfit > _MOST_MISFIT[len(entry.looks) >= min(2, self._rules.most_looks)]:
            return False
        if any(other.id != fruit.id and overlap(fruit, other) for other in self.world.placed):
            return False
        return fruit.doubt <= self._rules.most_doubt and fruit.tilt_doubt <= self._rules.most_tilt_doubt

    def _plan(self, entry: Entry, hazards: Hazards, least: float, effort: int) -> Pick | None:
        if not self._is_sure(entry):
            entry.outcome = "too uncertain"
            return None
        entry.outcome = "no free grasp"
        return self._picks.plan(self._q, entry.fruit, hazards, least, effort)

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
        fruits = sight.fruits if self._rules.use_pose else positions_alone(sight.fruits)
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
