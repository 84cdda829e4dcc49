"""Whole scenes from a seed: plants, surroundings, a camera and its views."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from fruit_core.arrays import Array
from fruit_core.camera import Camera
from fruit_core.transforms import look_at, unit
from straw6d_sim.orbit import orbit
from straw6d_sim.plants import UP, Nursery
from straw6d_sim.produce.lighting import light_scene
from straw6d_sim.produce.scenes import produce_scene
from straw6d_sim.produce.trials import trial_scene
from straw6d_sim.recipe import Recipe
from straw6d_sim.scene import MAX_FRUIT, Part, Scene, SceneFruit
from straw6d_sim.surroundings import Surroundings

PAPER_CAMERA = Camera(800, 600, 400.32, 400.32, 400.0, 300.0)
_VARIED_SIZE = (640, 480)
_NEAREST_LENS = 0.06
_ARC_DISTANCES = (0.17, 0.3)
"""Nearer than the paper preset's, since the slanting ends of an arc see further."""
_HELD_OUT = 2**40
"""Added to a test set's seed, so that no training seed gives its scenes or skins."""


@dataclass(frozen=True)
class _Stage:
    scenery: list[Part]
    azimuth: float
    """How far a camera may swing to either side of -y, in degrees."""
    elevation: tuple[float, float]


def _bed(rng: Generator, nursery: Nursery, around: Surroundings, sparse: bool) -> _Stage:
    spacing, half_width = rng.uniform(0.27, 0.34), rng.uniform(0.33, 0.42)
    crowns = [np.array([(i - 1.25) * spacing / 2 - 0.15, 0.14 * (-1) ** i, 0]) for i in range(6)]
    counts = rng.integers(3, 6, 6) if sparse else rng.integers(6, 16, 6)
    plants = [nursery.on_bed(crown, count) for crown, count in zip(crowns, counts, strict=True)]
    scenery = [*plants, around.bed(3, half_width), around.ground(-0.15, 0.8), around.backdrop()]
    return _Stage(scenery, 180, (50, 90) if sparse else (20, 90))


def _table_top(rng: Generator, nursery: Nursery, around: Surroundings, sparse: bool) -> _Stage:
    spacing, half_width = rng.uniform(0.13, 0.2), rng.uniform(0.06, 0.1)
    counts = rng.integers(2, 5, 6) if sparse else rng.integers(4, rng.integers(10, MAX_FRUIT // 6), 6)
    crowns = [np.array([(i - 2.5) * spacing, 0, 0]) for i in range(6)]
    plants = [nursery.on_table_top(crown, half_width, count) for crown, count in zip(crowns, counts, strict=True)]
    scenery = [*plants, *around.gutter(2.4, half_width), around.ground(-1, 1.5), around.backdrop()]
    return _Stage(scenery, 25 if sparse else 60, (-15, 35))


def _loose(rng: Generator, nursery: Nursery, around: Surroundings, sparse: bool) -> _Stage:
    """Picked berries, on a table or in mid-air, some with no calyx."""
    on_table, spread, hulled = rng.random() < 0.5, rng.uniform(0.06, 0.25), rng.choice([0, 0.1, 0.6])
    for _ in range(20 if sparse else 40):
        berry, centre, axis = nursery.berries.grow(), rng.normal(0, spread, 3), unit(rng.normal(size=3))
        if on_table:
            centre[2], axis = berry.size[:2].max() / 2, unit(axis * (1, 1, 0.3) + UP * 0.2)
        nursery.berries.place(berry, centre, axis, calyx=rng.random() > hulled)
    return _Stage([around.backdrop(plain=True), *[around.table()] * on_table], 180, (15 if on_table else -50, 90))


LAYOUTS: dict[str, Callable[[Generator, Nursery, Surroundings, bool], _Stage]] = {
    "bed": _bed,
    "table-top": _table_top,
    "loose": _loose,
}
_VARIED_MIX = ("table-top", "bed", "table-top", "loose", "table-top", "bed", "table-top", "loose")


def make_scene(recipe: Recipe, index: int) -> Scene:
    if recipe.preset == "produce":
        return produce_scene(recipe, index)
    if recipe.preset == "produce-test":
        return trial_scene(replace(recipe, seed=recipe.seed + _HELD_OUT), index)
    if recipe.preset == "strawberry-test":
        return _strawberry_trial(recipe.seed + _HELD_OUT, index)
    rng = np.random.default_rng([recipe.seed, index])
    paper = recipe.preset == "paper"
    layout = recipe.layout or ("bed" if paper else _VARIED_MIX[index % len(_VARIED_MIX)])
    nursery, around = Nursery(rng), Surroundings(rng, recipe.backgrounds)
    stage = LAYOUTS[layout](rng, nursery, around, paper)
    fruits = nursery.berries.placed
    lights, ambient = around.daylight()
    camera = PAPER_CAMERA if paper else Camera.centred(*_VARIED_SIZE, _VARIED_SIZE[0] * 0.5 * 3.2 ** rng.random())
    views = []
    for _ in range(recipe.views):
        # In the varied preset a 30 mm berry is 18 to 130 pixels long, and now and then fills the view.
        pixels = 18 * 7.2 ** rng.beta(1.6, 1.8) * rng.choice([1, 2.5], p=[0.93, 0.07])
        distance = rng.uniform(0.13, 0.42) if paper else float(np.clip(camera.fx * 0.03 / pixels, 0.08, 1.5))
        views.append(_view(rng, stage, fruits, distance))
    if not recipe.hdri:
        return Scene(fruits, stage.scenery, lights, ambient, camera, views)
    lights, ambient, environment = light_scene(rng, recipe.hdri, unit([0, -0.7, 0.7]))
    return Scene(fruits, stage.scenery, lights, ambient, camera, views, environment)


def _strawberry_trial(seed: int, index: int) -> Scene:
    """The paper preset, on a bed in even scenes and hanging in odd ones, seen from five views on an arc."""
    rng, hanging = np.random.default_rng([seed, index]), index % 2 == 1
    nursery, around = Nursery(rng), Surroundings(rng, ())
    stage = (_table_top if hanging else _bed)(rng, nursery, around, True)
    fruits, (lights, ambient) = nursery.berries.placed, around.daylight()
    centres = np.array([fruit.T_world_fruit[:3, 3] for fruit in fruits])
    while True:
        distance = rng.uniform(*_ARC_DISTANCES)
        views = orbit(_view(rng, stage, fruits, distance), distance)
        if all(np.linalg.norm(centres - view[:3, 3], axis=1).min() > _NEAREST_LENS for view in views):
            splits = {"setting": "hanging" if hanging else "bed", "shapes": ["lattice"] * len(fruits)}
            return Scene(fruits, stage.scenery, lights, ambient, PAPER_CAMERA, views, splits=splits)


def _view(rng: Generator, stage: _Stage, fruits: list[SceneFruit], distance: float) -> Array:
    """A view from `distance` metres that has some fruit near its middle, and none against the lens."""
    centres = np.array([fruit.T_world_fruit[:3, 3] for fruit in fruits])
    while True:
        # From further away, aim nearer the middle of the crop so that it fills the view.
        inward = min(distance, 0.6)
        target = (1 - inward) * rng.choice(centres) + inward * centres.mean(0) + UP * 0.05 * distance
        azimuth, elevation = np.radians(
            rng.uniform((-stage.azimuth, stage.elevation[0]), (stage.azimuth, stage.elevation[1]))
        )
        back = np.array([np.sin(azimuth) * np.cos(elevation), -np.cos(azimuth) * np.cos(elevation), np.sin(elevation)])
        eye = target + back * distance
        if np.linalg.norm(centres - eye, axis=1).min() > _NEAREST_LENS:
            return look_at(eye, target + rng.normal(0, 0.09 * distance, 3), UP + rng.normal(0, 0.08, 3))
        distance *= 1.05


def sweep_view(scene: Scene, layout: str, phase: float) -> Array:
    """`T_world_camera` on a pass along the row and back, which takes `phase` from 0 to 1."""
    along = np.array([np.sin(2 * np.pi * phase), 0, 0])
    target = np.mean([fruit.T_world_fruit[:3, 3] for fruit in scene.fruits], axis=0) + 0.2 * along
    standoff = (0, -0.36, 0.08) if layout == "table-top" else (0, -0.25, 0.45)
    return look_at(target + standoff + 0.08 * along, target + UP * 0.02)
