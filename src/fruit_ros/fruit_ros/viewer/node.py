"""The viewer node: fruit, camera and marker topics in, a web page out. It commands nothing."""

from contextlib import ExitStack
from dataclasses import dataclass

from fruit_interfaces.msg import FruitArray, FruitMeshArray
from rclpy.node import Node
from visualization_msgs.msg import MarkerArray

from fruit_core.arrays import Array
from fruit_core.frame_graph import MissingTransform
from fruit_ros import topics
from fruit_ros.frame_input import FrameInput
from fruit_ros.health import Health
from fruit_ros.parameters import declare, parameter
from fruit_ros.spinning import spin
from fruit_ros.subscriptions import Follower
from fruit_ros.viewer.camera_layer import CameraLayer
from fruit_ros.viewer.fruit_layers import FruitLayers
from fruit_ros.viewer.marker_layers import MarkerLayers
from fruit_ros.viewer.stage import Stage

_FOLLOW_PERIOD, _MARKER_QUEUE = 0.5, 20


@dataclass(frozen=True)
class Settings:
    viewer_host: str = parameter("127.0.0.1", "The address to serve on; anyone who can reach it sees the view")
    viewer_port: int = parameter(8080, "The next free port is taken if this one is in use; 0 for any", (0, 64000))
    fixed_frame: str = parameter("", "The TF frame that stays still; empty for that of the tracks")
    rate: float = parameter(10.0, "Redraws a second", within=(0.1, 60))


class Viewer:
    def __init__(self, node: Node, stack: ExitStack) -> None:
        self._node, self._settings = node, declare(node, Settings)
        self.stage = Stage(self._settings.viewer_host or Settings.viewer_host, self._settings.viewer_port)
        stack.callback(self.stage.server.stop)
        self._health = Health(node, url=self.stage.url)
        self._frames = FrameInput(node, self._health)
        self._frames.follow_moving_frames()
        self._fruit = FruitLayers(self.stage, self._health.problem)
        self._camera = CameraLayer(node, self.stage, self._health.problem)
        self._markers: dict[str, MarkerLayers] = {}
        self._followers = [
            Follower(node, FruitArray, topics.TRACKS, self._fruit.take_tracks),
            Follower(node, FruitMeshArray, topics.MESHES, self._fruit.take_meshes),
        ]
        node.create_timer(_FOLLOW_PERIOD, self._follow)
        node.create_timer(1 / self._settings.rate, lambda: self.draw() if self.stage.watched else None)
        node.get_logger().info(f"the view is at {self.stage.url}")

    def draw(self) -> None:
        self._fruit.draw()
        self._camera.draw()
        for layers in self._markers.values():
            layers.draw()
        self._frames.read()
        self.stage.place(self._fixed_frame(), self._locate)
        self.stage.aim(fruit=bool(self._fruit.tracks.fruits))

    def _fixed_frame(self) -> str:
        # A camera may move, so it is the last resort.
        frames = sorted((anchor.frame for anchor in self.stage.anchors.values()), key=lambda name: "optical" in name)
        return next(filter(None, [self._settings.fixed_frame, self._fruit.tracks.header.frame_id, *frames]), "")

    def _locate(self, frame: str) -> Array | None:
        try:
            return self._frames.graph.require(self._fixed_frame(), frame)
        except MissingTransform as error:
            self._health.problem(topics.TF, f"{error}, so what is in it is hidden")
            return None

    def _follow(self) -> None:
        namespace = self._node.get_namespace().rstrip("/") + "/"
        for name, types in self._node.get_topic_names_and_types():
            topic = name.removeprefix(namespace)
            # Perception's own markers repeat the tracks, and cost it time while anyone subscribes.
            wanted = name.startswith(namespace) and "fruit" not in topic.split("/")[:-1]
            if wanted and types == ["visualization_msgs/msg/MarkerArray"] and topic not in self._markers:
                self._add_markers(topic)
        for follower in self._followers:
            follower.follow()
        self._camera.follow(images=self.stage.watched)

    def _add_markers(self, topic: str) -> None:
        layers = self._markers[topic] = MarkerLayers(self.stage, topic, self._health.problem)
        self._followers.append(
            Follower(self._node, MarkerArray, topic, lambda message: layers.update(message.markers), _MARKER_QUEUE)
        )


def main() -> int:
    return spin("viewer", Viewer)
