"""What `detect` is given, as a stream of shots. All that can be checked is checked before the first is read."""

import argparse
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import astuple
from pathlib import Path

from fruit_core.bag_shots import BagShots
from fruit_core.bag_topics import NO_DEPTH, choose_topics
from fruit_core.bags import Bag, is_bag
from fruit_core.camera import Camera
from fruit_core.commands import number
from fruit_core.errors import InputError, blame
from fruit_core.frame_graph import MissingTransform
from fruit_core.photo_options import add_photo_options, checked_lens, open_photos, photos_in, refuse
from fruit_core.shots import Lens, Shot
from fruit_core.videos import VIDEO_SUFFIXES, Video

_FOR_PHOTOS = ("depth", "poses")
_FOR_BAGS = ("image_topic", "depth_topic", "info_topic", "fixed_frame")


def add_input_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("images", nargs="+", metavar="IMAGE", help="images, folders of them, videos, or one ROS 2 bag")
    add_photo_options(parser)
    films = parser.add_argument_group("for videos and bags")
    films.add_argument("--every", type=number(int, 1), default=1, metavar="N", help="read every Nth frame")
    films.add_argument("--image-topic", metavar="TOPIC", help="where a bag has several")
    films.add_argument("--depth-topic", metavar="TOPIC", help=f"where a bag has several, or {NO_DEPTH}")
    films.add_argument("--info-topic", metavar="TOPIC", help="the image's camera_info, if it is not beside the image")
    films.add_argument("--fixed-frame", metavar="FRAME", help="the TF frame of a bag's tracks (default: world)")


def open_inputs(args: argparse.Namespace, stack: ExitStack) -> tuple[list[str], Iterator[Shot]]:
    """The name of each photo, video or bag, and all their shots in order. A bag stays open on `stack`."""
    lens = checked_lens(args)
    if bags := [name for name in args.images if is_bag(Path(name))]:
        if len(args.images) > 1:
            raise InputError(f"{bags[0]}: a bag must be the only input; for a split bag, name its folder")
        refuse(args, _FOR_PHOTOS, "is for images; a bag brings its own")
        return bags, _open_bag(args, stack.enter_context(Bag(Path(bags[0]))), lens)
    refuse(args, _FOR_BAGS, "is only for a bag")
    names = [
        found
        for name in args.images
        for found in (photos_in(Path(name), args.depth) if Path(name).is_dir() else [name])
    ]
    if videos := {name: _open_video(name, lens, args.every) for name in names if _is_video(name)}:
        refuse(args, _FOR_PHOTOS, "is for images, not videos")
    elif args.every > 1:
        refuse(args, ["every"], "is only for a video or a bag")
    photos = open_photos(args, [name for name in names if name not in videos], lens)
    return names, (shot for name in names for shot in (videos[name]() if name in videos else [photos.read(name)]))


def warn(text: str) -> None:
    print(f"seed-perception: warning: {text}", file=sys.stderr)


def _is_video(name: str) -> bool:
    return Path(name).suffix.lower() in VIDEO_SUFFIXES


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
