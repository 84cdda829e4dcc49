"""A blocking client of the arm node, for capture, calibration and harvest."""

import time
from collections.abc import Callable
from threading import Event
from typing import Any

import numpy as np
from fruit_interfaces.action import Grip, Move
from fruit_interfaces.msg import ArmStatus
from numpy.typing import ArrayLike
from rclpy.action import ActionClient
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import JointState
from std_msgs.msg import String
from std_srvs.srv import Trigger

from franka_arm.driver import ArmError as ArmError
from franka_arm.goals import Gripped, Moved
from franka_arm.kinematics import JOINT_NAMES
from franka_arm.nodes import names
from franka_arm.nodes.side_node import SideNode
from franka_arm.timing import Dynamics
from franka_arm.workcell import Workcell
from fruit_core.arrays import Array
from fruit_ros.messages import seconds

Progress = Callable[[float], None]

_BEAT_SECONDS = {False: 0.05, True: 0.5}
"""By whether the arm is simulated."""
_NO_STATUS = "the arm's status is not published"


class ArmClient:
    """It has its own node and thread, so any thread may call it. Failures are ArmErrors.

    Heartbeats come from the thread that waits for a goal, so the arm stops if that thread dies or hangs.
    """

    def __init__(
        self, simulated: bool | None = None, namespace: str = "", timeout: float = 60, gripper_action: str = ""
    ) -> None:
        """`simulated` None takes whichever arm is there. `timeout` bounds each wait for the node."""
        self._side = SideNode("arm_client", namespace, timeout)
        self.name, self._node, self._until, self._cancelled = (
            self._side.name,
            self._side.node,
            self._side.until,
            Event(),
        )
        self._statuses: dict[bool, ArmStatus] = {}
        self._joints: tuple[float, Array] = 0.0, np.zeros(7)
        self._beaten = 0.0
        self._services: dict[str, Any] = {}
        for kind in (False, True) if simulated is None else (simulated,):
            self._node.create_subscription(ArmStatus, f"{names.prefix(kind)}/status", self._on_status, names.LATCHED)
        self._node.create_subscription(JointState, names.JOINT_STATES, self._on_joints, qos_profile_sensor_data)
        try:
            kind_name = {None: "", True: "simulated ", False: "real "}[simulated]
            self.simulated: bool = min(self._until(lambda: list(self._statuses), f"no {kind_name}arm node is running"))
            self._prefix = names.prefix(self.simulated)
            self._heart = self._node.create_publisher(String, f"{self._prefix}/heartbeat", 1)
            self._move = ActionClient(self._node, Move, f"{self._prefix}/move")
            self._is_own_gripper = gripper_action in ("", f"{self._prefix}/gripper")
            self._grip = ActionClient(self._node, Grip, gripper_action or f"{self._prefix}/gripper")
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> "ArmClient":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._side.close()

    def status(self) -> ArmStatus:
        return self._statuses[self.simulated]

    def workcell(self) -> Workcell:
        return Workcell.from_yaml(self.status().workcell)

    def width(self) -> float:
        return float(self.status().width)

    def joints(self) -> Array:
        """Measured after this call began. It needs no confirmation, and works while a person guides the arm."""
        now = time.time()
        self._until(lambda: self._joints[0] >= now, f"nothing new comes on {names.JOINT_STATES}")
        return self._joints[1]

    def is_confirmed(self) -> bool:
        """Whether this client may move the arm."""
        status = self.status()
        return status.confirmed and status.client in ("", self.name)

    def wait_until_confirmed(self, timeout: float | None = None) -> None:
        if not self._side.wait(self.is_confirmed, np.inf if timeout is None else timeout):
            raise ArmError("unconfirmed", f"nobody ran pear-capture confirm within {timeout:g} s")

    def confirm(self) -> str:
        """Call this only on a person's word. It returns what was confirmed."""
        before = self.status()
        terms = self._call(f"{self._prefix}/confirm")
        self._until(lambda: self.is_confirmed() or self.status() is not before, _NO_STATUS)
        return terms

    def pause(self) -> None:
        """Stop the arm if it moves, and withdraw the confirmation."""
        before = self.status()
        self._call(f"{self._prefix}/pause")
        self._until(lambda: not before.confirmed or self.status() is not before, _NO_STATUS)

    def render(self) -> None:
        """Have the simulated camera take a frame. A real one needs no asking."""
        if self.simulated:
            self._call(names.SIM_RENDER)

    def cancel(self) -> None:
        """From another thread: stop the goal in progress, whose call then raises."""
        self._cancelled.set()
        self._side.notify()

    def move_to(
        self,
        joints: ArrayLike,
        *,
        from_simulation: bool,
        dynamics: Dynamics | float | None = None,
        progress: Progress | None = None,
    ) -> Moved:
        """The node plans. `from_simulation` says that the goal was made from simulated or replayed data."""
        return self._moved(Move.Goal(joints=_flat(joints)), from_simulation, dynamics, progress)

    def follow(
        self,
        path: ArrayLike,
        *,
        from_simulation: bool,
        dynamics: Dynamics | float | None = None,
        speeds: ArrayLike | None = None,
        progress: Progress | None = None,
    ) -> Moved:
        """The node checks `path` (n, 7). `speeds` (n,) limit the tool on the way to each waypoint; 0 doesn't."""
        goal = Move.Goal(path=_flat(path), speeds=[] if speeds is None else _flat(speeds))
        return self._moved(goal, from_simulation, dynamics, progress)

    def grip(self, width: float, *, from_simulation: bool, speed: float = 0.1, force: float = 0) -> Gripped:
        goal = Grip.Goal(width=float(width), speed=float(speed), force=float(force))
        result = self._act(self._grip, goal, from_simulation, None)
        return Gripped(result.width, result.holding, result.arm_time)

    def _moved(
        self, goal: Any, from_simulation: bool, dynamics: Dynamics | float | None, progress: Progress | None
    ) -> Moved:
        if isinstance(dynamics, Dynamics):
            goal.dynamics, goal.tool_speed = float(dynamics.factor), float(dynamics.tool_speed)
        elif dynamics is not None:
            goal.dynamics = float(dynamics)
        done = self._act(self._move, goal, from_simulation, progress)
        path = np.reshape(done.path, (-1, 7))
        return Moved(np.array(done.joints), done.rest_time, done.arm_time, done.planning_time, done.deviation, path)

    def _act(self, action: ActionClient, goal: Any, from_simulation: bool, progress: Progress | None) -> Any:
        goal.from_real_data, goal.client = not from_simulation, self.name
        self._cancelled.clear()
        self._until(
            lambda: action.server_is_ready() and self._heart.get_subscription_count(), "the arm's action has no server"
        )
        before = self.status()
        feedback = (lambda message: progress(message.feedback.progress)) if progress else None
        handle = self._side.result(
            self._side.ask(action.send_goal_async, goal, feedback), "the arm did not take the goal"
        )
        if not handle.accepted:
            raise ArmError("refused", "the goal was rejected")
        answer, beat = self._side.ask(handle.get_result_async), String(data=self.name)

        def is_over() -> bool:
            if self._cancelled.is_set():
                self._cancelled.clear()
                self._side.ask(handle.cancel_goal_async)
            if time.monotonic() - self._beaten > _BEAT_SECONDS[self.simulated]:
                self._beaten = time.monotonic()
                self._heart.publish(beat)
            return answer.done() or not action.server_is_ready()

        try:
            self._side.wait(is_over, np.inf)
        except BaseException:
            # Ctrl-C. Should this not get through, the missing heartbeats stop the arm.
            self._side.wait(self._side.ask(handle.cancel_goal_async).done, 1)
            raise
        if not answer.done():
            raise ArmError("link_lost", "the arm node has gone")
        result = answer.result().result
        if result.code != "busy" and (action is self._move or self._is_own_gripper):
            # So that is_confirmed() and width() already know.
            self._until(lambda: self.status() is not before and not self.status().moving, _NO_STATUS)
        if result.code:
            raise ArmError(result.code, result.message)
        return result

    def _call(self, name: str) -> str:
        if name not in self._services:
            self._services[name] = self._node.create_client(Trigger, name)
        self._until(self._services[name].service_is_ready, f"nothing serves {name}")
        response = self._side.result(
            self._side.ask(self._services[name].call_async, Trigger.Request()), f"{name} did not answer"
        )
        if not response.success:
            raise ArmError("refused", response.message)
        return str(response.message)

    def _on_status(self, status: ArmStatus) -> None:
        self._statuses[status.simulated] = status
        self._side.notify()

    def _on_joints(self, message: JointState) -> None:
        # Under ros2_control the names have the robot's prefix, and come in any order.
        found = {
            name.rpartition("_")[2]: value
            for name, value in zip(message.name, message.position, strict=False)
            if "finger" not in name
        }
        if found.keys() >= set(JOINT_NAMES):
            self._joints = seconds(message.header.stamp), np.array([found[name] for name in JOINT_NAMES])
            self._side.notify()


def _flat(values: ArrayLike) -> list[float]:
    return np.asarray(values, float).ravel().tolist()
