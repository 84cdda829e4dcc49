"""The `straw6d-sim` command."""

import argparse
import sys
import time
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from tqdm import trange

from fruit_core.categories import CATEGORY_NAMES, category_index
from fruit_core.commands import Parser, add_command, names, number, print_report, run_command
from fruit_core.drawing import draw_fruits
from fruit_core.errors import InputError, blame
from fruit_core.files import claim_file
from fruit_core.own_category import OwnMesh
from straw6d_sim.gazebo import GazeboError
from straw6d_sim.generator import bare_frame_rate, generate
from straw6d_sim.labels import label_view
from straw6d_sim.layouts import make_scene
from straw6d_sim.options import add_recipe_options, attach_axes, read_recipe, read_renderer
from straw6d_sim.presets import PRESETS
from straw6d_sim.produce.gemini import MODEL, PROMPT
from straw6d_sim.produce.own_fruit import own_fruit
from straw6d_sim.produce.textures import TextureOrder, write_textures
from straw6d_sim.produce.wardrobe import VARIANTS, find_maps
from straw6d_sim.renderers import open_renderer

_PREVIEW_SCENES, _PREVIEW_VIEWS = 4, 3


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(prog="straw6d-sim", description="Render labelled scenes of strawberry plants and other produce.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    command = add_command(commands, "generate", _generate, "Render a BOP data set. Run again to resume or extend it.")
    command.add_argument("out", type=Path, metavar="OUT", help="the data set's folder")
    add_recipe_options(command, scenes="24, or a whole test set", views="80, or 10 of produce")
    command.add_argument("--point-clouds", action="store_true", help="also save a coloured PLY for each frame")
    command.add_argument("--lean", action="store_true", help="save only what training reads: no depth, masks or meshes")
    command.add_argument("--jobs", type=number(int, 1, 4096), help="scenes at a time (default: to suit the cores)")
    command.add_argument("--ray", metavar="ADDRESS", help="render on this running Ray cluster: HOST:PORT, or auto")
    command.add_argument("--compare", action="store_true", help="then time Gazebo alone on the same scenes")

    command = add_command(commands, "preview", _preview, "Save one picture of what generate would render.")
    command.add_argument("out", type=Path, nargs="?", default=Path("preview.jpg"), metavar="FILE")
    add_recipe_options(command, str(_PREVIEW_SCENES), str(_PREVIEW_VIEWS), most=12)
    command.add_argument("--labels", action="store_true", help="draw each fruit's true box")

    command = add_command(
        commands, "textures", _textures, "Write UV maps for generate --textures. Run again to resume."
    )
    command.add_argument("out", type=Path, metavar="OUT", help="gets a folder for each category")
    command.add_argument("--categories", type=names, metavar="LIST", help="only these, separated by commas")
    command.add_argument("--variants", type=number(int, 1, 1000), default=VARIANTS, help="default: %(default)s of each")
    command.add_argument("--seed", type=number(int, 0, 2**32), default=0)
    command.add_argument("--maps", type=Path, metavar="DIR", help="start from your UV maps, DIR/CATEGORY/NAME.png")
    command.add_argument("--swatches", type=Path, metavar="DIR", help="or from close photos of skin, laid out alike")
    command.add_argument("--edit", action="store_true", help="send each map to Google's Gemini API to be repainted")
    command.add_argument("--model", metavar="NAME", help=f"for --edit (default: {MODEL})")
    command.add_argument("--prompt", metavar="TEXT", help="for --edit; {category} and {stage} are filled in")
    return run_command(parser, attach_axes(list(sys.argv[1:] if argv is None else argv)), GazeboError, BrokenExecutor)


def _generate(args: argparse.Namespace) -> dict[str, Any]:
    recipe, (renderer, samples) = read_recipe(args), read_renderer(args)
    if args.compare and renderer != "gazebo":
        raise InputError("--compare needs --renderer gazebo")
    if args.compare and args.ray:
        raise InputError("--compare times this machine alone; leave out --ray")
    scenes, started = args.scenes or PRESETS[args.preset].scenes, time.monotonic()
    rendered = generate(args.out, recipe, scenes, args.point_clouds, args.jobs, renderer, args.lean, samples, args.ray)
    rate = len(rendered) * recipe.views / (time.monotonic() - started)
    report = {"out": str(args.out), "scenes": scenes, "scenes_rendered": len(rendered), "frames_per_second": rate}
    if args.compare and rendered:
        bare = bare_frame_rate(recipe, rendered)
        report |= {"bare_frames_per_second": bare, "share_of_bare": rate / bare}
    report |= _describe(recipe.meshes)
    print_report(report)
    return report


def _preview(args: argparse.Namespace) -> dict[str, Any]:
    if args.out.suffix.lower() not in (".jpg", ".jpeg", ".png", ".webp"):
        raise InputError(f"{args.out}: name a .jpg, .png or .webp file")
    claim_file(args.out, args.overwrite)
    recipe, rows = replace(read_recipe(args), views=args.views or _PREVIEW_VIEWS), []
    name, samples = read_renderer(args)
    for index in trange(args.scenes or _PREVIEW_SCENES, unit="scene"):
        scene = make_scene(recipe, index)
        with open_renderer(name, scene, samples) as renderer:
            captures = [label_view(scene, view, *renderer.render(view)) for view in scene.views[: recipe.views]]
        rows.append(
            np.hstack([draw_fruits(one.rgb, one.camera, one.fruits if args.labels else []) for one in captures])
        )
    with blame(args.out):
        Image.fromarray(np.vstack(rows)).save(args.out, quality=92)
    print_report(described := _describe(recipe.meshes))
    print(f"Saved {args.out}")
    return {"out": str(args.out)} | described


def _textures(args: argparse.Namespace) -> dict[str, Any]:
    if (args.model or args.prompt) and not args.edit:
        raise InputError("--model and --prompt need --edit")
    for name in args.categories or ():
        category_index(name)
    maps, swatches = (find_maps(folder) if folder else () for folder in (args.maps, args.swatches))
    if any(args.out.resolve() == folder.resolve() for folder in (args.maps, args.swatches) if folder):
        raise InputError(f"{args.out}: holds the originals; name a new folder")
    model = (args.model or MODEL) if args.edit else None
    categories = tuple(args.categories or CATEGORY_NAMES)
    order = TextureOrder(args.seed, categories, args.variants, maps, swatches, model, args.prompt or PROMPT)
    report = {"out": str(args.out), "maps": write_textures(args.out, order, args.overwrite)}
    print_report(report)
    return report


def _describe(meshes: Sequence[OwnMesh]) -> dict[str, Any]:
    """How each of the user's meshes was understood, so that a wrong guess shows."""
    described = {
        fruit.category.name: {
            "size_mm": [round(1000 * length, 1) for length in fruit.category.mean_size],
            "axis": fruit.axis,
            "symmetry": "axial" if fruit.category.axisymmetric else "mirror",
            "colours": "random" if fruit.albedo is None else "its own",
        }
        for fruit in map(own_fruit, meshes)
    }
    return {"meshes": described} if described else {}
