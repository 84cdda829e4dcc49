"""The scenes of the produce test set: a few fruit on a table, in the clear or partly hidden."""

import numpy as np
from numpy.random import Generator

from fruit_core.arrays import Array
from fruit_core.camera import Camera
from fruit_core.categories import CATEGORIES, Category
from fruit_core.transforms import look_at, unit
from straw6d_sim.orbit import orbit
from straw6d_sim.plants import UP
from straw6d_sim.produce.grower import Grower
from straw6d_sim.produce.heap import Heap
from straw6d_sim.produce.items import Item
from straw6d_sim.produce.lighting import light_scene
from straw6d_sim.produce.scans import scanned_fruit
from straw6d_sim.produce.sculpted import sculpted_body
from straw6d_sim.produce.shapes import lattice_body
from straw6d_sim.produce.stages import Stagehand
from straw6d_sim.recipe import Recipe
from straw6d_sim.scene import Part, Scene

CAMERA = Camera.centred(640, 480, 750)
"""The middle of a Femto Bolt's 1280x720 frame."""
DISTANCE = 0.6


def trial_scene(recipe: Recipe, index: int) -> Scene:
    """Even scenes are clean, and odd ones occluded."""
    distance, occluded = recipe.distance or DISTANCE, index % 2 == 1
    rng = np.random.default_rng([recipe.seed, index, round(1000 * distance)])
    grower = Grower(rng, recipe, one_cultivar=False, skins_each=1)
    stagehand = Stagehand(rng, recipe, grower.trimmings)
    count = int(np.clip(round(10 * distance), 2, 8))
    grown = [_grow(rng, recipe, grower, CATEGORIES[1 + number]) for number in rng.permutation(8)[:count]]
    grown.sort(key=lambda pair: -pair[0].footprint)
    heap, reach = Heap(rng, gap=0 if occluded else 0.015), min(0.2 * distance, 0.22)
    items, shapes = [], []
    for item, shape in grown:
        items.append(next(filter(None, (heap.scatter(item, reach * more) for more in np.geomspace(1, 6, 24)))))
        shapes.append(shape)

    centres = np.array([item.fruits[0].T_world_fruit[:3, 3] for item in items])
    target = (centres.min(0) + centres.max(0)) / 2
    azimuth, elevation = np.radians([rng.uniform(-40, 40), rng.uniform(40, 60) if occluded else rng.uniform(50, 75)])
    back = np.array([np.sin(azimuth) * np.cos(elevation), -np.cos(azimuth) * np.cos(elevation), np.sin(elevation)])
    distance *= rng.uniform(0.95, 1.05)
    if occluded:
        things = [*stagehand.foods(count // 2), *(stagehand.props.household() for _ in range(count // 3))]
        items += [_leaves(rng, grower, item, target + back * distance) for item in items]
        items += filter(None, (heap.scatter(thing, 1.5 * reach) for thing in things))
    everything = Item.joined(items)
    lights, ambient, environment = light_scene(rng, (), unit(back + UP))
    scenery = stagehand.props.room(0.7 * distance) + everything.scenery
    views = orbit(look_at(target + back * distance, target), distance)
    splits = {"setting": "occluded" if occluded else "clean", "shapes": shapes}
    return Scene(everything.fruits, scenery, lights, ambient, CAMERA, views, environment, splits)


def _grow(rng: Generator, recipe: Recipe, grower: Grower, category: Category) -> tuple[Item, str]:
    scans = [path for path in recipe.scans if path.parent.name == category.name]
    if rng.random() < 0.45 and scans:
        return scanned_fruit(rng, category, scans[0]), "scanned"
    if rng.random() < 0.5:
        return grower.dress(category, sculpted_body(rng, category)), "sculpted"
    return grower.dress(category, lattice_body(rng, category)), "lattice"


def _leaves(rng: Generator, grower: Grower, item: Item, eye: Array) -> Item:
    """A sprig just in front of a fruit, which reaches in from one side."""
    (fruit,) = item.fruits
    centre, length = fruit.T_world_fruit[:3, 3], min(0.9 * np.sqrt(item.footprint), 0.075)
    toward = unit(eye - centre)
    inward = unit(np.cross(toward, rng.normal(size=3)))
    base = centre + toward * (np.sort(fruit.size)[1] / 2 + 0.02) - inward * length * rng.uniform(0.55, 0.9)
    leaves = grower.trimmings.leaves(np.tile(base, (2, 1)), rng.normal(inward, (0.4, 0.4, 0.15), (2, 3)), length)
    return Item(scenery=[Part(leaves, grower.trimmings.material)])
