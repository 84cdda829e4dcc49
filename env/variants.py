"""Which packages ./run installs: those of environment.yml, as changed by the options of `./run setup`."""

from __future__ import annotations

import argparse
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, NoReturn

ROOT = Path(__file__).resolve().parent.parent
LIBFRANKA = {3: "0.7.1", 4: "0.8.0", 5: "0.9.2", 6: "0.12.1", 7: "0.13.3", 8: "0.14.2", 9: "0.17.0", 10: "0.21.2"}
"""The version that franky is built with, for each version of the robot's server."""
_USUAL_SERVER = 10


class SetupError(Exception):
    pass


class Packages(NamedTuple):
    conda: list[str]
    pip: list[str]
    alone: list[str]
    """For pip, without their dependencies."""


class Variant(NamedTuple):
    cuda: bool = False
    robot_server: int = _USUAL_SERVER
    franky_index: str | None = None

    def packages(self) -> Packages:
        packages = _read((ROOT / "environment.yml").read_text())
        if self.cuda:
            changes = (ROOT / "env/cuda.yml").read_text()
            without = re.findall(r"^without: (.*)", changes, re.MULTILINE)[0].split()
            kept = ([pin for pin in pins if pin.partition("=")[0] not in without] for pins in packages)
            packages = Packages(*(old + new for old, new in zip(kept, _read(changes))))
        return packages

    def franky_build(self) -> list[str]:
        """pip's arguments for the build that replaces the usual one, if any does."""
        if self.robot_server == _USUAL_SERVER:
            return []
        pin = next(pin for pin in self.packages().pip if pin.startswith("franky-control="))
        return ["--index-url", str(self.franky_index), f"{pin}+libfranka.{LIBFRANKA[self.robot_server]}"]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise SetupError(message)


def parse(arguments: Sequence[str]) -> tuple[Variant, bool]:
    """The variant, and whether it is only to be shown."""
    parser = _Parser("./run setup", description="Install the environment. The choice holds until the next setup.")
    parser.add_argument("--cuda", action="store_true", help="PyTorch and ONNX Runtime for an NVIDIA GPU")
    parser.add_argument("--robot-server", type=int, choices=LIBFRANKA, default=_USUAL_SERVER, help="5 for a Panda")
    parser.add_argument("--franky-index", metavar="URL", help="where franky's install page says that build is")
    parser.add_argument("--list", action="store_true", help="print the packages and install nothing")
    args = parser.parse_args(arguments)
    if (args.robot_server == _USUAL_SERVER) == bool(args.franky_index):
        raise SetupError(f"--franky-index and a --robot-server under {_USUAL_SERVER} go together; see docs/install.md")
    if args.cuda and not (args.list or shutil.which("nvidia-smi")):
        raise SetupError("--cuda: there is no nvidia-smi here; install NVIDIA's driver first")
    return Variant(args.cuda, args.robot_server, args.franky_index), args.list


def _read(text: str) -> Packages:
    """Told apart by their indents, since the machine's own Python may have no YAML reader."""
    return Packages(*(re.findall(rf"^ {{{indent}}}- (\S+=\S+)", text, re.MULTILINE) for indent in (2, 6, 4)))
