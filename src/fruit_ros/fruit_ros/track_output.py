"""The topics that carry tracks: their poses, their meshes, and RViz markers of both."""

from collections.abc import Callable, Sequence

from fruit_interfaces.msg import FruitArray, FruitMesh, FruitMeshArray
from rclpy.node import Node
from std_msgs.msg import Header
from visualization_msgs.msg import MarkerArray

from fruit_core.meshes import Mesh
from fruit_ros import topics
from fruit_ros.latched import OnChange
from fruit_ros.markers import to_mesh_markers, to_track_markers
from fruit_ros.track_messages import Track, to_fruit_array, to_fruit_mesh


class TrackOutput:
    def __init__(self, node: Node, fixed_frame: str, mesh_rate: float, mesh_of: Callable[[Track], Mesh]) -> None:
        self._header, self._mesh_of = Header(frame_id=fixed_frame), mesh_of
        self._tracks: Sequence[Track] = []
        self._made: dict[tuple[int, int], FruitMesh] = {}
        self._poses = node.create_publisher(FruitArray, topics.TRACKS, 10)
        self._markers = node.create_publisher(MarkerArray, topics.TRACK_MARKERS, 1)
        self._meshes = OnChange(node, FruitMeshArray, topics.MESHES)
        self._mesh_markers = OnChange(node, MarkerArray, topics.MESH_MARKERS)
        self._mesh_timer = node.create_timer(1 / mesh_rate, self._offer_meshes)

    def publish(self, tracks: Sequence[Track], image: Header | None = None) -> None:
        """With the stamp of the `image` they were updated from, or else the stamp they had."""
        if image:
            self._header = Header(stamp=image.stamp, frame_id=self._header.frame_id)
        self._tracks = list(tracks)
        self._poses.publish(to_fruit_array(self._header, tracks))
        if self._markers.get_subscription_count():
            self._markers.publish(to_track_markers(self._header, tracks))

    def _offer_meshes(self) -> None:
        shapes = [(track.id, track.shape_revision) for track in self._tracks]
        places = [track.T_world_fruit.tobytes() for track in self._tracks]
        self._meshes.offer(shapes, lambda: FruitMeshArray(header=self._header, meshes=self._current_meshes()))
        self._mesh_markers.offer(
            (shapes, places), lambda: to_mesh_markers(self._header, self._tracks, self._current_meshes())
        )
        # A full period from now: a late call must not bring the next one nearer.
        self._mesh_timer.reset()

    def _current_meshes(self) -> list[FruitMesh]:
        self._made = {
            (key := (track.id, track.shape_revision)): self._made.get(key) or to_fruit_mesh(track, self._mesh_of(track))
            for track in self._tracks
        }
        return list(self._made.values())
