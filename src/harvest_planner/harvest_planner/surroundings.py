"""Everything that the planner has learnt about the row."""

from collections.abc import Sequence

import numpy as np

from fruit_core.arrays import Array
from fruit_core.depth import DepthImage
from fruit_core.transforms import apply, unit
from harvest_planner.fruits import Fruit, is_same
from harvest_planner.occupancy import Occupancy, point_tree, resampled
from harvest_planner.row import Row
from harvest_planner.stems import Stems

_FINE, _COARSE = 0.005, 0.015
_LOST, _LOST_WITHOUT_DEPTH = 0.008, 0.03


class Surroundings:
    """With no `use_depth`, space that holds no tracked fruit is taken to be empty."""

    def __init__(self, row: Row, use_depth: bool = True) -> None:
        self.fruits: list[Fruit] = []
        self.picked: list[Fruit] = []
        self.row, self.use_depth = row, use_depth
        self.fine = Occupancy(row.grown(0.15, 0.05, 0.17, 0.2, 0.15), _FINE, row.aisle)
        self.coarse = Occupancy(row.grown(0.2, 0.15, 0.4, 0.55, 0.3), _COARSE, row.aisle)
        self.stems = Stems(row.grown(0.02, 0.015, 0.03, 0, 0.07))
        self._newest: tuple[DepthImage, Array] | None = None
        if not use_depth:
            self.fine.assume_empty()
            self.coarse.assume_empty()

    def update(self, fruits: Sequence[Fruit], depth: DepthImage | None, T_base_camera: Array) -> None:
        self._newest = (resampled(depth), T_base_camera) if depth and self.use_depth else None
        if self._newest:
            for add in (self.fine.carve, self.fine.add_surfaces, self.coarse.carve, self.stems.add):
                add(*self._newest)
        # The track of a fruit that is gone lingers until its place has been seen empty several times.
        self.fruits = [
            fruit
            for fruit in fruits
            if not any(is_same(fruit, gone) for gone in self.picked)
            and (not self.use_depth or fruit.doubt > _LOST or self.fine.is_blocked(fruit.centre))
        ]

    @property
    def placed(self) -> list[Fruit]:
        """The fruit whose meshes say more about where they are than the voxels do."""
        return [fruit for fruit in self.fruits if fruit.doubt < (_LOST if self.use_depth else _LOST_WITHOUT_DEPTH)]

    def remove(self, fruit: Fruit) -> None:
        self.picked.append(fruit)
        self.fruits = [each for each in self.fruits if each.id != fruit.id]

    def restore(self, fruit: Fruit) -> None:
        self.picked.remove(fruit)
        self.fruits.append(fruit)

    def shows(self, fruit: Fruit) -> bool | None:
        """Whether the newest depth has a surface where this fruit's was. None if it can't tell."""
        if not self._newest:
            return None
        depth, T_base_camera = self._newest
        points, centre = (apply(np.linalg.inv(T_base_camera), each) for each in (fruit.surface, fruit.centre[None]))
        points = points[(unit(points - centre) @ unit(centre[0]) < -0.75) & (points[:, 2] > 0)]
        measured = depth.at(points)
        behind = (measured - points[:, 2])[measured > 0]
        if len(behind) <= len(points) / 2:
            return None
        if (np.abs(behind) < 0.005).mean() > 0.75:
            return True
        return False if (behind > 0.01).mean() > 0.5 else None

    def is_clear(self, centres: Array, radii: Array) -> Array:
        """For the spheres of the arm on its way, which keep off leaves too."""
        clear = self.coarse.is_clear(centres, radii)
        if self.use_depth or not self.placed:
            return clear
        tree = point_tree(
            np.vstack([part[::8] for each in self.placed for part in (each.surface, self.stems.of(each))])
        )
        return clear & (tree.query(centres, distance_upper_bound=radii.max() + 2 * _COARSE)[0] > radii + _COARSE)
