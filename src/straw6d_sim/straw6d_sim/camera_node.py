"""The simulated camera node: a Gazebo scene as an RGB-D camera's topics, with the truth beside them."""

import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import PoseStamped
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Bool, Header, Int32MultiArray, String
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection3DArray

from fruit_core.arrays import Array
from fruit_core.camera import Camera
from fruit_core.categories import CATEGORY_NAMES
from fruit_core.depth_sensor import Sunlight, sensed, sensed_wide
from fruit_core.errors import InputError, blame
from fruit_ros import topics
from fruit_ros.latched import LATCHED
from fruit_ros.messages import to_camera_info, to_detections, to_image, to_matrix, to_transform
from fruit_ros.parameters import declare, parameter
from fruit_ros.spinning import spin
from straw6d_sim.gazebo import Gazebo, GazeboError
from straw6d_sim.labels import label_view
from straw6d_sim.layouts import LAYOUTS, Recipe, make_scene, sweep_view
from straw6d_sim.rigs.row import row_setting
from straw6d_sim.rigs.setting import Setting
from straw6d_sim.rigs.table import BOARD_CENTRE, CAPTURE_CENTRE, board_setting, object_setting
from straw6d_sim.sdf import STEP

_POSE_TOPIC = "camera/pose"
_SWEEP_FRAMES = 60
_WAITING_POSES = 100
_CARRIED_POLL_PERIOD = 0.08
"""A carried camera mostly waits, and Gazebo's polling is what that costs."""


@dataclass(frozen=True)
class Settings:
    scene: str = parameter("plants", "What the camera looks at", choices=("plants", "object", "board", "row"))
    seed: int = parameter(0, "Chooses the scene", within=(0, 2**63))
    layout: str = parameter("table-top", "How the fruit grows", choices=tuple(LAYOUTS))
    category: str = parameter("apple", "The object's", choices=CATEGORY_NAMES)
    centre: str = parameter("", "Where the object or board lies, as 'x y z'; empty for the usual place")
    occluders: bool = parameter(False, "Start with the object's occluders placed")
    truth_folder: str = parameter("", "Receives the truth about the object or row; empty for a temporary folder")
    width: int = parameter(800, "Pixels", within=(64, 4096))
    height: int = parameter(600, "Pixels", within=(64, 4096))
    focal_length: float = parameter(700.0, "Pixels", within=(50, 20000))
    field_of_view: float = parameter(0.0, "Degrees across, in place of focal_length unless 0", within=(0, 150))
    rate: float = parameter(10.0, "Frames a second at most, unless carried", within=(0.1, 120))
    sweep: bool = parameter(False, "Move to and fro along the row until a pose arrives")
    carried: bool = parameter(
        False, "An arm publishes camera/pose and TF: render once for each pose, and publish no TF"
    )
    depth_noise: bool = parameter(True, "Give depth 2 mm of noise, holes and smeared edges")
    depth_mode: str = parameter("full", "wide has a Femto Bolt's resolution and range", choices=("full", "wide"))
    depth_lost: float = parameter(0.0, "The share of depth that patches of sunlight take", within=(0, 1))
    world_frame: str = parameter("world", "The frame of the scene and of camera/pose")
    camera_frame: str = parameter("camera_color_optical_frame", "The frame of the images")
    gui: bool = parameter(False, "Open the Gazebo window")


def make_setting(settings: Settings) -> Setting:
    focal_length = settings.focal_length
    if settings.field_of_view:
        focal_length = settings.width / 2 / np.tan(np.radians(settings.field_of_view) / 2)
    camera = Camera.centred(settings.width, settings.height, float(focal_length))
    with blame("parameter centre"):
        centre = [float(word) for word in settings.centre.replace(",", " ").split()]
        if len(centre) not in (0, 3) or not np.isfinite(centre).all():
            raise InputError(f"must be three numbers, not {settings.centre!r}")
    match settings.scene:
        case "object":
            return object_setting(settings.seed, settings.category, centre or CAPTURE_CENTRE, camera)
        case "board":
            return board_setting(settings.seed, centre or BOARD_CENTRE, camera)
        case "row":
            return row_setting(settings.seed, camera)
    return Setting(replace(make_scene(Recipe(settings.seed, layout=settings.layout, views=1), 0), camera=camera))


class SimulatedCamera:
    def __init__(self, node: Node, stack: ExitStack) -> None:
        self._node = node
        self._settings = settings = declare(node, Settings)
        setting = make_setting(settings)
        self._scene, self._occluders, self._plants = setting.scene, setting.occluders, settings.scene == "plants"
        if settings.scene == "row":
            self._picked: set[int] = set()
            # Made first, so that a removal is served before a pose that waits with it.
            node.create_subscription(Int32MultiArray, topics.PICKED, self._remove, LATCHED)
        # Poses that come while Gazebo starts wait here.
        poses = (
            QoSProfile(depth=_WAITING_POSES)
            if settings.carried
            else QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
        )
        node.create_subscription(PoseStamped, _POSE_TOPIC, self._move, poses)
        node.create_publisher(Bool, topics.SIMULATED, LATCHED).publish(Bool(data=True))
        if setting.write_truth:
            folder = Path(settings.truth_folder or stack.enter_context(tempfile.TemporaryDirectory(prefix="truth-")))
            setting.store_truth(folder)
            node.create_publisher(String, topics.TRUTH_FOLDER, LATCHED).publish(String(data=str(folder.resolve())))
        poll_period = _CARRIED_POLL_PERIOD if settings.carried else STEP
        self._gazebo = stack.enter_context(
            Gazebo(self._scene, settings.gui, poll_period=poll_period, labels=self._plants)
        )
        if settings.scene == "object":
            self._show_occluders(settings.occluders)
            node.create_service(Trigger, topics.PLACE_OCCLUDERS, self._place_occluders)
        self._rng = np.random.default_rng(settings.seed)
        self._sunlight = Sunlight(np.random.default_rng([settings.seed, 1]), settings.depth_lost)
        self._frames = 0
        self._commanded: Array | None = None
        self._colour, self._depth = (node.create_publisher(Image, name, 2) for name in (topics.COLOUR, topics.DEPTH))
        self._infos = [node.create_publisher(CameraInfo, name, 2) for name in (topics.COLOUR_INFO, topics.DEPTH_INFO)]
        self._truth = node.create_publisher(Detection3DArray, "sim/ground_truth", 10) if self._plants else None
        self._tf = None if settings.carried else node.create_publisher(TFMessage, "/tf", 10)
        if not settings.carried:
            node.create_timer(1 / settings.rate, self._tick)
        berries = f"{len(self._scene.fruits)} strawberries"
        subjects = {
            "plants": f"{berries}, {settings.layout}",
            "row": f"a row of {berries}",
            "board": "the ChArUco board",
        }
        subject = subjects.get(settings.scene, f"one {settings.category}")
        node.get_logger().info(f"simulating {subject}, seed {settings.seed}")

    def _show_occluders(self, shown: bool) -> None:
        for part in self._occluders:
            self._gazebo.show(part, shown)

    def _place_occluders(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        self._show_occluders(True)
        response.success, response.message = True, f"{len(self._occluders)} occluders are in place"
        return response

    def _remove(self, message: Int32MultiArray) -> None:
        """The message lists every fruit that has left its plant so far."""
        for index, fruit in enumerate(self._scene.fruits):
            if index in message.data and index not in self._picked:
                self._picked.add(index)
                for part in filter(None, (fruit.body, fruit.calyx)):
                    self._gazebo.show(part, False)

    def _tick(self) -> None:
        phase = self._frames / _SWEEP_FRAMES * self._settings.sweep
        own = sweep_view(self._scene, self._settings.layout, phase) if self._plants else self._scene.views[0]
        self._publish(own if self._commanded is None else self._commanded, self._node.get_clock().now().to_msg())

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
            metres = self._sunlight.blinded(self._sensed(depth), depth, self._scene.camera, T_world_camera)
            self._depth.publish(to_image(header, np.rint(1000 * metres).clip(0).astype(np.uint16)))
        self._colour.publish(to_image(header, rgb))
        if self._truth and self._truth.get_subscription_count():
            fruits = label_view(self._scene, T_world_camera, rgb, depth, instances).fruits
            truth = to_detections(header, fruits, [fruit.visibility for fruit in fruits])
            for detection, fruit in zip(truth.detections, fruits, strict=True):
                detection.id = str(fruit.instance)
            self._truth.publish(truth)

    def _sensed(self, depth: Array) -> Array:
        rng = self._rng if self._settings.depth_noise else None
        if self._settings.depth_mode == "wide":
            return sensed_wide(rng, depth, self._scene.camera)
        return sensed(rng, depth) if rng else depth


def main() -> int:
    return spin("sim_camera", SimulatedCamera, GazeboError)
