"""Single strawberries: a skin, a size that suits its ripeness, and a shape from the lattice."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from fruit_core.arrays import Array
from fruit_core.categories import CATEGORIES
from fruit_core.lattice import CORNERS
from fruit_core.meshes import Mesh
from fruit_core.transforms import frame_along, rigid
from straw6d_sim.foliage import Foliage
from straw6d_sim.painting import Atlas
from straw6d_sim.scene import Material, Part, SceneFruit
from straw6d_sim.skins import Skin, paint_skin

_SKINS = 20
_RIPE_SHARE = 0.45
_RIPE_LENGTH, _RIPE_SPREAD, _RIPE_LIMITS = 0.034, 0.19, (0.015, 0.052)


@dataclass(frozen=True)
class Berry:
    """A berry that has no place yet."""

    mesh: Mesh
    size: Array
    lattice: Array
    ripeness: float


class Berries:
    """Makes the berries of one scene and keeps those that are placed."""

    def __init__(self, rng: Generator, foliage: Foliage, skins: Sequence[Skin] = ()) -> None:
        self._rng, self._foliage = rng, foliage
        self._skins = skins or [paint_skin(rng, ripe=index < _RIPE_SHARE * _SKINS) for index in range(_SKINS)]
        self._atlas = Atlas([skin.albedo for skin in self._skins])
        normals = Atlas([skin.normal_map for skin in self._skins if skin.normal_map is not None]).image
        self._material = Material(self._atlas.image, rng.uniform(0.22, 0.55), normals)
        self._slenderness = rng.uniform(0.92, 1.45)
        self._taken = np.empty((0, 4))
        self.placed: list[SceneFruit] = []

    def grow(self) -> Berry:
        rng = self._rng
        tile = int(rng.integers(len(self._skins)))
        skin = self._skins[tile]
        full_length = np.clip(rng.normal(_RIPE_LENGTH, _RIPE_LENGTH * _RIPE_SPREAD), *_RIPE_LIMITS)
        length = full_length * (0.42 + 0.55 * skin.growth if skin.ripeness < 0.5 else 1)
        width = length / (self._slenderness * rng.lognormal(0, 0.09))
        flatness = rng.lognormal(0, 0.035)
        size = np.array([width * flatness, width / flatness, length])
        # Young berries are egg-shaped; older ones anything from round to conical.
        taper = rng.uniform(-0.38, 0.18) - 0.2 * (1 - skin.growth)
        offsets = 4 * taper * CORNERS * CORNERS[:, 2:] * (1, 1, 0) + rng.normal(0, 0.075, (8, 3))
        lattice = offsets.ravel().round(4)
        return Berry(self._atlas.wrap(CATEGORIES[0].mesh(lattice, size), tile), size, lattice, skin.ripeness)

    def place(self, berry: Berry, centre: Array, axis: Array, calyx: bool = True) -> SceneFruit | None:
        """Put `berry` at `centre` with its stem toward `axis`, unless another is in the way."""
        radius = berry.size.mean() / 2
        if (np.linalg.norm(self._taken[:, :3] - centre, axis=1) < self._taken[:, 3] + radius).any():
            return None
        self._taken = np.vstack([self._taken, [*centre, radius]])
        self.placed.append(self.fruit(berry, rigid(frame_along(axis, self._rng.normal(size=3)), centre), calyx))
        return self.placed[-1]

    def loose(self, calyx: bool) -> SceneFruit:
        """A new berry at the origin, for the caller to place."""
        return self.fruit(self.grow(), np.eye(4), calyx)

    def fruit(self, berry: Berry, T_world_fruit: Array, calyx: bool) -> SceneFruit:
        body = Part(berry.mesh, self._material, T_world_fruit)
        sepals = Part(self._foliage.calyx(berry.mesh), self._foliage.material, T_world_fruit) if calyx else None
        return SceneFruit("strawberry", berry.ripeness, berry.size, berry.lattice, body, sepals)
