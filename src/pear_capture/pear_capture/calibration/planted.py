"""The simulated rig's start: a planted mount, and the pose that a person would have guided the arm to."""

import numpy as np

from franka_arm.collision import CollisionModel
from franka_arm.kinematics import HOME, inverse
from franka_arm.workcell import Workcell
from fruit_core.arrays import Array
from fruit_core.errors import InputError
from fruit_core.transforms import look_at, quaternion_xyzw
from pear_capture.calibration.solver import from_twists

_BOARD = np.array([0.48, 0, 0])
_EYE = _BOARD + (-0.03, 0.02, 0.4)
_MOST_OFFSET = np.repeat([0.015, np.radians(5)], 3)


def planted_mount(workcell: Workcell, seed: int | None) -> Array:
    """The workcell's, or with a seed one that is up to 15 mm and 5° from it on each axis."""
    offset = np.zeros(6) if seed is None else np.random.default_rng(seed).uniform(-_MOST_OFFSET, _MOST_OFFSET)
    return workcell.T_flange_camera @ from_twists(offset)


def simulator_arguments(workcell: Workcell, T_flange_camera: Array) -> dict[str, str]:
    views = (look_at(_EYE, _BOARD, up) for up in ([1, 0, 0], [0, 1, 0], [0, -1, 0], [-1, 0, 0]))
    found = np.vstack([inverse(view @ np.linalg.inv(T_flange_camera), workcell.limits) for view in views])
    if not len(found := found[CollisionModel(workcell).is_free(found)]):
        raise InputError(f"--workcell: the simulated camera can't get above a board at {_BOARD.tolist()}")
    numbers = {
        "centre": _BOARD,
        "mount": np.r_[T_flange_camera[:3, 3], quaternion_xyzw(T_flange_camera)],
        "start_joints": found[np.square(found - HOME).sum(axis=1).argmin()],
    }
    return {name: " ".join(map(str, values.tolist())) for name, values in numbers.items()}
