"""roboplan's RRT-Connect as the search for a way around obstacles."""

from functools import lru_cache
from itertools import combinations

import numpy as np
from roboplan import core, rrt

from franka_arm.collision import CollisionModel
from franka_arm.description import GROUP, pose_of, srdf, surroundings, urdf
from franka_arm.kinematics import JOINT_NAMES
from franka_arm.shapes import Sphere
from fruit_core.arrays import Array


def find_way(model: CollisionModel, start: Array, goal: Array, padding: float, seed: int) -> Array | None:
    scene, ends = _scene(model, padding), [core.JointConfiguration(list(JOINT_NAMES), q) for q in (start, goal)]
    scene.setJointPositions(start)
    # A limit on nodes and none on time, so that a seed gives the same path on a busy machine.
    search = rrt.RRT(scene, rrt.RRTOptions(GROUP, 1000, 1.0, collision_check_step_size=0.03, rrt_connect=True))
    search.setRngSeed(seed)
    try:
        return np.array(search.plan(ends[0], ends[1]).positions)
    except RuntimeError:
        return None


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
