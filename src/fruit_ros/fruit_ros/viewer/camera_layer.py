"""The camera as a frustum that holds its newest image."""

import math
import time
from collections.abc import Callable

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from fruit_core.buffers import decode_image
from fruit_core.errors import InputError
from fruit_core.images import resize
from fruit_core.message_fields import to_camera
from fruit_ros import topics
from fruit_ros.subscriptions import Follower
from fruit_ros.viewer.stage import Stage

_WIDTH, _PERIOD, _SIZE = 480, 0.5, 0.04


class CameraLayer:
    def __init__(self, node: Node, stage: Stage, complain: Callable[[str, str], None]) -> None:
        self._stage, self._complain, self._due = stage, complain, 0.0
        self._info: CameraInfo | None = None
        self._image: Image | CompressedImage | None = None
        self._changed = False
        self._infos = Follower(node, CameraInfo, topics.COLOUR_INFO, self._take)
        self._raw = Follower(node, Image, topics.COLOUR, self._take)
        self._compressed = Follower(node, CompressedImage, topics.COMPRESSED, self._take)

    def follow(self, images: bool) -> None:
        self._infos.follow()
        raw_offered = self._raw.follow(images)
        self._compressed.follow(images and not raw_offered)

    def draw(self) -> None:
        if not (self._changed and self._info and time.monotonic() > self._due):
            return
        self._changed, self._due = False, time.monotonic() + _PERIOD
        try:
            camera = to_camera(self._info)
            image = decode_image(self._image) if self._image else None
        except InputError as error:
            self._complain(topics.COLOUR, f"the camera is not drawn: {error}")
            return
        anchor, aspect = self._stage.anchor("camera", "view", self._info.header.frame_id), camera.width / camera.height
        anchor.places = np.zeros((1, 3))
        self._stage.scene.add_camera_frustum(
            f"{anchor.node.name}/frustum",
            2 * math.atan(camera.height / 2 / camera.fy),
            aspect,
            scale=_SIZE,
            thickness=0.0015,
            image=None if image is None else resize(image, _WIDTH, math.ceil(_WIDTH / aspect)),
            format="jpeg",
        )

    def _take(self, message: CameraInfo | Image | CompressedImage) -> None:
        self._changed = True
        if isinstance(message, CameraInfo):
            self._info = message
        else:
            self._image = message
