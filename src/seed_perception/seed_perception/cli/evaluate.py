"""`seed-perception evaluate`."""

import argparse
from pathlib import Path
from typing import Any

from fruit_core import bop
from fruit_core.commands import Commands, add_command, print_report
from fruit_core.photo_sets import read_fruitless, read_photo_set
from seed_perception.cli.options import add_classes_option, add_detector_options, open_detector
from seed_perception.evaluation import evaluate_frames, evaluate_photos


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "evaluate", _evaluate, "Score a model on labelled photos or rendered scenes.")
    parser.add_argument("data", type=Path, metavar="DATA", help="a YOLO folder, a COCO file, or generated scenes")
    add_classes_option(parser)
    parser.add_argument("--no-fruit", action="store_true", help="DATA is a folder of images that show no fruit")
    add_detector_options(parser)


def _evaluate(args: argparse.Namespace) -> dict[str, Any]:
    detector = open_detector(args)
    if bop.is_dataset(args.data):
        report = evaluate_frames(detector, bop.read_frames(args.data))
    else:
        photos = read_fruitless(args.data) if args.no_fruit else read_photo_set(args.data, args.classes)
        report = evaluate_photos(detector, photos)
    print_report(report)
    return report
