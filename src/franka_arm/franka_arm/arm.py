"""The arm under its safety rules, whichever driver moves it and whichever planner finds the way."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from threading import RLock

import numpy as np

from franka_arm.collision import CollisionModel
from franka_arm.corridor import Corridor
from franka_arm.driver import ArmError, ArmState, Driver, Hand
from franka_arm.goals import GripGoal, Gripped, Moved, MoveGoal
from franka_arm.kinematics import apart
from franka_arm.paths import PathError, check_path
from franka_arm.permission import Permission
from franka_arm.planning import NoPathError, Planner, Search, roboplan_search
from franka_arm.timing import Dynamics, timed
from franka_arm.workcell import Workcell
from fruit_core.arrays import Array

Watch = Callable[[float], None]
"""Called many times a second with the share of the goal that is done. It stops the arm by raising ArmError."""

_POLL_SECONDS = {False: 0.01, True: 0.05}
"""By whether the arm is simulated: its whole true path is published anyway."""
_RECONNECT_SECONDS, _SETTLE_SECONDS = 1.0, 5.0
_REST_SPEED = 0.008
_NEAR_ENOUGH = 0.002
_MOST_SECONDS, _MOST_FORCE, _FINGER_SPEEDS = 600, 70, (0.001, 0.1)
_MODE_FAULTS = {
    "guiding": "a person guided the arm",
    "user_stop": "the user stop is pressed",
    "reflex": "a reflex stopped the arm",
    "other": "the robot is not ready; unlock its joints and activate FCI in Desk",
}


class Arm:
    """One thread calls `poll`, `move` and `grip`. Any may call `confirm` and `pause`."""

    def __init__(
        self,
        driver: Driver,
        hand: Hand | None,
        workcell: Workcell,
        most: Dynamics,
        simulated: bool,
        search: Search = roboplan_search,
    ) -> None:
        self.driver, self.hand, self.workcell, self.simulated, self._search = driver, hand, workcell, simulated, search
        self.most = replace(most, tool_length=workcell.gripper.finger_tip)
        self.permission = Permission(simulated)
        self.state: ArmState | None = None
        """None while there is no link."""
        self.width: float | None = None
        self._lock, self._tried = RLock(), 0.0

    def connect(self) -> None:
        self.close()
        self._tried = time.monotonic()
        self.driver.connect()
        if self.hand:
            self.hand.connect()
            self.width = self.hand.state()[0]
        self.state = self.driver.state()

    def close(self) -> None:
        self.state = None
        self.driver.close()
        if self.hand:
            self.hand.close()

    def poll(self) -> None:
        """Read the state between goals, connecting again if need be. Nothing here gives back a confirmation."""
        self.permission.age()
        with suppress(ArmError), self._guarded():
            if self.state is None and time.monotonic() - self._tried > _RECONNECT_SECONDS:
                self.connect()
            self._read()

    def confirm(self) -> None:
        """Clear the robot's errors and allow motion, or raise ArmError with what is still wrong."""
        with self._guarded():
            if self.state is None:
                self.connect()
            if self.driver.state().mode == "reflex":
                self.driver.recover()
            self._read()
            self.width = self.hand.state()[0] if self.hand else None
            self.permission.give()

    def terms(self) -> str:
        """What a confirmation covers."""
        corners = self.workcell.work_volume.corners()
        bounds = zip("xyz", corners.min(0), corners.max(0), strict=True)
        volume = ", ".join(f"{axis} {lower:.2f} to {upper:.2f}" for axis, lower, upper in bounds)
        pace = f"{self.most.factor:.0%} dynamics and {1000 * self.most.tool_speed:.0f} mm/s"
        return f"the arm may move within {volume} m of its base, at up to {pace}"

    def pause(self) -> None:
        self.permission.withdraw(ArmError("paused", "the arm was paused"))

    def move(self, goal: MoveGoal, watch: Watch) -> Moved:
        with self._guarded():
            self.permission.use(goal.client, goal.from_real_data)
            began, dynamics = time.monotonic(), self._dynamics(goal)
            path, speeds = self._path(goal, self._latest().joints)
            trajectory = timed(path, dynamics, self.driver.limits, speeds)
            if trajectory.duration > _MOST_SECONDS:
                raise ArmError("refused", f"that move would take over {_MOST_SECONDS} s")
            corridor, planning_time = Corridor(path), time.monotonic() - began
            first = self._read()
            if apart(first.joints, path[0]) > _NEAR_ENOUGH:
                raise ArmError("refused", "the arm moved while its path was being checked")
            self._heed(watch, 0)
            deviations = [0.0]

            def supervise() -> None:
                deviation, share = corridor.locate(self._read().joints)
                deviations.append(deviation)
                if deviation > self.workcell.corridor:
                    raise ArmError("corridor", f"the arm strayed {1000 * deviation:.1f} mm from its path")
                self._heed(watch, share)

            if trajectory.duration:
                self.driver.start(trajectory, dynamics)
                _see_through(self.driver, supervise, _POLL_SECONDS[self.simulated])
            rest = self._settle(supervise, path[-1])
            return Moved(rest.joints, time.time(), rest.clock - first.clock, planning_time, max(deviations), path)

    def grip(self, goal: GripGoal, watch: Watch) -> Gripped:
        with self._guarded():
            self.permission.use(goal.client, goal.from_real_data)
            if (hand := self.hand) is None:
                raise ArmError("refused", "the arm was started with hand:=false")
            _require("width", goal.width, 0, self.workcell.gripper.opening)
            _require("speed", goal.speed, *_FINGER_SPEEDS)
            _require("force", goal.force, 0, _MOST_FORCE)
            first = self._read()
            if objection := _model(self.workcell, goal.width).leaving(first.joints).objection(first.joints):
                raise ArmError("refused", f"with the fingers at that width, {objection}")
            self._heed(watch, 0)

            def supervise() -> None:
                self._read()
                self._heed(watch, 0)

            self.width = None
            hand.start(goal.width, goal.speed, goal.force)
            try:
                _see_through(hand, supervise, _POLL_SECONDS[self.simulated])
            finally:
                self.width, holding = hand.state()
            return Gripped(self.width, holding, self._read().clock - first.clock)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except ArmError as error:
                harmless = ("refused", "no_path", "unconfirmed") + ("cancelled", "client_lost") * self.simulated
                if error.code not in harmless:
                    self.permission.withdraw(error)
                if error.code == "link_lost":
                    self.close()
                raise

    def _latest(self) -> ArmState:
        if self.state is None:
            raise ArmError("link_lost", "there is no link to the robot")
        return self.state

    def _read(self) -> ArmState:
        self._latest()
        self.state = state = self.driver.state()
        if state.mode in _MODE_FAULTS:
            raise ArmError("fault" if state.mode == "other" else state.mode, _MODE_FAULTS[state.mode])
        return state

    def _heed(self, watch: Watch, share: float) -> None:
        if cause := self.permission.withheld:
            raise ArmError(cause.code, str(cause))
        watch(share)

    def _dynamics(self, goal: MoveGoal) -> Dynamics:
        _require("dynamics", goal.dynamics, 0, 1)
        _require("tool_speed", goal.tool_speed, 0, np.inf)
        factor, tool_speed = min(goal.dynamics or 1, self.most.factor), min(goal.tool_speed or 9, self.most.tool_speed)
        return replace(self.most, factor=factor, tool_speed=tool_speed)

    def _path(self, goal: MoveGoal, here: Array) -> tuple[Array, Array | None]:
        model = _model(self.workcell, None if self.width is None else round(self.width, 4))
        if goal.joints is not None and goal.path is None and goal.speeds is None and np.shape(goal.joints) == (7,):
            try:
                return Planner(model, search=self._search).plan(here, goal.joints), None
            except PathError as error:
                raise ArmError("no_path" if isinstance(error, NoPathError) else "refused", str(error)) from None
        if goal.joints is not None or (path := goal.path) is None:
            raise ArmError("refused", "a goal has either 7 joints, or a path with 7 for each waypoint")
        if goal.speeds is not None and (np.shape(goal.speeds) != (len(path),) or not (goal.speeds >= 0).all()):
            raise ArmError("refused", "speeds must have a number, 0 or more, for each waypoint")
        try:
            check_path(model, path)
        except PathError as error:
            raise ArmError("refused", str(error)) from None
        if (offset := apart(here, path[0])) > _NEAR_ENOUGH:
            raise ArmError("refused", f"the path starts {1000 * offset:.0f} mm from where the arm is")
        return path, goal.speeds

    def _settle(self, supervise: Callable[[], None], end: Array) -> ArmState:
        deadline = time.monotonic() + _SETTLE_SECONDS
        while True:
            supervise()
            state = self._latest()
            if np.abs(state.velocities).max() < _REST_SPEED and apart(state.joints, end) < self.workcell.corridor:
                return state
            if time.monotonic() > deadline:
                raise ArmError("fault", "the arm did not come to rest at its goal")
            time.sleep(_POLL_SECONDS[False])


def _see_through(mover: Driver | Hand, supervise: Callable[[], None], interval: float) -> None:
    """Supervise a motion to its end. Whatever goes wrong, the motion does not outlive this call."""
    try:
        while not mover.wait(interval):
            supervise()
    except ArmError as error:
        if error.code != "link_lost":
            mover.stop()
        raise
    except BaseException:
        mover.stop()
        raise


def _require(name: str, value: float, least: float, most: float) -> None:
    if not least <= value <= most:
        raise ArmError("refused", f"{name} must be from {least:g} to {most:g}, not {value:g}")


@lru_cache(maxsize=8)
def _model(workcell: Workcell, width: float | None) -> CollisionModel:
    """Fingers at an unknown width fill all the space that they could be in."""
    if width is not None:
        return CollisionModel(workcell, width)
    size = np.add(workcell.gripper.finger_size, [0, workcell.gripper.opening / 2, 0])
    return CollisionModel(replace(workcell, gripper=replace(workcell.gripper, finger_size=tuple(size))), 0)
