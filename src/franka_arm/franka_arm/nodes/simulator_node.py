"""franky-sim as a node, which also tells the truth: where the arm went, and where the camera on it really is."""

import time
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from threading import Thread
from typing import Any

import numpy as np
from builtin_interfaces.msg import Duration
from fruit_interfaces.msg import ArmStatus
from geometry_msgs.msg import PoseStamped
from rclpy.node import Node
from sensor_msgs.msg import JointState
from std_msgs.msg import Header, String
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from franka_arm.kinematics import HOME, JOINT_NAMES, flange_pose
from franka_arm.limits import FR3
from franka_arm.nodes import names
from franka_arm.simulation.pose_error import pose_error
from franka_arm.simulation.simulator import FAULTS, Simulator
from franka_arm.workcell import Workcell
from fruit_core.arrays import Array
from fruit_core.errors import InputError, blame
from fruit_core.transforms import from_quaternion
from fruit_ros.messages import to_poses
from fruit_ros.parameters import declare, parameter
from fruit_ros.spinning import spin


@dataclass(frozen=True)
class Settings:
    workcell: str = parameter("", "The workcell file, for the camera's mount and the gripper's opening")
    mount: str = parameter("", "The true T_flange_camera as 'x y z qx qy qz qw', if it is not the workcell's")
    start_joints: str = parameter("", "Seven angles in radians, in place of Franka's ready pose")
    pose_noise: bool = parameter(True, "Put the true camera 1 mm and 0.2° from where kinematics says")
    camera_rate: float = parameter(1.0, "Camera poses a second at rest; 0 gives one only on sim/render", (0, 30))
    packet_loss: float = parameter(0.0, "The share of packets that the link loses during a motion", (0, 0.2))
    pace: float = parameter(0.0, "The most simulated seconds in a wall second; 0 is as fast as it goes", (0, 100))


class SimulatorNode:
    def __init__(self, node: Node, stack: ExitStack) -> None:
        self._node, self._settings = node, (settings := declare(node, Settings))
        workcell = Workcell.read(settings.workcell)
        self._mount, joints = workcell.T_flange_camera, HOME
        if settings.mount:
            with blame("parameter mount"):
                numbers = _seven(settings.mount)
                self._mount = from_quaternion(numbers[3:], numbers[:3])
        with blame("parameter start_joints"):
            if settings.start_joints and not FR3.contains(joints := _seven(settings.start_joints)):
                raise InputError("outside the joints' range")
        self._path = node.create_publisher(JointTrajectory, names.TRUE_JOINT_STATES, names.TRUE_PATH_QOS)
        self._poses = node.create_publisher(PoseStamped, names.CAMERA_POSE, 10)
        self._simulator = simulator = Simulator(joints, workcell.gripper.opening, self._publish_path, settings.pace)
        simulator.packet_loss = settings.packet_loss
        self._thread = Thread(target=simulator.run)
        self._thread.start()
        stack.callback(self._stop)
        node.create_timer(1, self._check_thread)
        node.create_publisher(String, names.SIM_ADDRESS, names.LATCHED).publish(String(data=simulator.address))
        node.create_service(Trigger, names.SIM_RENDER, self._render)
        node.create_service(Trigger, "sim/release", self._release)
        node.create_subscription(JointState, "sim/guide", self._guide, 10)
        for fault in FAULTS:
            node.create_service(Trigger, f"sim/{fault}", partial(self._plant, fault))
        self._has_goal, self._rendered = False, 0.0
        if settings.camera_rate:
            node.create_timer(1 / settings.camera_rate, self._tick)
            node.create_subscription(ArmStatus, f"{names.prefix(True)}/status", self._on_status, 10)

    def _stop(self) -> None:
        self._simulator.running = False
        self._thread.join()

    def _check_thread(self) -> None:
        if not self._thread.is_alive():
            raise InputError("the simulation has failed")

    def _on_status(self, status: ArmStatus) -> None:
        # By now the arm node has published TF at rest, so the frame's stamp falls between equal transforms.
        had_goal, self._has_goal = self._has_goal, status.moving
        if had_goal and not status.moving:
            self._publish_pose()

    def _tick(self) -> None:
        if not self._has_goal and time.monotonic() - self._rendered > 0.5 / self._settings.camera_rate:
            self._publish_pose()

    def _publish_pose(self) -> bool:
        header, joints = self._header(), self._simulator.rest
        if joints is None:
            return False
        T_base_camera = flange_pose(joints) @ self._mount
        T_base_camera = T_base_camera @ pose_error(joints) if self._settings.pose_noise else T_base_camera
        self._poses.publish(PoseStamped(header=header, pose=to_poses([T_base_camera])[0]))
        self._rendered = time.monotonic()
        return True

    def _publish_path(self, rows: Array) -> None:
        message = JointTrajectory(header=self._header(), joint_names=[*JOINT_NAMES, "finger_width"])
        for seconds, *positions in rows.tolist():
            whole, milliseconds = divmod(round(1000 * seconds), 1000)
            since = Duration(sec=whole, nanosec=milliseconds * 10**6)
            message.points.append(JointTrajectoryPoint(positions=positions, time_from_start=since))
        self._path.publish(message)

    def _header(self) -> Header:
        return Header(stamp=self._node.get_clock().now().to_msg(), frame_id="base")

    def _render(self, _: Any, response: Any) -> Any:
        response.success = self._publish_pose()
        response.message = "" if response.success else "the arm is moving"
        return response

    def _plant(self, fault: str, _: Any, response: Any) -> Any:
        self._simulator.fault = fault
        response.success, response.message = True, f"this motion or the next will meet {FAULTS[fault]}"
        return response

    def _release(self, _: Any, response: Any) -> Any:
        self._simulator.release()
        response.success = True
        return response

    def _guide(self, message: JointState) -> None:
        if len(message.position) == 7 and FR3.contains(np.array(message.position)):
            self._simulator.guide(np.array(message.position))
        else:
            self._node.get_logger().warning("sim/guide takes seven positions within the joints' range")


def _seven(text: str) -> Array:
    numbers = np.array(text.strip("[] ").replace(",", " ").split(), float)
    if len(numbers) != 7 or not np.isfinite(numbers).all():
        raise InputError("must be seven numbers")
    return numbers


def main() -> int:
    return spin("arm_simulator", SimulatorNode)
