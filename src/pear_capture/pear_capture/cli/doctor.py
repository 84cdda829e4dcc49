"""`pear-capture doctor`."""

import argparse
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fruit_core.commands import Commands, add_command, number
from fruit_core.errors import InputError
from fruit_core.files import write_json
from pear_capture.cli.calibrate import add_board_options, add_rig_options, arm_arguments, need_ros, read_board


def add_commands(commands: Commands) -> None:
    summary = "Check the kernel, robot, USB, camera, depth, TF and calibration, without moving the arm"
    parser = add_command(commands, "doctor", doctor, summary)
    add = parser.add_argument
    add("--robot-ip", metavar="ADDRESS", help="a real arm; without it, any arm node that runs is checked")
    add("--calibration", type=Path, metavar="FILE", help="from pear-capture calibrate")
    add("--timeout", type=number(float, 0.1), default=20, metavar="SECONDS", help="for each frame or transform (20)")
    add_rig_options(parser)
    add_board_options(parser)


def doctor(args: argparse.Namespace) -> dict[str, Any]:
    need_ros("doctor")
    from pear_capture.nodes.calibration_graph import own_node
    from pear_capture.nodes.doctor_checks import Examination, Request

    arm = {} if args.robot_ip is None else arm_arguments(args)
    camera = {"camera": args.camera or "orbbec", "serial": args.serial}
    request, checks = Request(arm, camera, args.calibration, read_board(args), args.timeout), []
    with own_node("doctor", args.namespace or "") as node, ExitStack() as stack:
        for check in Examination(node, stack, request).checks():
            print(f"{check.name:<13}{check.status:<9}{check.detail}", flush=True)
            checks.append(check)
    failed = [check.name for check in checks if check.status == "failed"]
    report = {"ok": not failed, "checks": [asdict(check) for check in checks]}
    if failed:
        if args.json:
            write_json(args.json, report)
        raise InputError(f"failed: {', '.join(failed)}")
    return report
