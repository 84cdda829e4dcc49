"""`pear-capture calibrate`."""

import argparse
import importlib.util
import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fruit_core.charuco import DICTIONARIES, Board
from fruit_core.commands import Commands, add_command, number
from fruit_core.errors import InputError, blame
from fruit_core.files import claim_file, claim_folder
from fruit_core.transforms import quaternion_xyzw
from pear_capture.calibration import Calibration, saved, verdict
from pear_capture.calibration.samples import FEWEST
from pear_capture.calibration.solver import separation

_AUTOMATIC_VIEWS, _GUIDED_VIEWS, _FEWEST_AUTOMATIC = 40, 20, 16
_LIVE = "views", "save_poses"
_STARTED = *_LIVE, "workcell", "width", "height"
_OPTIONS_OF = {
    "--print-board": (),
    "--poses": ("board_in_camera",),
    "--running": (*_LIVE, "hand_guided", "namespace"),
    "--robot-ip": (*_STARTED, "hand_guided", "camera", "serial", "no_realtime"),
    "the simulated rig": (*_STARTED, "plant", "no_pose_noise"),
}


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "calibrate", calibrate, "Find where the camera sits on the flange")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--robot-ip", metavar="ADDRESS", help="a real arm; with none of these four options the rig is simulated")
    add("--running", action="store_true", help="use the arm and camera nodes that already run")
    add(
        "--poses", nargs="+", type=Path, metavar="PATH", help="saved poses: a folder, or the arm's CSV and the camera's"
    )
    add("--print-board", type=Path, metavar="FILE", help="only save the board to print, as .pdf, .svg or .png")
    add = parser.add_argument
    add("--out", type=Path, default=Path("calibration.json"), metavar="FILE", help="(calibration.json)")
    add("--hand-guided", action="store_true", help="never move the arm; sample wherever you hold it still")
    add("--views", type=number(int, FEWEST, 300), metavar="N", help="poses to take (40, or 20 hand-guided)")
    add("--save-poses", type=Path, metavar="FOLDER", help="where they are kept (beside --out, ending in -poses)")
    add("--board-in-camera", action="store_true", help="the camera's CSV holds the board's pose in the camera")
    add("--max-residual", type=number(float, 1e-5, 1), metavar="METRES", help="of held-out poses, at most (0.01)")
    parser.set_defaults(max_residual=verdict.MAX_RESIDUAL)
    add_board_options(parser)
    add_rig_options(parser)
    add("--width", type=number(int, 64, 4096), metavar="PIXELS", help="of the colour image (1280)")
    add("--height", type=number(int, 64, 4096), metavar="PIXELS", help="of the colour image (720)")
    add("--plant", type=number(int, 0, 2**62), metavar="SEED", help="simulated: move the camera off its usual mount")
    add("--no-pose-noise", action="store_true", help="simulated: the camera is just where kinematics says")


def add_board_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--squares", default="9x7", metavar="COLUMNSxROWS", help="of the board (9x7)")
    add("--square", type=number(float, 0.002, 0.5), default=0.025, metavar="METRES", help="as printed (0.025)")
    add("--marker", type=number(float, 0.001, 0.5), metavar="METRES", help="a marker's side (three quarters of that)")
    add("--dictionary", choices=DICTIONARIES, default=Board.dictionary, metavar="NAME", help="ArUco's (4X4_50)")


def add_rig_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--workcell", metavar="FILE", help="obstacles, keep-out volume and the rough mount")
    add("--camera", choices=("orbbec", "external"), help="external uses a driver that already runs (orbbec)")
    add("--serial", help="chooses among several Orbbec cameras")
    add("--no-realtime", action="store_true", help="drive a real arm without a real-time kernel")
    add("--namespace", help="of the nodes that already run")


def read_board(args: argparse.Namespace) -> Board:
    if not (counts := re.fullmatch(r"(\d\d?)x(\d\d?)", args.squares.lower())):
        raise InputError(f"--squares: must be like 9x7, not {args.squares!r}")
    share = args.marker / args.square if args.marker else Board.marker_share
    return Board(int(counts[1]), int(counts[2]), args.square, share, args.dictionary)


def arm_arguments(args: argparse.Namespace) -> dict[str, object]:
    """For the graph, with a real arm."""
    if not args.robot_ip.strip():
        raise InputError("--robot-ip: is empty")
    return {"arm": "real", "robot_ip": args.robot_ip, "workcell": args.workcell, "realtime": not args.no_realtime}


def need_ros(command: str) -> None:
    if not importlib.util.find_spec("rclpy"):
        raise InputError(f"{command} needs ROS 2; start it with ./run, or from a built workspace")


def calibrate(args: argparse.Namespace) -> dict[str, Any]:
    board = read_board(args)
    _refuse_strays(args, board)
    if args.print_board:
        return _print_board(board, args.print_board, args.overwrite)
    claim_file(args.out, args.overwrite)
    if args.poses:
        samples, lead = saved.read_poses(args.poses, args.board_in_camera)
        with blame(args.poses[0]):
            calibration = verdict.calibrate(samples, args.max_residual)
        calibration.report["camera_clock_lead"] = lead
    else:
        calibration = _calibrate_live(args, board)
    calibration.write(args.out)
    _show(calibration, args.out)
    return calibration.as_json()


def _refuse_strays(args: argparse.Namespace, board: Board) -> None:
    given = {name for name, value in vars(args).items() if value is not None and value is not False}
    mode = next((mode for mode in _OPTIONS_OF if mode[2:].replace("-", "_") in given), "the simulated rig")
    for name in sorted(given & {name for names in _OPTIONS_OF.values() for name in names} - {*_OPTIONS_OF[mode]}):
        modes = " or ".join(other for other, names in _OPTIONS_OF.items() if name in names)
        raise InputError(f"--{name.replace('_', '-')}: goes with {modes}, not with {mode}")
    if mode == "--poses" and len(args.poses) > 2:
        raise InputError("--poses: takes a folder, or the arm's file and the camera's")
    if mode in ("--poses", "the simulated rig") and board != Board():
        raise InputError(f"--squares, --square, --marker and --dictionary don't apply to {mode}")
    if not args.hand_guided and (args.views or _AUTOMATIC_VIEWS) < _FEWEST_AUTOMATIC:
        raise InputError(f"--views: an automatic calibration takes at least {_FEWEST_AUTOMATIC}")


def _print_board(board: Board, path: Path, overwrite: bool) -> dict[str, Any]:
    from pear_capture.calibration.printing import write_page

    claim_file(path, overwrite)
    width, height = write_page(board, path)
    print(f"{path}: a page of {1000 * width:.0f} x {1000 * height:.0f} mm. Print it at 100%, and glue it flat.")
    print(f"{board.columns} squares must measure {1000 * board.columns * board.square:g} mm; if not, pass --square.")
    return {"file": str(path), "page": [width, height], "square": board.square}


def _calibrate_live(args: argparse.Namespace, board: Board) -> Calibration:
    need_ros("calibrate without --poses")
    from franka_arm.workcell import Workcell
    from pear_capture.calibration import guided, planted, routine
    from pear_capture.nodes.calibration_rig import live_rig

    workcell, truth, say = Workcell.read(args.workcell), None, partial(print, flush=True)
    given: dict[str, object] = {name: getattr(args, name) for name in ("workcell", "serial", "width", "height")}
    if args.robot_ip is not None:
        given |= arm_arguments(args) | {"camera": args.camera or "orbbec"}
    elif not args.running:
        truth = planted.planted_mount(workcell, args.plant)
        given |= {
            "arm": "simulated",
            "pose_noise": not args.no_pose_noise,
            **planted.simulator_arguments(workcell, truth),
        }
        say("No --robot-ip, so the arm and the camera are SIMULATED.")
    folder = args.save_poses or args.out.with_name(f"{args.out.stem}-poses")
    if not args.overwrite and any((folder / name).exists() for name in saved.FILES):
        raise InputError(f"{folder}: holds an earlier run's poses; solve them with --poses, or pass --overwrite")
    claim_folder(folder, overwrite=True)
    with live_rig(given, args.namespace or "", board, folder, say, moves=not args.hand_guided) as rig:
        if args.hand_guided:
            guided.collect_guided(rig, args.views or _GUIDED_VIEWS, say)
        else:
            routine.collect(rig, rig.arm.workcell(), board, args.views or _AUTOMATIC_VIEWS)
    with blame(folder):
        calibration = verdict.calibrate(rig.samples, args.max_residual)
    if truth is not None:
        metres, radians = separation(truth, calibration.T_flange_camera)
        calibration.report["planted_error"] = {"mm": 1000 * float(metres), "deg": float(np.degrees(radians))}
    return calibration


def _show(calibration: Calibration, path: Path) -> None:
    report, mount = calibration.report, calibration.T_flange_camera
    distances, angles = report["held_out_mm"], report["held_out_deg"]
    print(f"{path}: a {'simulated' if calibration.simulated else 'real'} calibration from {report['poses']} poses")
    print(f"camera in the flange frame: {' '.join(f'{value:.4f}' for value in mount[:3, 3])} m,", end=" ")
    print(f"quaternion xyzw {' '.join(f'{value:.4f}' for value in quaternion_xyzw(mount))}")
    print(f"standard deviation: {report['deviation_mm']:.2f} mm, {report['deviation_deg']:.3f}°")
    for name in "median", "worst":
        print(f"held-out poses miss the board by {distances[name]:.2f} mm and {angles[name]:.2f}° ({name})")
    if report["outliers"]:
        print(f"{report['outliers']} poses disagree with the rest, and count for little")
    if (lead := report.get("camera_clock_lead")) is not None:
        print(f"the camera's clock is {lead:+.3f} s ahead of the arm's")
    if planted := report.get("planted_error"):
        print(f"from the planted mount: {planted['mm']:.2f} mm, {planted['deg']:.3f}°")
    for warning in report["warnings"]:
        print(f"warning: {warning}")
