"""The arm for others to see: joint states, TF, its description and markers."""

import numpy as np
from geometry_msgs.msg import Transform, TransformStamped
from rclpy.node import Node
from sensor_msgs.msg import JointState
from std_msgs.msg import ColorRGBA, Header, String
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import Marker, MarkerArray

from franka_arm.collision import CollisionModel
from franka_arm.description import link_shapes, pose_of, urdf
from franka_arm.driver import ArmState
from franka_arm.kinematics import JOINT_NAMES, LINK_NAMES, link_steps
from franka_arm.nodes import names
from franka_arm.shapes import Box, Shape
from franka_arm.workcell import Workcell
from fruit_ros import topics
from fruit_ros.messages import to_poses, to_vector

_LINK, _TOOL = ColorRGBA(r=0.92, g=0.92, b=0.92, a=1.0), ColorRGBA(r=0.3, g=0.3, b=0.33, a=1.0)
_OBSTACLE, _KEEP_OUT = ColorRGBA(r=0.6, g=0.55, b=0.48, a=0.7), ColorRGBA(r=1.0, g=0.5, b=0.1, a=0.15)


class Display:
    def __init__(self, node: Node, workcell: Workcell, owns_joint_states: bool) -> None:
        """Under ros2_control, joint states and the robot's description already have their publishers."""
        self._node, self._workcell, self._width = node, workcell, None  # type: Node, Workcell, float | None
        self._tf = node.create_publisher(TFMessage, topics.TF, 100)
        self._markers = node.create_publisher(MarkerArray, names.MARKERS, names.LATCHED)
        self._joints = node.create_publisher(JointState, names.JOINT_STATES, 10) if owns_joint_states else None
        if owns_joint_states:
            description = String(data=urdf(CollisionModel(workcell)))
            node.create_publisher(String, names.DESCRIPTION, names.LATCHED).publish(description)
        self._publish_markers()

    def show(self, state: ArmState, width: float | None) -> None:
        stamp, transforms = self._node.get_clock().now().to_msg(), []
        for parent, child, pose in zip(
            LINK_NAMES, LINK_NAMES[1:], to_poses(list(link_steps(state.joints))), strict=False
        ):
            transform = Transform(rotation=pose.orientation)
            shift, position = transform.translation, pose.position
            shift.x, shift.y, shift.z = position.x, position.y, position.z
            header = Header(stamp=stamp, frame_id=parent)
            transforms.append(TransformStamped(header=header, child_frame_id=child, transform=transform))
        self._tf.publish(TFMessage(transforms=transforms))
        if self._joints:
            position, velocity = state.joints.tolist(), state.velocities.tolist()
            self._joints.publish(
                JointState(header=Header(stamp=stamp), name=JOINT_NAMES, position=position, velocity=velocity)
            )
        if width is not None and width != self._width and self._markers.get_subscription_count():
            self._width = width
            self._publish_markers()

    def _publish_markers(self) -> None:
        parts = [
            (link, shape, _TOOL if link == "flange" else _LINK, "arm")
            for link, shapes in link_shapes(CollisionModel(self._workcell, self._width)).items()
            for shape in shapes
        ]
        parts += [("base", shape, _OBSTACLE, "obstacles") for shape in self._workcell.obstacles]
        parts += [("base", shape, _KEEP_OUT, "keep_out") for shape in self._workcell.keep_out]
        self._markers.publish(MarkerArray(markers=[_marker(number, *part) for number, part in enumerate(parts)]))


def _marker(number: int, frame: str, shape: Shape, colour: ColorRGBA, group: str) -> Marker:
    kind, size = (Marker.CUBE, shape.size) if isinstance(shape, Box) else (Marker.SPHERE, np.full(3, 2 * shape.radius))
    marker = Marker(header=Header(frame_id=frame), ns=group, id=number, type=kind, color=colour, frame_locked=True)
    marker.pose, marker.scale = to_poses([pose_of(shape)])[0], to_vector(size)
    return marker
