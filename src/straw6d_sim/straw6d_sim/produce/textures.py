"""Writes a folder of UV maps that `generate --textures` reads, and picks up where it stopped."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from tqdm import tqdm

from fruit_core.arrays import Array
from fruit_core.categories import CATEGORY_NAMES
from fruit_core.errors import InputError
from fruit_core.files import claim_resumable, read_json, replacing, write_json
from fruit_core.images import read_rgb
from straw6d_sim.produce.gemini import PROMPT, STAGES, Gemini
from straw6d_sim.produce.swatches import skin_from_swatch
from straw6d_sim.produce.wardrobe import FACTS, NORMALS, VARIANTS, painted_skin, read_skin
from straw6d_sim.skins import Skin

_MANIFEST = "textures.json"


@dataclass(frozen=True)
class TextureOrder:
    """Maps are painted, unless the user's `maps` or `swatches` are given."""

    seed: int = 0
    categories: tuple[str, ...] = CATEGORY_NAMES
    variants: int = VARIANTS
    maps: tuple[Path, ...] = ()
    swatches: tuple[Path, ...] = ()
    model: str | None = None
    """The image model that edits each map, if any."""
    prompt: str = PROMPT


def write_textures(root: Path, order: TextureOrder, overwrite: bool = False) -> dict[str, int]:
    """Returns how many maps each category has."""
    sources = {name: found for name in order.categories if (found := _sources(order, name))}
    if not sources:
        raise InputError("--categories: none of them has a map or swatch in the folders given")
    editor = Gemini(order.model) if order.model else None
    given = {
        kind: [f"{path.parent.name}/{path.name}" for path in getattr(order, kind)] for kind in ("maps", "swatches")
    }
    if overwrite:
        root.mkdir(parents=True, exist_ok=True)
        write_json(root / _MANIFEST, asdict(order) | given)
    claim_resumable(root / _MANIFEST, asdict(order) | given)
    counts = {name: order.variants if editor else len(found) for name, found in sources.items()}
    wanted = [(name, number) for name in counts for number in range(counts[name])]
    for name, number in tqdm(wanted, unit="map"):
        path = root / name / f"{number:03d}.png"
        if path.exists() and not overwrite:
            continue
        skin = sources[name][number % len(sources[name])]()
        if editor:
            stage, ripeness = STAGES[number * len(STAGES) // counts[name]]
            prompt = order.prompt.replace("{category}", name.replace("_", " ")).replace("{stage}", stage)
            skin = replace(skin, albedo=editor.edit(skin.albedo, prompt), ripeness=ripeness)
        _save(path, skin)
    return counts


def _sources(order: TextureOrder, name: str) -> Sequence[Callable[[], Skin]]:
    if not order.maps and not order.swatches:
        return [partial(painted_skin, order.seed, name, number, order.variants) for number in range(order.variants)]

    def from_swatch(number: int, path: Path) -> Skin:
        return skin_from_swatch(np.random.default_rng([order.seed, number]), order.seed, name, read_rgb(path))

    swatches = [path for path in order.swatches if path.parent.name == name]
    chosen = np.random.default_rng(order.seed).permutation(len(swatches))[: order.variants]
    maps = [partial(read_skin, path) for path in order.maps if path.parent.name == name]
    return maps + [partial(from_swatch, number, swatches[number]) for number in sorted(chosen)]


def _save(path: Path, skin: Skin) -> None:
    """The map goes last, since a run that resumes takes it to mean that all is there."""
    record, normals = path.with_name(FACTS), path.parent / NORMALS / path.name
    normals.parent.mkdir(parents=True, exist_ok=True)
    facts = {"ripeness": skin.ripeness, "roughness": round(skin.roughness, 3)}
    write_json(record, (read_json(record) if record.exists() else {}) | {path.name: facts})
    if skin.normal_map is None:
        normals.unlink(missing_ok=True)
    else:
        _save_image(normals, skin.normal_map)
    _save_image(path, skin.albedo)


def _save_image(path: Path, image: Array) -> None:
    with replacing(path) as scratch:
        Image.fromarray(image).save(scratch, compress_level=3)
