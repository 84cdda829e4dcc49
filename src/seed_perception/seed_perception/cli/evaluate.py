"""`seed-perception evaluate`."""

import argparse
from pathlib import Path
from typing import Any, get_args

from fruit_core.commands import Commands, add_command, number
from fruit_core.errors import InputError
from fruit_core.files import claim_file
from fruit_core.photo_sets import read_fruitless, read_photo_set
from fruit_core.pose_sets import read_pose_set
from seed_perception.cli.options import add_classes_option, add_detector_options, open_detector
from seed_perception.evaluation.bop_results import BopResults
from seed_perception.evaluation.frames import score_poses
from seed_perception.evaluation.inputs import INPUTS, Input
from seed_perception.evaluation.outcomes import Evaluation
from seed_perception.evaluation.photos import score_photos
from seed_perception.evaluation.tables import caveats, report_tables
from seed_perception.fit.solver import Freedom


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "evaluate", _evaluate, "Score a model on labelled photos or on scenes with poses.")
    parser.add_argument(
        "data", type=Path, metavar="DATA", help="a YOLO folder, a COCO file, or a BOP, Straw6D or PEAR folder"
    )
    add_classes_option(parser)
    parser.add_argument("--no-fruit", action="store_true", help="DATA is a folder of images that show no fruit")
    parser.add_argument(
        "--fruit-frame",
        action="store_true",
        help="another's BOP models have +z from tip to stem and bend toward +x, so rotations can be scored",
    )
    parser.add_argument("--html", type=Path, metavar="FILE", help="also save a page with plots and the worst cases")
    parser.add_argument("--bop-results", type=Path, metavar="FILE.csv", help="also save the poses for bop_toolkit")
    parser.add_argument("--input", choices=INPUTS, default="rgb", help="views are all of a scene's, with their poses")
    parser.add_argument(
        "--shape", choices=get_args(Freedom), default="deformed", help="or base meshes, with three scales or one"
    )
    parser.add_argument(
        "--still", type=number(int, 1), metavar="N", help="hold each view for N frames, and score the tracks"
    )
    parser.add_argument("--fps", type=number(float, 0.01, 1000), help="the views are a video at this rate")
    parser.add_argument(
        "--pose-noise",
        type=number(float, 0, 100),
        default=1.0,
        metavar="SHARE",
        help="of 1 mm and 0.2° on each axis, added to simulated camera poses (default: 1)",
    )
    add_detector_options(parser)


def _evaluate(args: argparse.Namespace) -> dict[str, Any]:
    outputs = [path for path in (args.json, args.html, args.bop_results) if path]
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise InputError("--json, --html and --bop-results each need a file of their own")
    for path in outputs:
        claim_file(path, args.overwrite)
    evaluation = _score(args)
    print(*report_tables(evaluation.report), sep="\n\n")
    if notes := caveats(evaluation.report):
        print("", *notes, sep="\n")
    if args.html:
        # matplotlib and jinja2 are slow to import.
        from seed_perception.evaluation.page import write_page

        model_name = args.model.resolve().name if args.model else "the shipped one"
        write_page(args.html, evaluation, args.data.resolve().name, model_name)
    return evaluation.report


def _score(args: argparse.Namespace) -> Evaluation:
    if not args.data.exists():
        raise InputError(f"{args.data}: no such file or folder")
    given = Input(args.input, args.still, args.fps, args.pose_noise)
    if args.fps and not given.tracked:
        raise InputError("--fps: is for --input views or rgbd-views, or --still")
    if args.bop_results and given.tracked:
        raise InputError("--bop-results: is for single images, with --input rgb or rgbd")
    detector = open_detector(args)
    detector.shape = args.shape
    categories, names = tuple(detector.categories.values()), tuple(detector.categories)
    data = None if args.no_fruit else read_pose_set(args.data, categories, args.classes, args.fruit_frame)
    if args.fruit_frame and not (data and data.objects):
        raise InputError(f"--fruit-frame: is for BOP data sets, and {args.data} is not one")
    if args.bop_results and not (data and data.objects):
        raise InputError("--bop-results: needs poses in the fruit frame: generated, Straw6D, or BOP with --fruit-frame")
    if data is None:
        if given != Input():
            raise InputError(f"{args.data}: has no poses, which --input, --still and --pose-noise need")
        photos = read_fruitless(args.data) if args.no_fruit else read_photo_set(args.data, args.classes, names)
        return score_photos(detector, photos, args.categories)
    results = BopResults(data.objects)
    evaluation = score_poses(detector, data, args.categories, results.add if args.bop_results else None, given)
    if args.bop_results:
        results.write(args.bop_results)
    return evaluation
