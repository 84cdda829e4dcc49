"""A node's depth topics."""

from collections.abc import Callable

from rclpy.node import Node
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from fruit_core.depth import DepthImage
from fruit_core.errors import InputError
from fruit_core.frame_graph import MissingTransform
from fruit_core.recent_depth import RecentDepth
from fruit_ros.frame_input import FrameInput
from fruit_ros.health import Health
from fruit_ros.info_input import InfoInput
from fruit_ros.subscriptions import Follower
from fruit_ros.topics import DEPTH, DEPTH_INFO

# The newest depth may be a frame ahead of the newest colour.
_KEPT = 3


class DepthInput:
    def __init__(self, node: Node, health: Health, frames: FrameInput, on_arrival: Callable[[], None]) -> None:
        self._health, self._frames, self._on_arrival = health, frames, on_arrival
        self._info = InfoInput(node, health, DEPTH_INFO)
        self._images = Follower(node, Image, DEPTH, self._receive, _KEPT)
        self._recent = RecentDepth(_KEPT, frames.graph, self._info.camera_for)

    def watch(self) -> None:
        self._info.follow()
        self._images.follow()
        if self._images.silent:
            self._recent.messages.clear()
            self._health.problem(DEPTH, "no images, so distances come from RGB alone")

    def has(self, stamp: float) -> bool:
        return self._recent.has(stamp)

    def take(self, colour: Header) -> DepthImage | None:
        """In the colour camera's frame. None, with the cause reported, if there is no usable depth for that image."""
        self._frames.read()
        try:
            return self._recent.take(colour)
        except InputError as error:
            if isinstance(error, MissingTransform):
                self._frames.follow_moving_frames()
            self._health.problem(DEPTH, f"{error}, so distances come from RGB alone")
            return None

    def _receive(self, message: Image) -> None:
        self._recent.messages.append(message)
        self._on_arrival()
