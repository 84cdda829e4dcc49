"""The skins that a seed's fruit wear: procedural variants, and users' maps in a folder."""

import zlib
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from fruit_core.arrays import Array
from fruit_core.categories import category_index
from fruit_core.errors import InputError, blame
from fruit_core.files import read_json
from fruit_core.images import IMAGE_SUFFIXES, read_rgb, upright_size
from straw6d_sim.painting import to_bytes
from straw6d_sim.produce.canvas import Canvas
from straw6d_sim.produce.painters import PAINTERS
from straw6d_sim.skins import Skin, paint_skin

VARIANTS = 50
FACTS, NORMALS = "skins.json", "normals"
"""Beside a category's maps: each one's ripeness and roughness, and a folder of normal maps of the same names."""
_LARGEST_MAP = 512
_UNRIPE_STRAWBERRIES = 0.24


@lru_cache(9 * VARIANTS)
def painted_skin(seed: int, name: str, variant: int, variants: int = VARIANTS) -> Skin:
    """Neighbouring variants are of like cultivar and ripeness."""
    rng = np.random.default_rng([seed, zlib.crc32(name.encode()), variant])
    place = (variant + rng.random()) / variants
    if name == "strawberry":
        skin = paint_skin(rng, ripe=place > _UNRIPE_STRAWBERRIES)
        return replace(skin, albedo=to_bytes(skin.albedo))
    paint, mark_ends, stickers = PAINTERS[name]
    canvas = Canvas(rng, name)
    ripeness, roughness = paint(canvas, place)
    mark_ends(canvas)
    if rng.random() < stickers:
        canvas.sticker()
    return canvas.finish(ripeness, roughness)


def find_maps(folder: Path) -> tuple[Path, ...]:
    """The files `folder`/CATEGORY/NAME.png, or of another image type."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    found = sorted(path for path in folder.glob("[!.]*/[!.]*") if path.suffix.lower() in IMAGE_SUFFIXES)
    if not found:
        raise InputError(f"{folder}: holds no maps; put them in folders named for their category, as apple/red.png")
    for path in found:
        with blame(path.parent):
            category_index(path.parent.name)
        upright_size(path)
    return tuple(found)


@lru_cache(256)
def read_skin(path: Path) -> Skin:
    """A map with no recorded facts is ripe and half glossy."""
    record, normals = path.with_name(FACTS), path.parent / NORMALS / path.name
    entries = read_json(record) if record.exists() else {}
    with blame(record, AttributeError):
        facts = entries.get(path.name, {})
        ripeness, roughness = float(facts.get("ripeness", 1)), float(facts.get("roughness", 0.4))
        if not (0 <= ripeness <= 1 and 0 <= roughness <= 1):
            raise InputError(f"the ripeness and roughness of {path.name} must be between 0 and 1")
    return Skin(_read_map(path), _read_map(normals) if normals.exists() else None, ripeness, roughness=roughness)


def _read_map(path: Path) -> Array:
    image = read_rgb(path)
    rows, columns = (min(side, _LARGEST_MAP) for side in image.shape[:2])
    return cv2.resize(image, (columns, rows), interpolation=cv2.INTER_AREA)
