"""The arm as a node."""

import math
import os
import sys
from contextlib import ExitStack
from ipaddress import ip_address
from threading import Lock, Thread
from typing import Any

from fruit_interfaces.msg import ArmStatus
from rclpy.node import Node
from std_msgs.msg import String
from std_srvs.srv import Trigger

from franka_arm.arm import Arm
from franka_arm.driver import ArmError
from franka_arm.nodes import names
from franka_arm.nodes.display import Display
from franka_arm.nodes.goal_server import GoalServer
from franka_arm.nodes.settings import Settings, build_arm, choose_search, read_workcell
from fruit_core.errors import InputError, blame
from fruit_ros.parameters import declare
from fruit_ros.spinning import spin

_POLL_SECONDS = {False: 0.03, True: 0.1}
"""Between goals. Nobody moves a simulated arm unannounced, so it is read less often."""


class ArmNode:
    def __init__(self, node: Node, stack: ExitStack) -> None:
        self._node, self._settings = node, (settings := declare(node, Settings))
        if settings.simulated and settings.driver != "franky":
            raise InputError(f"driver:={settings.driver} moves a real arm, so it needs robot_ip")
        self._workcell = read_workcell(settings)
        self._workcell_text = self._workcell.as_yaml()
        self._search = choose_search(settings, self._workcell)
        self._display = Display(node, self._workcell, owns_joint_states=settings.driver == "franky")
        self._prefix = prefix = names.prefix(settings.simulated)
        timeout = settings.sim_client_timeout if settings.simulated else settings.client_timeout
        self._goals = GoalServer(node, prefix, timeout)
        self._status = node.create_publisher(ArmStatus, f"{prefix}/status", names.LATCHED)
        self._last_status, self._status_lock = {}, Lock()  # type: dict[str, Any], Lock
        self._moving = False
        self._thread: Thread | None = None
        self._failure: Exception | None = None
        stack.callback(self._stop)
        node.create_timer(0.5, self._raise_failure)
        if settings.simulated:
            node.get_logger().info("no robot_ip was given, so this arm is simulated")
            node.create_subscription(String, names.SIM_ADDRESS, self._on_simulator, names.LATCHED)
        else:
            self._start(settings.robot_ip)

    def _on_simulator(self, address: String) -> None:
        with blame(names.SIM_ADDRESS):
            if not ip_address(address.data).is_loopback:
                raise InputError(f"{address.data} is not on this machine; a real arm needs robot_ip")
        if self._thread is None:
            self._start(address.data)

    def _start(self, address: str) -> None:
        self._arm = arm = build_arm(self._node, self._settings, self._workcell, self._search, address)
        self._node.create_service(Trigger, f"{self._prefix}/confirm", self._confirm)
        self._node.create_service(Trigger, f"{self._prefix}/pause", self._pause)
        self._thread = Thread(target=self._work, args=(arm,))
        self._thread.start()

    def _stop(self) -> None:
        self._goals.closing = True
        if self._thread:
            self._thread.join()

    def _raise_failure(self) -> None:
        if self._failure:
            raise self._failure

    def _work(self, arm: Arm) -> None:
        try:
            arm.connect()
            if not arm.simulated and not self._settings.workcell:
                self._node.get_logger().warning(
                    "no workcell was given, so only the default table and object are avoided"
                )
            while not self._goals.closing:
                arm.poll()
                self._show()
                while not self._goals.closing and (handle := self._goals.next_goal(_POLL_SECONDS[arm.simulated])):
                    self._moving = True
                    self._show()
                    result = self._goals.carry_out(handle, arm, self._show)
                    self._moving = False
                    self._show()
                    self._goals.answer(handle, result)
        except Exception as error:
            self._failure = error
        finally:
            arm.close()

    def _show(self) -> None:
        if state := self._arm.state:
            self._display.show(state, self._arm.width)
        self._publish_status()

    def _publish_status(self) -> None:
        with self._status_lock:
            arm = self._arm
            state, cause = arm.state, arm.permission.withheld
            status = {
                "simulated": arm.simulated,
                "confirmed": cause is None,
                "client": arm.permission.client,
                "moving": self._moving,
                "mode": state.mode if state else "disconnected",
                "fault": str(cause or ""),
                "fault_code": cause.code if cause else "",
                "server_version": arm.driver.server_version,
                "dynamics": arm.most.factor,
                "tool_speed": arm.most.tool_speed,
                "width": math.nan if arm.width is None else arm.width,
            }
            if status != self._last_status:
                if cause and status["fault"] != self._last_status.get("fault"):
                    self._node.get_logger().warning(f"waiting for pear-capture confirm ({cause})")
                self._last_status = status
                self._status.publish(ArmStatus(**status, workcell=self._workcell_text))

    def _confirm(self, _: Any, response: Any) -> Any:
        try:
            if self._goals.is_busy():
                raise ArmError("busy", "the arm is carrying out a goal")
            self._arm.confirm()
            response.success, response.message = True, self._arm.terms()
        except ArmError as error:
            response.message = str(error)
        self._publish_status()
        return response

    def _pause(self, _: Any, response: Any) -> Any:
        self._arm.pause()
        self._publish_status()
        response.success = True
        return response


def main() -> int:
    status = spin("arm", ArmNode)
    if "moveit.planning" in sys.modules:
        # MoveIt crashes in an ordinary exit.
        sys.stderr.flush()
        os._exit(status)
    return status
