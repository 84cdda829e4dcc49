"""A calibration in which a person moves the arm, and a sample is taken wherever they hold it still."""

import time
from collections.abc import Callable

import numpy as np

from franka_arm.kinematics import apart, flange_pose
from fruit_core.arrays import Array
from pear_capture.calibration.routine import Rig
from pear_capture.calibration.solver import separation

_POLL, _STILL_POLLS, _STILL = 0.1, 10, 0.0003
_NEW_SHIFT, _NEW_TURN = 0.04, np.radians(8)


def collect_guided(
    rig: Rig, views: int, say: Callable[[str], object], pause: Callable[[float], object] = time.sleep
) -> None:
    """Goes on past `views` samples for as long as they can't fix the mount."""
    say("Guide the camera to a new view of the board and let go. Tilt it by 20° to 45° every way, and roll it.")
    tried = np.empty((0, 4, 4))
    while len(rig.samples) < views or rig.samples.objection():
        T_base_flange = flange_pose(_next_rest(rig, pause))
        if not _is_new(T_base_flange, np.r_[rig.samples.T_base_flange, tried]):
            continue
        tried = T_base_flange[None]
        if rig.look() and len(rig.samples) >= views and (objection := rig.samples.objection()):
            say(f"Go on: {objection}.")


def _next_rest(rig: Rig, pause: Callable[[float], object]) -> Array:
    anchor, polls = rig.joints(), 0
    while polls < _STILL_POLLS:
        pause(_POLL)
        joints = rig.joints()
        anchor, polls = (anchor, polls + 1) if apart(anchor, joints) < _STILL else (joints, 0)
    return anchor


def _is_new(pose: Array, earlier: Array) -> bool:
    if not len(earlier):
        return True
    shifts, turns = separation(pose, earlier)
    return bool(((shifts > _NEW_SHIFT) | (turns > _NEW_TURN)).all())
