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

from fruit_core.categories import category_index
from fruit_core.commands import Parser, add_command, names, number, print_report, run_command
from fruit_core.drawing import draw_fruits
from fruit_core.errors import InputError, blame
from fruit_core.files import claim_file
from fruit_core.images import find_images
from straw6d_sim.gazebo import GazeboError
from straw6d_sim.generator import DEFAULT_JOBS, bare_frame_rate, generate
from straw6d_sim.labels import label_view
from straw6d_sim.layouts import LAYOUTS, PRESETS, make_scene
from straw6d_sim.produce.lighting import find_panoramas
from straw6d_sim.produce.stages import STAGES
from straw6d_sim.produce.wardrobe import find_maps
from straw6d_sim.recipe import Recipe
from straw6d_sim.renderers import RENDERERS, open_renderer


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(prog="straw6d-sim", description="Render labelled scenes of strawberry plants and other produce.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    command = add_command(commands, "generate", _generate, "Render a BOP data set. Run again to resume or extend it.")
    command.add_argument("out", type=Path, metavar="OUT", help="the data set's folder")
    _add_recipe_options(command, scenes=24, views=None)
    command.add_argument("--point-clouds", action="store_true", help="also save a coloured PLY for each frame")
    command.add_argument("--jobs", type=number(int, 1, 256), default=DEFAULT_JOBS, help="scenes at a time")
    command.add_argument("--lean", action="store_true", help="save only what training reads: no depth, masks or meshes")
    command.add_argument("--compare", action="store_true", help="then time Gazebo alone on the same scenes")

    command = add_command(commands, "preview", _preview, "Save one picture of what generate would render.")
    command.add_argument("out", type=Path, nargs="?", default=Path("preview.jpg"), metavar="FILE")
    _add_recipe_options(command, scenes=4, views=3, most=12)
    command.add_argument("--labels", action="store_true", help="draw each fruit's true box")
    return run_command(parser, argv, GazeboError, BrokenExecutor)


def _add_recipe_options(parser: argparse.ArgumentParser, scenes: int, views: int | None, most: int = 100_000) -> None:
    parser.add_argument("--scenes", type=number(int, 1, most), default=scenes, help="default: %(default)s")
    parser.add_argument(
        "--views",
        type=number(int, 1, most),
        default=views,
        help=f"of each scene (default: {views or '80, or 10 of produce'})",
    )
    parser.add_argument("--seed", type=number(int, 0), default=0)
    parser.add_argument("--preset", choices=PRESETS, default="varied", help="paper: Straw6D's camera and statistics")
    parser.add_argument("--layout", choices=[*LAYOUTS, *STAGES], help="only this one (default: the preset's mix)")
    parser.add_argument("--backgrounds", type=Path, metavar="DIR", help="photos with no fruit, for ground and backdrop")
    parser.add_argument("--renderer", choices=RENDERERS, default="gazebo", help="default: %(default)s")
    produce = parser.add_argument_group("with --preset produce")
    produce.add_argument("--categories", type=names, metavar="LIST", help="only these, separated by commas")
    produce.add_argument("--hdri", type=Path, metavar="DIR", help=".hdr panoramas to light scenes with")
    produce.add_argument("--textures", type=Path, metavar="DIR", help="UV maps to mix in, as DIR/CATEGORY/NAME.png")


def _recipe(args: argparse.Namespace) -> Recipe:
    backgrounds = tuple(find_images(args.backgrounds)) if args.backgrounds else ()
    for name in args.categories or ():
        category_index(name)
    return Recipe(
        args.seed,
        args.preset,
        args.layout,
        args.views or (10 if args.preset == "produce" else Recipe.views),
        backgrounds,
        tuple(args.categories or ()),
        find_panoramas(args.hdri) if args.hdri else (),
        find_maps(args.textures) if args.textures else (),
    )


def _generate(args: argparse.Namespace) -> dict[str, Any]:
    recipe, started = _recipe(args), time.monotonic()
    rendered = generate(args.out, recipe, args.scenes, args.point_clouds, args.jobs, args.renderer, args.lean)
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
        with open_renderer(args.renderer, scene) as renderer:
            captures = [label_view(scene, view, *renderer.render(view)) for view in scene.views]
        rows.append(
            np.hstack([draw_fruits(one.rgb, one.camera, one.fruits if args.labels else []) for one in captures])
        )
    with blame(args.out):
        Image.fromarray(np.vstack(rows)).save(args.out, quality=92)
    print(f"Saved {args.out}")
    return {"out": str(args.out)}
