"""The planner's inputs: tracks, meshes, depth and TF. The executor takes them in, and the harvest's thread waits."""

import time
from collections.abc import Callable
from threading import Event

import numpy as np
from fruit_interfaces.msg import Fruit as FruitMessage
from fruit_interfaces.msg import FruitArray, FruitMesh, FruitMeshArray
from rclpy.node import Node
from sensor_msgs.msg import Image
from std_msgs.msg import Bool

from franka_arm.kinematics import LINK_NAMES
from fruit_core.arrays import Array
from fruit_core.buffers import decode_depth
from fruit_core.depth import DepthImage
from fruit_core.errors import InputError, blame
from fruit_core.meshes import Mesh
from fruit_core.message_fields import seconds
from fruit_ros import topics
from fruit_ros.frame_input import FrameInput
from fruit_ros.health import Health
from fruit_ros.info_input import InfoInput
from fruit_ros.latched import LATCHED
from fruit_ros.messages import to_matrix
from fruit_ros.subscriptions import Follower
from harvest_planner.fruits import Fruit, skin_of
from harvest_planner.ports import Sight, Stopped

BASE = LINK_NAMES[0]
_PERIOD, _FIRST_REMINDER = 0.1, 10.0
_STAMP_DOUBT = 0.2
"""A real camera's stamp may be that of the frame's arrival, and a frame takes time to expose."""
_MOST_FRUIT = 2000


class Senses:
    def __init__(self, node: Node, use_depth: bool) -> None:
        self._node, self._use_depth = node, use_depth
        health = Health(node)
        self._frames, self._info = FrameInput(node, health), InfoInput(node, health, topics.DEPTH_INFO)
        self._depth_input = Follower(node, Image, topics.DEPTH, lambda message: self._keep("_depth", message))
        self._tracks: FruitArray | None = None
        self._meshes, self._depth = FruitMeshArray(), Image()
        self._skins: dict[tuple[int, int], Array] = {}
        self._said_simulated: list[bool] = []
        self._wanted: tuple[float, bool] | None = None
        self._sight, self._lacking, self._arrived = Sight([], None, np.eye(4)), "", Event()
        node.create_subscription(FruitArray, topics.TRACKS, lambda message: self._keep("_tracks", message), 1)
        node.create_subscription(FruitMeshArray, topics.MESHES, lambda message: self._keep("_meshes", message), 1)
        node.create_subscription(Bool, topics.SIMULATED, self._hear_simulated, LATCHED)
        if use_depth:
            self._frames.follow_moving_frames()
        node.create_timer(_PERIOD, self._watch)

    @property
    def simulated(self) -> bool:
        """Whether the camera is, and so takes a frame only when asked. One that has not yet said counts as such."""
        return any(self._said_simulated) or (not self._said_simulated and self._is_offered(topics.SIMULATED))

    @property
    def replayed(self) -> bool:
        """A bag's old stamps stop a harvest anyway. This catches one that is played with new ones."""
        names = (self._node.resolve_topic_name(topic) for topic in (topics.TRACKS, topics.DEPTH, topics.COLOUR))
        sources = [info.node_name for name in names for info in self._node.get_publishers_info_by_topic(name)]
        return bool(self._node.get_parameter("use_sim_time").value) or any("rosbag" in name for name in sources)

    @property
    def connected(self) -> bool:
        return self._is_offered(topics.TRACKS) and (not self._use_depth or self._is_offered(topics.DEPTH))

    def staleness(self, limit: float) -> str:
        """Why the tracks can't be trusted now, if they can't."""
        if not self._is_offered(topics.TRACKS):
            return f"nothing publishes {topics.TRACKS}"
        if self._tracks and not self.simulated and (age := time.time() - seconds(self._tracks.header.stamp)) > limit:
            return f"{topics.TRACKS} is {age:.1f} s old"
        return ""

    def fresh(self, whole: bool, limit: float, prompt: Callable[[], None], check: Callable[[], None]) -> Sight:
        """Wait `limit` seconds for tracks from a new frame and, if `whole`, for their meshes and its depth."""
        doubt = 0 if self.simulated else _STAMP_DOUBT
        self._arrived.clear()
        self._lacking, self._wanted = f"nothing new on {topics.TRACKS}", (time.time() + doubt, whole)
        started, reminder = time.monotonic(), 0.0
        try:
            while not self._arrived.is_set():
                check()
                if (waited := time.monotonic() - started) > limit + doubt:
                    raise Stopped(f"perception is stale: {self._lacking} (waited {limit:g} s)")
                if waited >= reminder:
                    prompt()
                    reminder = 2 * reminder + _FIRST_REMINDER
                self._arrived.wait(_PERIOD)
        finally:
            self._wanted = None
        return self._sight

    def _hear_simulated(self, said: Bool) -> None:
        self._said_simulated.append(said.data)

    def _keep(self, name: str, message: object) -> None:
        setattr(self, name, message)
        self._serve()

    def _watch(self) -> None:
        if self._use_depth:
            self._info.follow()
            self._depth_input.follow()
        self._serve()

    def _serve(self) -> None:
        if not (wanted := self._wanted) or not self._tracks or seconds(self._tracks.header.stamp) < wanted[0]:
            return
        try:
            if seconds(self._tracks.header.stamp) > time.time() + _STAMP_DOUBT:
                raise InputError(f"{topics.TRACKS} is stamped in the future; stamps must be wall time")
            if wanted[1]:
                self._sight = Sight(self._fruits(self._tracks, wanted[0]), *self._placed_depth(wanted[0]))
        except InputError as error:
            self._lacking = str(error)
        else:
            self._wanted = None
            self._arrived.set()

    def _placed_depth(self, after: float) -> tuple[DepthImage | None, Array]:
        if not self._use_depth:
            return None, np.eye(4)
        if (stamp := seconds(self._depth.header.stamp)) < after:
            raise InputError(f"nothing new on {topics.DEPTH}")
        self._frames.read()
        # The arm has been at rest since `after`, so any moment since then will do, and TF may lag the newest.
        graph, frame = self._frames.graph, self._depth.header.frame_id
        T_base_camera = graph.lookup(BASE, frame, stamp)
        T_base_camera = graph.require(BASE, frame, after) if T_base_camera is None else T_base_camera
        if not (camera := self._info.camera_for(metres := decode_depth(self._depth))):
            raise InputError(f"no usable {topics.DEPTH_INFO}")
        return DepthImage(metres, camera), T_base_camera

    def _fruits(self, tracks: FruitArray, after: float) -> list[Fruit]:
        if tracks.header.frame_id != BASE:
            raise InputError(
                f"{topics.TRACKS} is in {tracks.header.frame_id!r}; set perception's fixed_frame to {BASE}"
            )
        if len(tracks.fruits) > _MOST_FRUIT:
            raise InputError(f"{topics.TRACKS} has over {_MOST_FRUIT} fruit")
        meshes = {mesh.id: mesh for mesh in self._meshes.meshes}
        current = all(
            each.id in meshes and meshes[each.id].shape_revision == each.shape_revision for each in tracks.fruits
        )
        if not current and seconds(self._meshes.header.stamp) < after:
            raise InputError(f"{topics.MESHES} lags {topics.TRACKS}")
        keyed = {(mesh.id, mesh.shape_revision): mesh for mesh in meshes.values()}
        self._skins = {key: self._skins[key] if key in self._skins else _skin(mesh) for key, mesh in keyed.items()}
        skins = {number: skin for (number, _), skin in self._skins.items()}
        return [_fruit(each, skins[each.id]) for each in tracks.fruits if each.id in skins]

    def _is_offered(self, topic: str) -> bool:
        return bool(self._node.count_publishers(self._node.resolve_topic_name(topic)))


def _skin(message: FruitMesh) -> Array:
    vertices = np.array([(point.x, point.y, point.z) for point in message.mesh.vertices])
    faces = np.array([triangle.vertex_indices for triangle in message.mesh.triangles], int)
    with blame(f"{topics.MESHES}, fruit {message.id}"):
        if not len(faces) or not np.isfinite(vertices).all():
            raise InputError("the mesh is empty or not finite")
        return skin_of(Mesh(vertices, faces, vertices[:, :2]))


def _fruit(message: FruitMessage, skin: Array) -> Fruit:
    size, stem = (np.array([each.x, each.y, each.z]) for each in (message.size, message.stem_point))
    covariance = np.reshape(message.pose.covariance, (6, 6))
    with blame(f"{topics.TRACKS}, fruit {message.id}"):
        if not np.isfinite([*size, *stem, *covariance.ravel(), message.ripeness]).all() or size.min() <= 0:
            raise InputError("its size, stem point, covariance and ripeness must be finite, and its size positive")
        pose = to_matrix(message.pose.pose)
        return Fruit(message.id, message.category, message.ripeness, pose, size, covariance, stem, skin)
