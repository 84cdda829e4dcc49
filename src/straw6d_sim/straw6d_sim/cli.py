"""The `straw6d-sim` command."""

import argparse
import time
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from tqdm import trange

from fruit_core.commands import Parser, add_command, number, print_report, run_command
from fruit_core.drawing import draw_fruits
from fruit_core.errors import InputError, blame
from fruit_core.files import claim_file
from fruit_core.images import find_images
from straw6d_sim.gazebo import Gazebo, GazeboError
from straw6d_sim.generator import DEFAULT_JOBS, bare_frame_rate, generate
from straw6d_sim.labels import label_view
from straw6d_sim.layouts import LAYOUTS, PRESETS, Recipe, make_scene


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(prog="straw6d-sim", description="Render labelled strawberry scenes with Gazebo.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    command = add_command(commands, "generate", _generate, "Render a BOP data set. Run again to resume or extend it.")
    command.add_argument("out", type=Path, metavar="OUT", help="the data set's folder")
    _add_recipe_options(command, scenes=24, views=Recipe.views)
    command.add_argument("--point-clouds", action="store_true", help="also save a coloured PLY for each frame")
    command.add_argument("--jobs", type=number(int, 1, 256), default=DEFAULT_JOBS, help="Gazebo servers at a time")
    command.add_argument("--compare", action="store_true", help="then time Gazebo alone on the same scenes")

    command = add_command(commands, "preview", _preview, "Save one picture of what generate would render.")
    command.add_argument("out", type=Path, nargs="?", default=Path("preview.jpg"), metavar="FILE")
    _add_recipe_options(command, scenes=4, views=3, most=12)
    command.add_argument("--labels", action="store_true", help="draw each fruit's true box")
    return run_command(parser, argv, GazeboError, BrokenExecutor)


def _add_recipe_options(parser: argparse.ArgumentParser, scenes: int, views: int, most: int = 100_000) -> None:
    parser.add_argument("--scenes", type=number(int, 1, most), default=scenes, help="default: %(default)s")
    parser.add_argument(
        "--views", type=number(int, 1, most), default=views, help="of each scene (default: %(default)s)"
    )
    parser.add_argument("--seed", type=number(int, 0), default=0)
    parser.add_argument("--preset", choices=PRESETS, default="varied", help="paper: Straw6D's camera and statistics")
    parser.add_argument("--layout", choices=LAYOUTS, help="only this one (default: the preset's mix)")
    parser.add_argument("--backgrounds", type=Path, metavar="DIR", help="photos with no fruit, for ground and backdrop")


def _recipe(args: argparse.Namespace) -> Recipe:
    backgrounds = tuple(find_images(args.backgrounds)) if args.backgrounds else ()
    return Recipe(args.seed, args.preset, args.layout, args.views, backgrounds)


def _generate(args: argparse.Namespace) -> dict[str, Any]:
    recipe, started = _recipe(args), time.monotonic()
    rendered = generate(args.out, recipe, args.scenes, args.point_clouds, args.jobs)
    rate = len(rendered) * recipe.views / (time.monotonic() - started)
    report = {"out": str(args.out), "scenes": args.scenes, "scenes_rendered": len(rendered), "frames_per_second": rate}
    if args.compare and rendered:
        bare = bare_frame_rate(recipe, rendered)
        report |= {"bare_frames_per_second": bare, "share_of_bare": rate / bare}
    print_report(report)
    return report


def _preview(args: argparse.Namespace) -> dict[str, Any]:
    if args.out.suffix.lower() not in (".jpg", ".jpeg", ".png", ".webp"):
        raise InputError(f"{args.out}: name a .jpg, .png or .webp file")
    claim_file(args.out, args.overwrite)
    recipe, rows = _recipe(args), []
    for index in trange(args.scenes, unit="scene"):
        scene = make_scene(recipe, index)
        with Gazebo(scene) as gazebo:
            captures = [label_view(scene, view, *gazebo.render(view)) for view in scene.views]
        rows.append(
            np.hstack([draw_fruits(one.rgb, one.camera, one.fruits if args.labels else []) for one in captures])
        )
    with blame(args.out):
        Image.fromarray(np.vstack(rows)).save(args.out, quality=92)
    print(f"Saved {args.out}")
    return {"out": str(args.out)}
