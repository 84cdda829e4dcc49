"""The `seed-perception` command."""

from collections.abc import Sequence

from fruit_core.commands import Parser, run_command
from seed_perception.cli import detect, evaluate, measure, train


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(prog="seed-perception", description="Find fruit and its 6D pose in images.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (detect, train, evaluate, measure):
        module.add_commands(commands)
    return run_command(parser, argv)
