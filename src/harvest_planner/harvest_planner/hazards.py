"""What the gripper must not touch on its way to one fruit, as points with radii."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import cKDTree

from fruit_core.arrays import Array
from fruit_core.transforms import unit
from harvest_planner.foliage import grown, leaves, members
from harvest_planner.fruits import Fruit
from harvest_planner.occupancy import point_tree, shell
from harvest_planner.surroundings import Surroundings

REACH = 0.009
"""Metres beyond which a hazard's distance does not matter."""
_AROUND = 0.19
_WELL_PLACED, _USUAL_DOUBT, _MOST_SWELLING = 0.004, 0.0012, 0.006
_WIDEST_CALYX, _OWN_SHADOW, _OWN_STEM = 0.025, 0.008, 0.004
_SKIN, _CALYX = 0.0055, 0.7
"""Metres from a mesh, and widths from a stem point, within which depth shows that fruit and its sepals."""
_STEM, _SURFACE, _UNSEEN = 0.0016, 0.0, 0.001
_SURFACE_SHARE, _BRIDGED = 0.35, 11


class Hazards:
    """Other fruit and their stems, the bare stems of picked fruit, surfaces other than leaves, and unseen space."""

    def __init__(self, world: Surroundings, target: Fruit) -> None:
        def nearby(fruits: Sequence[Fruit], metres: float) -> list[Fruit]:
            return [each for each in fruits if np.linalg.norm(each.centre - target.centre) < metres + each.size[2] / 2]

        self._world, grid = world, world.fine
        others = nearby([each for each in world.placed if each.id != target.id], _AROUND)
        gone = nearby(world.picked, _AROUND)
        (low, high), _ = grid.locate(target.centre + np.outer([-1, 1], [_AROUND] * 3))
        # The fence around the grid is no hazard: the coarse grid goes on beyond it.
        low, high = np.maximum(low, 1), np.minimum(high, np.array(grid.blocked.shape) - 2)
        self._low, self._corners = low, grid.centres(np.array([low + 1, high - 1]))
        crop = tuple(slice(start, end + 1) for start, end in zip(low, high, strict=True))
        blocked, readings = grid.blocked[crop], grid.readings[:, *crop]

        surface = (readings[3] > 0) & grown(blocked, (3, 3, 3))
        # Noise puts a few readings in the voxels beside a surface.
        surface &= readings[3] >= _SURFACE_SHARE * _most_around(readings[3])
        outside = shell(blocked)
        index = np.argwhere(surface | outside)
        points = _places(grid.centres(index + low), readings[:, *index.T], surface[*index.T])
        known = [each for each in others if each.doubt < _WELL_PLACED]
        known += [target, *gone]
        explained = tuple(index[_belongs(points, known) | _is_calyx(points, known)].T)
        measured, rest = grown(surface, (3, 3, 3)), blocked.copy()
        surface[explained] = rest[explained] = False
        structure = members(blocked, grid.voxel, int(np.abs(world.row.facing).argmax()))
        soft = leaves(rest, surface, structure, grid.voxel)
        self._leaves = soft & (rest | surface)
        unseen, surface = shell(blocked & ~self._leaves) & ~measured, surface & ~soft

        seen = [(_swollen(each), 0.0) for each in others]
        seen.append((_stems(world, target, others + gone), _STEM))
        # A gutter goes on behind the fruit that hides it.
        face = shell(structure) & ~grown(surface, (3, 3, 3))
        hidden = grid.centres(np.argwhere(face & grown(surface & structure, (_BRIDGED,) * 3)) + low)
        seen.append((hidden[np.linalg.norm(hidden - target.centre, axis=1) > target.size.min() / 2], _UNSEEN))
        seen.append(((readings[:3, surface] / readings[3, surface]).T, _SURFACE))
        hidden = grid.centres(np.argwhere(unseen) + low)
        hidden = hidden[~_belongs(hidden, known) & ~_belongs(hidden, [target], _OWN_SHADOW)]
        inside = np.linalg.norm(hidden - target.centre, axis=1) < target.size.min() / 2
        self.parts = [*seen, (hidden[~inside], _UNSEEN)]
        self._trees: dict[bool, tuple[cKDTree, Array]] = {}

    def clearance(self, points: Array, hopeful: bool = False) -> Array:
        """From points (..., 3), up to REACH. If `hopeful`, unseen space is left out: for choosing where to look."""
        tree, radii = self._tree(hopeful)
        gaps, nearest = tree.query(points, distance_upper_bound=REACH)
        gaps = np.minimum(gaps - radii[nearest], REACH)
        if not hopeful and (beyond := ((points < self._corners[0]) | (points > self._corners[1])).any(-1)).any():
            gaps[beyond] *= self._world.coarse.is_clear(points[beyond], np.array(REACH))
        return gaps

    def ball_clearance(self, centres: Array, radius: float, hopeful: bool) -> Array:
        """A quick upper bound for anything that holds such a ball. It is negative where they overlap."""
        tree, radii = self._tree(hopeful)
        gaps, nearest = tree.query(centres, eps=0.05, distance_upper_bound=radius + REACH)
        return np.minimum(gaps - radii[nearest] - radius, REACH)

    def is_open(self, centres: Array, radius: float) -> Array:
        """For the arm's links, which keep off leaves too."""
        return self._world.is_clear(centres, np.array(radius))

    def brushed(self, points: Array) -> Array:
        """From 0 to 1 for each point: it is in a leaf, or something thin may be there."""
        index = self._world.fine.locate(points)[0] - self._low
        nearest = index.clip(0, np.array(self._leaves.shape) - 1)
        in_leaf = self._leaves[tuple(np.moveaxis(nearest, -1, 0))] & (index == nearest).all(-1)
        return np.maximum(0.5 * in_leaf, self._world.stems.chance_at(points))

    def _tree(self, hopeful: bool) -> tuple[cKDTree, Array]:
        if hopeful not in self._trees:
            parts = self.parts[:-1] if hopeful else self.parts
            radii = np.repeat([radius for _, radius in parts] + [0], [len(some) for some, _ in parts] + [1])
            self._trees[hopeful] = point_tree(np.vstack([some for some, _ in parts])), radii
        return self._trees[hopeful]


def _stems(world: Surroundings, target: Fruit, others: Sequence[Fruit]) -> Array:
    """Without the curves' points that lie inside the target or follow its own stem, which are mistakes."""
    points = np.vstack([np.empty((0, 3)), *map(world.stems.of, others)])
    nearest = target.surface[point_tree(target.surface).query(points, eps=0.1)[1]]
    outside = np.linalg.norm(points - target.centre, axis=1) > np.linalg.norm(nearest - target.centre, axis=1)
    own = point_tree(world.stems.curves(target)[:2, :9])
    return points[outside & np.isinf(own.query(points, distance_upper_bound=_OWN_STEM)[0])]


def _places(centres: Array, readings: Array, measured: Array) -> Array:
    return np.where(measured[:, None], (readings[:3] / readings[3].clip(1)).T, centres)


def _most_around(counts: Array) -> Array:
    """The greatest among each voxel and the six that share a face with it."""
    most = counts.copy()
    for axis in range(3):
        near, given = np.moveaxis(most, axis, 0), np.moveaxis(counts, axis, 0)
        np.maximum(near[1:], given[:-1], out=near[1:])
        np.maximum(near[:-1], given[1:], out=near[:-1])
    return most


def _swollen(fruit: Fruit) -> Array:
    swelling = np.clip(2 * (fruit.doubt - _USUAL_DOUBT) + fruit.width_doubt, 0, _MOST_SWELLING)
    return fruit.surface + swelling * unit(fruit.surface - fruit.centre)


def _belongs(points: Array, fruits: Sequence[Fruit], metres: float = _SKIN) -> Array:
    skins = point_tree(np.vstack([fruit.surface[::2] for fruit in fruits]))
    return np.isfinite(skins.query(points, distance_upper_bound=metres + max(f.width_doubt for f in fruits))[0])


def _is_calyx(points: Array, fruits: Sequence[Fruit]) -> Array:
    tops, axes = np.array([(fruit.stem_point, fruit.axis) for fruit in fruits]).swapaxes(0, 1)
    radii = np.minimum([_CALYX * fruit.size.min() for fruit in fruits], _WIDEST_CALYX)
    gaps, nearest = point_tree(tops).query(points, distance_upper_bound=radii.max())
    nearest = nearest.clip(max=len(tops) - 1)
    above = np.einsum("ni,ni->n", points - tops[nearest], axes[nearest])
    return (gaps < radii[nearest]) & (above > -radii[nearest] / 3)
