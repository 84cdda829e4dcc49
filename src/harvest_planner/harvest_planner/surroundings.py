"""Everything that the planner has learnt about the row."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fruit_core.arrays import Array
from fruit_core.depth import DepthImage
from fruit_core.transforms import apply, unit
from harvest_planner.fruits import Fruit, is_same
from harvest_planner.occupancy import Occupancy, point_tree, resampled
from harvest_planner.row import Row
from harvest_planner.stems import Stems

_FINE, _COARSE = 0.005, 0.015
_BESIDE, _OFF, _UNDER_THE_CALYX = 0.009, 0.003, 0.3
_LOST, _LOST_WITHOUT_DEPTH = 0.008, 0.03


class Surroundings:
    """With no `use_depth`, whatever holds no tracked fruit is taken to be empty, as far as the back of the region."""

    def __init__(self, row: Row, use_depth: bool = True) -> None:
        self.fruits: list[Fruit] = []
        self.picked: list[Fruit] = []
        self.row, self.use_depth = row, use_depth
        self.fine = Occupancy(row.grown(0.15, 0.05, 0.17, 0.2, 0.15), _FINE, row.aisle)
        self.coarse = Occupancy(row.grown(0.2, 0.15, 0.4, 0.55, 0.3), _COARSE, row.aisle)
        self.stems = Stems(row.grown(0.02, 0.015, 0.03, 0, 0.07))
        self._bodies: tuple = None, None
        self._newest: tuple[DepthImage, Array] | None = None
        if not use_depth:
            for grid in (self.fine, self.coarse):
                grid.assume_empty(row.facing, (row.region.corners() @ row.facing).max())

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
        self.fruits = [*self.fruits, fruit]

    def checked(self, fruit: Fruit) -> Fruit:
        """With its misfit, which a half-hidden fruit's covariance may not own up to."""
        (low, high), _ = self.fine.locate(fruit.centre + np.outer([-1, 1], [fruit.size.max() / 2 + _BESIDE] * 3))
        readings = self.fine.readings[:, *map(slice, low, high + 1)].reshape(4, -1)
        *sums, counts = readings[:, readings[3] > 0]
        points = np.column_stack(sums) / counts[:, None]
        gaps, nearest = point_tree(fruit.surface).query(points)
        skin = fruit.surface[nearest] - fruit.centre
        own = (gaps < _BESIDE) & (skin @ fruit.axis < _UNDER_THE_CALYX * fruit.size[2])
        off = np.abs(np.linalg.norm(points - fruit.centre, axis=1) - np.linalg.norm(skin, axis=1)) > _OFF
        others = [each for each in self.placed + self.picked if each.id != fruit.id]
        if near := [
            each.surface for each in others if np.linalg.norm(each.centre - fruit.centre) < 2 * fruit.size.max()
        ]:
            own &= ~off | (point_tree(np.vstack(near)).query(points)[0] > _OFF)
        return replace(fruit, misfit=float(counts[own & off].sum() / max(counts[own].sum(), 1)))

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
        clear, trees = self.coarse.is_clear(centres, radii), [self.stems.tree]
        if not self.use_depth:
            if self._bodies[0] is not self.fruits:
                self._bodies = self.fruits, point_tree(np.array([p for each in self.placed for p in each.surface[::8]]))
            trees.append(self._bodies[1])
        radii = np.broadcast_to(radii + _FINE, clear.shape)
        for tree in trees:
            near = clear & (np.abs(centres - centres.clip(tree.mins, tree.maxes)).max(-1) < radii)
            clear[near] = tree.query(centres[near], distance_upper_bound=radii.max(initial=0))[0] > radii[near]
        return clear
