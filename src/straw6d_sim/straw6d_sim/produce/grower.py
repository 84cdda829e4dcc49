"""The fruit of one scene: a skin, a body and a stem each, in the fruit frame."""

from dataclasses import replace
from functools import cached_property

import cv2
import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from fruit_core.arrays import Array
from fruit_core.categories import Category
from fruit_core.transforms import rigid, unit
from straw6d_sim.berries import Berries
from straw6d_sim.foliage import Foliage
from straw6d_sim.produce.items import Item
from straw6d_sim.produce.own_fruit import own_fruit
from straw6d_sim.produce.shapes import RINGS, Body, free_body, lattice_body
from straw6d_sim.produce.trimmings import Trimmings
from straw6d_sim.produce.wardrobe import VARIANTS, painted_skin, read_skin
from straw6d_sim.recipe import Recipe
from straw6d_sim.scene import Material, Part, SceneFruit
from straw6d_sim.skins import Skin

_OFF_LATTICE_SHARE = 0.55
_USERS_MAP_SHARE = 0.35
_UPRIGHT = {"apple": 0.4, "pear": 0.25, "pumpkin": 0.65}
_STALKS_APART = 0.012
_BERRY_MAP = (256, 128)


class Grower:
    """With `one_cultivar`, a category's fruit look alike, as in a shop or on a tree."""

    def __init__(self, rng: Generator, recipe: Recipe, one_cultivar: bool, skins_each: int = 4) -> None:
        self._rng, self._recipe, self._one_cultivar, self._skins_each = rng, recipe, one_cultivar, skins_each
        self.trimmings = Trimmings(rng)
        self._own = {own.name: own_fruit(own) for own in recipe.meshes}
        self._looks: dict[str, list[tuple[Material, float]]] = {}

    def grow(self, category: Category, attached: bool = False) -> Item:
        """An `attached` fruit has the stem that it hangs by."""
        rng = self._rng
        if category.name == "strawberry":
            return Item([self._berries.loose(calyx=attached or rng.random() < 0.9)])
        if own := self._own.get(category.name):
            body, (material, ripeness) = lattice_body(rng, category), self._look(category.name, None)
            surface = Part(own.unwrapped(body.mesh), material)
            return Item([SceneFruit(category.name, ripeness, body.size, body.lattice, surface, None)], upright=0.2)
        shape = free_body if rng.random() < _OFF_LATTICE_SHARE else lattice_body
        return self.dress(category, shape(rng, category), attached)

    def dress(self, category: Category, body: Body, attached: bool = False, look: int | None = None) -> Item:
        """`body` has RINGS rings from tip to stem."""
        name = category.name
        material, ripeness = self._look(name, look)
        stem = self.trimmings.calyx(name, body.mesh.vertices[0], *_stem_end(name, body), attached)
        calyx = Part(stem, self.trimmings.material) if stem else None
        fruit = SceneFruit(name, ripeness, body.size, body.lattice, Part(body.mesh, material), calyx, body.off_lattice)
        return Item([fruit], upright=_UPRIGHT.get(name, 0))

    def bunch(self, banana: Category, count: int) -> Item:
        """Like bananas side by side, whose stalks meet."""
        rng, fingers = self._rng, []
        body, look = free_body(rng, banana), int(rng.integers(self._skins_each))
        top, axis = _stem_end(banana.name, body)
        crown = top + 0.02 * axis
        # They fan out about the line across the stalk, far enough for their middles to clear.
        hinge = unit(np.cross((0, 1, 0), crown - body.mesh.vertices.mean(0)))
        step = (1.05 * body.size[1] - _STALKS_APART) / np.linalg.norm(crown - body.mesh.vertices.mean(0))
        for place in np.arange(count) - (count - 1) / 2:
            scale = rng.uniform(0.95, 1.04)
            mesh = replace(body.mesh, vertices=body.mesh.vertices * scale)
            finger = self.dress(banana, replace(body, mesh=mesh, size=body.size * scale), True, look)
            turn = Rotation.from_rotvec(hinge * place * step).as_matrix()
            turn = turn @ Rotation.from_rotvec((0, rng.normal(0, 0.05), 0)).as_matrix()
            fingers.append(finger.moved(rigid(turn, crown - turn @ crown * scale + (0, _STALKS_APART * place, 0))))
        return Item.joined(fingers)

    @cached_property
    def _berries(self) -> Berries:
        skins = [_as_berry_tile(skin) for skin in self._skins("strawberry")]
        return Berries(self._rng, Foliage(self._rng), skins)

    def _look(self, name: str, index: int | None) -> tuple[Material, float]:
        if name not in self._looks:
            self._looks[name] = [(self._tinted(skin), skin.ripeness) for skin in self._skins(name)]
        return self._looks[name][self._rng.integers(self._skins_each) if index is None else index]

    def _skins(self, name: str) -> list[Skin]:
        rng, count = self._rng, self._skins_each
        if own := self._own.get(name):
            # A mesh with no colours comes in all colours, so that only its shape is learnt.
            plain = rng.uniform(20, 235, (count, 1, 1, 3)).astype(np.uint8)
            return [Skin(colour if own.albedo is None else own.albedo, None, 1) for colour in plain]
        maps = [path for path in self._recipe.textures if path.parent.name == name]
        near = (rng.integers(VARIANTS) + rng.integers(-2, 3, count)).clip(0, VARIANTS - 1)
        variants = near if self._one_cultivar else rng.integers(VARIANTS, size=count)
        return [
            read_skin(maps[rng.integers(len(maps))])
            if maps and rng.random() < _USERS_MAP_SHARE
            else painted_skin(self._recipe.seed, name, int(variant))
            for variant in variants
        ]

    def _tinted(self, skin: Skin) -> Material:
        """No two scenes show quite the same colours or gloss."""
        rng = self._rng
        vivid = rng.uniform(0.9, 1.1)
        colours = (vivid * np.eye(3) + (1 - vivid) / 3) * rng.normal(1, 0.02, (3, 1)) * rng.uniform(0.88, 1.04)
        roughness = min(skin.roughness * rng.uniform(0.85, 1.2), 1)
        return Material(cv2.transform(skin.albedo, colours), roughness, skin.normal_map)


def _stem_end(name: str, body: Body) -> tuple[Array, Array]:
    """Where the stem joins, and the way it leaves."""
    spine = body.mesh.vertices.reshape(RINGS, -1, 3)[:, :-1].mean(1)
    curved = name in ("banana", "carrot", "long_pepper", "pear")
    return spine[-1], unit(spine[-3] - spine[-8]) if curved else np.array([0.0, 0, 1])


def _as_berry_tile(skin: Skin) -> Skin:
    normals = np.full((1, 1, 3), (128, 128, 255), np.uint8) if skin.normal_map is None else skin.normal_map
    return replace(skin, albedo=cv2.resize(skin.albedo, _BERRY_MAP), normal_map=cv2.resize(normals, _BERRY_MAP))
