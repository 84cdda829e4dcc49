"""A tracked fruit as the planner knows it, in the base frame."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fruit_core.arrays import Array
from fruit_core.categories import CATEGORIES, RIPE_FROM
from fruit_core.meshes import Mesh
from fruit_core.transforms import apply, rigid
from harvest_planner.row import UP


@dataclass(frozen=True, eq=False)
class Fruit:
    id: int
    category: str
    ripeness: float
    T_base_fruit: Array
    size: Array
    covariance: Array
    """6x6 in ROS order."""
    stem_point: Array
    skin: Array
    """Points (n, 3) all over its mesh, in the fruit frame."""
    width_doubt: float = 0.0
    """Metres, beyond what the covariance implies."""
    misfit: float = 0.0
    """The share of the depth readings around its body that miss its mesh."""

    @property
    def centre(self) -> Array:
        return self.T_base_fruit[:3, 3]

    @property
    def axis(self) -> Array:
        return self.T_base_fruit[:3, 2]

    @cached_property
    def surface(self) -> Array:
        return apply(self.T_base_fruit, self.skin)

    @cached_property
    def doubt(self) -> float:
        """The standard deviation of its position, in the worst direction."""
        return float(np.sqrt(np.linalg.eigvalsh(self.covariance[:3, :3])[-1].clip(0)))

    @cached_property
    def tilt_doubt(self) -> float:
        """Radians, likewise. Its spin about its own axis does not matter."""
        across = self.T_base_fruit[:3, :2]
        return float(np.sqrt(np.linalg.eigvalsh(across.T @ self.covariance[3:, 3:] @ across)[-1].clip(0)))

    def position_alone(self, size: Array) -> "Fruit":
        """What a detector of centres would know: it hangs upright, with a plain shape of a typical `size`."""
        category = next((each for each in CATEGORIES if each.name == self.category), CATEGORIES[0])
        covariance = np.zeros((6, 6))
        covariance[:3, :3] = self.covariance[:3, :3]
        return replace(
            self,
            T_base_fruit=rigid(np.eye(3), self.centre),
            size=size,
            covariance=covariance,
            stem_point=self.centre + UP * size[2] / 2,
            skin=skin_of(replace(category.base, vertices=category.base.vertices * size)),
            width_doubt=category.size_spread * size[0] / 2,
        )


def positions_alone(fruits: list[Fruit]) -> list[Fruit]:
    """The typical size is the median of the ripe ones', which a grower would know."""
    sizes = [fruit.size for fruit in fruits if fruit.ripeness >= RIPE_FROM] or [fruit.size for fruit in fruits]
    return [fruit.position_alone(np.median(sizes, axis=0)) for fruit in fruits]


def skin_of(mesh: Mesh) -> Array:
    return np.vstack([mesh.vertices, mesh.vertices[mesh.faces].mean(1)])


def is_same(one: Fruit, other: Fruit) -> bool:
    """By place, since a fruit that was lost and found again has a new id."""
    gap = np.linalg.norm(one.centre - other.centre)
    return bool(gap < min(one.size.min(), other.size.min()) * (0.7 if one.id == other.id else 0.4))


def overlap(one: Fruit, other: Fruit) -> bool:
    """By more than two fruit that touch could seem to."""
    return bool(np.linalg.norm(one.centre - other.centre) < 0.4 * (one.size.min() + other.size.min()))
