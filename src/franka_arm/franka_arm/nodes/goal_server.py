"""The Move and Grip actions. The executor takes goals in, and the arm's own thread carries them out."""

import time
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from queue import Empty, Queue
from typing import Any

import numpy as np
from fruit_interfaces.action import Grip, Move
from rclpy.action import ActionServer, CancelResponse
from rclpy.action.server import GoalEvent, ServerGoalHandle
from rclpy.node import Node
from std_msgs.msg import String

from franka_arm.arm import Arm
from franka_arm.driver import ArmError
from franka_arm.goals import GripGoal, MoveGoal

_REPORT_SECONDS = {False: 0.03, True: 0.1}
"""By whether the arm is simulated."""
_RESULT_SECONDS = 60


class GoalServer:
    def __init__(self, node: Node, prefix: str, client_timeout: float) -> None:
        self._client_timeout, self._logger = client_timeout, node.get_logger()
        self.closing = False
        self._waiting: Queue[ServerGoalHandle] = Queue()
        self._current: ServerGoalHandle | None = None
        self._heard = self._reported = 0.0
        node.create_subscription(String, f"{prefix}/heartbeat", self._on_heartbeat, 10)
        options = {"handle_accepted_callback": self._take, "cancel_callback": lambda _: CancelResponse.ACCEPT}
        self._servers = {
            kind.Goal: (
                kind,
                ActionServer(node, kind, f"{prefix}/{name}", _never, result_timeout=_RESULT_SECONDS, **options),
            )
            for kind, name in ((Move, "move"), (Grip, "gripper"))
        }

    def is_busy(self) -> bool:
        return self._current is not None

    def next_goal(self, seconds: float) -> ServerGoalHandle | None:
        try:
            return self._waiting.get(timeout=seconds)
        except Empty:
            return None

    def carry_out(self, handle: ServerGoalHandle, arm: Arm, show: Callable[[], None]) -> Any:
        """The result, for `answer`. `show` is called with each feedback."""
        request, watch = handle.request, partial(self._watch, handle, arm, show)
        result = self._servers[type(request)][0].Result()
        try:
            if isinstance(request, Move.Goal):
                done = asdict(arm.move(_move_goal(request), watch))
                return Move.Result(**done | {"path": done["path"].ravel().tolist()})
            goal = GripGoal(request.width, request.speed, request.force, request.from_real_data, request.client)
            return Grip.Result(**asdict(arm.grip(goal, watch)))
        except ArmError as error:
            self._logger.warning(f"{error.code}: {error}")
            arm.poll()
            result.code, result.message = error.code, str(error)
            if isinstance(result, Move.Result) and arm.state:
                result.joints = arm.state.joints
            return result

    def answer(self, handle: ServerGoalHandle, result: Any) -> None:
        def conclude(_: ServerGoalHandle) -> Any:
            (handle.succeed if not result.code else handle.canceled if handle.is_cancel_requested else handle.abort)()
            return result

        if handle is self._current:
            self._current = None
        self._servers[type(handle.request)][1].notify_execute(handle, conclude)

    def _take(self, handle: ServerGoalHandle) -> None:
        # execute() would run the goal in the executor, which must stay free for cancels and heartbeats.
        handle._update_state(GoalEvent.EXECUTE)
        if self._current is None:
            self._current, self._heard = handle, time.monotonic()
            self._waiting.put(handle)
        else:
            kind = self._servers[type(handle.request)][0]
            self.answer(handle, kind.Result(code="busy", message="the arm is carrying out another goal"))

    def _on_heartbeat(self, beat: String) -> None:
        if (current := self._current) and beat.data == current.request.client:
            self._heard = time.monotonic()

    def _watch(self, handle: ServerGoalHandle, arm: Arm, show: Callable[[], None], share: float) -> None:
        if self.closing or handle.is_cancel_requested:
            raise ArmError("cancelled", "the arm node is shutting down" if self.closing else "the goal was cancelled")
        if handle.request.client and self._is_silent():
            raise ArmError("client_lost", f"the client sent no heartbeat for {self._client_timeout:g} s")
        if time.monotonic() - self._reported > _REPORT_SECONDS[arm.simulated] and arm.state:
            self._reported = time.monotonic()
            show()
            if isinstance(handle.request, Move.Goal):
                handle.publish_feedback(Move.Feedback(progress=float(share), joints=arm.state.joints))
            else:
                handle.publish_feedback(Grip.Feedback(width=np.nan if arm.width is None else arm.width))

    def _is_silent(self) -> bool:
        if time.monotonic() - self._heard > self._client_timeout:
            # A planner may have kept the executor from reading heartbeats that did come.
            time.sleep(0.05)
        return time.monotonic() - self._heard > self._client_timeout


def _never(_: ServerGoalHandle) -> None:
    """rclpy wants a default way to execute a goal."""


def _move_goal(request: Any) -> MoveGoal:
    joints, path, speeds = (
        np.array(values) if len(values) else None for values in (request.joints, request.path, request.speeds)
    )
    path = path.reshape(-1, 7) if path is not None and not len(path) % 7 else path
    return MoveGoal(joints, path, speeds, request.dynamics, request.tool_speed, request.from_real_data, request.client)
