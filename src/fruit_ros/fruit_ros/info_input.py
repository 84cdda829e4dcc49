"""The camera that a camera_info topic describes."""

from rclpy.node import Node
from sensor_msgs.msg import CameraInfo

from fruit_core.arrays import Array
from fruit_core.camera import Camera
from fruit_core.errors import InputError
from fruit_core.message_fields import to_camera
from fruit_ros.health import Health
from fruit_ros.subscriptions import Follower


class InfoInput(Follower):
    def __init__(self, node: Node, health: Health, topic: str) -> None:
        super().__init__(node, CameraInfo, topic, self._keep)
        self._health = health
        self._latest: CameraInfo | None = None

    def camera_for(self, image: Array) -> Camera | None:
        """Scaled to `image`; or None, with the cause reported."""
        try:
            if self._latest:
                return to_camera(self._latest).resized(image.shape[1], image.shape[0])
            self.report_absence()
        except InputError as error:
            self._health.problem(self.topic, str(error))
        return None

    def report_absence(self) -> None:
        if not self._latest and self.silent:
            self._health.problem(self.topic, "no camera_info has arrived")

    def _keep(self, info: CameraInfo) -> None:
        self._latest = info
