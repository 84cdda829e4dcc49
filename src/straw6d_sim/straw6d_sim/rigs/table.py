"""The capture rig's table, with one fruit and its occluders on it, or with the calibration board."""

from functools import partial

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy.spatial import cKDTree

from fruit_core.arrays import Array
from fruit_core.camera import Camera
from fruit_core.categories import CATEGORIES, category_index
from fruit_core.charuco import Board
from fruit_core.meshes import Mesh
from fruit_core.transforms import apply, rigid, unit
from straw6d_sim.plants import UP
from straw6d_sim.produce.grower import Grower
from straw6d_sim.produce.heap import Heap
from straw6d_sim.produce.items import Item
from straw6d_sim.produce.solids import block, sheet
from straw6d_sim.produce.stages import Stagehand
from straw6d_sim.produce.surfaces import Surfaces
from straw6d_sim.produce.trimmings import BARK, Trimmings
from straw6d_sim.recipe import Recipe
from straw6d_sim.rigs.scan import write_scan
from straw6d_sim.rigs.setting import CAMERA, Setting, facing_the_robot, lit_scene
from straw6d_sim.scene import Material, Part

CAPTURE_CENTRE, BOARD_CENTRE = (0.8, 0.0, 0.0), (0.5, 0.0, 0.0)
KEEP_OUT = 0.2
"""The fruit and its occluders stay this near the centre."""
_STANDOFF = (-0.35, 0, 0.35)
_GAP = 0.006
_SPRIGS = ((-28, 22), (26, 34), (0, 62))
"""Azimuth from the robot's side and elevation, in degrees, of the views that each sprig gets in the way of."""
_STREAM = 5
"""Keeps these scenes apart from those of any data set."""


def object_setting(seed: int, category: str, centre: ArrayLike = CAPTURE_CENTRE, camera: Camera = CAMERA) -> Setting:
    """One fruit lying at `centre`, which is on the table's top."""
    index = category_index(category)
    rng, recipe = np.random.default_rng([seed, index, _STREAM]), Recipe(seed)
    grower, heap = Grower(rng, recipe, one_cultivar=False, skins_each=1), Heap(rng, gap=0.01)
    fruit = heap.scatter(grower.grow(CATEGORIES[index]), 0)
    assert fruit
    things = [_neighbour(rng, Stagehand(rng, recipe, grower.trimmings), heap, fruit, side) for side in (-1, 1)]
    things += [_sprig(rng, grower.trimmings, fruit, *angles) for angles in _SPRIGS]
    T = facing_the_robot(centre)
    fruit, occluders = fruit.moved(T), Item.joined(things).moved(T)
    scene = lit_scene(rng, Item.joined([fruit, _table(rng, T), occluders]), T[:3, 3], _STANDOFF, camera)
    return Setting(scene, occluders.scenery, partial(write_scan, seed, fruit.fruits[0]))


def board_setting(seed: int = 0, centre: ArrayLike = BOARD_CENTRE, camera: Camera = CAMERA) -> Setting:
    """The board's face is at `centre`. Its frame is `facing_the_robot(centre)`, so it reads upright from the robot."""
    rng, board, T = np.random.default_rng([seed, _STREAM]), Board(), facing_the_robot(centre)
    width, height = board.size
    face = sheet((-width / 2, -height / 2, 0), (width, 0, 0), (0, height, 0))
    # Paper and ink are neither white nor black, so that sunshine does not clip them.
    printed = np.repeat((25 + 0.7 * board.image()[::-1, :, None]).astype(np.uint8), 3, axis=2)
    things = Item.joined(
        [Item(scenery=[Part(face, Material(printed, 1), T)]), _table(rng, T @ rigid(np.eye(3), -0.001 * UP))]
    )
    return Setting(lit_scene(rng, things, T[:3, 3], _STANDOFF, camera))


def _table(rng: Generator, T_base_stage: Array) -> Item:
    surfaces = Surfaces(rng, ())
    top = (surfaces.wood, surfaces.stone, surfaces.cloth)[rng.integers(3)](512)
    table = Part(block((-0.8, -1, -0.04), (0.8, 0.6, 0), 0.6), top)
    floor = Part(sheet((-5, -5, -0.75), (10, 0, 0), (0, 10, 0), 1.2), surfaces.tiles())
    return Item(scenery=[table, floor]).moved(T_base_stage)


def _neighbour(rng: Generator, stagehand: Stagehand, heap: Heap, fruit: Item, side: int) -> Item:
    """Another food or a household thing beside the fruit, if one fits. It hides the fruit from low views."""
    for _ in range(4):
        thing = stagehand.foods(1, kinds=1)[0] if side < 0 else stagehand.props.household()
        toward = _toward(side * rng.uniform(35, 75), 0)
        for distance in np.arange(0.03, KEEP_OUT, 0.01):
            placed = heap.scatter(thing, 0.01, distance * toward[:2])
            if placed and _fits(placed, fruit):
                return placed
            if placed:
                break
    return Item()


def _sprig(rng: Generator, trimmings: Trimmings, fruit: Item, azimuth: float, elevation: float) -> Item:
    """A twig that stands on the table and holds leaves between the fruit and some views."""
    middle, length = fruit.points.mean(0), float(np.clip(0.8 * np.sqrt(fruit.footprint), 0.022, 0.07))
    for _ in range(200):
        toward = _toward(azimuth + rng.normal(0, 8), elevation + rng.normal(0, 6))
        inward = unit(np.cross(toward, rng.normal(size=3)))
        surface = ((fruit.points - middle) @ toward).max()
        base = middle + toward * (surface + rng.uniform(0.012, 0.035)) - inward * length * rng.uniform(0.6, 1)
        leaves = trimmings.leaves(np.tile(base, (2, 1)), rng.normal(inward, 0.35, (2, 3)), length)
        outward = unit((base - middle - 0.02 * inward) * (1, 1, 0))
        foot = outward * ((fruit.points @ outward).max() + rng.uniform(0.015, 0.04))
        t = np.linspace(0, 1, 12)[:, None]
        path = (1 - t) ** 2 * foot + 2 * t * (1 - t) * (foot + UP * base[2]) + t**2 * base
        twig = trimmings.atlas.wrap(Mesh.tube(path, 0.0015, 5), BARK)
        sprig = Item(scenery=[Part(Mesh.merged([leaves, twig]), trimmings.material)])
        if leaves.vertices[:, 2].min() > 0 and _fits(sprig, fruit):
            return sprig
    return Item()


def _fits(occluder: Item, fruit: Item) -> bool:
    """Inside the keep-out volume, and clear of the fruit and its stem."""
    (one,) = fruit.fruits
    gaps = cKDTree(_dotted([one.body, *filter(None, [one.calyx])])).query(
        _dotted(occluder.scenery), distance_upper_bound=_GAP
    )[0]
    return bool(np.linalg.norm(occluder.points, axis=1).max() < KEEP_OUT and np.isinf(gaps).all())


def _dotted(parts: list[Part]) -> Array:
    """Vertices and the middles of faces."""
    dots = [np.vstack([part.mesh.vertices, part.mesh.vertices[part.mesh.faces].mean(1)]) for part in parts]
    return np.vstack([apply(part.T_world_part, points) for part, points in zip(parts, dots, strict=True)])


def _toward(azimuth: float, elevation: float) -> Array:
    turn, rise = np.radians([azimuth, elevation])
    return np.array([np.sin(turn) * np.cos(rise), -np.cos(turn) * np.cos(rise), np.sin(rise)])
