"""The simulated camera node: a Gazebo scene as an RGB-D camera's topics, with the truth beside them."""

from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import PoseStamped
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection3DArray

from fruit_core.arrays import Array
from fruit_core.camera import Camera
from fruit_core.depth_sensor import sensed
from fruit_core.errors import InputError
from fruit_ros import topics
from fruit_ros.messages import to_camera_info, to_detections, to_image, to_matrix, to_transform
from fruit_ros.parameters import declare, parameter
from fruit_ros.spinning import spin
from straw6d_sim.gazebo import Gazebo, GazeboError
from straw6d_sim.labels import label_view
from straw6d_sim.layouts import LAYOUTS, Recipe, make_scene, sweep_view

_POSE_TOPIC = "camera/pose"
_SWEEP_FRAMES = 60


@dataclass(frozen=True)
class Settings:
    seed: int = parameter(0, "Chooses the scene", within=(0, 2**63))
    layout: str = parameter("table-top", "How the fruit grows", choices=tuple(LAYOUTS))
    width: int = parameter(800, "Pixels", within=(64, 4096))
    height: int = parameter(600, "Pixels", within=(64, 4096))
    focal_length: float = parameter(700.0, "Pixels", within=(50, 20000))
    rate: float = parameter(10.0, "Frames a second at most, unless carried", within=(0.1, 120))
    sweep: bool = parameter(False, "Move to and fro along the row until a pose arrives")
    carried: bool = parameter(
        False, "An arm publishes camera/pose and TF: render once for each pose, and publish no TF"
    )
    depth_noise: bool = parameter(True, "Give depth 2 mm of noise, holes and smeared edges")
    world_frame: str = parameter("world", "The frame of the scene and of camera/pose")
    camera_frame: str = parameter("camera_color_optical_frame", "The frame of the images")
    gui: bool = parameter(False, "Open the Gazebo window")


class SimulatedCamera:
    def __init__(self, node: Node, stack: ExitStack) -> None:
        self._node = node
        self._settings = settings = declare(node, Settings)
        scene = make_scene(Recipe(settings.seed, layout=settings.layout, views=1), 0)
        self._scene = replace(scene, camera=Camera.centred(settings.width, settings.height, settings.focal_length))
        self._gazebo = stack.enter_context(Gazebo(self._scene, window=settings.gui))
        self._rng = np.random.default_rng(settings.seed)
        self._frames = 0
        self._commanded: Array | None = None
        self._colour, self._depth = (node.create_publisher(Image, name, 2) for name in (topics.COLOUR, topics.DEPTH))
        self._infos = [node.create_publisher(CameraInfo, name, 2) for name in (topics.COLOUR_INFO, topics.DEPTH_INFO)]
        self._truth = node.create_publisher(Detection3DArray, "sim/ground_truth", 10)
        newest = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
        node.create_subscription(PoseStamped, _POSE_TOPIC, self._move, newest)
        self._tf = None if settings.carried else node.create_publisher(TFMessage, "/tf", 10)
        if not settings.carried:
            node.create_timer(1 / settings.rate, self._tick)
        node.get_logger().info(f"simulating {len(scene.fruits)} strawberries, {settings.layout}, seed {settings.seed}")

    def _tick(self) -> None:
        phase = self._frames / _SWEEP_FRAMES * self._settings.sweep
        view = sweep_view(self._scene, self._settings.layout, phase) if self._commanded is None else self._commanded
        self._publish(view, self._node.get_clock().now().to_msg())

    def _move(self, message: PoseStamped) -> None:
        try:
            if message.header.frame_id not in ("", self._settings.world_frame):
                raise InputError(f"poses must be in {self._settings.world_frame!r}, not {message.header.frame_id!r}")
            self._commanded = to_matrix(message.pose)
        except InputError as error:
            self._node.get_logger().warning(f"{_POSE_TOPIC}: {error}", throttle_duration_sec=10)
            return
        if self._settings.carried:
            self._publish(self._commanded, message.header.stamp)

    def _publish(self, T_world_camera: Array, stamp: Time) -> None:
        settings = self._settings
        rgb, depth, instances = self._gazebo.render(T_world_camera)
        self._frames += 1
        header = Header(stamp=stamp, frame_id=settings.camera_frame)
        if self._tf:
            link = to_transform(Header(stamp=stamp, frame_id=settings.world_frame), header.frame_id, T_world_camera)
            self._tf.publish(TFMessage(transforms=[link]))
        for publisher in self._infos:
            publisher.publish(to_camera_info(header, self._scene.camera))
        if self._depth.get_subscription_count():
            metres = sensed(self._rng, depth) if settings.depth_noise else depth
            self._depth.publish(to_image(header, np.rint(1000 * metres).clip(0).astype(np.uint16)))
        self._colour.publish(to_image(header, rgb))
        if self._truth.get_subscription_count():
            fruits = label_view(self._scene, T_world_camera, rgb, depth, instances).fruits
            truth = to_detections(header, fruits, [fruit.visibility for fruit in fruits])
            for detection, fruit in zip(truth.detections, fruits, strict=True):
                detection.id = str(fruit.instance)
            self._truth.publish(truth)


def main() -> int:
    return spin("sim_camera", SimulatedCamera, GazeboError)
