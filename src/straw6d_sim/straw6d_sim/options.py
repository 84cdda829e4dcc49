"""The command-line options that describe scenes, and the recipe that they make."""

import argparse
import os
from dataclasses import replace
from pathlib import Path

from fruit_core.categories import category_index
from fruit_core.commands import names, number
from fruit_core.errors import InputError
from fruit_core.images import find_images
from fruit_core.own_category import AXES, SYMMETRIES, UNITS, OwnMesh
from straw6d_sim.layouts import LAYOUTS
from straw6d_sim.presets import PRESETS
from straw6d_sim.produce.lighting import find_panoramas
from straw6d_sim.produce.scans import find_scans
from straw6d_sim.produce.stages import STAGES
from straw6d_sim.produce.wardrobe import find_maps
from straw6d_sim.recipe import Recipe
from straw6d_sim.renderers import RENDERERS, SAMPLES

_MESH_DETAILS = ("mesh_unit", "mesh_axis", "symmetry")


def add_recipe_options(parser: argparse.ArgumentParser, scenes: str, views: str, most: int = 100_000) -> None:
    """`scenes` and `views` describe the defaults."""
    parser.add_argument("--preset", choices=PRESETS, default="varied", help="paper: Straw6D's camera and statistics")
    parser.add_argument("--scenes", type=number(int, 1, most), help=f"default: {scenes}")
    parser.add_argument("--views", type=number(int, 1, most), help=f"of each scene (default: {views})")
    parser.add_argument("--seed", type=number(int, 0, 2**32), help="default: 0, or a test set's own")
    parser.add_argument("--layout", choices=[*LAYOUTS, *STAGES], help="only this one (default: the preset's mix)")
    parser.add_argument("--backgrounds", type=Path, metavar="DIR", help="photos with no fruit, for ground and backdrop")
    parser.add_argument("--hdri", type=Path, metavar="DIR", help=".hdr panoramas to light scenes with")
    parser.add_argument("--renderer", choices=RENDERERS, help="default: gazebo, or mitsuba for produce-test")
    parser.add_argument("--samples", type=number(int, 1, 4096), help=f"Mitsuba's paths a pixel (default: {SAMPLES})")
    group = parser.add_argument_group("with --preset produce")
    group.add_argument("--categories", type=names, metavar="LIST", help="only these, separated by commas")
    group.add_argument("--textures", type=Path, metavar="DIR", help="UV maps to mix in, as DIR/CATEGORY/NAME.png")
    group.add_argument("--mesh", action="append", metavar="NAME=FILE", help="a category of your own; may be repeated")
    group.add_argument("--mesh-unit", action="append", choices=UNITS, help="default: judged from its size")
    group.add_argument("--mesh-axis", action="append", choices=AXES, help="from tip to stem (default: judged)")
    group.add_argument("--symmetry", action="append", choices=SYMMETRIES, help="default: measured")
    group = parser.add_argument_group("with --preset produce-test")
    group.add_argument("--distance", type=number(float, 0.25, 1.5), metavar="METRES", help="default: 0.6")
    group.add_argument("--scans", type=Path, metavar="DIR", help="scanned fruit, in DIR/apple and DIR/lemon")


def attach_axes(argv: list[str]) -> list[str]:
    """argparse would take the `-y` of `--mesh-axis -y` for an option."""
    return "\0".join(argv).replace("--mesh-axis\0-", "--mesh-axis=-").split("\0") if argv else []


def read_recipe(args: argparse.Namespace) -> Recipe:
    preset = PRESETS[args.preset]
    for option in sorted({option for other in PRESETS.values() for option in other.options} - set(preset.options)):
        if getattr(args, option) is not None:
            takers = " or ".join(name for name, other in PRESETS.items() if option in other.options)
            raise InputError(f"--{option} needs --preset {takers}")
    layouts = STAGES if args.preset == "produce" else LAYOUTS
    if args.layout and args.layout not in layouts:
        raise InputError(f"--layout {args.layout}: --preset {args.preset} has {', '.join(layouts)}")
    recipe = Recipe(
        seed=preset.seed if args.seed is None else args.seed,
        preset=args.preset,
        layout=args.layout,
        views=args.views or preset.views,
        backgrounds=tuple(find_images(args.backgrounds)) if args.backgrounds else (),
        hdri=find_panoramas(args.hdri) if args.hdri else (),
        textures=find_maps(args.textures) if args.textures else (),
        meshes=_own_meshes(args),
        distance=args.distance,
        scans=find_scans(args.scans) if args.scans else (),
    )
    known = [category.name for category in recipe.catalogue()]
    for name in args.categories or ():
        category_index(name, known)
    return replace(recipe, categories=tuple(args.categories or ()))


def read_renderer(args: argparse.Namespace) -> tuple[str, int]:
    """Its name, and Mitsuba's samples."""
    renderer = args.renderer or PRESETS[args.preset].renderer
    if args.samples and renderer != "mitsuba":
        raise InputError("--samples needs --renderer mitsuba")
    return renderer, args.samples or SAMPLES


def _own_meshes(args: argparse.Namespace) -> tuple[OwnMesh, ...]:
    pairs = [text.partition("=")[::2] for text in args.mesh or ()]
    if not all(file for _, file in pairs):
        raise InputError("--mesh takes NAME=FILE, such as kiwi=scans/kiwi.obj")
    if len(dict(pairs)) < len(pairs):
        raise InputError("--mesh: two meshes have the same name")
    details = []
    for option in _MESH_DETAILS:
        values = getattr(args, option)
        if values and (not pairs or len(values) not in (1, len(pairs))):
            raise InputError(f"--{option.replace('_', '-')} goes with --mesh: give it once, or once for each")
        details.append(((values or [None]) * len(pairs))[: len(pairs)])
    return tuple(
        OwnMesh(name, Path(os.path.expanduser(file)), *rest)
        for (name, file), *rest in zip(pairs, *details, strict=True)
    )
