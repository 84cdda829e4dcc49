"""From one joint position to another, around everything in a collision model."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from itertools import combinations

import numpy as np
from roboplan import core, rrt

from franka_arm.collision import CollisionModel
from franka_arm.description import GROUP, pose_of, srdf, surroundings, urdf
from franka_arm.kinematics import JOINT_NAMES
from franka_arm.paths import PathError, check_path, shorten, smooth
from franka_arm.shapes import Sphere
from fruit_core.arrays import Array

Search = Callable[[CollisionModel, Array, Array, float, int], Array | None]
"""Proposes a path, given the model, start, goal, the metres by which to grow every shape, and a seed."""


class NoPathError(PathError):
    """Both ends are free, but no way between them was found."""


def roboplan_search(model: CollisionModel, start: Array, goal: Array, padding: float, seed: int) -> Array | None:
    scene, ends = _scene(model, padding), [core.JointConfiguration(list(JOINT_NAMES), q) for q in (start, goal)]
    scene.setJointPositions(start)
    # A limit on nodes and none on time, so that a seed gives the same path on a busy machine.
    search = rrt.RRT(scene, rrt.RRTOptions(GROUP, 1000, 1.0, collision_check_step_size=0.03, rrt_connect=True))
    search.setRngSeed(seed)
    try:
        return np.array(search.plan(ends[0], ends[1]).positions)
    except RuntimeError:
        return None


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


@lru_cache(maxsize=4)
def _scene(model: CollisionModel, padding: float) -> core.Scene:
    scene = core.Scene("workcell", core.loadUrdfSceneDescriptionFromXml(urdf(model, padding)))
    scene.importSrdf(srdf())
    shapes = {f"shape{index}": shape for index, shape in enumerate(surroundings(model, padding))}
    for name, shape in shapes.items():
        pose, colour = np.asfortranarray(pose_of(shape)), np.ones(4)
        if isinstance(shape, Sphere):
            scene.addSphereGeometry(name, "universe", core.Sphere(shape.radius), pose, colour)
        else:
            scene.addBoxGeometry(name, "universe", core.Box(*shape.size), pose, colour)
    # roboplan would test what never moves against itself.
    scene.setCollisions(list(combinations(["base", *shapes], 2)), False)
    return scene
