"""The five posed views that every test scene is seen from."""

import numpy as np
from scipy.spatial.transform import Rotation

from fruit_core.arrays import Array
from fruit_core.transforms import rigid

VIEWS = 5
_STEP = np.radians(15)


def orbit(T_world_camera: Array, distance: float) -> list[Array]:
    """Views 15 degrees apart, from side to side of the given one, around the point `distance` metres ahead of it."""
    pivot = np.array([0, 0, distance])
    turns = Rotation.from_rotvec(np.outer(np.arange(VIEWS) - VIEWS // 2, (0, _STEP, 0))).as_matrix()
    return list(T_world_camera @ rigid(turns, pivot - turns @ pivot))
