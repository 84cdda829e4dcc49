"""Options that several subcommands take."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fruit_core.commands import names, number
from fruit_core.errors import InputError
from seed_perception.detector import MAX_INPUT_PIXELS, MIN_SCORE, Detector
from seed_perception.runtime import PRECISIONS, PROVIDERS


def add_detector_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", type=Path, metavar="DIR", help="a model folder (default: the shipped one)")
    parser.add_argument(
        "--min-score", type=number(float, 0, 1), default=MIN_SCORE, metavar="S", help="default: %(default)s"
    )
    parser.add_argument("--categories", type=names, metavar="LIST", help="report only these, separated by commas")
    parser.add_argument("--provider", choices=PROVIDERS, default="auto", help="where the network runs")
    parser.add_argument("--precision", choices=PRECISIONS, default="auto", help="auto uses 8-bit networks on a CPU")
    parser.add_argument(
        "--input-pixels",
        type=number(int, 64 * 64, MAX_INPUT_PIXELS),
        metavar="N",
        help="the area that images are scaled down to; more finds smaller fruit (default: the model's)",
    )


def add_classes_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--classes", type=names, default=[], metavar="LIST", help="the labels' classes in order, such as ripe,unripe"
    )


def open_detector(args: argparse.Namespace) -> Detector:
    return Detector(
        args.model,
        min_score=args.min_score,
        categories=args.categories,
        provider=args.provider,
        precision=args.precision,
        input_pixels=args.input_pixels,
    )


@contextmanager
def needs_training_packages() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"{error.name} is not installed; use ./run, or install fruitpose with its `train` extra"
        ) from error
