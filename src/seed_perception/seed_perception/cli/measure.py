"""`seed-perception bench`."""

import argparse
from pathlib import Path
from typing import Any

from fruit_core.commands import Commands, add_command, number, print_report
from seed_perception.benchmark import SAMPLE, benchmark
from seed_perception.cli.options import add_detector_options, needs_training_packages, open_detector


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "bench", _bench, "Time image to poses against the Straw6D paper's network.")
    parser.add_argument("image", type=Path, nargs="?", default=SAMPLE, help="default: a rendered 800x600 scene")
    parser.add_argument("--rounds", type=number(int, 1), default=20, help="default: %(default)s")
    parser.add_argument("--crops", action="store_true", help="also time a crop against the SEED paper's network")
    parser.add_argument("--sweep", type=Path, metavar="DIR", help="also time depth and tracking on generated scenes")
    add_detector_options(parser)


def _bench(args: argparse.Namespace) -> dict[str, Any]:
    with needs_training_packages():
        report = benchmark(open_detector(args), args.image, args.rounds, args.provider, args.crops, args.sweep)
    print_report(report)
    return report
