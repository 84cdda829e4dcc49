"""The `harvest-planner` command."""

import argparse
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

from fruit_core.commands import Parser, add_command, number, print_report, run_command
from fruit_core.errors import InputError
from harvest_planner.trial import INPUTS


def _trial(args: argparse.Namespace) -> dict[str, Any]:
    try:
        from harvest_planner.nodes.trial import config_file, harvest
    except ModuleNotFoundError as error:
        raise InputError(f"a trial needs ROS 2, Gazebo and {error.name}; start this command with ./run") from error
    from harvest_planner.trial.scenes import Trial

    unused_names = (Path(f"trial-{number}" if number > 1 else "trial") for number in count(1))
    folder = args.out or next(path for path in unused_names if not path.exists())
    workcell = args.workcell or config_file("harvest_workcell.yaml")
    gripper = args.gripper or config_file("harvest_gripper.yaml")
    report = Trial(folder, args.seed, args.input, workcell, gripper, args.max_fruit).run(args.scenes, harvest)
    print_report({key: value for key, value in report.items() if key not in ("format_version", "scenes")})
    print(f"Open {folder / 'report.html'} for each fruit's outcome and the animations.")
    return report


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(prog="harvest-planner", description="Picks the ripe fruit that perception tracks.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    trial = add_command(commands, "trial", _trial, "Harvest simulated rows over ROS, and judge the picks by the truth.")
    trial.add_argument(
        "--seed", type=number(int, 0, 2**62), default=0, help="of the first scene; the next has the next"
    )
    trial.add_argument("--scenes", type=number(int, 1, 1000), default=1, help="how many (default: %(default)s)")
    trial.add_argument(
        "--input",
        choices=INPUTS,
        default="everything",
        help="position: no axis or shape; rgb: no depth; sunlight: half the depth lost (default: %(default)s)",
    )
    trial.add_argument("--gripper", type=Path, metavar="FILE", help="how it picks (default: harvest_gripper.yaml)")
    trial.add_argument("--workcell", type=Path, metavar="FILE", help="(default: harvest_workcell.yaml)")
    trial.add_argument("--max-fruit", type=number(int, 0, 1000), default=0, metavar="N", help="a scene (default: all)")
    trial.add_argument(
        "--out", type=Path, metavar="DIR", help="a new folder, or a trial to carry on (default: trial, or trial-2, ...)"
    )
    return run_command(parser, argv)
