"""The perception node: camera topics in, fruit topics out."""

from dataclasses import dataclass

from geometry_msgs.msg import PoseArray
from rclpy.node import Node
from sensor_msgs.msg import Image
from std_srvs.srv import Trigger
from vision_msgs.msg import Detection3DArray
from visualization_msgs.msg import MarkerArray

from fruit_core.arrays import Array
from fruit_core.commands import names
from fruit_core.drawing import draw_fruits
from fruit_core.message_fields import seconds
from fruit_ros import topics
from fruit_ros.camera_input import CameraFrame, CameraInput
from fruit_ros.frame_input import FrameInput
from fruit_ros.health import Health
from fruit_ros.markers import to_markers
from fruit_ros.messages import to_detections, to_image
from fruit_ros.parameters import declare, parameter
from fruit_ros.pose_queue import PoseQueue
from fruit_ros.spinning import spin
from fruit_ros.track_output import TrackOutput
from seed_perception.detector import MAX_INPUT_PIXELS, MIN_SCORE, Detection, Detector
from seed_perception.runtime import PRECISIONS, PROVIDERS
from seed_perception.tracking.tracker import CALIBRATION_DOUBT, Tracker


@dataclass(frozen=True)
class Settings:
    model: str = parameter("", "A model folder; empty for the shipped one")
    min_score: float = parameter(MIN_SCORE, "The least score that is published", within=(0, 1))
    categories: str = parameter("", "Those to publish, separated by commas; empty for all")
    provider: str = parameter("auto", "Where the network runs", choices=PROVIDERS)
    precision: str = parameter("auto", "auto uses 8-bit networks on a CPU", choices=PRECISIONS)
    input_pixels: int = parameter(
        0, "The area that images are scaled down to; 0 for the model's", (0, MAX_INPUT_PIXELS)
    )
    threads: int = parameter(0, "For the network; 0 uses up to four cores", within=(0, 256))
    use_depth: bool = parameter(True, "Correct distance and size from the depth topic")
    fixed_frame: str = parameter("world", "The TF frame in which fruit stays still; empty turns tracking off")
    calibration_error: float = parameter(
        CALIBRATION_DOUBT, "The standard deviation of the camera's position in TF, in metres", within=(0, 1)
    )
    tentative_tracks: bool = parameter(False, "List tracks that have had more misses than hits too")
    mesh_rate: float = parameter(2.0, "Mesh messages a second, at most", within=(0.01, 100))


class Tracking:
    def __init__(self, node: Node, health: Health, frames: FrameInput, detector: Detector, settings: Settings) -> None:
        fixed_frame = settings.fixed_frame.removeprefix("/")
        self._tracker = Tracker(
            detector, calibration_doubt=settings.calibration_error, tentative=settings.tentative_tracks
        )
        self._queue = PoseQueue(node, health, frames, fixed_frame)
        self._output = TrackOutput(node, fixed_frame, settings.mesh_rate, self._tracker.mesh)
        node.create_service(Trigger, topics.CLEAR_TRACKS, self._clear)

    def add(self, frame: CameraFrame, fruits: list[Detection]) -> None:
        # Named one by one, so that the image's pixels don't wait in the queue too.
        header, camera, depth = frame.header, frame.camera, frame.depth

        def update(T_fixed_camera: Array) -> None:
            tracks = self._tracker.update(fruits, camera, T_fixed_camera, seconds(header.stamp), depth)
            self._output.publish(tracks, header)

        self._queue.add(header, update)

    def _clear(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        response.success, response.message = True, f"forgot {len(self._tracker.tracks)} fruit"
        self._queue.clear()
        self._tracker.clear()
        self._output.publish([])
        return response


class Perception:
    def __init__(self, node: Node) -> None:
        settings = declare(node, Settings)
        self._detector = Detector(
            settings.model,
            min_score=settings.min_score,
            categories=names(settings.categories) if settings.categories else None,
            provider=settings.provider,
            precision=settings.precision,
            input_pixels=settings.input_pixels,
            threads=settings.threads,
        )
        self._detections = node.create_publisher(Detection3DArray, topics.DETECTIONS, 10)
        self._poses = node.create_publisher(PoseArray, "fruit/poses", 10)
        self._markers = node.create_publisher(MarkerArray, "fruit/markers", 1)
        self._overlay = node.create_publisher(Image, topics.OVERLAY, 1)
        runtime = self._detector.runtime
        facts = {"provider": runtime.provider, "precision": runtime.precision, "preset": self._detector.info.preset}
        health = Health(node, **facts)
        frames = FrameInput(node, health)
        self._tracking = Tracking(node, health, frames, self._detector, settings) if settings.fixed_frame else None
        CameraInput(node, health, frames, self._publish, settings.use_depth)
        node.get_logger().info("running the {preset} detector on {provider}".format(**facts))

    def _publish(self, frame: CameraFrame) -> None:
        fruits = self._detector.detect(frame.rgb, frame.camera, frame.depth)
        message = to_detections(frame.header, fruits, [fruit.score for fruit in fruits])
        for detection, fruit in zip(message.detections, fruits, strict=True):
            for result in detection.results:
                result.pose.covariance = fruit.covariance.ravel()
        self._detections.publish(message)
        self._poses.publish(PoseArray(header=frame.header, poses=[found.bbox.center for found in message.detections]))
        if self._tracking:
            self._tracking.add(frame, fruits)
        if self._markers.get_subscription_count():
            self._markers.publish(to_markers(frame.header, fruits))
        if self._overlay.get_subscription_count():
            self._overlay.publish(to_image(frame.header, draw_fruits(frame.rgb, frame.camera, fruits)))


def main() -> int:
    return spin("perception", lambda node, _: Perception(node))
