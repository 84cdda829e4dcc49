"""The Femto Bolt's node: colour and aligned depth on the topics of Orbbec's own driver."""

import time
from contextlib import ExitStack
from dataclasses import asdict, dataclass

from fruit_interfaces.srv import LockExposure
from rclpy.node import Node
from rclpy.time import Time
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Bool, Header

from fruit_core.errors import InputError
from fruit_ros import topics
from fruit_ros.health import Health
from fruit_ros.messages import to_camera_info, to_image
from fruit_ros.parameters import declare, parameter
from fruit_ros.spinning import spin
from pear_capture.nodes.frames import CAMERA_FRAME, LATCHED, LOCK_EXPOSURE, SIMULATED
from pear_capture.orbbec import DEPTH_MODES, Exposure, FemtoBolt

_READ_WAIT = 0.1


@dataclass(frozen=True)
class Settings:
    serial: str = parameter("", "Chooses among several cameras")
    width: int = parameter(1280, "Pixels of the colour image", within=(1, 4096))
    height: int = parameter(720, "Pixels of the colour image", within=(1, 4096))
    fps: int = parameter(15, "Frames a second", within=(1, 30))
    depth_mode: str = parameter("wide", "Narrow modes see nothing under 0.5 m", choices=tuple(DEPTH_MODES))
    exposure: int = parameter(0, "A fixed exposure, in the camera's units; 0 for automatic", within=(0, 10**6))
    gain: int = parameter(0, "Goes with a fixed exposure", within=(0, 10**6))
    white_balance: int = parameter(4500, "Kelvin; goes with a fixed exposure", within=(1000, 15000))
    latency: float = parameter(0.06, "Seconds from exposure to a frame's arrival, at the least", within=(0, 1))
    timeout: float = parameter(15.0, "Seconds without a frame after which the node fails", within=(0.1, 3600))
    camera_frame: str = parameter(CAMERA_FRAME, "The frame of the images")


class OrbbecNode:
    def __init__(self, node: Node, stack: ExitStack) -> None:
        self._node = node
        self._settings = settings = declare(node, Settings)
        size = settings.width, settings.height
        self._camera = FemtoBolt(settings.serial, size, settings.fps, settings.depth_mode, settings.latency)
        stack.callback(self._camera.close)
        # The camera keeps a lock that an earlier process left.
        self._release()
        self._health = Health(node, **self._camera.facts)
        node.create_publisher(Bool, SIMULATED, LATCHED).publish(Bool(data=False))
        node.create_service(LockExposure, LOCK_EXPOSURE, self._lock)
        self._colour, self._depth = (node.create_publisher(Image, name, 2) for name in (topics.COLOUR, topics.DEPTH))
        self._infos = [node.create_publisher(CameraInfo, name, 2) for name in (topics.COLOUR_INFO, topics.DEPTH_INFO)]
        self._last_frame = time.monotonic()
        # Reading blocks until a frame comes, so this is paced by the camera.
        node.create_timer(0.001, self._publish)
        node.get_logger().info(", ".join(f"{name} {fact}" for name, fact in self._camera.facts.items()))

    def _publish(self) -> None:
        frame, now = self._camera.read(_READ_WAIT), time.monotonic()
        if frame is None:
            if now - self._last_frame > self._settings.timeout:
                raise InputError(
                    f"no colour with depth for {self._settings.timeout:g} s; check the USB 3 cable and the power "
                    "supply, and that OpenGL works here, since the Femto Bolt's depth is computed on this machine's GPU"
                )
            return
        self._last_frame = now
        header = Header(stamp=Time(seconds=frame.stamp).to_msg(), frame_id=self._settings.camera_frame)
        for publisher in self._infos:
            publisher.publish(to_camera_info(header, frame.camera))
        for publisher, pixels in (self._depth, frame.millimetres), (self._colour, frame.rgb):
            if publisher.get_subscription_count():
                publisher.publish(to_image(header, pixels))
        self._health.frame_done(time.monotonic() - now, time.time() - frame.stamp)

    def _lock(self, request: LockExposure.Request, _: LockExposure.Response) -> LockExposure.Response:
        try:
            if not request.lock:
                self._release()
                return LockExposure.Response(success=True)
            wanted = Exposure(request.exposure, request.gain, request.white_balance) if request.exposure else None
            return LockExposure.Response(success=True, **asdict(self._camera.lock(wanted)))
        except InputError as error:
            return LockExposure.Response(success=False, message=str(error))

    def _release(self) -> None:
        settings = self._settings
        if settings.exposure:
            self._camera.lock(Exposure(settings.exposure, settings.gain, settings.white_balance))
        else:
            self._camera.unlock()


def main() -> int:
    return spin("orbbec", OrbbecNode)
