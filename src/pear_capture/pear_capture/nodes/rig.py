"""The arm, the camera and the person, as the capture sequence reaches them over ROS."""

import os
import queue
from collections.abc import Mapping
from pathlib import Path
from threading import Event

from rclpy.node import Node
from std_msgs.msg import String
from std_srvs.srv import Trigger

from franka_arm.nodes.client import ArmClient, ArmError
from fruit_core.arrays import Array
from fruit_core.errors import InputError
from fruit_core.shots import Shot
from pear_capture.nodes.frames import LATCHED, FrameSource
from pear_capture.sequence import ArmStopped, NoWay

START_UP = 180.0
"""Seconds to wait for other nodes. Gazebo is slow to start on a busy machine."""
_FRAME_WAIT = {"simulated": 120.0, "real": 20.0}
_UNATTENDED_WAIT = 300.0
_FAILURES = {"refused": InputError, "no_path": NoWay}


class RosRig:
    """Something else must spin `node`. With `attended`, a person confirms, as one always does for a real arm."""

    def __init__(self, node: Node, arm: ArmClient, frames: FrameSource, attended: bool) -> None:
        self._node, self._arm, self._frames = node, arm, frames
        self._attended = attended or not arm.simulated
        self._rest_time = 0.0
        self._truth: queue.Queue[String] = queue.Queue()
        frames.wait(START_UP)
        if frames.simulated != arm.simulated:
            kinds = ("simulated", "real") if frames.simulated else ("real", "simulated")
            raise InputError("the camera is {} but the arm is {}, so the poses would be wrong".format(*kinds))
        if arm.simulated:
            node.create_subscription(String, "sim/truth_folder", self._truth.put, LATCHED)
            self._occluders = node.create_client(Trigger, "sim/place_occluders")
            # The simulated camera offers this last, when it can render.
            if not self._occluders.wait_for_service(START_UP):
                raise InputError(f"{self._occluders.srv_name}: not offered; the simulated camera needs scene:=object")

    def truth_folder(self) -> Path:
        try:
            return Path(self._truth.get(timeout=START_UP).data)
        except queue.Empty:
            raise InputError("sim/truth_folder: no message") from None

    def begin(self, request: str) -> None:
        if self._attended:
            self.wait_for_person(request)

    def move(self, joints: Array) -> Array:
        try:
            done = self._arm.move_to(joints, from_simulation=self._frames.simulated)
        except ArmError as error:
            raise _FAILURES.get(error.code, ArmStopped)(str(error)) from error
        self._rest_time = done.rest_time
        return done.joints

    def take(self) -> tuple[Shot, Array]:
        timeout = _FRAME_WAIT["simulated" if self._arm.simulated else "real"]
        shot = self._frames.shot(self._rest_time, timeout, self._arm.render)
        try:
            return shot, self._arm.joints()
        except ArmError as error:
            raise ArmStopped(str(error)) from error

    def lock_exposure(self, values: Mapping[str, int] | None) -> Mapping[str, int] | None:
        return self._frames.lock_exposure(values)

    def place_occluders(self, request: str) -> None:
        if self._attended:
            self.wait_for_person(request)
        if self._arm.simulated:
            answered, future = Event(), self._occluders.call_async(Trigger.Request())
            future.add_done_callback(lambda _: answered.set())
            if not (answered.wait(START_UP) and future.result().success):
                raise InputError(f"{self._occluders.srv_name}: the simulator did not place them")
            self._node.get_logger().info(f"simulated: {future.result().message}")

    def wait_for_person(self, request: str) -> None:
        self._arm.pause()
        domain, namespace = os.environ.get("ROS_DOMAIN_ID"), self._node.get_namespace()
        command = f"ROS_DOMAIN_ID={domain} " * bool(domain) + "pear-capture confirm"
        command += f" --namespace {namespace}" * (namespace != "/")
        self._node.get_logger().info(f"{request}; then run: {command}")
        self._arm.wait_until_confirmed(None if self._attended else _UNATTENDED_WAIT)
