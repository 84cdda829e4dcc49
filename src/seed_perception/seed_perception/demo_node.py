"""`./run demo`: starts the nodes on loopback, prints what they find and saves it as an animation."""

import argparse
import itertools
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rclpy
from fruit_interfaces.msg import FruitArray
from PIL import Image as Picture
from PIL import ImageOps
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header
from vision_msgs.msg import Detection3DArray

from fruit_core.buffers import decode_colour
from fruit_core.commands import Parser, add_report_options, number, run_command
from fruit_core.errors import InputError
from fruit_core.files import claim_file, replacing
from fruit_core.fruit import describe
from fruit_core.images import read_photo, resize, upright_size
from fruit_core.message_fields import seconds
from fruit_core.processes import child_process
from fruit_ros import topics
from fruit_ros.graphs import choose, read_graph
from fruit_ros.isolation import isolated
from fruit_ros.messages import to_camera_info, to_image, to_matrix

_PATIENCE, _RESEND_AFTER = 120.0, 3.0
_PICTURE_SIZE, _LONGEST_PHOTO_SIDE = (800, 600), 1280
_Result = tuple[Detection3DArray, Image]


class _Viewer:
    """Pairs the perception node's detections with its overlays, and can stand in for a camera."""

    def __init__(self, processes: Sequence[subprocess.Popen[bytes]]) -> None:
        self._processes, self._node = processes, rclpy.create_node("demo")
        self._detections: dict[float, Detection3DArray] = {}
        self._overlay: Image | None = None
        self._node.create_subscription(Detection3DArray, topics.DETECTIONS, self._keep_detections, 10)
        self._node.create_subscription(Image, topics.OVERLAY, self._keep_overlay, 1)
        self.tracks = FruitArray()
        self._node.create_subscription(FruitArray, topics.TRACKS, partial(setattr, self, "tracks"), 1)

    def live(self) -> Iterator[_Result]:
        while True:
            yield self._next(lambda: None)

    def photos(self, paths: Sequence[Path]) -> Iterator[_Result]:
        images = self._node.create_publisher(Image, topics.COLOUR, 1)
        infos = self._node.create_publisher(CameraInfo, topics.COLOUR_INFO, 1)

        def send(image: Image, info: CameraInfo) -> None:
            infos.publish(info)
            # The node must have this photo's intrinsics before the photo.
            time.sleep(0.1)
            images.publish(image)

        for path in paths:
            rgb, camera = read_photo(path)
            scale = min(1, _LONGEST_PHOTO_SIDE / max(rgb.shape))
            rgb = resize(rgb, round(camera.width * scale), round(camera.height * scale))
            header = Header(stamp=self._node.get_clock().now().to_msg(), frame_id="camera_color_optical_frame")
            prompt = partial(send, to_image(header, rgb), to_camera_info(header, camera))
            while (result := self._next(prompt))[0].header.stamp != header.stamp:
                pass
            yield result

    def _next(self, prompt: Callable[[], None]) -> _Result:
        started = prompt_at = time.monotonic()
        while not (self._overlay and seconds(self._overlay.header.stamp) in self._detections):
            if stopped := [process for process in self._processes if process.poll() is not None]:
                raise InputError(f"{Path(stopped[0].args[0]).name} stopped, as shown above")  # type: ignore[index, arg-type]
            if time.monotonic() - started > _PATIENCE:
                raise InputError(f"nothing arrived on {topics.DETECTIONS} for {_PATIENCE:.0f} s")
            if time.monotonic() >= prompt_at:
                prompt()
                prompt_at += _RESEND_AFTER
            rclpy.spin_once(self._node, timeout_sec=0.05)
        overlay, self._overlay = self._overlay, None
        return self._detections.pop(seconds(overlay.header.stamp)), overlay

    def _keep_detections(self, message: Detection3DArray) -> None:
        self._detections[seconds(message.header.stamp)] = message

    def _keep_overlay(self, message: Image) -> None:
        self._overlay = message


def _demo(args: argparse.Namespace) -> dict[str, Any]:
    for path in args.photos:
        upright_size(path)
    unused_names = (Path(f"demo-{count}.gif" if count > 1 else "demo.gif") for count in itertools.count(1))
    out = args.out or next(path for path in unused_names if not path.exists())
    claim_file(out, args.overwrite)
    # Photos have no depth and no pose.
    settings = {"model": str(args.model or "")} | ({"use_depth": False, "fixed_frame": ""} if args.photos else {})
    commands = [node.command(**settings) for node in choose(read_graph("seed_perception", "perception"), {})]
    if not args.photos:
        simulator = choose(read_graph("straw6d_sim", "sim"), {})
        commands += [node.command(sweep=True, seed=args.seed, gui=args.gui) for node in simulator]
    print("Starting the perception node" + ("." if args.photos else " and Gazebo. Ctrl-C stops."), flush=True)
    pictures, frames, tracked = [], [], FruitArray()
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        stack.enter_context(isolated())
        processes = [stack.enter_context(child_process(command)) for command in commands]
        rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
        stack.callback(rclpy.shutdown)
        viewer = _Viewer(processes)
        titles = [str(path) for path in args.photos] or [f"frame {count + 1}" for count in range(args.frames)]
        results = viewer.photos(args.photos) if args.photos else viewer.live()
        for title, (message, overlay) in zip(titles, results, strict=False):
            frames.append({"image": title, "fruits": _print_fruits(title, message, None if args.photos else 3)})
            pictures.append(ImageOps.pad(Picture.fromarray(decode_colour(overlay)), _PICTURE_SIZE))
            tracked = viewer.tracks
    tracks = _print_tracks(tracked)
    if pictures:
        with replacing(out) as scratch:
            frame_ms = 2000 if args.photos else 120
            pictures[0].save(scratch, "GIF", save_all=True, append_images=pictures[1:], duration=frame_ms, loop=0)
        print(f"Saved {len(pictures)} annotated frames to {out}")
    return {"animation": str(out) if pictures else None, "frames": frames, "tracks": tracks}


def _print_fruits(title: str, message: Detection3DArray, at_most: int | None) -> list[dict[str, Any]]:
    fruits = [
        {
            "category": found.results[0].hypothesis.class_id,
            "ripeness": found.results[1].hypothesis.score,
            "T_camera_fruit": to_matrix(found.bbox.center),
            "size": np.array([found.bbox.size.x, found.bbox.size.y, found.bbox.size.z]),
        }
        for found in message.detections
    ]
    print(f"{title}: {len(fruits)} fruit", *(describe(**fruit) for fruit in fruits[:at_most]), sep="\n  ", flush=True)
    return fruits


def _print_tracks(message: FruitArray) -> list[dict[str, Any]]:
    if message.fruits:
        print(f"Tracked {len(message.fruits)} fruit in the frame {message.header.frame_id!r}")
    tracks = []
    for fruit in message.fruits:
        pose, size = to_matrix(fruit.pose.pose), np.array([fruit.size.x, fruit.size.y, fruit.size.z])
        print(f"  {fruit.id:>3}  {describe(fruit.category, fruit.ripeness, pose, size)}")
        named = {name: getattr(fruit, name) for name in ("id", "category", "ripeness")}
        tracks.append(named | {"T_world_fruit": pose, "size": size})
    return tracks


def main() -> int:
    parser = Parser(prog="demo", description="Live strawberry poses from Gazebo, or from your photos, through ROS 2.")
    parser.add_argument("photos", nargs="*", type=Path, metavar="PHOTO")
    parser.add_argument("--frames", type=number(int, 1, 1000), default=60, help="from Gazebo (default: %(default)s)")
    parser.add_argument("--seed", type=number(int, 0), default=0, help="chooses the scene")
    parser.add_argument("--gui", action="store_true", help="open the Gazebo window")
    parser.add_argument("--model", type=Path, metavar="DIR", help="a model folder (default: the shipped one)")
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="the animation (default: demo.gif, or demo-2.gif, ...)"
    )
    add_report_options(parser, _demo)
    return run_command(parser, None)
