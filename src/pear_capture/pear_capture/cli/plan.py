"""`pear-capture plan`."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fruit_core.commands import Commands, add_command, number
from fruit_core.errors import InputError
from fruit_core.files import claim_file, write_json
from pear_capture.viewpoints import CENTRE, MOST_PLANNED, RADII, VIEWS, Viewpoint, spheres

_PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "plan", plan, "Choose the views and a short tour of them, without moving anything")
    parser.add_argument("--workcell", type=Path, metavar="FILE", help="obstacles, keep-out volume and camera mount")
    parser.add_argument("--calibration", type=Path, metavar="FILE", help="the mount, in place of the workcell's")
    parser.add_argument(
        "--centre", type=_metres(-3, 3, 3, 3), default=CENTRE, metavar="X,Y,Z", help="where the object lies (0.8,0,0)"
    )
    parser.add_argument(
        "--radii", type=_metres(0.1, 2, 1, 10), default=RADII, metavar="LIST", help="of the spheres (0.5,0.6,0.7)"
    )
    parser.add_argument("--views", type=number(int, 1, MOST_PLANNED), default=VIEWS, metavar="N", help="how many (90)")
    parser.add_argument("--picture", type=Path, metavar="FILE", help="draw the plan in 3D, as PNG, SVG, PDF or JPEG")


def plan(args: argparse.Namespace) -> dict[str, Any]:
    # The arm's libraries load here, so that the other commands work without them.
    from franka_arm.timing import Dynamics, duration
    from franka_arm.workcell import Workcell
    from pear_capture.calibration import Calibration
    from pear_capture.planning import guarded, make_plan, protects, tour_paths

    if len(set(args.radii)) < len(args.radii):
        raise InputError("--radii: lists a sphere twice")
    if args.picture:
        if args.picture.suffix.lower() not in _PICTURES:
            raise InputError(f"{args.picture}: a picture's name must end in one of {', '.join(_PICTURES)}")
        claim_file(args.picture, args.overwrite)
    workcell, simulated = Workcell.read(args.workcell), False
    if args.calibration:
        calibration = Calibration.read(args.calibration)
        workcell, simulated = replace(workcell, T_flange_camera=calibration.T_flange_camera), calibration.simulated
    made = make_plan(workcell, spheres(args.views, args.radii), args.centre)
    made = replace(made, simulated=simulated, workcell=str(args.workcell or ""))
    model, lost = guarded(workcell, made.centre), len(made.views) - len(made.joints)
    paths = tour_paths(made, model)
    report = made.as_dict() | {"tour_seconds": sum(duration(path, Dynamics(), workcell.limits) for path in paths)}
    if args.picture:
        from pear_capture.plan_picture import draw_plan

        draw_plan(args.picture, made, model, paths)
    if lost:
        if args.json:
            write_json(args.json, report)
        raise InputError(f"{lost} of {args.views} views are out of reach; change --centre, --radii or --workcell")
    moved = [(place, view) for place, view in enumerate(made.views, 1) if view.moved]
    print(f"{args.views} views of {','.join(f'{value:g}' for value in made.centre)}, {len(moved)} moved")
    for place, view in moved:
        print(f"  view {place}: from {_described(view.wanted)} to {_described(view.viewpoint)}")
    rolls = np.degrees(np.abs(made.rolls))
    print(f"roll from upright: median {np.median(rolls):.0f}°, most {rolls.max():.0f}°")
    print(f"one pass is {report['tour_seconds']:.0f} s of motion at a real arm's default speed")
    if not protects(workcell, made.centre):
        print("before recording, give the workcell a keep_out volume around this centre")
    return report


def _described(view: Viewpoint) -> str:
    return f"{view.radius:g} m, elevation {np.degrees(view.elevation):.0f}°, azimuth {np.degrees(view.azimuth):.0f}°"


def _metres(low: float, high: float, fewest: int, most: int) -> Callable[[str], list[float]]:
    def metres(text: str) -> list[float]:
        values = [number(float, low, high)(word) for word in text.replace(",", " ").split()]
        if not fewest <= len(values) <= most:
            count = f"{fewest} to {most}" if fewest < most else most
            raise argparse.ArgumentTypeError(f"needs {count} lengths in metres, with commas between")
        return values

    return metres
