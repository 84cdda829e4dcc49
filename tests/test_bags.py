"""`detect` on ROS 2 bags, whose messages rclpy serialised."""

import array
import json
import struct
import subprocess
import sys
import tracemalloc
from pathlib import Path

import cv2
import numpy as np
import pytest
from rclpy.serialization import serialize_message
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore
from sensor_msgs.msg import CompressedImage
from tf2_msgs.msg import TFMessage

from fruit_core.bag_shots import BagShots
from fruit_core.bag_topics import BagTopics, choose_topics
from fruit_core.bags import Bag
from fruit_core.buffers import decode_compressed_depth
from fruit_core.camera import Camera
from fruit_core.images import read_rgb
from fruit_core.transforms import rigid
from fruit_ros import topics
from fruit_ros.messages import to_camera_info, to_image, to_transform
from live import depth_from_beside, fullest, header_at, median_miss
from seed_perception.cli import main

NOW = 1.8e9
TINY = np.zeros((48, 64, 3), np.uint8)


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_bag(path, entries, storage=StoragePlugin.MCAP):
    """`entries` are the time of recording, the topic and the message."""
    types, links = get_typestore(Stores.ROS2_JAZZY), {}
    with Writer(path, version=9, storage_plugin=storage) as bag:
        for time, topic, message in sorted(entries, key=lambda entry: entry[0]):
            if topic not in links:
                kind = f"{type(message).__module__.split('.')[0]}/msg/{type(message).__name__}"
                links[topic] = bag.add_connection("/" + topic.lstrip("/"), kind, typestore=types)
            bag.write(links[topic], round(time * 1e9), serialize_message(message))


def packed(header, pixels, format, prefix=b""):
    data = prefix + cv2.imencode(".png", pixels[..., ::-1] if pixels.ndim == 3 else pixels)[1].tobytes()
    return CompressedImage(header=header, format=format, data=array.array("B", data))


def link(time, parent, child, T):
    return TFMessage(transforms=[to_transform(header_at(time, parent), child, T)])


def recording(frame, compress=False, root="world", count=3):
    """A camera that passes through `frame`'s pose at each stamp. All else is recorded after its image."""
    rgb, (depth, depth_camera, T_colour_depth) = read_rgb(frame.image), depth_from_beside(frame)
    yield NOW + 0.15, topics.TF_STATIC, link(0, "colour", "depth", T_colour_depth)
    yield NOW + 0.15, topics.COLOUR_INFO, to_camera_info(header_at(NOW, "colour"), frame.camera)
    yield NOW + 0.15, topics.DEPTH_INFO, to_camera_info(header_at(NOW, "depth"), depth_camera)
    for time in NOW + 0.1 * np.arange(count):
        colour, beside = header_at(time, "colour"), header_at(time + 0.002, "depth")
        if compress:
            yield time, topics.COMPRESSED, packed(colour, rgb, "rgb8; png compressed bgr8")
            yield (
                time + 0.12,
                f"{topics.DEPTH}/compressedDepth",
                packed(beside, depth, "16UC1; compressedDepth", bytes(12)),
            )
        else:
            yield time, topics.COLOUR, to_image(colour, rgb)
            yield time + 0.12, topics.DEPTH, to_image(beside, depth)
        for offset in (-0.02, 0.03):
            moved = rigid(np.eye(3), [offset, 0, 0]) @ frame.T_world_camera
            yield time + offset + 0.2, topics.TF, link(time + offset, root, "colour", moved)


def detect(*arguments):
    assert main(["detect", *map(str, arguments), "--json", "out.json", "--overwrite"]) == 0
    return json.loads(Path("out.json").read_text())


def test_every_form_of_a_bag_gives_the_same_true_tracks(frames, capsys):
    frame = fullest(frames)
    write_bag("raw", recording(frame))
    write_bag("small", recording(frame, compress=True), StoragePlugin.SQLITE3)
    first, *others = (detect(name) for name in ("raw", "raw/raw.mcap", "small", "small/small.db3"))
    assert [entry["stamp"] - NOW for entry in first["frames"]] == pytest.approx([0, 0.1, 0.2], abs=1e-5)
    assert not first["frames"][0]["intrinsics_assumed"]
    assert median_miss([np.array(track["T_world_fruit"])[:3, 3] for track in first["tracks"]], frame) < 0.005
    assert all(other["tracks"] == first["tracks"] for other in others)
    assert not capsys.readouterr().err


def test_the_fixed_frame_is_never_guessed(frames, capsys):
    write_bag("bag", recording(fullest(frames), root="base_link"))
    assert "tracks" not in detect("bag", "--every", 3)
    assert "only to 'base_link'" in capsys.readouterr().err
    assert detect("bag", "--fixed-frame", "base_link")["tracks"]


def test_frames_that_are_corrupt_or_lack_tf_are_counted_and_the_rest_go_on(capsys):
    images = [packed(header_at(NOW + count, "colour"), TINY, "png") for count in range(4)]
    images[1].data = images[1].data[:40]
    entries = [(NOW + count, topics.COMPRESSED, image) for count, image in enumerate(images)]
    write_bag("bag", [*entries, (NOW, topics.TF, link(NOW, "world", "colour", np.eye(4)))])
    frames = detect("bag")["frames"]
    assert [(frame["index"], frame["intrinsics_assumed"]) for frame in frames] == [(0, True), (2, True), (3, True)]
    dropped, unposed = capsys.readouterr().err.splitlines()
    assert "1 frames were dropped" in dropped
    assert "2 frames were left out of the tracks" in unposed


def two_cameras():
    header = header_at(NOW, "colour")
    for side in ("left", "right"):
        yield NOW, f"{side}/color/image_raw", to_image(header, TINY)
        yield NOW, f"{side}/color/image_raw/compressed", packed(header, TINY, "png")
        for name in ("depth", "aligned_depth_to_color", "ir"):
            yield NOW, f"{side}/{name}/image_raw", to_image(header, TINY[..., 0].astype(np.uint16))
        for name in ("color", "aligned_depth_to_color"):
            yield NOW, f"{side}/{name}/camera_info", to_camera_info(header, Camera.centred(64, 48, 50))


def test_the_named_camera_brings_its_own_topics():
    write_bag("bag", two_cameras())
    with Bag(Path("bag")) as bag:
        names = ("color/image_raw", "color/camera_info", "aligned_depth_to_color/image_raw")
        expected = [f"/right/{name}" for name in (*names, "aligned_depth_to_color/camera_info")]
        assert choose_topics(bag, "right/color/image_raw") == BagTopics(*expected)
        assert choose_topics(bag, "/left/color/image_raw/compressed", "none").depth is None


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["bag"], "--image-topic from /left/color/image_raw, /right/color/image_raw"),
        (["bag", "--image-topic", "/top"], "/top is not one of"),
        (["bag", "--image-topic", "/left/depth/image_raw", "--fixed-frame", "colour"], "16UC1"),
        (["bag", "--image-topic", "/left/color/image_raw", "--fixed-frame", "map"], "--fixed-frame"),
        (["bag", "--poses", "."], "--poses"),
        (["cut.mcap"], "cut.mcap: is damaged"),
        (["absent.db3"], "absent.db3"),
    ],
)
def test_a_bag_that_cannot_be_read_gets_one_line(arguments, cause, capfd):
    write_bag("bag", two_cameras())
    Path("cut.mcap").write_bytes(Path("bag/bag.mcap").read_bytes()[:5000])
    assert main(["detect", *arguments]) == 1
    (line,) = capfd.readouterr().err.splitlines()
    assert cause in line


def test_memory_stays_bounded_while_tf_never_comes():
    rgb = np.zeros((240, 320, 3), np.uint8)
    entries = [(NOW + n / 1000, topics.COLOUR, to_image(header_at(NOW + n, "colour"), rgb)) for n in range(200)]
    write_bag("bag", [*entries, (NOW, topics.TF, link(NOW, "world", "colour", np.eye(4)))])
    with Bag(Path("bag")) as bag:
        shots = BagShots(bag, choose_topics(bag), lambda width, height: None)
        shots.track_in("world")
        tracemalloc.start()
        count, peak = sum(1 for _ in shots.shots()), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert count == 200
    assert peak < 70 * rgb.nbytes


def test_compressed_float_depth_is_inverse_depth():
    a, b = 10100.0, -1009.0
    values = np.array([[round(a / 0.4 + b), 0]], np.uint16)
    message = packed(header_at(0, ""), values, "32FC1; compressedDepth png", struct.pack("<iff", 0, a, b))
    np.testing.assert_allclose(decode_compressed_depth(message), [[0.4, 0]], rtol=1e-4)


def test_the_command_line_starts_without_rosbags_or_ros():
    check = "import sys, seed_perception.cli; assert not {'rosbags', 'rclpy', 'trimesh'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", check], check=True)
