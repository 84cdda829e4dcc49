"""What the node adds to `Detector.detect`, publish to publish: `./run python tests/bench_node.py [FRAMES]`."""

import array
import io
import sys
import tempfile
import time
import timeit
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median

import numpy as np
import rclpy
from fruit_interfaces.msg import FruitMeshArray
from PIL import Image as Picture
from sensor_msgs.msg import CompressedImage
from std_msgs.msg import Header
from vision_msgs.msg import Detection3DArray

from fruit_core.camera import Camera
from fruit_core.images import read_rgb, resize
from fruit_ros import topics
from fruit_ros.isolation import isolated
from fruit_ros.messages import to_image
from live import perception
from seed_perception import Detector
from seed_perception.benchmark import SAMPLE


def berries(detector, width, height, count):
    """Copies of one berry in a square grid."""
    sample, side = read_rgb(SAMPLE), round(count**0.5)
    x, y = detector.detect(sample)[0].box_xyxy.reshape(2, 2).mean(0).astype(int)
    reach, cell = int(0.6 * np.ptp(detector.detect(sample)[0].box_xyxy[1::2])), height // 10
    rgb = np.full((height, width, 3), (70, 100, 50), np.uint8)
    for row, column in product(range(side), repeat=2):
        top, left = row * cell, column * (width // 10)
        rgb[top : top + cell, left : left + cell] = resize(
            sample[y - reach : y + reach, x - reach : x + reach], cell, cell
        )
    return rgb


def as_jpeg(rgb):
    Picture.fromarray(rgb).save(buffer := io.BytesIO(), "JPEG", quality=90)
    return CompressedImage(format="jpeg", data=array.array("B", buffer.getvalue()))


def round_trip(probe, arrivals, image):
    """Seconds until the detections' bytes arrive. Decoding them is the subscriber's own work."""
    arrivals.clear()
    image.header, started = probe.header(), time.perf_counter()
    probe.send(image, None)
    while not arrivals:
        probe.executor.spin_once(timeout_sec=1)
    return arrivals[0] - started


def measure(probe, detector, rgb, image, frames):
    """Medians of the network's time in this process and of the node's, taken in turns, each after a pause."""
    camera, arrivals = Camera.centred(rgb.shape[1], rgb.shape[0], 0.9 * rgb.shape[1]), []
    probe.unplug()
    found = len(probe.detect(image, camera).detections)
    probe.spin(1)
    # The probe's own subscription would decode each answer first.
    (decoding,) = (one for one in probe.node.subscriptions if one.msg_type is Detection3DArray)
    probe.node.destroy_subscription(decoding)
    heard = probe.node.create_subscription(
        Detection3DArray, topics.DETECTIONS, lambda _: arrivals.append(time.perf_counter()), 10, raw=True
    )
    probe.spin(0.5)
    alone, through = [], []
    for _ in range(frames):
        through.append(round_trip(probe, arrivals, image))
        # Tracks and meshes follow the detections, and must not run into the next timing.
        probe.spin(2 * through[-1])
        alone.append(timeit.timeit(partial(detector.detect, rgb, camera), number=1))
        probe.spin(0.02)
    probe.node.destroy_subscription(heard)
    probe.listen(Detection3DArray, topics.DETECTIONS)
    return found, 1000 * median(alone), 1000 * median(through)


def main(frames=15):
    detector = Detector()
    scenes = [read_rgb(SAMPLE)] + [
        berries(detector, *size, count) for size in ((1280, 720), (1920, 1080)) for count in (1, 100)
    ]
    print("| Image | Fruit | `detect` | Raw | JPEG | Raw, with tracks and meshes |\n|---|---|---|---|---|---|")
    with isolated(), tempfile.TemporaryDirectory() as folder:
        rclpy.init(args=[])
        with (
            perception(Path(folder, "plain"), use_depth=False, fixed_frame="") as plain,
            perception(Path(folder, "tracking"), use_depth=False, fixed_frame="colour") as tracking,
        ):
            tracking.node.create_subscription(FruitMeshArray, topics.MESHES, lambda _: None, 1, raw=True)
            for rgb in scenes:
                raw = to_image(Header(), rgb)
                cases = (plain, raw), (plain, as_jpeg(rgb)), (tracking, raw)
                results = [measure(probe, detector, rgb, image, frames) for probe, image in cases]
                cells = [f"{through:.1f} ms, {through / alone - 1:+.0%}" for _, alone, through in results]
                row = f"{rgb.shape[1]}x{rgb.shape[0]}", str(results[0][0]), f"{results[0][1]:.1f} ms", *cells
                print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
