"""What `detect` is given, as a stream of shots. All that can be checked is checked before the first is read."""

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import astuple
from functools import partial
from pathlib import Path

from fruit_core.bag_shots import BagShots
from fruit_core.bag_topics import NO_DEPTH, choose_topics
from fruit_core.bags import Bag, is_bag
from fruit_core.camera import Camera
from fruit_core.commands import number
from fruit_core.errors import InputError, blame
from fruit_core.frame_graph import MissingTransform
from fruit_core.images import find_images
from fruit_core.photo_shots import PhotoShots
from fruit_core.pose_files import POSE_UNITS
from fruit_core.shots import Lens, Shot
from fruit_core.videos import VIDEO_SUFFIXES, Video

_FOR_PHOTOS = ("depth", "poses")
_FOR_BAGS = ("image_topic", "depth_topic", "info_topic", "fixed_frame")


def add_input_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("images", nargs="+", metavar="IMAGE", help="images, folders of them, videos, or one ROS 2 bag")
    lens = parser.add_mutually_exclusive_group()
    lens.add_argument("--intrinsics", type=_four_numbers, metavar="fx,fy,cx,cy", help="in the upright image's pixels")
    lens.add_argument("--camera", type=Path, metavar="FILE", help="a ROS camera_info YAML file, with distortion")
    photos = parser.add_argument_group("for images")
    photos.add_argument("--depth", type=Path, metavar="FILE_OR_DIR", help="aligned to the images, and matched by stem")
    photos.add_argument(
        "--depth-scale", type=number(float, 1e-9, 1e3), metavar="M", help="metres a unit (default: 0.001; 1 for floats)"
    )
    photos.add_argument(
        "--poses", type=Path, metavar="DIR", help="T_world_camera as text, matched by stem; adds tracks"
    )
    photos.add_argument("--pose-unit", choices=POSE_UNITS, help="of the poses' translation (default: m)")
    films = parser.add_argument_group("for videos and bags")
    films.add_argument("--every", type=number(int, 1), default=1, metavar="N", help="read every Nth frame")
    films.add_argument("--image-topic", metavar="TOPIC", help="where a bag has several")
    films.add_argument("--depth-topic", metavar="TOPIC", help=f"where a bag has several, or {NO_DEPTH}")
    films.add_argument("--info-topic", metavar="TOPIC", help="the image's camera_info, if it is not beside the image")
    films.add_argument("--fixed-frame", metavar="FRAME", help="the TF frame of a bag's tracks (default: world)")


def open_inputs(args: argparse.Namespace, stack: ExitStack) -> tuple[list[str], Iterator[Shot]]:
    """The name of each photo, video or bag, and all their shots in order. A bag stays open on `stack`."""
    lens = _lens(args)
    for option, needed in (("depth_scale", "depth"), ("pose_unit", "poses")):
        if not getattr(args, needed):
            _refuse(args, [option], f"needs --{needed}")
    if bags := [name for name in args.images if is_bag(Path(name))]:
        if len(args.images) > 1:
            raise InputError(f"{bags[0]}: a bag must be the only input; for a split bag, name its folder")
        _refuse(args, _FOR_PHOTOS, "is for images; a bag brings its own")
        return bags, _open_bag(args, stack.enter_context(Bag(Path(bags[0]))), lens)
    _refuse(args, _FOR_BAGS, "is only for a bag")
    names = [found for name in args.images for found in _expand(name, args.depth)]
    if videos := {name: _open_video(name, lens, args.every) for name in names if _is_video(name)}:
        _refuse(args, _FOR_PHOTOS, "is for images, not videos")
    elif args.every > 1:
        _refuse(args, ["every"], "is only for a video or a bag")
    photos = PhotoShots([name for name in names if name not in videos], lens)
    if args.poses:
        photos.add_poses(args.poses, args.pose_unit)
    if args.depth:
        photos.add_depth(args.depth, args.depth_scale)
    return names, (shot for name in names for shot in (videos[name]() if name in videos else [photos.read(name)]))


def warn(text: str) -> None:
    print(f"seed-perception: warning: {text}", file=sys.stderr)


def _refuse(args: argparse.Namespace, options: Sequence[str], cause: str) -> None:
    for option in options:
        if getattr(args, option):
            raise InputError(f"--{option.replace('_', '-')} {cause}")


def _is_video(name: str) -> bool:
    return Path(name).suffix.lower() in VIDEO_SUFFIXES


def _expand(name: str, depth: Path | None) -> list[str]:
    """A folder's images, less any depth maps that lie inside it."""
    if not Path(name).is_dir():
        return [name]
    found = find_images(Path(name))
    colour = [path for path in found if not (depth and path.resolve().is_relative_to(depth.resolve()))]
    return [str(path) for path in colour or found]


def _open_video(name: str, lens: Lens, every: int) -> Callable[[], Iterator[Shot]]:
    video = Video(Path(name))
    with blame(name):
        camera = lens(video.width, video.height) or Camera.assumed(video.width, video.height)

    def shots() -> Iterator[Shot]:
        for index, stamp, rgb in video.frames(every):
            yield Shot(name, rgb, camera, index=index, stamp=stamp)
        if video.unread > 2:
            warn(f"{name}: ends {video.unread} frames before its header says; it may be cut short")

    return shots


def _open_bag(args: argparse.Namespace, bag: Bag, lens: Lens) -> Iterator[Shot]:
    with blame(bag.path):
        topics = choose_topics(bag, args.image_topic, args.depth_topic, args.info_topic)
    recording = BagShots(bag, topics, lens)
    try:
        recording.track_in(args.fixed_frame or "world")
    except MissingTransform as error:
        if args.fixed_frame:
            raise InputError(f"--fixed-frame: {error}") from error
        warn(f"{bag.path}: {error}, so there are no tracks; name a frame that stays still with --fixed-frame")
    print(f"{bag.path}: reading {', '.join(filter(None, astuple(topics)))}")

    def shots() -> Iterator[Shot]:
        yield from recording.shots(args.every)
        for fault in recording.faults():
            warn(fault)

    return shots()


def _lens(args: argparse.Namespace) -> Lens:
    if args.camera:
        return Camera.from_yaml(args.camera).resized
    return partial(_pinhole, args.intrinsics) if args.intrinsics else lambda width, height: None


def _pinhole(intrinsics: tuple[float, float, float, float], width: int, height: int) -> Camera:
    with blame("--intrinsics"):
        camera = Camera(width, height, *intrinsics)
        if not (0 < camera.cx < width and 0 < camera.cy < height):
            raise InputError(f"cx,cy lies outside the image, which is {width}x{height}")
        return camera


def _four_numbers(text: str) -> tuple[float, float, float, float]:
    try:
        fx, fy, cx, cy = map(float, text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected four numbers fx,fy,cx,cy, not {text!r}") from None
    return fx, fy, cx, cy
