"""The settings that produce is found in. Each arranges items around the origin and says where to look from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from fruit_core.arrays import Array
from fruit_core.meshes import Mesh
from fruit_core.transforms import apply, frame_along, rigid, unit
from straw6d_sim.plants import UP
from straw6d_sim.produce.heap import Heap
from straw6d_sim.produce.items import Item
from straw6d_sim.produce.lookalikes import FOODS, hand, lookalike
from straw6d_sim.produce.props import Container, Props
from straw6d_sim.produce.solids import sheet
from straw6d_sim.produce.surfaces import Surfaces
from straw6d_sim.produce.trimmings import BARK, Trimmings
from straw6d_sim.recipe import Recipe
from straw6d_sim.scene import Material, Part


@dataclass(frozen=True)
class Stage:
    items: list[Item]
    scenery: list[Part]
    reach: float
    """How far the fruit spreads from its middle."""
    elevation: tuple[float, float]
    azimuth: float = 100
    """How far a camera may swing to either side of -y, in degrees."""


class Stagehand:
    """Builds one scene's stage around its fruit."""

    def __init__(self, rng: Generator, recipe: Recipe, trimmings: Trimmings) -> None:
        self._rng, self._seed, self._trimmings = rng, recipe.seed, trimmings
        self._surfaces = Surfaces(rng, recipe.backgrounds)
        self.props = Props(rng, self._surfaces)

    def table(self, fruit: list[Item]) -> Stage:
        """Loose on a table, among other things."""
        rng = self._rng
        items = fruit + self.foods(rng.choice([0, 2, 4, 7]))
        reach, heap = _reach(items, rng.uniform(1.3, 3.5)), Heap(rng)
        placed = [
            next(filter(None, (heap.scatter(item, reach * more) for more in (1, 1.3, 1.8))), None)
            for item in _largest_first(items)
        ]
        items = [*filter(None, placed), *self._clutter(heap, reach), *self._occluders(reach, 0.1)]
        return Stage(items, self.props.room(1.5 * reach + 0.2), reach, (12, 90))

    def bowl(self, fruit: list[Item]) -> Stage:
        """In a bowl or basket, or on a plate or board."""
        rng = self._rng
        items = fruit + self.foods(rng.choice([0, 0, 2, 5]))
        longest = max(item.extent.max() for item in items)
        deep = rng.random() < 0.55
        radius = max(_reach(items, rng.uniform(0.6, 1) if deep else rng.uniform(1, 1.5)), 0.62 * longest)
        if deep or rng.random() < 0.5:
            return self._piled(items, self.props.dish(radius, radius * (rng.uniform(0.3, 0.6) if deep else 0.1)))
        return self._piled(items, self.props.crate(1.1 * radius, 0.8 * radius, 0))

    def crate(self, fruit: list[Item]) -> Stage:
        """Heaped in a box, as in a shop."""
        rng = self._rng
        items = fruit + self.foods(rng.choice([0, 0, 0, 8]), kinds=1)
        side = max(0.89 * _reach(items, rng.uniform(0.5, 0.9)), 0.62 * max(item.extent.max() for item in items))
        return self._piled(items, self.props.crate(1.15 * side, side / 1.15, side * rng.uniform(0.3, 0.6)))

    def branch(self, fruit: list[Item]) -> Stage:
        """Hanging from leafy twigs."""
        rng, surfaces = self._rng, self._surfaces
        reach = _reach(fruit, rng.uniform(2.5, 5))
        axes = rng.normal(UP, rng.uniform(0.15, 0.6), (len(fruit), 3))
        turned = [
            item.moved(rigid(frame_along(axis, rng.normal(size=3)), (0, 0, 0)))
            for item, axis in zip(fruit, axes, strict=True)
        ]
        items = _floated(rng, turned, reach * np.array([1.15, 0.45, 0.85]))
        limbs = [
            np.linspace((-1.6, rng.uniform(0.2, 0.7), start), (1.6, rng.uniform(0.2, 0.7), end), 9) * reach
            + rng.normal(0, 0.04 * reach, (9, 3))
            for start, end in rng.uniform(-0.9, 1.3, (4, 2))
        ]
        wood, joints = [Mesh.tube(limb, rng.uniform(0.004, 0.016), 7) for limb in limbs], np.vstack(limbs)
        shoots = [joints]
        for one in Item.joined(items).fruits:
            points = (one.calyx or one.body).mesh.vertices
            end = apply(one.T_world_fruit, points[points[:, 2].argmax()][None])[0]
            joint = joints[np.linalg.norm(joints - end - 0.08 * UP, axis=1).argmin()]
            twig = np.array([end, end + 0.02 * one.T_world_fruit[:3, 2], (end + joint) / 2 + 0.025 * UP, joint])
            wood.append(Mesh.tube(twig, rng.uniform(0.0018, 0.0035), 5))
            shoots.append(twig[1:])
        length = rng.uniform(0.06, 0.11)
        near = rng.choice(np.vstack(shoots), rng.integers(50, 190))
        behind = rng.uniform((-1.8, 0.3, -1.4), (1.8, 1.5, 1.4), (rng.integers(150, 520), 3)) * reach
        bases = np.vstack([near + rng.normal(0, 0.015, near.shape), behind])
        leaves = self._trimmings.leaves(bases, rng.normal((0, 0, -0.3), 1, bases.shape), length)
        tree = Mesh.merged([leaves, self._trimmings.atlas.wrap(Mesh.merged(wood), BARK)])
        scenery = [Part(tree, self._trimmings.material)]
        if rng.random() < 0.85:
            scenery.append(self.props.backdrop(surfaces.greenery() if rng.random() < 0.6 else surfaces.photo(), 3))
        return Stage(items, scenery, reach, (-35, 35), 55)

    def studio(self, fruit: list[Item]) -> Stage:
        """Before a plain background, mostly white: in mid-air at any rotation, or now and then lying on it."""
        rng = self._rng
        items = fruit + self.foods(rng.choice([0, 0, 1, 3]))
        colour = rng.choice(np.array([(255, 255, 255), self._surfaces.colour(), (4, 4, 4)]), p=[0.68, 0.26, 0.06])
        paper = Material(np.full((4, 4, 3), colour.clip(0, 255), np.uint8), 0.9)
        scenery = [self.props.backdrop(paper)]
        if rng.random() < 0.2:
            reach, heap = _reach(items, rng.uniform(1.8, 3.5)), Heap(rng)
            placed = [heap.scatter(item, reach) or heap.scatter(item, 2 * reach) for item in _largest_first(items)]
            scenery.append(Part(sheet((-4, -4, 0), (8, 0, 0), (0, 8, 0)), paper))
            return Stage(list(filter(None, placed)), scenery, reach, (10, 80), 180)
        reach = _reach(items, rng.uniform(2, 3.2))
        items = [item.moved(rigid(frame_along(*rng.normal(size=(2, 3))), (0, 0, 0))) for item in items]
        if rng.random() < 0.6:
            return Stage(_floated(rng, items, reach * np.array([1.15, 0.2, 0.87])), scenery, reach, (-20, 40), 40)
        return Stage(_floated(rng, items, reach * np.array([1, 1, 0.2])), scenery, reach, (50, 90), 180)

    def foods(self, count: int, kinds: int = 3) -> list[Item]:
        rng = self._rng
        menu = [(str(name), int(rng.integers(1000))) for name in rng.choice(FOODS, kinds)]
        return [lookalike(rng, self._seed, *menu[rng.integers(kinds)]) for _ in range(count)]

    def _piled(self, items: list[Item], container: Container) -> Stage:
        rng, heap, reach = self._rng, Heap(self._rng, container), max(container.inside)
        # Small things would be buried, so they go in last.
        order = np.argsort([-item.footprint * rng.lognormal(0, 0.4) for item in items])
        items = [heap.pile(items[index]) for index in order]
        items += self._clutter(heap, reach) + self._occluders(reach, max(item.points[:, 2].max() for item in items))
        return Stage(items, container.parts + self.props.room(1.5 * reach + 0.2), reach, (25, 90))

    def _clutter(self, heap: Heap, reach: float) -> list[Item]:
        things = [self.props.household() for _ in range(self._rng.choice([0, 1, 3, 6]))]
        things += self.foods(self._rng.choice([0, 0, 2]))
        return list(filter(None, (heap.scatter(thing, 1.3 * reach + 0.14) for thing in things)))

    def _occluders(self, reach: float, top: float) -> list[Item]:
        """Now and then a hand or some leaves, above the fruit."""
        rng = self._rng
        place = np.array([*rng.normal(0, 0.6 * reach, 2), top + 0.04])
        match rng.integers(10):
            case 0 | 1:
                return [hand(rng).moved(rigid(frame_along(rng.normal(UP, 0.3), rng.normal(size=3)), place))]
            case 2 | 3:
                leaves = self._trimmings.leaves(rng.normal(place, 0.03, (6, 3)), rng.normal(size=(6, 3)), 0.07)
                return [Item(scenery=[Part(leaves, self._trimmings.material)])]
        return []


STAGES: dict[str, Callable[[Stagehand, list[Item]], Stage]] = {
    "table": Stagehand.table,
    "bowl": Stagehand.bowl,
    "crate": Stagehand.crate,
    "branch": Stagehand.branch,
    "studio": Stagehand.studio,
}


def facing(stage: Stage) -> Array:
    """Toward where the cameras are, on the whole."""
    elevation = np.radians(np.mean(stage.elevation))
    return unit([0, -np.cos(elevation) * (stage.azimuth < 180), np.sin(elevation)])


def _reach(items: Sequence[Item], roominess: float) -> float:
    """The radius of a disc with `roominess` times the items' footprint."""
    return float(np.sqrt(roominess * sum(item.footprint for item in items) / np.pi))


def _largest_first(items: Sequence[Item]) -> list[Item]:
    """Fruit before other things, since what finds no room is left out."""
    return sorted(items, key=lambda item: (not item.fruits, -item.footprint))


def _floated(rng: Generator, items: Sequence[Item], half_sides: Array) -> list[Item]:
    """Spread through a box, which grows when it must, so that none touches another."""
    placed: list[Item] = []
    centres, radii = np.empty((0, 3)), np.empty(0)
    for item in _largest_first(items):
        middle = item.points.mean(0)
        radius = 0.92 * np.linalg.norm(item.points - middle, axis=1).max()
        places = rng.uniform(-1, 1, (120, 3)) * half_sides * np.geomspace(0.75, 1.8, 120)[:, None]
        free = (np.linalg.norm(places[:, None] - centres, axis=-1) > radii + radius).all(1)
        if free.any():
            centres, radii = np.vstack([centres, places[free.argmax()]]), np.r_[radii, radius]
            placed.append(item.moved(rigid(np.eye(3), centres[-1] - middle)))
    return placed
