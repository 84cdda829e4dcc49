"""The node at 30 Hz among bad frames, camera restarts and gaps in TF."""

import time

import numpy as np
import psutil
import pytest
from fruit_interfaces.msg import FruitArray, FruitMeshArray
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CompressedImage
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from fruit_core.images import read_rgb
from fruit_core.message_fields import seconds
from fruit_ros import topics
from fruit_ros.messages import to_camera_info, to_image, to_transform
from live import perception, true_depth

RATE, SECONDS_A_VIEW = 30, 2


def broken(rng, image):
    match rng.integers(3):
        case 0:
            return topics.COLOUR, type(image)(width=800, height=600, step=2400, encoding="rgb8", data=image.data[:99])
        case 1:
            return topics.COLOUR, type(image)(width=1, height=1, step=3, encoding="hsv8", data=image.data[:3])
    return topics.COMPRESSED, CompressedImage(format="jpeg", data=rng.bytes(500))


@pytest.mark.parametrize(("cycles", "cycle"), [(1, 6), pytest.param(60, 30, marks=pytest.mark.full)])
def test_the_node_outlives_bad_frames_restarts_and_tf_gaps(tmp_path, frames, cycles, cycle):
    """Each cycle of seconds has a gap in TF and ends with the camera unplugged. One frame in thirty is broken."""
    rng, memory, latencies, newest = np.random.default_rng(0), [], [], {}
    views = [
        (frame, to_image(Header(), read_rgb(frame.image)), to_image(Header(), (1000 * true_depth(frame)).astype("u2")))
        for frame in frames
    ]
    with perception(tmp_path / "log") as probe:
        for kind, topic in ((FruitArray, topics.TRACKS), (FruitMeshArray, topics.MESHES)):
            probe.node.create_subscription(
                kind, topic, lambda raw, topic=topic: newest.update({topic: raw}), 1, raw=True
            )
        answers = probe.heard[topics.DETECTIONS]

        def publish(with_tf=True):
            frame, colour, depth = views[int(time.time() / SECONDS_A_VIEW) % len(views)]
            colour.header = depth.header = probe.header()
            if with_tf:
                link = to_transform(Header(stamp=colour.header.stamp, frame_id="world"), "colour", frame.T_world_camera)
                probe.publish(topics.TF, TFMessage(transforms=[link]))
            for topic in (topics.COLOUR_INFO, topics.DEPTH_INFO):
                probe.publish(topic, to_camera_info(colour.header, frame.camera))
            probe.publish(topics.DEPTH, depth)
            probe.publish(*broken(rng, colour) if rng.random() < 1 / 30 else (topics.COLOUR, colour))

        probe.until(lambda: answers, publish)
        sent = 0
        for _ in range(cycles):
            answers.clear()
            started, ages = time.monotonic(), []
            while (now := time.monotonic() - started) < cycle - 1:
                publish(with_tf=not 0.3 < now / cycle < 0.5)
                sent += 1
                probe.spin(1 / RATE - (time.monotonic() - started) % (1 / RATE))
                ages += [time.time() - seconds(answer.header.stamp) for answer in answers]
                answers.clear()
            probe.unplug()
            probe.spin(1)
            latencies.append(ages)
            memory.append(psutil.Process(probe.process.pid).memory_info().rss / 1e6)
        restarted = time.time()
        probe.until(
            lambda: (
                (raw := newest.get(topics.TRACKS))
                and (tracks := deserialize_message(raw, FruitArray)).fruits
                and seconds(tracks.header.stamp) > restarted
            ),
            publish,
        )
    if cycles > 1:
        assert all(latencies)
        print(f"published at {sent / cycles / (cycle - 1):.1f} Hz")
        for first in range(0, cycles, 10):
            ages = 1000 * np.concatenate(latencies[first : first + 10])
            spread = np.quantile(ages, [0.5, 0.99, 1]).round()
            print(f"minute {first // 2}: {max(memory[first : first + 10]):.0f} MB, {len(ages)} answers, ms {spread}")
        assert max(memory[-10:]) < 1.1 * max(memory[10:20])
