"""Tracks and meshes from a live node, whose camera rides on a wrist that only TF tells it about."""

import time
import uuid

import numpy as np
import pytest
import trimesh
from fruit_interfaces.msg import FruitArray, FruitMeshArray
from rclpy.qos import DurabilityPolicy, QoSProfile
from scipy.spatial.transform import Rotation
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import MarkerArray

from fruit_core.images import read_rgb
from fruit_core.transforms import rigid
from fruit_ros import topics
from fruit_ros.messages import seconds, to_camera_info, to_image, to_matrix, to_transform
from live import depth_from_beside, fullest, header_at, median_miss, perception

LATCHED = QoSProfile(depth=20, durability=DurabilityPolicy.TRANSIENT_LOCAL)
T_WRIST_CAMERA = rigid(Rotation.from_euler("zyx", [90, -35, 180], degrees=True).as_matrix(), [0.06, -0.02, 0.11])
CALIBRATION_ERROR = 0.004


class Rig:
    """Its wrist sweeps and turns through the pose of `frame` at each image's stamp."""

    def __init__(self, probe, frame):
        self.probe, self.frame, self.rgb, self.now = probe, frame, read_rgb(frame.image), 1.8e9
        self.depth, self.depth_camera, T_colour_depth = depth_from_beside(frame)
        self.tracks = probe.listen(FruitArray, topics.TRACKS)
        self.tf = probe.node.create_publisher(TFMessage, topics.TF, 2000)
        links = [("wrist", "wrist_colour", T_WRIST_CAMERA), ("wrist_colour", "wrist_depth", T_colour_depth)]
        static = TFMessage(transforms=[to_transform(header_at(0, parent), child, T) for parent, child, T in links])
        probe.node.create_publisher(TFMessage, topics.TF_STATIC, LATCHED).publish(static)
        self.clearing = probe.node.create_client(Trigger, topics.CLEAR_TRACKS)
        probe.until(lambda: self.tracks, lambda: (self.shoot(), self.move(-0.02, 0.03)))

    def move(self, *offsets):
        for offset in offsets:
            T_world_wrist = self.frame.T_world_camera @ np.linalg.inv(T_WRIST_CAMERA)
            T_world_wrist[:3, :3] @= Rotation.from_rotvec([4 * offset, 0, 0]).as_matrix()
            T_world_wrist[0, 3] += offset
            link = to_transform(header_at(self.now + offset, "cell"), "wrist", T_world_wrist)
            self.tf.publish(TFMessage(transforms=[link]))

    def shoot(self, frame_id="wrist_colour"):
        self.now += 0.1
        header = header_at(self.now, "wrist_depth")
        self.probe.publish(topics.DEPTH_INFO, to_camera_info(header, self.depth_camera))
        self.probe.publish(topics.DEPTH, to_image(header, self.depth))
        self.probe.send(to_image(header_at(self.now, frame_id), self.rgb), self.frame.camera)

    def answer(self, messages):
        def is_current():
            return messages and abs(seconds(messages[-1].header.stamp) - self.now) < 1e-3 and messages[-1]

        deadline = time.monotonic() + 20
        while not is_current():
            assert time.monotonic() < deadline, self.probe.status().message
            self.probe.spin(0.01)
        return messages[-1]

    def track(self, times=3):
        for _ in range(times):
            self.shoot()
            self.move(-0.02, 0.03)
            message = self.answer(self.tracks)
        return message

    def clear(self):
        assert self.clearing.wait_for_service(20)
        call = self.clearing.call_async(Trigger.Request())
        return self.probe.until(call.result)


@pytest.fixture(scope="module")
def rig(tmp_path_factory, frames):
    log = tmp_path_factory.mktemp("tracks") / "log"
    with perception(log, fixed_frame="cell", calibration_error=CALIBRATION_ERROR, threads=1) as probe:
        yield Rig(probe, fullest(frames))


def positions(message):
    return np.array([to_matrix(fruit.pose.pose)[:3, 3] for fruit in message.fruits])


def ids(message):
    return [fruit.id for fruit in message.fruits]


def test_a_rotated_wrist_camera_with_depth_in_another_frame_lands_on_the_known_world_points(rig):
    rig.clear()
    first, message = rig.track(), rig.track()
    assert message.header.frame_id == "cell"
    assert median_miss(positions(message), rig.frame) < 0.005
    assert set(ids(first)) <= set(ids(message))
    assert len(set(ids(message))) == len(message.fruits) <= 1.5 * len(rig.frame.fruits)
    for fruit in message.fruits:
        pose, stem = to_matrix(fruit.pose.pose), fruit.stem_point
        assert (np.linalg.inv(pose) @ (stem.x, stem.y, stem.z, 1))[2] == pytest.approx(fruit.size.z / 2, rel=0.4)
        assert np.linalg.eigvalsh(fruit.pose.covariance.reshape(6, 6)[:3, :3]).min() > 0.99 * CALIBRATION_ERROR**2
        assert len(fruit.lattice) >= 24


def test_tracks_wait_for_late_tf_behind_a_flood_and_detections_do_not(rig):
    before = rig.track(1)
    rig.shoot()
    rig.move(-0.05)
    assert rig.answer(rig.probe.heard[topics.DETECTIONS]).detections
    rig.probe.spin(0.1)
    assert rig.tracks[-1] is before
    rig.move(*np.linspace(-0.049, -0.02, 200), 0.03)
    assert median_miss(positions(rig.answer(rig.tracks)), rig.frame) < 0.005


@pytest.mark.parametrize(
    ("frame_id", "words"), [("wrist_colour", ["'wrist' to 'cell' ends"]), ("loose", ["no transform", "fixed_frame"])]
)
def test_stale_or_absent_tf_is_named_and_never_used(rig, frame_id, words):
    before = rig.track(1)
    rig.probe.complaint(topics.TF, *words, prompt=lambda: rig.shoot(frame_id))
    assert rig.answer(rig.probe.heard[topics.DETECTIONS]).detections
    assert rig.tracks[-1] is before


def test_a_looping_bag_resets_the_tracks_and_they_go_on(rig):
    before = rig.track()
    rig.now -= 60
    after = rig.track()
    assert set(ids(before)).isdisjoint(ids(after))
    assert median_miss(positions(after), rig.frame) < 0.005


def test_meshes_reach_each_late_subscriber_once_and_never_outlive_their_tracks(rig):
    probe, fruits = rig.probe, {fruit.id: fruit for fruit in rig.track().fruits}
    heard, subscriptions = ([], []), []
    for messages, qos in zip(heard, (LATCHED, 5), strict=True):
        subscriptions.append(probe.node.create_subscription(FruitMeshArray, topics.MESHES, messages.append, qos))
        assert [entry.id for entry in probe.until(lambda messages=messages: messages)[-1].meshes] == list(fruits)
    for entry in heard[0][0].meshes:
        vertices = [(point.x, point.y, point.z) for point in entry.mesh.vertices]
        surface = trimesh.Trimesh(vertices, [face.vertex_indices for face in entry.mesh.triangles], process=False)
        size = fruits[entry.id].size
        assert surface.is_volume
        np.testing.assert_allclose(surface.bounds, np.outer([-0.5, 0.5], [size.x, size.y, size.z]), atol=0.002)
    probe.spin(1.1)
    assert len(heard[1]) == 1

    for subscription in subscriptions:
        probe.node.destroy_subscription(subscription)
    assert rig.clear().message == f"forgot {len(fruits)} fruit"
    probe.spin(1.1)
    assert not rig.tracks[-1].fruits
    later = probe.listen(FruitMeshArray, topics.MESHES, LATCHED)
    assert not probe.until(lambda: later)[0].meshes


def test_markers_show_each_track_and_its_mesh(rig):
    marks, meshes = (rig.probe.listen(MarkerArray, topic) for topic in (topics.TRACK_MARKERS, topics.MESH_MARKERS))
    rig.probe.until(lambda: marks, lambda: rig.track(1))
    message = rig.track()
    poses = [fruit.pose.pose for fruit in message.fruits]
    rig.probe.until(lambda: meshes and [marker.pose for marker in meshes[-1].markers[1:]] == poses)
    assert [int(marker.text) for marker in marks[-1].markers if marker.ns == "id"] == ids(message)
    assert len(meshes[-1].markers[1].points) % 3 == 0


def test_a_still_camera_needs_no_tf(tmp_path, frames):
    frame, name = fullest(frames), f"eye_{uuid.uuid4().hex[:8]}"
    with perception(tmp_path / "log", fixed_frame=name, use_depth=False, threads=1) as probe:
        tracks, rgb = probe.listen(FruitArray, topics.TRACKS), read_rgb(frame.image)
        probe.until(
            lambda: tracks and tracks[-1].fruits, lambda: probe.send(to_image(probe.header(name), rgb), frame.camera)
        )
    assert tracks[-1].header.frame_id == name
