"""The arm's moves in an automatic calibration. They widen as the mount becomes known.

At first nobody knows where the camera is, so the flange only rocks about the pose that a person guided it to. That
gives a rough mount, with which the camera can circle the board closely; and that, one good enough for wide views.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Protocol

import numpy as np
from scipy.spatial.transform import Rotation

from franka_arm.collision import CollisionModel
from franka_arm.kinematics import flange_pose, inverse, straight_line
from franka_arm.paths import PathError, check_path
from franka_arm.planning import Planner
from franka_arm.shapes import Box
from franka_arm.workcell import Workcell
from fruit_core.arrays import Array
from fruit_core.charuco import Board
from fruit_core.errors import InputError
from fruit_core.transforms import frame_along, rigid, unit
from pear_capture.calibration.samples import Samples
from pear_capture.calibration.solver import Solution, from_twists, solve

_ROCK, _SHIFT, _ROOM = np.radians(7), 0.02, 0.25
_NEAR_VIEWS, _NEAR_TILT, _NEAR_ROLL = 5, np.radians(18), np.radians(25)
_WIDE_TILT, _WIDE_ROLL = np.radians(48), np.radians(80)
_ROUGH_MISS, _MOUNT_DOUBT, _BOARD_MARGIN = 0.02, 0.015, 0.05
_MOST_LAPS, _MOST_JOINT_TRAVEL = 4, 2.0


class Rig(Protocol):
    samples: Samples

    def joints(self) -> Array: ...

    def follow(self, path: Array) -> None: ...

    def look(self) -> bool:
        """Add a sample if the board is in view."""


def collect(rig: Rig, workcell: Workcell, board: Board, views: int) -> None:
    """Take `views` samples, or as many as are in reach, and return to the start. `workcell` is the arm's own."""
    start, declared = rig.joints(), CollisionModel(workcell)
    if not rig.look():
        raise InputError("the camera doesn't see the board; guide it to about 0.4 m above, and check --squares")
    _rock(rig, declared, start)
    T_board_first = np.linalg.inv(rig.samples.T_camera_board[0])
    # The first lap is near. Each wide one makes up for the views that those before it couldn't reach.
    for lap in range(_MOST_LAPS):
        if (count := views - len(rig.samples) if lap else _NEAR_VIEWS) <= 0:
            break
        if lap < 2:
            rough = _rough(rig.samples)
            model = _measured_model(workcell, rough, board)
        for choices in _circle(T_board_first, count, lap):
            T_base_flange = rough.T_base_board @ choices @ np.linalg.inv(rough.T_flange_camera)
            goals = (_nearest_joints(T, model, rig.joints(), start) for T in T_base_flange)
            if any(_go(rig, goal, model, declared) for goal in goals if goal is not None):
                rig.look()
    _go(rig, start, model, declared)


def _rock(rig: Rig, model: CollisionModel, start: Array) -> None:
    """To and fro about each axis of the flange, with a small step along the next."""
    T_base_flange = flange_pose(start)
    for shape in (*model.workcell.obstacles, *model.workcell.keep_out):
        if (distance := shape.distance(T_base_flange[:3, 3])) < _ROOM:
            raise InputError(
                f"the flange is {distance:.2f} m from {shape.name}; guide it to {_ROOM} m or more, since the camera "
                "could be on any side of it"
            )
    for axis in np.eye(3):
        for sign in (1, -1):
            goal = T_base_flange @ from_twists(sign * np.r_[_SHIFT * np.roll(axis, 1), _ROCK * axis])
            path = straight_line(rig.joints(), goal, limits=model.limits)
            if path is not None and _passes(model, path):
                rig.follow(path)
                rig.look()


def _rough(samples: Samples) -> Solution:
    if len(samples) < 5 or samples.swings()[0][0] < _ROCK / 3:
        raise InputError(
            f"only {len(samples)} of the first poses were in reach and showed the board; guide the arm further from "
            "its joint limits, with the board in the middle of the image"
        )
    rough = solve(samples)
    if (miss := rough.misses(samples)[0].max()) > _ROUGH_MISS:
        raise InputError(
            f"the first poses disagree by {1000 * miss:.0f} mm, so wider moves are not safe; check --square, and that "
            "the board and the camera's mount can't move"
        )
    return rough


def _measured_model(workcell: Workcell, rough: Solution, board: Board) -> CollisionModel:
    body = replace(workcell.camera_body, size=workcell.camera_body.size + 2 * _MOUNT_DOUBT)
    slab = Box("the board", np.array([*board.size, 0]) + 2 * _BOARD_MARGIN, rough.T_base_board)
    return CollisionModel(replace(workcell, T_flange_camera=rough.T_flange_camera, camera_body=body), extra=[slab])


def _circle(T_board_first: Array, count: int, lap: int) -> Iterator[Array]:
    """For each view, poses `T_board_camera` (k, 4, 4) that face the board's centre: the best, then tamer ones.

    Wide views go round the board's normal, and near ones round the first view's line of sight.
    """
    eye, down, wide = T_board_first[:3, 3], T_board_first[:3, 1], lap > 0
    middle = frame_along([0, 0, -1] if wide else -unit(eye), down)
    tilt, roll = (_WIDE_TILT, _WIDE_ROLL) if wide else (_NEAR_TILT, _NEAR_ROLL)
    leans, spins = np.array([*product((1, 0.75, 0.5), (1, -1, 0))]).T[..., None]
    for index, azimuth in enumerate(np.arange(count) * 2 * np.pi / count + lap):
        lean = (tilt if index % 3 or not wide else 0.7 * tilt) * np.array([np.cos(azimuth), np.sin(azimuth), 0])
        spin = roll * np.sin(3 * azimuth + 1) * np.array([0, 0, 1])
        turns = middle @ (Rotation.from_rotvec(leans * lean) * Rotation.from_rotvec(spins * spin)).as_matrix()
        distance = np.linalg.norm(eye) * (1 + 0.15 * wide * (-1) ** index)
        yield rigid(turns, -distance * turns[:, :, 2])


def _nearest_joints(T_base_flange: Array, model: CollisionModel, here: Array, start: Array) -> Array | None:
    found = inverse(T_base_flange, model.limits)
    # The person who confirmed the motion saw the start, and doesn't expect the arm to swing round.
    found = found[abs(found - start).max(axis=1) < _MOST_JOINT_TRAVEL]
    found = found[model.is_free(found)] if len(found) else found
    effort = np.square(found - here).sum(axis=1) + np.square(found - start).sum(axis=1)
    return found[effort.argmin()] if len(found) else None


def _go(rig: Rig, goal: Array, measured: CollisionModel, declared: CollisionModel) -> bool:
    """The arm's node checks paths with the mount in its workcell, so they must be free with both."""
    try:
        path = Planner(measured).plan(rig.joints(), goal)
    except PathError:
        return False
    if free := _passes(declared, path):
        rig.follow(path)
    return free


def _passes(model: CollisionModel, path: Array) -> bool:
    try:
        check_path(model, path)
    except PathError:
        return False
    return True
