"""Whole produce scenes from a seed: which fruit, on what stage, in what light, and seen from where."""

import numpy as np
from numpy.random import Generator

from fruit_core.arrays import Array
from fruit_core.camera import Camera
from fruit_core.categories import CATEGORIES, Category
from fruit_core.transforms import look_at
from straw6d_sim.plants import UP
from straw6d_sim.produce.grower import Grower
from straw6d_sim.produce.items import Item
from straw6d_sim.produce.lighting import light_scene
from straw6d_sim.produce.stages import STAGES, Stage, Stagehand, facing
from straw6d_sim.recipe import Recipe
from straw6d_sim.scene import Scene

_MIX = (
    "table",
    "studio",
    "bowl",
    "branch",
    "crate",
    "studio",
    "table",
    "bowl",
    "studio",
    "table",
    "crate",
    "branch",
    "studio",
)
# For each stage: how many fruit, and of how many categories.
_STOCK = {
    "table": ((8, 19), (1, 2, 3, 4, 6)),
    "bowl": ((7, 18), (1, 1, 2, 3, 4)),
    "crate": ((16, 34), (1, 1, 1, 2)),
    "branch": ((9, 20), (1, 1, 2)),
    "studio": ((9, 18), (2, 4, 6)),
}
_HANGING = ("apple", "pear", "lemon", "avocado", "long_pepper")
_SPARSE_SHARE, _OWN_SHARE = 0.08, 1 / 3
_SIZE, _FOCALS = (640, 480), (420, 1150)
_DISTANCES = (0.2, 1.5)
_NEAREST_LENS = 0.07


def produce_scene(recipe: Recipe, index: int) -> Scene:
    rng = np.random.default_rng([recipe.seed, index, 1])
    layout = recipe.layout or _MIX[index % len(_MIX)]
    counts, kinds = _STOCK[layout]
    count = int(rng.integers(1, 5) if rng.random() < _SPARSE_SHARE else rng.integers(*counts))
    categories = _categories(rng, recipe, layout, rng.choice(kinds), count)
    alike = rng.random() < {"crate": 0.8, "branch": 0.8, "studio": 0}.get(layout, 0.4)
    grower = Grower(rng, recipe, alike, int(np.clip(12 // len(set(categories)), 2, 5)))
    stage = STAGES[layout](Stagehand(rng, recipe, grower.trimmings), _stock(rng, grower, categories, layout))
    lights, ambient, environment = light_scene(rng, recipe.hdri, facing(stage))
    camera = Camera.centred(*_SIZE, float(np.exp(rng.uniform(*np.log(_FOCALS)))))
    everything = Item.joined(stage.items)
    views = [_view(rng, stage, everything, camera) for _ in range(recipe.views)]
    return Scene(everything.fruits, stage.scenery + everything.scenery, lights, ambient, camera, views, environment)


def _categories(rng: Generator, recipe: Recipe, layout: str, kinds: int, count: int) -> list[Category]:
    """One for each fruit."""
    own = recipe.catalogue()[len(CATEGORIES) :]
    pool = [one for one in CATEGORIES if not recipe.categories or one.name in recipe.categories]
    if not pool:
        return [own[index] for index in rng.integers(len(own), size=count)]
    # Trees bear only some kinds, so other stages favour the rest, and all come out about equally common.
    hangs = np.array([one.name in _HANGING for one in pool])
    weights = np.where(hangs, 1, 0.03) if layout == "branch" else np.where(hangs, 0.8, 1)
    present = rng.choice(len(pool), min(kinds, len(pool)), replace=False, p=weights / weights.sum())
    return [
        own[rng.integers(len(own))] if own and rng.random() < _OWN_SHARE else pool[present[number % len(present)]]
        for number in range(count)
    ]


def _stock(rng: Generator, grower: Grower, categories: list[Category], layout: str) -> list[Item]:
    items = []
    for category in dict.fromkeys(categories):
        left = categories.count(category)
        while left:
            bunched = category.name == "banana" and left > 1 and rng.random() < (0.1 if layout == "studio" else 0.3)
            count = min(left, int(rng.integers(2, 7))) if bunched else 1
            items.append(grower.bunch(category, count) if bunched else grower.grow(category, layout == "branch"))
            left -= count
    return items


def _view(rng: Generator, stage: Stage, everything: Item, camera: Camera) -> Array:
    centres = np.array([fruit.T_world_fruit[:3, 3] for fruit in everything.fruits])
    # Most views take in about all the fruit. Some are close-ups, and some stand well back.
    zoom = rng.choice([rng.uniform(0.75, 1.4), rng.uniform(0.35, 0.75), rng.uniform(1.4, 3)], p=[0.68, 0.2, 0.12])
    half_width = max(stage.reach * zoom, 0.7 * np.median([fruit.size.max() for fruit in everything.fruits]))
    distance = float(np.clip(half_width * camera.fx / camera.cx, *_DISTANCES))
    while True:
        inward = min(0.7 * zoom, 0.9)
        target = (1 - inward) * rng.choice(centres) + inward * centres.mean(0)
        azimuth, elevation = np.radians([rng.uniform(-stage.azimuth, stage.azimuth), rng.uniform(*stage.elevation)])
        back = np.array([np.sin(azimuth) * np.cos(elevation), -np.cos(azimuth) * np.cos(elevation), np.sin(elevation)])
        eye = target + back * distance
        if np.linalg.norm(everything.points[::4] - eye, axis=1).min() > _NEAREST_LENS:
            up = rng.normal(size=3) if rng.random() < 0.3 else rng.normal(UP, 0.08)
            return look_at(eye, target + rng.normal(0, 0.1 * half_width, 3), up)
        distance *= 1.05
