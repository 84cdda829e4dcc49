"""Where to put the camera: along the row for a scan, or facing one fruit for another look."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from fruit_core.arrays import Array
from fruit_core.transforms import look_at, rigid, unit
from harvest_planner.motions import Motions, distinct
from harvest_planner.row import UP, Row
from harvest_planner.surroundings import Surroundings


class Aim(NamedTuple):
    point: Array
    direction: Array
    distance: float
    up: Array = UP


_CLOSE = 0.31
"""The depth camera reads nothing under 0.25 m."""
_STATION_SPACING = 0.3
_NEW_DIRECTION = np.radians(18)
_OFF_CENTRE = np.radians([0, -13, 13])
"""The camera may point this far above its aim, which often saves the wrist a long way round."""
_TRIED, _APART, _STEEP, _PATHS_TRIED = 10, 0.27, 0.75, 5


class Views:
    def __init__(self, row: Row, T_flange_camera: Array, motions: Motions, world: Surroundings) -> None:
        self._row, self._motions, self._world = row, motions, world
        self._T_camera_flange = np.linalg.inv(T_flange_camera)
        self._directions = np.array([self._heading(*turn) for turn in product(range(-60, 61, 15), range(-20, 86, 15))])

    def scan(self) -> list[Aim]:
        """Up the row and back, looking across it both ways. The slanting views show the space that the hand needs."""
        stations, low = self._stations(), self._row.region.centre - 0.33 * UP
        under = [Aim(low + side * 0.2 * self._row.along, self._heading(side * 22, -30), 0.6) for side in (1, -1)]
        up = [Aim(point, self._heading(35, -5), 0.42) for point in stations]
        return under + up + [Aim(point - 0.03 * UP, self._heading(-35, 10), 0.42) for point in stations[::-1]]

    def second_scan(self) -> list[Aim]:
        """Square on: for the places of picked fruit, and for fruit that it hid."""
        return [Aim(point, self._heading(0, 5), 0.36) for point in self._stations()]

    def overview(self) -> Aim:
        return Aim(self._row.region.centre, self._heading(0, -5), 0.46)

    def toward(self, point: Array, wanted: Array, up: Array, earlier: Sequence[Array]) -> list[Aim]:
        """Close looks at `point`, best first: along `wanted`, past whatever is in the way, and from a new side."""
        directions = np.vstack([wanted, self._directions])
        for direction in earlier:
            directions = directions[directions @ direction < np.cos(_NEW_DIRECTION)]
        grid = self._world.fine
        index, inside = grid.locate(point - np.arange(0.025, 0.15, 0.004)[:, None, None] * directions)
        voxels = tuple(np.moveaxis(index, -1, 0))
        hidden = ((grid.readings[3][voxels] > 0) & grid.blocked[voxels] & inside).any(0)
        costs = np.arccos((directions @ unit(wanted)).clip(-1, 1)) + 0.5 * hidden
        directions = directions[costs.argsort()]
        chosen = directions[distinct(directions, _APART, _TRIED)]
        return [Aim(point, direction, _CLOSE, up if direction[2] > _STEEP else UP) for direction in chosen]

    def path(self, q: Array, aims: Sequence[Aim], opening: float) -> tuple[Array, Array] | None:
        """A path to one of `aims`, of which the earlier are preferred to the quicker, and that aim's direction."""
        options = []
        for rank, aim in enumerate(aims):
            for extra in (0, 0.07):
                facing = look_at(aim.point - (aim.distance + extra) * aim.direction, aim.point, aim.up)
                if found := self._quickest(q, facing, opening):
                    options += [(seconds + 0.3 * rank + 3 * extra, joints, aim.direction) for seconds, joints in found]
                    break
            if len(options) > _PATHS_TRIED or any(cost < 1.2 + 0.6 * rank for cost, _, _ in options):
                break
        for _, joints, direction in sorted(options, key=lambda option: option[0])[:_PATHS_TRIED]:
            if (path := self._motions.onward(q[None], joints, opening)) is not None:
                return path, direction
        return None

    def _quickest(self, q: Array, T_base_camera: Array, opening: float) -> list[tuple[float, Array]]:
        pitches = rigid(Rotation.from_rotvec(np.outer(_OFF_CENTRE, [1, 0, 0])).as_matrix(), np.zeros((3, 3)))
        found = [self._motions.solutions(pose, q[None]) for pose in T_base_camera @ pitches @ self._T_camera_flange]
        joints = np.vstack([some for some, _ in found])
        costs = np.concatenate([each + abs(pitch) / 2 for (_, each), pitch in zip(found, _OFF_CENTRE, strict=True)])
        free = np.flatnonzero(self._motions.is_free(joints, opening))
        free = free[costs[free].argsort()]
        return [(costs[n], joints[n]) for n in free[distinct(joints[free], 1.5, 2)]]

    def _stations(self) -> list[Array]:
        length = self._row.region.size @ np.abs(self._row.along)
        count = int(length / _STATION_SPACING + 1e-6) + 1
        return [self._row.region.centre + self._row.along * length * ((n + 0.5) / count - 0.5) for n in range(count)]

    def _heading(self, yaw: float, pitch: float) -> Array:
        """Degrees to the left of straight into the row, and upward."""
        yaw, pitch = np.radians([yaw, pitch])
        return np.cos(pitch) * (np.cos(yaw) * self._row.facing + np.sin(yaw) * self._row.along) + np.sin(pitch) * UP
