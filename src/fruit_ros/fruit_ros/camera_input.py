"""The newest colour image, decoded, with its camera and its depth."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from rclpy.node import Node
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from fruit_core.arrays import Array
from fruit_core.buffers import decode_image
from fruit_core.camera import Camera
from fruit_core.depth import DepthImage
from fruit_core.errors import InputError
from fruit_core.message_fields import seconds
from fruit_ros.depth_input import DepthInput
from fruit_ros.frame_input import FrameInput
from fruit_ros.health import Health
from fruit_ros.info_input import InfoInput
from fruit_ros.subscriptions import Follower
from fruit_ros.topics import COLOUR, COLOUR_INFO, COMPRESSED

_WATCH_PERIOD, _DEPTH_WAIT, _MOST_MISSES = 0.25, 0.04, 3


@dataclass(frozen=True)
class CameraFrame:
    header: Header
    rgb: Array
    camera: Camera
    depth: DepthImage | None


class CameraInput:
    """Calls `on_frame` from the node's executor. Images that arrive meanwhile are skipped, all but the newest."""

    def __init__(
        self, node: Node, health: Health, frames: FrameInput, on_frame: Callable[[CameraFrame], None], use_depth: bool
    ) -> None:
        self._node, self._health, self._on_frame = node, health, on_frame
        self._waiting: Image | CompressedImage | None = None
        self._last_stamp, self._misses = 0.0, 0
        self._info = InfoInput(node, health, COLOUR_INFO)
        self._depth = DepthInput(node, health, frames, self._depth_arrived) if use_depth else None
        self._raw = Follower(node, Image, COLOUR, self._receive)
        self._compressed = Follower(node, CompressedImage, COMPRESSED, self._receive)
        self._deadline = node.create_timer(_DEPTH_WAIT, self._deliver, autostart=False)
        node.create_timer(_WATCH_PERIOD, self._watch)
        self._watch()

    def _watch(self) -> None:
        self._info.follow()
        self._info.report_absence()
        if self._depth:
            self._depth.watch()
        # Drivers offer both forms, and compress only for a subscriber.
        raw_offered = self._raw.follow()
        self._compressed.follow(wanted=not raw_offered or self._raw.silent)
        self._health.skipped = self._raw.missed + self._compressed.missed
        if self._raw.silent and self._compressed.silent:
            self._health.problem(COLOUR, "no images, raw or compressed")

    def _receive(self, message: Image | CompressedImage) -> None:
        self._waiting, self._last_stamp = message, seconds(message.header.stamp)
        # Depth is only worth waiting for if it matched one of the last few images.
        if self._depth and not self._depth.has(self._last_stamp) and self._misses < _MOST_MISSES:
            if self._deadline.is_canceled():
                self._deadline.reset()
        else:
            self._deliver()

    def _depth_arrived(self) -> None:
        if self._depth and self._depth.has(self._last_stamp):
            self._misses = 0
            self._deliver()

    def _deliver(self) -> None:
        self._deadline.cancel()
        message, self._waiting = self._waiting, None
        if message is None:
            return
        started, raw = time.monotonic(), isinstance(message, Image)
        try:
            rgb = decode_image(message)
            camera = self._info.camera_for(rgb)
        except InputError as error:
            self._health.problem(COLOUR if raw else COMPRESSED, f"frame dropped: {error}")
            camera = None
        if camera is None:
            self._health.dropped += 1
            return
        depth = self._depth.take(message.header) if self._depth else None
        self._misses = 0 if depth else self._misses + 1
        self._on_frame(CameraFrame(message.header, rgb, camera, depth))
        age = self._node.get_clock().now().nanoseconds * 1e-9 - seconds(message.header.stamp)
        self._health.frame_done(time.monotonic() - started, age)
