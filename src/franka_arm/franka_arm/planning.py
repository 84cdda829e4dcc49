"""From one joint position to another, around everything in a collision model."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from franka_arm.collision import CollisionModel
from franka_arm.paths import PathError, check_path, shorten, smooth
from fruit_core.arrays import Array

Search = Callable[[CollisionModel, Array, Array, float, int], Array | None]
"""Proposes a path, given the model, start, goal, the metres by which to grow every shape, and a seed."""


class NoPathError(PathError):
    """Both ends are free, but no way between them was found."""


def roboplan_search(model: CollisionModel, start: Array, goal: Array, padding: float, seed: int) -> Array | None:
    # roboplan needs NumPy 2, which an install that plans with MoveIt may not have.
    from franka_arm.rrt import find_way

    return find_way(model, start, goal, padding, seed)


class Planner:
    """Goes straight if it can. Whatever `search` proposes otherwise is checked, and so is the result."""

    def __init__(self, model: CollisionModel, seed: int = 0, search: Search = roboplan_search) -> None:
        self.model, self._seed, self._search = model, seed, search

    def plan(self, start: Array, goal: Array) -> Array:
        """A path (n, 7) that `check_path` accepts, or PathError."""
        ends = np.array([start, goal], float)
        model = self.model.leaving(ends[0])
        for name, objection in (("start", model.objection(ends[0])), ("goal", self.model.objection(ends[1]))):
            if objection:
                raise PathError(f"at the {name}, {objection}")
        with suppress(PathError):
            check_path(self.model, ends)
            return ends
        # Searches sample more coarsely than the check, so they get room to spare where the ends allow it.
        needed, at_ends = model.workcell.clearance, model.clearance(ends).min()
        rooms = [room for room in (needed + 0.01, needed + 0.002) if room < at_ends] + [needed, needed, needed / 2] * 2
        inside = ends[0].clip(self.model.limits.lower + 1e-9, self.model.limits.upper - 1e-9)
        for attempt, room in enumerate(rooms):
            found = self._search(self.model, inside, ends[1], room / 2, self._seed + attempt)
            with suppress(PathError):
                if found is not None:
                    path = shorten(np.vstack([ends[0], found, ends[1]]), model.is_free, seed=self._seed)
                    check_path(self.model, path := smooth(path, model.is_free))
                    return path
        raise NoPathError("found no path that keeps the clearance")
