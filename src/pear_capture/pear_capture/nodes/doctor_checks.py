"""The checks of `pear-capture doctor` that need nodes. Those that don't run yet are started, and get no goal."""

import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node

from franka_arm.nodes.client import ArmClient
from fruit_core.arrays import Array
from fruit_core.charuco import Board
from fruit_core.errors import InputError
from fruit_core.shots import Shot
from fruit_ros.topics import COLOUR, COMPRESSED
from pear_capture import doctor
from pear_capture.doctor import Check, Finding
from pear_capture.nodes.calibration_graph import START_UP, Graph, has_arm, is_published
from pear_capture.nodes.frames import LOCK_EXPOSURE, FrameSource

_DISCOVERY = 3.0


@dataclass(frozen=True)
class Request:
    arm: Mapping[str, object]
    """The graph's arguments for a real arm; empty if none is named."""
    camera: Mapping[str, object]
    calibration: Path | None
    board: Board
    timeout: float


class Examination:
    def __init__(self, node: Node, stack: ExitStack, request: Request) -> None:
        self._node, self._stack, self._request = node, stack, request
        self._frames = stack.enter_context(FrameSource(node))
        self._arm: ArmClient | None = None
        self._shot: Shot | None = None
        self._mount: Array | None = None
        self._camera_ran = False

    def checks(self) -> Iterator[Check]:
        request, node, deadline = self._request, self._node, time.monotonic() + _DISCOVERY
        while not (has_arm(node) and self._camera_ran) and time.monotonic() < deadline:
            time.sleep(0.1)
            self._camera_ran = is_published(node, COLOUR) or is_published(node, COMPRESSED)
        robot, camera = Check.of("robot", self._robot), Check.of("camera", self._camera)
        real_arm = bool(request.arm) or bool(self._arm and not self._arm.simulated)
        real = real_arm or not self._frames.simulated
        needed = bool(request.arm.get("realtime"))
        yield Check.of("kernel", lambda: doctor.kernel(needed) if real else ("skipped", "the rig is simulated"))
        yield robot
        yield Check.of("usb", self._usb)
        yield camera
        yield Check.of("depth", self._depth)
        yield Check.of("tf", self._tf)
        yield Check.of("calibration", lambda: doctor.calibration(request.calibration, real, self._mount))

    def _robot(self) -> Finding:
        if has_arm(self._node):
            # A robot serves one client, so the node that holds it is asked.
            wanted = False if self._request.arm else None
            self._arm = self._stack.enter_context(ArmClient(wanted, self._node.get_namespace(), self._request.timeout))
            status = self._arm.status()
            if status.mode == "disconnected":
                return "failed", f"the arm node has no link to the robot: {status.fault}"
            return ("ok", "simulated") if status.simulated else doctor.robot(status.server_version, status.mode)
        if not self._request.arm:
            return "skipped", "no arm node is running; pass --robot-ip"
        from franka_arm.franky_driver import probe, server_version

        return doctor.robot(server_version(), probe(str(self._request.arm["robot_ip"])).mode)

    def _camera(self) -> Finding:
        starts = not self._camera_ran and self._request.camera["camera"] == "orbbec"
        starts &= self._node.get_namespace() == "/"
        graph = Graph(self._stack, self._request.camera if starts else {})
        self._frames.wait(START_UP if starts else self._request.timeout, graph.check)
        if self._arm and self._arm.simulated != self._frames.simulated:
            return "failed", "one of the arm and the camera is simulated, and the other real"
        with FrameSource(self._node, use_depth=False, name="colour") as colour:
            colour.wait(self._request.timeout, graph.check)
            try:
                self._shot = self._take(colour)
                self._frames.frame_id = colour.frame_id
            finally:
                graph.check()
        return doctor.camera(self._shot, self._facts())

    def _usb(self) -> Finding:
        if self._frames.simulated:
            return "skipped", "the camera is simulated"
        status, detail = doctor.usb()
        # A camera that gives images may well be on another machine.
        return ("warning" if status == "failed" and self._shot and "no Orbbec" in detail else status), detail

    def _depth(self) -> Finding:
        if not self._shot:
            return "skipped", "there is no camera"
        return doctor.depth(self._take(self._frames), self._request.board)

    def _tf(self) -> Finding:
        request, frames = self._request, self._frames
        starts_arm = bool(request.arm) and not self._arm
        if not (self._arm or starts_arm):
            return "skipped", "there is no arm"
        given = dict(request.arm) if starts_arm else {}
        try:
            frames.transform("flange", frames.frame_id, _DISCOVERY)
        except InputError:
            given["calibration"] = request.calibration
        graph = Graph(self._stack, given)
        frames.transform("base", "flange", request.timeout, moving=True, check=graph.check)
        if "calibration" in given and not request.calibration:
            return "warning", f"base to flange is there, but {frames.frame_id} needs a calibration"
        self._mount = frames.transform("flange", frames.frame_id, request.timeout, check=graph.check)
        x, y, z = frames.transform("base", frames.frame_id)[:3, 3]
        return "ok", f"{frames.frame_id} is at {x:.3f}, {y:.3f}, {z:.3f} in base"

    def _take(self, source: FrameSource) -> Shot:
        return source.shot(time.time(), self._request.timeout, self._arm.render if self._arm else None)

    def _facts(self) -> dict[str, str]:
        """What our Orbbec node says of its camera."""
        facts: dict[str, str] = {}
        if self._node.count_services(self._node.resolve_service_name(LOCK_EXPOSURE)):

            def hear(message: DiagnosticArray) -> None:
                for status in message.status:
                    if "firmware" in (values := {entry.key: entry.value for entry in status.values}):
                        facts.update(values)

            self._node.create_subscription(DiagnosticArray, "/diagnostics", hear, 10)
            executor, deadline = SingleThreadedExecutor(), time.monotonic() + self._request.timeout
            while not facts and time.monotonic() < deadline:
                rclpy.spin_once(self._node, executor=executor, timeout_sec=0.2)
        return facts
