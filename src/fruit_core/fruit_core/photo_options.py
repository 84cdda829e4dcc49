"""The camera, depth and pose options of the commands that read folders of photos."""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from fruit_core.camera import Camera
from fruit_core.commands import number
from fruit_core.errors import InputError, blame
from fruit_core.images import find_images
from fruit_core.photo_shots import PhotoShots
from fruit_core.pose_files import POSE_UNITS
from fruit_core.shots import Lens

PHOTO_OPTIONS = ("intrinsics", "camera", "depth", "depth_scale", "poses", "pose_unit")


def add_photo_options(parser: argparse.ArgumentParser) -> None:
    lens = parser.add_mutually_exclusive_group()
    lens.add_argument("--intrinsics", type=_four_numbers, metavar="fx,fy,cx,cy", help="in the upright image's pixels")
    lens.add_argument("--camera", type=Path, metavar="FILE", help="a ROS camera_info YAML file, with distortion")
    photos = parser.add_argument_group("for images")
    photos.add_argument("--depth", type=Path, metavar="FILE_OR_DIR", help="aligned to the images, and matched by stem")
    photos.add_argument(
        "--depth-scale", type=number(float, 1e-9, 1e3), metavar="M", help="metres a unit (default: 0.001; 1 for floats)"
    )
    photos.add_argument("--poses", type=Path, metavar="DIR", help="T_world_camera as text, matched by stem")
    photos.add_argument("--pose-unit", choices=POSE_UNITS, help="of the poses' translation (default: m)")


def checked_lens(args: argparse.Namespace) -> Lens:
    """The camera that the options give, once they are known to go together."""
    for option, needed in (("depth_scale", "depth"), ("pose_unit", "poses")):
        if not getattr(args, needed):
            refuse(args, [option], f"needs --{needed}")
    if args.camera:
        return Camera.from_yaml(args.camera).resized
    return partial(_pinhole, args.intrinsics) if args.intrinsics else lambda width, height: None


def open_photos(args: argparse.Namespace, names: Sequence[str], lens: Lens) -> PhotoShots:
    photos = PhotoShots(names, lens)
    if args.poses:
        photos.add_poses(args.poses, args.pose_unit)
    if args.depth:
        photos.add_depth(args.depth, args.depth_scale)
    return photos


def photos_in(folder: Path, *others: Path | None) -> list[str]:
    """A folder's images, less those in any of the `others` that lie inside it, such as its depth maps."""
    found = find_images(folder)
    for other in filter(None, others):
        found = [path for path in found if not path.resolve().is_relative_to(other.resolve())] or found
    return [str(path) for path in found]


def refuse(args: argparse.Namespace, options: Sequence[str], cause: str) -> None:
    for option in options:
        if getattr(args, option):
            raise InputError(f"--{option.replace('_', '-')} {cause}")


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
