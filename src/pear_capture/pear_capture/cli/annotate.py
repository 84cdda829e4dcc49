"""`pear-capture annotate`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fruit_core.bop import MANIFEST
from fruit_core.commands import Commands, add_command
from fruit_core.errors import InputError, blame
from fruit_core.files import write_json
from fruit_core.photo_options import PHOTO_OPTIONS, add_photo_options, checked_lens, open_photos, photos_in, refuse
from pear_capture.annotation.sources import Source
from pear_capture.annotation.weights import Weights
from pear_capture.recording import Recording

if TYPE_CHECKING:
    from seed_perception import Detector

_OF_ONE_FRUIT = ("mesh", "mesh_unit", "initial_poses", "masks", "weights", "pear")


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "annotate", _annotate, "Label a recording, or a folder of posed images")
    add = parser.add_argument
    add("source", type=Path, metavar="RECORDING_OR_IMAGE_DIR")
    add(
        "--mesh", type=Path, metavar="FILE", help="the fruit's scan: OBJ, PLY, STL or GLB (default: estimate its shape)"
    )
    add("--mesh-unit", choices=("m", "cm", "mm", "in"), help="default: m or mm, whichever makes it a fruit's size")
    add("--category", metavar="NAME", help="what the fruit is, where others are in view or the detector errs")
    add("--out", type=Path, metavar="DIR", help="the labelled set and its report (default: SOURCE-labels, here)")
    add("--pear", action="store_true", help="also write PEAR's layout, in DIR/pear")
    add("--tracks", action="store_true", help="label every fruit in a sweep, as training data")
    add("--initial-poses", type=Path, metavar="FILE", help="another tool's: a BOP results CSV or scene_gt.json")
    add("--masks", type=Path, metavar="DIR_OR_FILE", help="another tool's: a BOP mask folder or detections JSON")
    add("--weights", metavar="LIST", help="of the terms, such as vgg=0,depth=2")
    add("--model", type=Path, metavar="DIR", help="a perception model folder (default: the shipped one)")
    add("--device", choices=("auto", "cpu", "cuda"), default="auto", help="where the optimisation runs")
    add_photo_options(parser)


def _annotate(args: argparse.Namespace) -> dict[str, Any]:
    if args.tracks:
        refuse(args, _OF_ONE_FRUIT, "is for one fruit, and not for --tracks")
    if not args.mesh:
        refuse(args, ("mesh_unit", "initial_poses"), "needs --mesh")
    with blame("--weights"):
        weights = Weights.parse(args.weights) if args.weights else Weights()
    source, out = _open(args), args.out or _default_out(args.source, args.overwrite)
    from seed_perception import Detector
    from seed_perception.cli.options import needs_training_packages

    with needs_training_packages():
        from pear_capture.annotation.dataset import PAGE, REPORT, new_folder

    with new_folder(out, args.overwrite) as root:
        label = _label_row if args.tracks else _label_one
        report = label(args, root, source, Detector(args.model, precision="float32"), weights)
        write_json(root / REPORT, report)
    print(f"model-labelled: {out}; see {out / PAGE}")
    return report


def _label_one(
    args: argparse.Namespace, root: Path, source: Source, detector: "Detector", weights: Weights
) -> dict[str, Any]:
    from pear_capture.annotation import given
    from pear_capture.annotation.annotator import annotate
    from pear_capture.annotation.dataset import PAGE, write_benchmark
    from pear_capture.annotation.objective import Settings
    from pear_capture.annotation.page import write_page
    from pear_capture.annotation.report import remarks, summary
    from pear_capture.annotation.scans import Scan

    settings, scan = Settings.on(args.device, weights), args.mesh and Scan.read(args.mesh, args.mesh_unit)
    others = given.Given(
        given.read_poses(args.initial_poses, source.isolated) if args.initial_poses else {},
        given.read_masks(args.masks, source.isolated) if args.masks else {},
    )
    annotation = annotate(source, scan, category=args.category, given=others, detector=detector, settings=settings)
    visibility = write_benchmark(root, source, annotation, list(detector.categories.values()), args.pear)
    report = summary(source, annotation, visibility)
    write_page(root / PAGE, source.name, annotation, report)
    position = " ".join(f"{value:+.4f}" for value in report["T_world_fruit"][:3, 3])
    print(f"{report['category']} at {position} m: {report['labelled']} of {report['views']} views labelled")
    print(f"{len(report['inliers'])} of {len(source.isolated)} agree within 5 mm and 1°", *remarks(report), sep="\n")
    return report


def _label_row(
    args: argparse.Namespace, root: Path, source: Source, detector: "Detector", _: Weights
) -> dict[str, Any]:
    from pear_capture.annotation.row import label_row

    report = label_row(root, source, detector, args.category)
    print(f"{len(report['tracks'])} fruit, with {report['labelled']} labels in {report['views']} views")
    return report


def _open(args: argparse.Namespace) -> Source:
    if Recording.is_at(args.source):
        refuse(args, PHOTO_OPTIONS, "is for a plain folder; a recording brings its own")
        return Source.recorded(Recording.open(args.source))
    if not args.source.is_dir():
        raise InputError(f"{args.source}: no such recording or folder of images")
    if not args.poses or not (args.intrinsics or args.camera):
        raise InputError(f"{args.source}: is no recording, so it needs --poses, and --intrinsics or --camera")
    earlier_labels = [manifest.parent for manifest in args.source.glob(f"*/**/{MANIFEST}")]
    names = photos_in(args.source, args.depth, args.masks, args.mesh and args.mesh.parent, *earlier_labels)
    return Source.photographed(str(args.source), names, open_photos(args, names, checked_lens(args)))


def _default_out(source: Path, overwrite: bool) -> Path:
    """A name that is free, so that nothing is replaced unasked."""
    name, count = f"{source.resolve().name}-labels", 1
    while (out := Path(name if count == 1 else f"{name}-{count}")).exists() and not overwrite:
        count += 1
    return out
