"""Puts the camera's place on the flange on /tf_static."""

from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from franka_arm.workcell import Workcell
from fruit_core.arrays import Array
from fruit_core.errors import InputError
from fruit_core.frame_graph import FrameGraph
from fruit_ros.messages import to_matrix, to_transform
from fruit_ros.parameters import declare, parameter
from fruit_ros.spinning import spin
from fruit_ros.topics import TF_STATIC
from pear_capture.calibration import Calibration
from pear_capture.nodes.frames import CAMERA_FRAME, LATCHED

_DISCOVERY = 2.0


@dataclass(frozen=True)
class Settings:
    calibration: str = parameter("", "The file that pear-capture calibrate wrote")
    robot_ip: str = parameter("", "With a real arm, a real calibration is required")
    camera: str = parameter("", "With orbbec or external, a real camera, a real calibration is required")
    workcell: str = parameter("", "On the simulated rig, its mount stands in for a calibration")
    flange_frame: str = parameter("flange", "The arm's last frame, such as fr3_link8 under franka_ros2")
    camera_frame: str = parameter(CAMERA_FRAME, "The frame of the colour images")
    camera_root: str = parameter("camera_link", "The root of the frames that a camera's own driver publishes")


def read_mount(settings: Settings) -> Array:
    real = bool(settings.robot_ip) or settings.camera in ("orbbec", "external")
    if settings.calibration:
        return Calibration.read(settings.calibration, real).T_flange_camera
    if real:
        raise InputError("a real arm or camera needs calibration:=FILE; make one with pear-capture calibrate")
    return Workcell.read(settings.workcell).T_flange_camera


class MountNode:
    """A frame has one parent, so a driver that publishes the camera's frames has their root hung from the flange."""

    def __init__(self, node: Node, _: ExitStack) -> None:
        self._node = node
        self._settings = declare(node, Settings)
        self._T_flange_camera = read_mount(self._settings)
        self._driver = FrameGraph()
        self._child = ""
        self._publisher = node.create_publisher(TFMessage, TF_STATIC, LATCHED)
        history = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        node.create_subscription(TFMessage, TF_STATIC, self._hear, history)
        self._grace = node.create_timer(_DISCOVERY, lambda: self._publish(self._settings.camera_frame, np.eye(4)))

    def _hear(self, message: TFMessage) -> None:
        flange, camera, root = self._settings.flange_frame, self._settings.camera_frame, self._settings.camera_root
        links = [link for link in message.transforms if link.header.frame_id != flange]
        self._driver.learn(TFMessage(transforms=links), static=True)
        T_camera_root = self._driver.lookup(camera, root)
        for link in message.transforms:
            parent, child = link.header.frame_id, link.child_frame_id
            T_camera_child = np.eye(4) if child == camera else T_camera_root if child == root else None
            if T_camera_child is None or (child == camera and parent != flange and T_camera_root is not None):
                continue
            ours = self._T_flange_camera @ T_camera_child
            if parent != flange or not np.allclose(to_matrix(link.transform), ours, atol=1e-6):
                raise InputError(
                    f"{TF_STATIC}: another node already hangs {child!r} from {parent!r}; stop it, or if that is the "
                    "camera's driver, set camera_root to the root of its frames"
                )
        if T_camera_root is not None and self._child != root:
            self._publish(root, T_camera_root)

    def _publish(self, child: str, T_camera_child: Array) -> None:
        self._grace.cancel()
        self._child = child
        header = Header(stamp=self._node.get_clock().now().to_msg(), frame_id=self._settings.flange_frame)
        link = to_transform(header, child, self._T_flange_camera @ T_camera_child)
        self._publisher.publish(TFMessage(transforms=[link]))


def main() -> int:
    return spin("mount", MountNode)
