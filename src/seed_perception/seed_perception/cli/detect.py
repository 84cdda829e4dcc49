"""`seed-perception detect`."""

import argparse
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
from PIL import Image

from fruit_core.commands import Commands, add_command, number
from fruit_core.drawing import draw_fruits
from fruit_core.files import claim_folder
from fruit_core.meshes import Mesh
from fruit_core.shots import Shot
from seed_perception.cli.frame_report import FrameReport
from seed_perception.cli.inputs import add_input_options, open_inputs, warn
from seed_perception.cli.options import add_detector_options, open_detector
from seed_perception.detector import Detection, Detector
from seed_perception.tracking.tracker import CALIBRATION_DOUBT, Tracker

_OF_A_FRUIT = ("category", "score", "ripeness", "box_xyxy", "T_camera_fruit", "size", "covariance", "lattice")
_OF_A_TRACK = ("id", "category", "score", "ripeness", "T_world_fruit", "size", "covariance", "lattice", "stem_point")
_WRONG_UNIT_FROM = 2.5


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "detect", _detect, "Find fruit in images, videos or a bag: pose, size and ripeness.")
    add_input_options(parser)
    parser.add_argument("--overlays", type=Path, metavar="DIR", help="save each image here with its fruit drawn")
    parser.add_argument("--meshes", type=Path, metavar="DIR", help="save each fruit's deformed mesh here as a PLY")
    parser.add_argument(
        "--calibration-error",
        type=number(float, 0, 1),
        default=CALIBRATION_DOUBT,
        metavar="M",
        help="the standard deviation of the camera's position, for tracks (default: %(default)s)",
    )
    add_detector_options(parser)


def _detect(args: argparse.Namespace) -> None:
    # The report is saved here rather than returned, since a long recording's would not fit in memory.
    destination, args.json = args.json, None
    with ExitStack() as stack:
        sources, shots = open_inputs(args, stack)
        detector = open_detector(args)
        tracker, posed = Tracker(detector, calibration_doubt=args.calibration_error), False
        for folder in {folder.resolve() for folder in (args.overlays, args.meshes) if folder}:
            claim_folder(folder, args.overwrite)
        report = FrameReport(stack.enter_context(TemporaryFile("w+")))
        stems = Counter(Path(source).stem for source in sources)
        for count, shot in enumerate(shots):
            fruits = detector.detect(shot.rgb, shot.camera, shot.depth)
            if shot.T_world_camera is not None:
                tracker.update(fruits, shot.camera, shot.T_world_camera, shot.stamp, shot.depth)
                posed = True
            frame = _frame(args, detector, shot, fruits, "" if stems[Path(shot.source).stem] == 1 else str(count))
            if destination:
                report.add(frame)
        tracks = {"tracks": _tracks(tracker, args.meshes)} if posed else {}
        if destination:
            report.save(destination, provider=detector.runtime.provider, **tracks)


def _frame(
    args: argparse.Namespace, detector: Detector, shot: Shot, fruits: list[Detection], tag: str
) -> dict[str, Any]:
    """Print and save what one image shows. `tag` keeps apart the files of images that share a stem."""
    title, stem, place = shot.source, Path(shot.source).stem, {}
    if shot.index is not None:
        title, stem = f"{title} frame {shot.index}", f"{stem}.{shot.index:06d}"
        place = {"index": shot.index, "stamp": shot.stamp}
    assumed = shot.camera.focal_doubt > 0
    print(f"{title}: {len(fruits)} fruit" + (" (intrinsics assumed, so distances are rough)" if assumed else ""))
    for fruit in fruits:
        print(f"  {fruit.describe()}  score {fruit.score:.2f}")
    if args.depth:
        _check_depth(shot, fruits)
    if args.overlays:
        drawn = Image.fromarray(draw_fruits(shot.rgb, shot.camera, fruits))
        drawn.save(args.overlays / f"{stem}.overlay{tag}.jpg", quality=92)
    names = [f"{stem}.fruit{tag}-{index}" for index in range(len(fruits))]
    entries = _entries(fruits, _OF_A_FRUIT, args.meshes, names, detector.mesh)
    return {"image": shot.source, **place, "intrinsics_assumed": assumed, "fruits": entries}


def _tracks(tracker: Tracker, meshes: Path | None) -> list[dict[str, Any]]:
    tracks = tracker.tracks
    print(f"tracks: {len(tracks)} fruit")
    for track in tracks:
        print(f"  {track.id:>3}  {track.describe()}  score {track.score:.2f}")
    return _entries(tracks, _OF_A_TRACK, meshes, [f"track-{track.id}" for track in tracks], tracker.mesh)


def _entries(
    fruits: Sequence[Any], keys: Sequence[str], folder: Path | None, names: list[str], mesh_of: Callable[[Any], Mesh]
) -> list[dict[str, Any]]:
    entries = [{key: getattr(fruit, key) for key in keys} for fruit in fruits]
    if folder:
        # trimesh is slow to import.
        from fruit_core.mesh_files import write_mesh

        for entry, fruit, name in zip(entries, fruits, names, strict=True):
            entry["mesh"] = str(folder.resolve() / f"{name}.ply")
            write_mesh(Path(entry["mesh"]), mesh_of(fruit))
    return entries


def _check_depth(shot: Shot, fruits: list[Detection]) -> None:
    """Tenths of a millimetre pass for millimetres until there is a fruit to compare them with."""
    if not (shot.depth and fruits):
        return
    centres = np.array([fruit.T_camera_fruit[:3, 3] for fruit in fruits])
    ratios = shot.depth.at(centres) / centres[:, 2]
    if not ratios.any():
        warn(f"{shot.source}: its depth has no reading on any fruit, so distances come from RGB alone")
    elif not 1 / _WRONG_UNIT_FROM < (ratio := np.median(ratios[ratios > 0])) < _WRONG_UNIT_FROM:
        warn(f"{shot.source}: its depth is {ratio:.2g} times the distance that its fruit suggest; check --depth-scale")
