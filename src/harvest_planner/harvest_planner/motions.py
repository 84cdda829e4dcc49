"""Paths through the space that has been seen. Each is one curve in joint space, so the arm need not stop on it."""

from itertools import cycle
from math import comb

import numpy as np

from franka_arm.collision import LINK_SPHERES, CollisionModel
from franka_arm.kinematics import LINK_NAMES, flange_pose, inverse, jacobian, link_poses, straight_line
from franka_arm.paths import densify
from franka_arm.shapes import Box
from franka_arm.timing import Dynamics, straight_durations
from franka_arm.workcell import Workcell
from fruit_core.arrays import Array
from fruit_core.transforms import apply, rigid
from harvest_planner.surroundings import Surroundings
from harvest_planner.tool import Tool

_FULL_SPEED = Dynamics(1.0, 1.7)
_MARGIN, _SPARE = 0.003, 0.003
"""Metres kept from the map, and from the workcell beyond its own clearance."""
_SAMPLING, _CURVE_POINTS = 0.015, 41
_DETOURS, _LEAD = 24, 0.07
_CARRIED, _DRAWN_BACK = 0.025, 0.2
_SHORTEST_STRAIGHT = 0.05
_READY = np.array([-1.1, 0, -2.5, 0, 2.6, np.pi / 4])
"""Joints 2 to 7 with the arm drawn in and the hand level."""
_LIMIT_ROOM, _CONTORTION_COST = 0.25, 0.25
"""Radians from a limit that count as too near, and the seconds that an odd posture costs for each radian."""


class Motions:
    def __init__(self, workcell: Workcell, tool: Tool, world: Surroundings) -> None:
        self._model, self._tool, self._world = CollisionModel(workcell), tool, world
        self.limits = workcell.limits
        self.ready = np.r_[np.arctan2(*world.row.facing[1::-1]), _READY]
        self._rng = np.random.default_rng(0)
        self._links = {LINK_NAMES.index(name): rows for name, rows in LINK_SPHERES.items() if name != "base"}
        *palm, _, _, camera = workcell.tool()
        parts = [box.spheres(0.031) for box in (*palm, camera)]
        self._hand = np.c_[np.vstack([centres for centres, _ in parts]), np.concatenate([radii for _, radii in parts])]

    def is_free(self, q: Array, opening: float, gripper: bool = True) -> Array:
        """For joints (n, 7). On a grasp's straight legs the `gripper` is left to the grasp's own, finer check."""
        free = self.limits.contains(q)
        groups = [{8: np.vstack([self._hand, self._fingers(opening)])}] * gripper + [self._links]
        for spheres in groups:
            if free.any():
                poses = link_poses(q[free])
                centres = np.hstack([apply(poses[:, link], rows[:, :3]) for link, rows in spheres.items()])
                radii = np.concatenate([rows[:, 3] for rows in spheres.values()])
                free[free] = self._world.is_clear(centres, radii + _MARGIN).all(1)
        if free.any():
            free[free] = self._model.clearance(q[free]) >= self._model.workcell.clearance + _SPARE
        return free

    def is_in_aisle(self, q: Array, aisle: Box) -> bool:
        """With room to spare, so that a harvest that has seen nothing yet can start there."""
        return bool((aisle.distance(self._model.centres(q)) + self._model.radii).max() < -_CARRIED - 2 * _MARGIN)

    def solutions(self, T_base_flange: Array, near: Array) -> tuple[Array, Array]:
        """A few joints (k, 7) for this pose, and their costs in seconds from `near` (m, 7), cheapest first."""
        found = inverse(T_base_flange, self.limits, np.radians(8))
        room = np.minimum(found - self.limits.lower, self.limits.upper - found)
        costs = self.seconds(found[:, None], near).sum(1) + (1 - room / _LIMIT_ROOM).clip(0).sum(1) * 0.3
        costs += self.contortion(found)
        kept = costs.argsort()[distinct(found[costs.argsort()], 0.35, 8)]
        return found[kept], costs[kept]

    def contortion(self, q: Array) -> Array:
        """Seconds, which keep the arm from winding itself up over many moves."""
        return _CONTORTION_COST * (np.abs(q - self.ready) - 1).clip(0).sum(-1)

    def seconds(self, q_a: Array, q_b: Array) -> Array:
        return straight_durations(q_a, q_b, _FULL_SPEED, self.limits)

    def line_back(self, q: Array, length: float) -> Array | None:
        """Straight back along the approach in even steps: `length` metres, or half that if a joint limit is near."""
        for metres in (length, length / 2):
            line = straight_line(q, flange_pose(q) @ rigid(np.eye(3), [0, 0, -metres]), limits=self.limits)
            if line is not None:
                return line
        return None

    def until_open(self, line: Array, opening: float, shortest: float = _SHORTEST_STRAIGHT) -> Array | None:
        """A way out from among the plants, cut short where the whole arm is in the open."""
        places = flange_pose(line)[:, :3, 3]
        first = int(np.searchsorted(np.linalg.norm(places - places[0], axis=1), shortest))
        if not (open_air := self.is_free(line[first::2], opening)).any():
            return None
        line = line[: first + 2 * open_air.argmax() + 1]
        return line if self.is_free(line[::2], opening, gripper=False).all() else None

    def onward(self, line: Array, goal: Array, opening: float) -> Array | None:
        """`line` (n, 7), which may be one point, continued to `goal`."""
        if (direct := self._curved(line, goal, opening)) is not None:
            return direct
        # Two curves, with a halt between them, for a change of posture.
        if (onward := self._curved(self.ready[None], goal, opening)) is None:
            return None
        back = self._curved(line, self.ready, opening)
        return None if back is None else np.vstack([back[:-1], onward])

    def _curved(self, line: Array, goal: Array, opening: float) -> Array | None:
        start, leads = line[-1], [np.empty((0, 7))]
        if len(line) > 1:
            metres = np.linalg.norm(np.diff(flange_pose(line[-2:])[:, :3, 3], axis=0))
            leads = [start + (line[-1:] - line[-2:-1]) * share * _LEAD / metres for share in (1, 0.3)]
        for lead in leads:
            if self._is_clear(curve := self._curve([start, *lead, goal]), opening):
                return np.vstack([line[:-1], curve])
        # Detours. Most first draw the hand out toward the aisle as it is, and some go in to the goal that way too.
        out, back_in = self._drawn_back(leads[-1][-1] if len(leads[-1]) else start), self._drawn_back(goal)
        middle, scales = (out + back_in) / 2, np.linspace(0, 1.2, _DETOURS)[:, None]
        vias = middle + scales * self._rng.standard_normal((_DETOURS, 7))
        vias[::2] = middle + scales[::2] * 2 * (self.ready - middle)
        ways = [([out], []), ([out, out], [back_in]), ([], [])]
        curves = np.array(
            [
                self._curve([start, *leads[-1], *a, via, *b, goal])
                for via, (a, b) in zip(vias, cycle(ways), strict=False)
            ]
        )
        for samples in (slice(12, 29, 8), slice(4, -1, 4)):
            probes = curves[:, samples]
            curves = curves[self.is_free(probes.reshape(-1, 7), opening).reshape(probes.shape[:2]).all(1)]
        for curve in curves[:3]:
            if self._is_clear(curve, opening):
                return np.vstack([line[:-1], curve])
        return None

    def _is_clear(self, path: Array, opening: float) -> bool:
        return bool(self.is_free(densify(path[::2], _SAMPLING), opening).all())

    def _curve(self, controls: list[Array]) -> Array:
        """A Bézier curve, which stays within the joint limits since its control points do."""
        order, share = len(controls) - 1, np.linspace(0, 1, _CURVE_POINTS)[:, None]
        weights = np.hstack([comb(order, n) * share**n * (1 - share) ** (order - n) for n in range(order + 1)])
        return weights @ np.clip(controls, self.limits.lower + 1e-9, self.limits.upper - 1e-9)

    def _drawn_back(self, q: Array) -> Array:
        """Roughly the joints at which the hand, turned as it is, lies in the aisle."""
        row = self._world.row
        way = np.clip(row.aisle.distance(flange_pose(q)[:3, 3]) + _DRAWN_BACK, 0, _DRAWN_BACK) * -row.facing
        for _ in range(3):
            J = jacobian(q)
            q = q + J.T @ np.linalg.solve(J @ J.T + 1e-3 * np.eye(6), np.r_[way / 3, 0, 0, 0])
        return q

    def _fingers(self, opening: float) -> Array:
        """Spheres (n, 4) in the flange frame around both fingers, and around a fruit between them."""
        width, thickness, length = self._tool.hand.finger_size
        along = self._tool.pad_length / 2 - np.arange(0.005, length, 0.015)
        rows = [(0, side * (opening + thickness) / 2, z, np.hypot(width, 0.015) / 2) for side in (-1, 1) for z in along]
        spheres = np.array([*rows, (0, 0, 0, min(_CARRIED, 0.7 * opening) if opening < 0.05 else 0.6 * opening)])
        return np.c_[apply(self._tool.T_flange_tool, spheres[:, :3]), spheres[:, 3]]


def distinct(joints: Array, radians: float, most: int) -> list[int]:
    """The first of `joints` (n, 7) that differ from all those chosen before them by this much."""
    chosen: list[int] = []
    left = np.arange(len(joints))
    while len(left) and len(chosen) < most:
        chosen.append(int(left[0]))
        left = left[np.abs(joints[left] - joints[left[0]]).max(1) > radians]
    return chosen
