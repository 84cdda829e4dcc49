"""What every command line shares: one-line errors, option types and reports."""

import argparse
import math
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn, TypeAlias

from fruit_core.errors import InputError
from fruit_core.files import claim_file, write_json

Commands: TypeAlias = "argparse._SubParsersAction[Any]"


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\n")


def add_command(
    commands: Commands, name: str, action: Callable[[argparse.Namespace], Any], summary: str
) -> argparse.ArgumentParser:
    parser = commands.add_parser(name, help=summary, description=summary)
    add_report_options(parser, action)
    return parser


def add_report_options(parser: argparse.ArgumentParser, action: Callable[[argparse.Namespace], Any]) -> None:
    """`action` does the command's work and returns what `--json` saves."""
    parser.add_argument("--json", type=Path, metavar="FILE", help="also save the report here")
    parser.add_argument("--overwrite", action="store_true", help="replace output files that exist")
    parser.set_defaults(action=action)


def run_command(parser: argparse.ArgumentParser, argv: Sequence[str] | None, *expected: type[Exception]) -> int:
    args = parser.parse_args(argv)
    expected += (InputError, OSError)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if args.json:
            claim_file(args.json, args.overwrite)
        report = args.action(args)
        if args.json:
            write_json(args.json, report)
    except expected as error:
        print(f"{parser.prog}: {' '.join(str(error).split())}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"\n{parser.prog}: interrupted", file=sys.stderr)
        return 130
    return 0


def number(kind: type[int] | type[float], low: float, high: float = math.inf) -> Callable[[str], Any]:
    def parse(text: str) -> float:
        if not low <= kind(text) <= high:
            raise argparse.ArgumentTypeError(f"{text} is not between {low} and {high}")
        return kind(text)

    parse.__name__ = kind.__name__
    return parse


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def print_report(report: Mapping[str, Any], indent: str = "") -> None:
    for key, value in report.items():
        if isinstance(value, Mapping):
            print(f"{indent}{key}")
            print_report(value, indent + "  ")
        else:
            shown = "-" if value is None else f"{value:.3f}" if isinstance(value, float) else value
            print(f"{indent + key:<35} {shown}")
