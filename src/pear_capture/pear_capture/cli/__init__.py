"""The `pear-capture` command."""

from collections.abc import Sequence

from fruit_core.commands import Parser, run_command
from pear_capture.cli import annotate, calibrate, doctor, plan, record


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(
        prog="pear-capture", description="Capture posed RGB-D views of a fruit with an arm, and label them."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (doctor, plan, calibrate, record, annotate):
        module.add_commands(commands)
    return run_command(parser, argv)
