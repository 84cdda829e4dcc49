"""Things that are placed whole: a fruit, a bunch, a prop."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fruit_core.arrays import Array
from fruit_core.transforms import apply
from straw6d_sim.scene import Part, SceneFruit


@dataclass(frozen=True, eq=False)
class Item:
    fruits: list[SceneFruit] = field(default_factory=list)
    scenery: list[Part] = field(default_factory=list)
    upright: float = 0
    """How often it is put down with +z up."""

    @classmethod
    def joined(cls, items: Iterable["Item"]) -> "Item":
        items = list(items)
        return cls([one for item in items for one in item.fruits], [one for item in items for one in item.scenery])

    @cached_property
    def points(self) -> Array:
        """On what bears its weight. Stems are left out, as most of them bend."""
        parts = [fruit.body for fruit in self.fruits] + self.scenery
        parts += [fruit.calyx for fruit in self.fruits if fruit.calyx and fruit.category == "pumpkin"]
        return np.vstack([apply(part.T_world_part, part.mesh.vertices) for part in parts])

    @cached_property
    def extent(self) -> Array:
        return np.ptp(self.points, axis=0)

    @property
    def footprint(self) -> float:
        """About the area that it covers when lying down."""
        return float(np.sort(self.extent)[1:].prod())

    def moved(self, T: Array) -> "Item":
        def move(part: Part) -> Part:
            return replace(part, T_world_part=T @ part.T_world_part)

        fruits = [replace(one, body=move(one.body), calyx=one.calyx and move(one.calyx)) for one in self.fruits]
        return Item(fruits, [move(part) for part in self.scenery], self.upright)
