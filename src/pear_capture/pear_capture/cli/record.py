"""`pear-capture record`, `confirm` and `check`."""

import argparse
import importlib.util
import math
import shlex
import time
from pathlib import Path
from typing import Any

from fruit_core.categories import CATEGORY_NAMES
from fruit_core.commands import Commands, add_command, number
from fruit_core.errors import InputError
from fruit_core.files import write_json
from pear_capture import checking
from pear_capture.recording import PASSES, Recording
from pear_capture.viewpoints import MOST_PLANNED

_AS_LAUNCH_ARGUMENTS = (
    "robot_ip", "calibration", "workcell", "plan", "views", "centre", "camera", "planner", "driver", "category", "seed",
    "attended",
)  # fmt: skip


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "record", record, "Record every view alone and then with occluders, or resume")
    add = parser.add_argument
    add("output", nargs="?", type=Path, metavar="FOLDER", help="new, or a stopped recording (recording-DATE-TIME)")
    add("--robot-ip", metavar="ADDRESS", help="a real arm; without it the rig is simulated")
    add("--calibration", metavar="FILE", help="from pear-capture calibrate; a real arm needs it")
    add("--workcell", metavar="FILE", help="obstacles, keep-out volume and camera mount")
    add("--plan", metavar="FILE", help="from pear-capture plan --json, in place of the default plan")
    add("--views", type=number(int, 1, MOST_PLANNED), metavar="N", help="in each pass (90)")
    add("--centre", metavar="X,Y,Z", help="where the object lies (0.8,0,0)")
    add("--category", metavar="NAME", help="what the object is; simulated: which fruit lies there (apple)")
    add("--camera", choices=("orbbec", "external"), help="external uses a driver that already runs (orbbec)")
    add("--planner", choices=("roboplan", "moveit"), help="finds the paths between views (roboplan)")
    add("--driver", choices=("franky", "trajectory"), help="trajectory executes through FollowJointTrajectory (franky)")
    add("--seed", type=number(int, 0, 2**62), metavar="N", help="simulated: chooses the scene (0)")
    add("--attended", action="store_true", help="simulated: wait for pear-capture confirm, as a real arm does")
    add("--viewer", action="store_true", help="serve a live 3D view to the browser")
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="any other argument of capture.launch.py")

    parser = add_command(commands, "confirm", confirm, "Allow the arm to move, until its next pause or fault")
    parser.add_argument("--namespace", default="", help="the arm node's")
    parser.add_argument("--simulated", action="store_true", default=None, help="only a simulated arm")
    parser.add_argument("--timeout", type=number(float, 0.1), default=15, metavar="SECONDS", help="to find it (15)")

    parser = add_command(commands, "check", check, "Verify that a recording is whole, and that its object kept still")
    parser.add_argument("recording", type=Path, metavar="FOLDER")


def record(args: argparse.Namespace) -> dict[str, Any]:
    _need_ros("record")
    from pear_capture.nodes.record_commands import further_arguments, run_rig
    from pear_capture.plan import Plan
    from pear_capture.preparing import Preparation, Request, as_text

    folder, simulated = args.output or Path(time.strftime("recording-%Y%m%d-%H%M%S")), args.robot_ip is None
    _refuse_mixed_options(args, simulated)
    earlier = Recording.open(folder) if Recording.is_at(folder) else None
    if earlier:
        args.category, args.centre = args.category or earlier.category, args.centre or as_text(earlier.centre)
        args.seed = earlier.manifest.get("seed") if args.seed is None else args.seed
    elif args.plan:
        args.centre = args.centre or as_text(Plan.read(Path(args.plan)).centre)
    Preparation(Request.from_options(folder, simulated, args))
    given = {name: getattr(args, name) for name in _AS_LAUNCH_ARGUMENTS}
    given |= {"output": str(folder), "viewer": "true" * args.viewer}
    given |= further_arguments(args.set, taken=given)
    if not earlier or any(map(earlier.missing, PASSES)):
        try:
            run_rig(given)
        finally:
            if Recording.is_at(folder) and any(map(Recording.open(folder).missing, PASSES)):
                print(f"to resume, run: pear-capture record {shlex.quote(str(folder))}, with the same options")
    args.recording = folder
    return {"recording": str(folder), **check(args)}


def confirm(args: argparse.Namespace) -> dict[str, Any]:
    _need_ros("confirm")
    from pear_capture.nodes import record_commands

    report = record_commands.confirm(args.namespace, args.simulated, args.timeout)
    print(report["terms"])
    return report


def check(args: argparse.Namespace) -> dict[str, Any]:
    report = checking.check(Recording.open(args.recording))
    print(f"{args.recording}: a {'simulated' if report['simulated'] else 'real'} recording")
    for part in PASSES:
        print(f"{part}: {report['intact'][part]} of {report['planned']} views intact, {report['seconds'][part]:.0f} s")
    if revisit := report["revisit"]:
        print(f"revisited within {1000 * revisit['metres']:.3f} mm and {math.degrees(revisit['radians']):.3f}°")
    if report["object_moved"] is False:
        print("the object kept still")
    for warning in report["warnings"]:
        print(f"warning: {warning}")
    if problems := report["problems"]:
        for problem in problems[1:]:
            print(f"problem: {problem}")
        if args.json:
            write_json(args.json, report)
        raise InputError(problems[0] + f" (and {len(problems) - 1} more)" * (len(problems) > 1))
    return report


def _refuse_mixed_options(args: argparse.Namespace, simulated: bool) -> None:
    if args.robot_ip is not None and not args.robot_ip.strip():
        raise InputError("--robot-ip: is empty; leave it out for the simulated rig")
    if simulated and args.camera:
        raise InputError("--camera: needs --robot-ip, since a simulated arm can't carry a real camera")
    if not simulated and args.seed is not None:
        raise InputError("--seed: is for the simulated rig, and --robot-ip names a real one")
    if simulated and args.category not in (None, *CATEGORY_NAMES):
        raise InputError(f"--category: the simulator has {', '.join(CATEGORY_NAMES)}, not {args.category!r}")


def _need_ros(command: str) -> None:
    if not importlib.util.find_spec("rclpy"):
        raise InputError(f"{command} needs ROS 2; start it with ./run, or from a built workspace")
