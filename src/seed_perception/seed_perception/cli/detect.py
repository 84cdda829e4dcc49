"""`seed-perception detect`."""

import argparse
from collections import Counter
from pathlib import Path
from typing import Any

from PIL import Image

from fruit_core.camera import Camera
from fruit_core.commands import Commands, add_command
from fruit_core.drawing import draw_fruits
from fruit_core.errors import InputError, blame
from fruit_core.files import claim_folder
from fruit_core.images import find_images, read_photo, upright_size
from seed_perception.cli.options import add_detector_options, open_detector
from seed_perception.detector import Detector

_REPORTED = ("category", "score", "ripeness", "box_xyxy", "T_camera_fruit", "size", "covariance", "lattice")


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "detect", _detect, "Find fruit in images, with pose, size and ripeness.")
    parser.add_argument("images", nargs="+", metavar="IMAGE", help="image files, or folders of them")
    lens = parser.add_mutually_exclusive_group()
    lens.add_argument("--intrinsics", type=_four_numbers, metavar="fx,fy,cx,cy", help="in the upright image's pixels")
    lens.add_argument("--camera", type=Path, metavar="FILE", help="a ROS camera_info YAML file, with distortion")
    parser.add_argument("--overlays", type=Path, metavar="DIR", help="save each image here with its fruit drawn")
    parser.add_argument("--meshes", type=Path, metavar="DIR", help="save each fruit's deformed mesh here as a PLY")
    add_detector_options(parser)


def _detect(args: argparse.Namespace) -> dict[str, Any]:
    paths = [str(path) for name in args.images for path in (find_images(Path(name)) if Path(name).is_dir() else [name])]
    calibrated = Camera.from_yaml(args.camera) if args.camera else None
    # Headers are checked first, so that one bad file doesn't end a long run near its end.
    cameras = [_given_camera(path, args.intrinsics, calibrated) for path in paths]
    detector = open_detector(args)
    for folder in filter(None, (args.overlays, args.meshes)):
        claim_folder(folder, args.overwrite)
    stems = Counter(Path(path).stem for path in paths)
    frames = []
    for index, (path, camera) in enumerate(zip(paths, cameras, strict=True)):
        stem = Path(path).stem
        number = "" if stems[stem] == 1 else index
        overlay = args.overlays and args.overlays / f"{stem}.overlay{number}.jpg"
        frames.append(_frame(detector, path, camera, overlay, args.meshes and args.meshes / f"{stem}.fruit{number}"))
    return {"provider": detector.runtime.provider, "frames": frames}


def _frame(
    detector: Detector, path: str, given: Camera | None, overlay: Path | None, meshes: Path | None
) -> dict[str, Any]:
    rgb, assumed = read_photo(path)
    fruits = detector.detect(rgb, given or assumed)
    print(f"{path}: {len(fruits)} fruit" + ("" if given else " (intrinsics assumed, so distances are rough)"))
    for fruit in fruits:
        print(f"  {fruit.describe()}  score {fruit.score:.2f}")
    if overlay:
        Image.fromarray(draw_fruits(rgb, given or assumed, fruits)).save(overlay, quality=92)
    entries = [{name: getattr(fruit, name) for name in _REPORTED} for fruit in fruits]
    if meshes:
        # trimesh is slow to import.
        from fruit_core.mesh_files import write_mesh

        for index, (entry, fruit) in enumerate(zip(entries, fruits, strict=True)):
            entry["mesh"] = f"{meshes.resolve()}-{index}.ply"
            write_mesh(Path(entry["mesh"]), detector.mesh(fruit))
    return {"image": path, "intrinsics_assumed": not given, "fruits": entries}


def _given_camera(
    path: str, intrinsics: tuple[float, float, float, float] | None, calibrated: Camera | None
) -> Camera | None:
    width, height = upright_size(Path(path))
    if intrinsics:
        with blame("--intrinsics"):
            camera = Camera(width, height, *intrinsics)
            if not (0 < camera.cx < width and 0 < camera.cy < height):
                raise InputError(f"cx,cy lies outside {path}, which is {width}x{height}")
            return camera
    with blame(path):
        return calibrated and calibrated.resized(width, height)


def _four_numbers(text: str) -> tuple[float, float, float, float]:
    try:
        fx, fy, cx, cy = map(float, text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected four numbers fx,fy,cx,cy, not {text!r}") from None
    return fx, fy, cx, cy
