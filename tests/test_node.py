import array
import io
import subprocess
import time

import numpy as np
import psutil
import pytest
from geometry_msgs.msg import PoseArray
from PIL import Image as Picture
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection3DArray
from visualization_msgs.msg import MarkerArray

from fruit_core.camera import Camera
from fruit_core.images import read_rgb, resize
from fruit_core.message_fields import seconds
from fruit_core.metrics import axis_error
from fruit_core.transforms import unit
from fruit_ros import topics
from fruit_ros.graphs import read_graph
from fruit_ros.messages import to_camera_info, to_image, to_matrix, to_transform
from live import depth_from_beside, fullest, header_at, perception

CAMERA = Camera.centred(800, 600, 700)


@pytest.fixture(scope="module")
def shared_probe(tmp_path_factory):
    with perception(tmp_path_factory.mktemp("node") / "log") as probe:
        yield probe


@pytest.fixture
def probe(shared_probe):
    shared_probe.qos = 5
    yield shared_probe
    shared_probe.unplug()


def raw(pixels, encoding="rgb8"):
    image = to_image(Header(), pixels)
    image.encoding = encoding
    return image


def compressed(rgb, format):
    Picture.fromarray(rgb).save(buffer := io.BytesIO(), "JPEG", quality=100, subsampling=0)
    return CompressedImage(format=format, data=array.array("B", buffer.getvalue()))


def poses(message):
    return np.array([to_matrix(found.bbox.center) for found in message.detections])


def against_truth(message, frame):
    """For each well-seen fruit that has a detection in its direction: that detection, its pose and the label."""
    found, truths = poses(message), [fruit for fruit in frame.fruits if fruit.headline]
    for truth in truths:
        position = truth.T_camera_fruit[:3, 3]
        misses = np.linalg.norm(unit(found[:, :3, 3]) * np.linalg.norm(position) - position, axis=1)
        if misses.min() < 0.008:
            yield message.detections[misses.argmin()], found[misses.argmin()], truth


def test_poses_over_dds_match_the_truth(probe, frames):
    rows = []
    for frame in frames:
        for detection, pose, truth in against_truth(probe.detect(raw(read_rgb(frame.image)), frame.camera), frame):
            category, ripe = (result.hypothesis for result in detection.results)
            assert (category.class_id, ripe.class_id) == ("strawberry", "ripe")
            size = detection.bbox.size
            scale = pose[2, 3] / truth.T_camera_fruit[2, 3]
            size_scale = np.cbrt(size.x * size.y * size.z / truth.size.prod())
            rows.append(
                (
                    abs(scale - 1),
                    abs(scale / size_scale - 1),
                    axis_error(pose, truth.T_camera_fruit),
                    (ripe.score >= 0.5) == truth.ripe,
                )
            )
    distance, distance_given_size, axis, ripeness_right = np.transpose(rows)
    assert len(rows) > 0.85 * sum(fruit.headline for frame in frames for fruit in frame.fruits)
    assert np.median(distance) < 0.2
    assert np.median(distance_given_size) < 0.06
    assert np.median(axis) < np.radians(20)
    assert ripeness_right.mean() > 0.9


def test_every_output_carries_the_images_header(probe, sample):
    kinds = {"fruit/poses": PoseArray, "fruit/markers": MarkerArray, topics.OVERLAY: Image}
    heard = [probe.listen(kind, topic) for topic, kind in kinds.items()]
    image = raw(sample)
    answer = probe.detect(image, CAMERA)
    probe.until(lambda: all(heard) and probe.status(), lambda: probe.send(image, CAMERA))
    pose_array, markers, overlay = (messages[-1] for messages in heard)
    assert (
        pose_array.header == overlay.header == markers.markers[1].header == answer.detections[0].header == image.header
    )
    assert pose_array.poses == [found.bbox.center for found in answer.detections]
    assert len(markers.markers) == 1 + 2 * len(pose_array.poses)
    assert (overlay.width, overlay.height) == (800, 600)
    assert answer.detections[0].results[0].pose.covariance[14] > 0
    assert {value.key: value.value for value in probe.status().values}["provider"].endswith("ExecutionProvider")
    assert psutil.Process(probe.process.pid).memory_info().rss < 400e6
    assert not any("torch" in mapped.path for mapped in psutil.Process(probe.process.pid).memory_maps())


def test_best_effort_and_then_reliable_publishers(probe, sample):
    # It fits Fast DDS's default buffer. On a busy machine, best effort loses nearly every larger image.
    image = raw(resize(sample, 400, 300))
    for probe.qos in (qos_profile_sensor_data, 5, qos_profile_sensor_data):
        assert probe.detect(image, CAMERA).detections
        probe.unplug()


def test_every_encoding_gives_the_same_poses_and_ripeness(probe, sample):
    expected = probe.detect(raw(sample), CAMERA)
    rgba = np.dstack([sample, np.full((600, 800), 255, np.uint8)])
    padded = raw(np.pad(sample, ((0, 0), (0, 7), (0, 0))))
    padded.width = 800
    for image in (raw(sample[..., ::-1], "bgr8"), raw(rgba, "rgba8"), raw(rgba[..., [2, 1, 0, 3]], "bgra8"), padded):
        np.testing.assert_allclose(poses(probe.detect(image, CAMERA)), poses(expected), atol=1e-6)
    # JPEG changes the pixels a little, so the raw image to match is the decoded one.
    expected = probe.detect(raw(np.array(Picture.open(io.BytesIO(compressed(sample, "jpeg").data)))), CAMERA)
    probe.unplug()
    for format in ("jpeg", "rgb8; jpeg compressed bgr8"):
        answer = probe.detect(compressed(sample, format), CAMERA)
        np.testing.assert_allclose(poses(answer), poses(expected), atol=1e-6)
        assert [found.results[1].hypothesis for found in answer.detections] == [
            found.results[1].hypothesis for found in expected.detections
        ]


def test_bad_frames_are_dropped_by_name_and_the_node_goes_on(probe, sample):
    truncated, corrupt = raw(sample), compressed(sample, "jpeg")
    truncated.data, corrupt.data = truncated.data[:1000], corrupt.data[:1000]
    no_k = to_camera_info(Header(), CAMERA)
    no_k.k = np.zeros(9)
    for image, camera, words in [
        (truncated, CAMERA, (topics.COLOUR, "truncated")),
        (raw(sample), no_k, (topics.COLOUR_INFO, "K")),
        (raw(sample), Camera.centred(1280, 720, 700), (topics.COLOUR_INFO, "aspect")),
        (corrupt, CAMERA, (topics.COMPRESSED, "corrupt")),
    ]:
        probe.unplug()
        probe.complaint(*words, prompt=lambda image=image, camera=camera: probe.send(image, camera))
        probe.heard[topics.DETECTIONS].clear()
        probe.send(image, camera)
        probe.spin(0.3)
        assert not probe.heard[topics.DETECTIONS]
    assert probe.detect(raw(sample), CAMERA).detections


def test_a_smaller_image_rescales_its_camera_info(probe, sample):
    small = raw(resize(sample, 400, 300))
    np.testing.assert_allclose(poses(probe.detect(small, CAMERA)), poses(probe.detect(small, CAMERA.resized(400, 300))))


def test_stamps_may_jump_back(probe, sample):
    image = raw(sample)
    probe.detect(image, CAMERA)
    image.header.stamp.sec -= 3600
    answers = probe.heard[topics.DETECTIONS]
    assert probe.until(
        lambda: answers[-1].header == image.header and answers[-1].detections, lambda: probe.send(image, CAMERA)
    )


def test_depth_from_another_frame_is_registered_and_late_depth_is_named(probe, frames):
    frame = fullest(frames)
    millimetres, depth_camera, T_colour_depth = depth_from_beside(frame)
    image, answers = raw(read_rgb(frame.image)), probe.heard[topics.DETECTIONS]

    def send(lateness=0.0):
        image.header = probe.header()
        header = header_at(seconds(image.header.stamp) - lateness, "depth")
        probe.publish(topics.DEPTH_INFO, to_camera_info(header, depth_camera))
        probe.send(image, frame.camera)
        probe.publish(topics.DEPTH, to_image(header, millimetres))
        probe.spin(0.2)

    def ranged():
        return [d for d in answers[-1].detections if d.results[0].pose.covariance[14] < 0.006**2]

    probe.complaint(topics.DEPTH, "no transform", prompt=send)
    assert answers[-1].detections
    assert not ranged()

    static = probe.node.create_publisher(
        TFMessage, "/tf_static", QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    )
    static.publish(TFMessage(transforms=[to_transform(probe.header(), "depth", T_colour_depth)]))
    probe.until(ranged, send)
    errors = [
        np.linalg.norm(pose[:3, 3] - truth.T_camera_fruit[:3, 3])
        for detection, pose, truth in against_truth(answers[-1], frame)
        if detection in ranged()
    ]
    assert len(errors) >= 5
    assert np.median(errors) < 0.005

    probe.complaint(topics.DEPTH, "ms off", prompt=lambda: send(lateness=0.2))
    assert answers[-1].detections
    assert not ranged()


def test_absent_topics_and_misspelt_parameters_are_named_under_any_name(tmp_path, sample, detector):
    with perception(tmp_path / "log", "-r", "__node:=left_eye", min_score=0.7, min_scoer=0.1) as probe:
        assert probe.complaint(f"{probe.namespace}/{topics.COLOUR}: no images").name.endswith("/left_eye")
        probe.complaint(topics.COLOUR_INFO, prompt=lambda: probe.send(raw(sample), None))
        assert not probe.heard[topics.DETECTIONS]
        found = probe.detect(raw(sample), CAMERA).detections
        assert len(found) == sum(fruit.score >= 0.7 for fruit in detector.detect(sample, CAMERA)) > 0
    assert "min_scoer is ignored; did you mean min_score?" in (tmp_path / "log").read_text()


def test_a_slow_model_works_on_the_newest_frame(tmp_path, sample):
    # This counts frames rather than timing them: a queue would leave the node ever further behind.
    image, camera = raw(resize(sample, 1600, 1200)), CAMERA.resized(1600, 1200)
    with perception(tmp_path / "log", input_pixels=1600 * 1200, threads=1, use_depth=False) as probe:
        probe.detect(image, camera)
        probe.spin(1.5)
        answers, sent = probe.heard[topics.DETECTIONS], []
        answers.clear()
        while len(answers) < 8:
            image.header = probe.header()
            sent.append((image.header, len(answers)))
            probe.publish(topics.COLOUR, image)
            time.sleep(1 / 30)
            probe.spin(0.001)
        assert len(sent) > 2 * len(answers)
        for count, answer in enumerate(answers):
            (answers_when_sent,) = (done for header, done in sent if header == answer.header)
            assert count - answers_when_sent <= 2


@pytest.mark.parametrize(("parameters", "named"), [({"min_score": 7}, "min_score"), ({"model": "no such"}, "no such")])
def test_bad_parameters_stop_the_node_with_one_line(parameters, named):
    command = read_graph("seed_perception", "perception")[0].command(**parameters)
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert named in line


@pytest.mark.parametrize(
    ("kind", "digest"),
    [
        (TFMessage, "e369d0f05a23ae52508854b66f6aa0437f3449d652e8cbf22d5abe85d020f087"),
        (Detection3DArray, "793f5eab9595ac1c0da07873cc859db42eae51f0ee76056db8562515d830e018"),
    ],
)
def test_our_builds_of_standard_messages_are_the_same_on_the_wire(probe, kind, digest):
    probe.publish("typed", kind())
    (info,) = probe.until(lambda: probe.node.get_publishers_info_by_topic(f"{probe.namespace}/typed"))
    assert bytes(info.topic_type_hash.value).hex() == digest
