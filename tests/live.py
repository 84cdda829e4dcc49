"""Runs real node processes, and talks to them over DDS."""

import subprocess
import time
import uuid
from collections import defaultdict
from contextlib import contextmanager

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from PIL import Image as Picture
from rclpy.executors import SingleThreadedExecutor
from scipy.spatial.distance import cdist
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header
from vision_msgs.msg import Detection3DArray

from fruit_core.camera import Camera
from fruit_core.depth import DepthImage
from fruit_core.processes import child_process
from fruit_core.transforms import apply, rigid
from fruit_ros import topics
from fruit_ros.graphs import read_graph
from fruit_ros.messages import to_camera_info


class Probe:
    """A node in a namespace of its own that publishes anything and keeps all it hears."""

    def __init__(self):
        self.namespace = f"/test_{uuid.uuid4().hex[:8]}"
        self.node = rclpy.create_node("probe", namespace=self.namespace)
        self.executor = SingleThreadedExecutor()
        self.executor.add_node(self.node)
        self.heard, self.publishers, self.qos = defaultdict(list), {}, 5
        self.listen(Detection3DArray, topics.DETECTIONS)
        self.listen(DiagnosticArray, "/diagnostics")

    def listen(self, kind, topic, qos=50):
        self.node.create_subscription(kind, topic, self.heard[topic].append, qos)
        return self.heard[topic]

    def publish(self, topic, message):
        if topic not in self.publishers:
            self.publishers[topic] = self.node.create_publisher(type(message), topic, self.qos)
        self.publishers[topic].publish(message)

    def unplug(self):
        while self.publishers:
            self.node.destroy_publisher(self.publishers.popitem()[1])

    def header(self, frame="colour"):
        return Header(stamp=self.node.get_clock().now().to_msg(), frame_id=frame)

    def spin(self, seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            self.executor.spin_once(timeout_sec=0.005)

    def until(self, found, prompt=lambda: None, seconds=60):
        deadline = time.monotonic() + seconds
        while not (result := found()):
            assert time.monotonic() < deadline, f"timed out; diagnostics say {self.status() and self.status().message}"
            prompt()
            self.spin(0.15)
        return result

    def send(self, image, camera):
        """Publish an image with its camera (a Camera, a CameraInfo or None)."""
        if camera:
            info = camera if isinstance(camera, CameraInfo) else to_camera_info(image.header, camera)
            self.publish(topics.COLOUR_INFO, info)
            self.spin(0.03)
        self.publish({Image: topics.COLOUR, CompressedImage: topics.COMPRESSED}[type(image)], image)

    def detect(self, image, camera):
        """The node's answer to exactly this image."""
        image.header = self.header()
        answers = self.heard[topics.DETECTIONS]
        return self.until(lambda: [m for m in answers if m.header == image.header], lambda: self.send(image, camera))[0]

    def status(self):
        ours = [s for m in self.heard["/diagnostics"] for s in m.status if s.name.startswith(self.namespace)]
        return ours[-1] if ours else None

    def complaint(self, *words, prompt=lambda: None):
        self.heard["/diagnostics"].clear()
        return self.until(
            lambda: self.status() and all(w in self.status().message for w in words) and self.status(), prompt
        )

    def close(self):
        self.executor.shutdown()
        self.node.destroy_node()


@contextmanager
def running(package, graph, log, *ros_args, **parameters):
    """A probe, with the graph's node started in the probe's namespace. The node must end cleanly."""
    probe = Probe()
    command = [*read_graph(package, graph)[0].command(**parameters), "-r", f"__ns:={probe.namespace}"]
    command[2:2] = ros_args
    with log.open("w") as output, child_process(command, stdout=output, stderr=subprocess.STDOUT) as probe.process:
        try:
            yield probe
        finally:
            probe.close()
    assert probe.process.returncode == 0, log.read_text()
    assert "Traceback" not in log.read_text()


def perception(log, *ros_args, **parameters):
    return running("seed_perception", "perception", log, *ros_args, **parameters)


def header_at(time, frame):
    header = Header(frame_id=frame)
    header.stamp.sec, header.stamp.nanosec = divmod(round(time * 1e9), 10**9)
    return header


def true_depth(frame):
    """Metres, aligned to a generated frame."""
    return np.asarray(Picture.open(frame.image.parent.parent / f"depth/{frame.image.stem}.png")) / 1e4


def depth_from_beside(frame):
    """As a depth sensor beside the colour one sees a frame: millimetres, its camera and `T_colour_depth`."""
    camera, T_colour_depth = Camera.centred(640, 576, 300), rigid(np.eye(3), [0.032, 0.002, -0.004])
    points = apply(np.linalg.inv(T_colour_depth), DepthImage(true_depth(frame), frame.camera).points())
    points = points[np.argsort(-points[:, 2])]
    x, y = np.rint(camera.project(points)).astype(int).clip(0, (639, 575)).T
    millimetres = np.zeros((576, 640), np.uint16)
    millimetres[y, x] = np.rint(1000 * points[:, 2])
    return millimetres, camera, T_colour_depth


def fullest(frames):
    return max(frames, key=lambda frame: sum(fruit.headline for fruit in frame.fruits))


def median_miss(positions, frame):
    """Metres from a frame's well-seen fruit to the nearest of these world positions."""
    truths = [(frame.T_world_camera @ fruit.T_camera_fruit)[:3, 3] for fruit in frame.fruits if fruit.headline]
    return np.median(cdist(truths, positions).min(1))
