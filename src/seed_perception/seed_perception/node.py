"""The perception node: camera topics in, fruit topics out."""

from dataclasses import dataclass

from geometry_msgs.msg import PoseArray
from rclpy.node import Node
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection3DArray
from visualization_msgs.msg import MarkerArray

from fruit_core.commands import names
from fruit_core.drawing import draw_fruits
from fruit_ros import topics
from fruit_ros.camera_input import CameraFrame, CameraInput
from fruit_ros.health import Health
from fruit_ros.markers import to_markers
from fruit_ros.messages import to_detections, to_image
from fruit_ros.parameters import declare, parameter
from fruit_ros.spinning import spin
from seed_perception.detector import MAX_INPUT_PIXELS, MIN_SCORE, Detector
from seed_perception.runtime import PROVIDERS


@dataclass(frozen=True)
class Settings:
    model: str = parameter("", "A model folder; empty for the shipped one")
    min_score: float = parameter(MIN_SCORE, "The least score that is published", within=(0, 1))
    categories: str = parameter("", "Those to publish, separated by commas; empty for all")
    provider: str = parameter("auto", "Where the network runs", choices=PROVIDERS)
    input_pixels: int = parameter(
        0, "The area that images are scaled down to; 0 for the model's", (0, MAX_INPUT_PIXELS)
    )
    threads: int = parameter(0, "For the network; 0 uses up to four cores", within=(0, 256))
    use_depth: bool = parameter(True, "Correct distance and size from the depth topic")


class Perception:
    def __init__(self, node: Node) -> None:
        settings = declare(node, Settings)
        self._detector = Detector(
            settings.model,
            min_score=settings.min_score,
            categories=names(settings.categories) if settings.categories else None,
            provider=settings.provider,
            input_pixels=settings.input_pixels,
            threads=settings.threads,
        )
        self._detections = node.create_publisher(Detection3DArray, topics.DETECTIONS, 10)
        self._poses = node.create_publisher(PoseArray, "fruit/poses", 10)
        self._markers = node.create_publisher(MarkerArray, "fruit/markers", 1)
        self._overlay = node.create_publisher(Image, topics.OVERLAY, 1)
        facts = {"provider": self._detector.runtime.provider, "preset": self._detector.info.preset}
        CameraInput(node, Health(node, **facts), self._publish, settings.use_depth)
        node.get_logger().info("running the {preset} detector on {provider}".format(**facts))

    def _publish(self, frame: CameraFrame) -> None:
        fruits = self._detector.detect(frame.rgb, frame.camera, frame.depth)
        message = to_detections(frame.header, fruits, [fruit.score for fruit in fruits])
        for detection, fruit in zip(message.detections, fruits, strict=True):
            for result in detection.results:
                result.pose.covariance = fruit.covariance.ravel()
        self._detections.publish(message)
        self._poses.publish(PoseArray(header=frame.header, poses=[found.bbox.center for found in message.detections]))
        if self._markers.get_subscription_count():
            self._markers.publish(to_markers(frame.header, fruits))
        if self._overlay.get_subscription_count():
            self._overlay.publish(to_image(frame.header, draw_fruits(frame.rgb, frame.camera, fruits)))


def main() -> int:
    return spin("perception", lambda node, _: Perception(node))
