"""The arm's actions and the planner's inputs, as the one robot that a harvest drives."""

import time
from collections.abc import Callable

from franka_arm.nodes.client import ArmClient
from fruit_core.arrays import Array
from harvest_planner.nodes.senses import Senses
from harvest_planner.ports import Sight, Stopped

_START_UP, _POLL = 180.0, 0.1


class RosRobot:
    def __init__(self, arm: ArmClient, senses: Senses, finger_speed: float, stale_after: float) -> None:
        self._arm, self._senses, self._finger_speed, self._stale_after = arm, senses, finger_speed, stale_after
        self.reason_to_stop = ""
        self._watching = False

    def get_ready(self, to_move: bool, waiting: Callable[[], None]) -> None:
        """Wait for perception and then, `to_move`, for a person's confirmation."""
        self._watching, deadline = False, time.monotonic() + _START_UP
        while not self._senses.connected and time.monotonic() < deadline:
            self._check(_POLL)
        self._senses.fresh(True, max(deadline - time.monotonic(), self._stale_after), self._arm.render, self._check)
        if to_move and not self._arm.is_confirmed():
            waiting()
            while not self._arm.is_confirmed():
                self._check(_POLL)
        self._watching = True

    def supervise(self) -> None:
        """Call this often, from another thread: it stops the arm in mid-motion."""
        if self._watching and not self.reason_to_stop and (cause := self._senses.staleness(self._stale_after)):
            self.reason_to_stop = f"perception is stale: {cause}"
        if self.reason_to_stop:
            self._arm.cancel()

    def joints(self) -> Array:
        return self._arm.joints()

    def opening(self) -> float:
        return self._arm.width()

    def follow(self, path: Array, speeds: Array, progress: Callable[[float], None] | None = None) -> float:
        self._check()
        return self._arm.follow(path, from_simulation=self._unreal, speeds=speeds, progress=progress).arm_time

    def grip(self, width: float, force: float = 0.0) -> tuple[bool, float]:
        self._check()
        done = self._arm.grip(width, from_simulation=self._unreal, speed=self._finger_speed, force=force)
        return done.holding, done.arm_time

    def look(self) -> Sight:
        return self._senses.fresh(True, self._stale_after, self._arm.render, self._check)

    def check_perception(self) -> None:
        self._senses.fresh(False, self._stale_after, self._arm.render, self._check)

    @property
    def _unreal(self) -> bool:
        return self._arm.simulated or self._senses.simulated or self._senses.replayed

    def _check(self, after_seconds: float = 0) -> None:
        time.sleep(after_seconds)
        if self.reason_to_stop:
            raise Stopped(self.reason_to_stop)
