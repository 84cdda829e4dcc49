"""The depth that belongs to a colour image, in the colour camera's frame."""

from collections import deque
from collections.abc import Callable

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from fruit_core.buffers import decode_depth
from fruit_core.depth import DepthImage
from fruit_core.errors import InputError
from fruit_core.frame_graph import FrameGraph
from fruit_ros.health import Health
from fruit_ros.info_input import InfoInput
from fruit_ros.messages import seconds, to_matrix
from fruit_ros.subscriptions import Follower
from fruit_ros.topics import DEPTH, DEPTH_INFO

_SAME_MOMENT = 0.025


class DepthInput:
    def __init__(self, node: Node, health: Health, on_arrival: Callable[[], None]) -> None:
        self._node, self._health, self._on_arrival = node, health, on_arrival
        self._recent: deque[Image] = deque(maxlen=3)
        self._info = InfoInput(node, health, DEPTH_INFO)
        self._images = Follower(node, Image, DEPTH, self._receive)
        self._frames = FrameGraph()
        self._moving_frames: Subscription | None = None
        latched = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        node.create_subscription(TFMessage, "/tf_static", self._learn_frames, latched)

    def watch(self) -> None:
        self._info.follow()
        self._images.follow()
        if self._images.silent:
            self._recent.clear()
            self._health.problem(DEPTH, "no images, so distances come from RGB alone")

    def has(self, stamp: float) -> bool:
        return bool(self._recent) and abs(seconds(self._nearest(stamp).header.stamp) - stamp) <= _SAME_MOMENT

    def take(self, colour: Header) -> DepthImage | None:
        """None, with the cause reported, if there is no usable depth for that image."""
        if not self._recent:
            return None
        stamp = seconds(colour.stamp)
        message = self._nearest(stamp)
        try:
            if not self.has(stamp):
                raise InputError(
                    f"stamps are {1000 * (seconds(message.header.stamp) - stamp):+.0f} ms off the colour image's"
                )
            metres = decode_depth(message)
            camera = self._info.camera_for(metres)
            if camera is None:
                return None
            return self._in_frame(DepthImage(metres, camera), message.header.frame_id, colour.frame_id)
        except InputError as error:
            self._health.problem(DEPTH, f"{error}, so distances come from RGB alone")
            return None

    def _in_frame(self, depth: DepthImage, source: str, target: str) -> DepthImage:
        if source == target:
            return depth
        T_target_source = self._frames.lookup(target, source)
        if T_target_source is not None:
            return depth.registered(T_target_source)
        # /tf can carry a thousand messages a second, so it is only read when /tf_static is not enough.
        if not self._moving_frames:
            qos = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)
            self._moving_frames = self._node.create_subscription(TFMessage, "/tf", self._learn_frames, qos)
        raise InputError(f"TF has no transform from {source!r} to {target!r}")

    def _nearest(self, stamp: float) -> Image:
        return min(reversed(self._recent), key=lambda message: abs(seconds(message.header.stamp) - stamp))

    def _receive(self, message: Image) -> None:
        self._recent.append(message)
        self._on_arrival()

    def _learn_frames(self, message: TFMessage) -> None:
        for link in message.transforms:
            try:
                self._frames.set(link.header.frame_id, link.child_frame_id, to_matrix(link.transform))
            except InputError as error:
                self._health.problem("/tf", f"{link.child_frame_id}: {error}")
