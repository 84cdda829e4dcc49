"""The joint positions from which the camera faces the object. Roll and the elbow leave two degrees of freedom."""

import numpy as np

from franka_arm.collision import CollisionModel
from franka_arm.kinematics import ORIGINS, flange_pose, inverse, jacobian
from fruit_core.arrays import Array
from fruit_core.transforms import look_at, rigid, turns_about_z

_ROLLS = rigid(turns_about_z(24), np.zeros((24, 3)))
# Two steps of roll (30°) beyond the least that works keep images upright, and cost a tenth more time than any roll.
_SPARE_ROLLS = 2
_WRIST_STEP = np.radians(4)
_SHOULDER = ORIGINS[0, :3, 3]
_FLANGE_REACH, _PLENTY = 0.87, 0.02
# The last part of the line of sight is the object itself, and the table under it.
_SIGHT = np.linspace(0, 0.85, 86)[:, None]


class Aiming:
    def __init__(self, model: CollisionModel, centre: Array) -> None:
        self._model, self._centre = model, centre
        self._T_flange_camera = model.workcell.T_flange_camera

    def camera_pose(self, q: Array) -> Array:
        return flange_pose(q) @ self._T_flange_camera

    def solutions(self, position: Array) -> Array:
        """Free joints (k, 7), the most upright first. There are none if an obstacle hides the object."""
        sight = position + _SIGHT * (self._centre - position)
        if any(shape.distance(sight).min() < 0.01 for shape in self._model.workcell.obstacles):
            return np.empty((0, 7))
        flanges = look_at(position, self._centre) @ _ROLLS @ np.linalg.inv(self._T_flange_camera)
        found: list[Array] = []
        for turn in range(len(_ROLLS) // 2 + 1):
            rows = self._free(flanges[sorted({turn, -turn % len(_ROLLS)})])
            found += [rows] if found or len(rows) else []
            if len(found) > _SPARE_ROLLS:
                break
        rows = np.concatenate([np.empty((0, 7)), *found])
        room = self._room(rows)
        return rows[room >= 0.8 * room.max(initial=0)]

    def variations(self, stops: Array, radians: float, count: int, rng: np.random.Generator) -> list[Array]:
        """For each of `stops` (n, 7), itself and up to `count` joints nearby with the same view and as much room."""
        wanted = self.camera_pose(stops)[:, None]
        q = stops[:, None] + rng.normal(0, radians, (len(stops), count, 7))
        for _ in range(5):
            error, slope = self._aim_error(q, wanted)
            across = np.swapaxes(slope, -1, -2)
            q = q + (across @ np.linalg.solve(slope @ across + 1e-10 * np.eye(5), error[..., None]))[..., 0]
        is_good = np.abs(self.camera_pose(q) - wanted)[..., 2:].max((-1, -2)) < 1e-7
        is_good &= self._model.limits.contains(q)
        is_good[is_good] = self._room(q[is_good]) >= np.broadcast_to(self._room(stops)[:, None], is_good.shape)[is_good]
        return [np.vstack([stop, rows[good]]) for stop, rows, good in zip(stops, q, is_good, strict=True)]

    def _room(self, q: Array) -> Array:
        """The clearance, up to that which is plenty. It is hard to find a path out of a tight spot."""
        return np.minimum(self._model.clearance(q), self._model.workcell.clearance + _PLENTY)

    def _free(self, flanges: Array) -> Array:
        near = flanges[np.linalg.norm(flanges[:, :3, 3] - _SHOULDER, axis=1) < _FLANGE_REACH]
        rows = np.concatenate(
            [np.empty((0, 7)), *(inverse(flange, self._model.limits, _WRIST_STEP) for flange in near)]
        )
        return rows[self._model.is_free(rows)]

    def _aim_error(self, q: Array, wanted: Array) -> tuple[Array, Array]:
        """The camera's error in position and in turn about its x and y (..., 5), and its Jacobian (..., 5, 7)."""
        flange, twists = flange_pose(q), jacobian(q)
        camera, turning = flange @ self._T_flange_camera, twists[..., 3:, :]
        moving = twists[..., :3, :] + np.cross(turning, (camera - flange)[..., :3, 3:], axis=-2)
        sideways = np.swapaxes(camera[..., :3, :2], -1, -2)
        turn = sideways @ np.cross(camera[..., :3, 2], wanted[..., :3, 2])[..., None]
        error = np.concatenate([(wanted - camera)[..., :3, 3], turn[..., 0]], axis=-1)
        return error, np.concatenate([moving, sideways @ turning], axis=-2)
