"""How near the arm is to its surroundings and to itself. Links are spheres, and the gripper and camera are boxes."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import yaml

from franka_arm.kinematics import LINK_NAMES, T_FLANGE_HAND, link_poses
from franka_arm.shapes import Box, Shape, box_gap
from franka_arm.workcell import Workcell
from fruit_core.arrays import Array
from fruit_core.transforms import apply

LINK_SPHERES = {
    link: np.array(spheres)
    for link, spheres in yaml.safe_load(Path(__file__).with_name("links.yaml").read_bytes()).items()
}
"""For each link, rows of x, y, z and radius."""

MAY_MEET = {
    "base": ("link5", "link6", "link7", "flange"),
    "link1": ("link5", "link6", "link7", "flange"),
    "link2": ("link5", "link6", "link7", "flange"),
    "link3": ("flange",),
    "link4": ("flange",),
    "link5": ("flange",),
}
"""The links that can touch within the joint limits. The flange stands for all that it carries."""

_BATCH = 512
_NEAR = 0.1
_FOLDED_WRIST = 1.0
_LEAVING_RADIANS, _LEAVING_SLACK = 0.2, 0.0002
_RADII = np.concatenate([spheres[:, 3] for spheres in LINK_SPHERES.values()])
_LINKS = np.repeat(list(LINK_SPHERES), [len(spheres) for spheres in LINK_SPHERES.values()])
_MOVING = slice(len(LINK_SPHERES["base"]), None)
_SHOULDER, _WRIST = np.isin(_LINKS, ("base", "link1", "link2")), np.isin(_LINKS, MAY_MEET["base"])
_BEFORE_WRIST = np.isin(_LINKS, list(MAY_MEET))


class CollisionModel:
    """The arm in a workcell, with its fingers at `opening` (by default wide open), among `extra` obstacles."""

    def __init__(self, workcell: Workcell, opening: float | None = None, extra: Sequence[Shape] = ()) -> None:
        self.workcell, self.limits = workcell, workcell.limits
        self.shapes = (*workcell.obstacles, *workcell.keep_out, *extra)
        self.tool = workcell.tool(opening)
        self._tight_start: tuple[Array, float] | None = None
        self._tool_sizes = np.array([box.size for box in self.tool])
        self._tool_poses = np.array([box.T_base_box for box in self.tool])
        self._tool_corners = np.concatenate([box.corners() for box in self.tool])
        self._tool_reach = np.linalg.norm(self._tool_corners, axis=1).max()
        hand, hand_radii, hand_parts = workcell.gripper.spheres(opening)
        camera, camera_radii = self.tool[-1].spheres(0.033)
        self._tool_centres = np.concatenate([apply(T_FLANGE_HAND, hand), camera])
        self.radii = np.concatenate([_RADII, hand_radii, camera_radii])
        self.parts = np.concatenate([_LINKS, hand_parts, ["camera"] * len(camera)])

    def centres(self, q: Array) -> Array:
        """Spheres (..., S, 3), with `radii` and `parts`, that cover the arm and its tool: for a distance field."""
        poses = link_poses(q)
        return np.concatenate([_link_centres(poses), apply(poses[..., 8, :, :], self._tool_centres)], axis=-2)

    def clearance(self, q: Array) -> Array:
        """Metres (...) to the nearest shape, wall of the work volume or own link. Over 0.1 m it is a lower bound."""
        rows = np.reshape(q, (-1, 7))
        nearest = np.empty(len(rows))
        for start in range(0, len(rows), _BATCH):
            nearest[start : start + _BATCH] = np.min([gap for _, gap in self._gaps(rows[start : start + _BATCH])], 0)
        return nearest.reshape(np.shape(q)[:-1])

    def is_free(self, q: Array) -> Array:
        return self.limits.contains(q) & (self.clearance(q) >= self._needed(q))

    def leaving(self, start: Array) -> "CollisionModel":
        """The model for a path from where the arm really is, which may be a little inside its margins.

        Near such a start the path need only get no worse. It must still keep more than the corridor's width.
        """
        model, room = copy(self), float(self.clearance(start)) - _LEAVING_SLACK
        if self.workcell.corridor < room < self.workcell.clearance:
            model._tight_start = start, room
        nearly = np.clip(start, self.limits.lower - 0.01, self.limits.upper + 0.01)
        lower, upper = np.minimum(self.limits.lower, nearly), np.maximum(self.limits.upper, nearly)
        model.limits = replace(self.limits, lower=lower, upper=upper)
        return model

    def objection(self, q: Array) -> str | None:
        """Why these joints (7,) are not free."""
        for joint, (lower, value, upper) in enumerate(zip(self.limits.lower, q, self.limits.upper, strict=True), 1):
            if not lower <= value <= upper:
                kind = "cable limit" if joint == 7 else "range"
                return f"joint {joint} at {value:.3f} rad is outside its {kind}, {lower:.3f} to {upper:.3f}"
        what, gaps = min(self._gaps(np.reshape(q, (1, 7))), key=lambda named: named[1][0])
        if gaps[0] >= self._needed(q):
            return None
        if gaps[0] <= 0:
            return f"the arm meets {what}"
        return f"the arm is {1000 * gaps[0]:.1f} mm from {what}; the clearance is {1000 * self.workcell.clearance:g} mm"

    def _needed(self, q: Array) -> Array | float:
        if self._tight_start is None:
            return self.workcell.clearance
        start, room = self._tight_start
        return np.where(np.abs(q - start).max(-1) < _LEAVING_RADIANS, room, self.workcell.clearance)

    def _gaps(self, q: Array) -> Iterator[tuple[str, Array]]:
        poses = link_poses(q)
        centres, flange = _link_centres(poses), poses[:, 8]
        moving, radii, volume = centres[:, _MOVING], _RADII[_MOVING], self.workcell.work_volume
        for shape in self.shapes:
            yield shape.name, np.minimum((shape.distance(moving) - radii).min(1), self._tool_gap(flange, shape))
        beyond = np.c_[volume.distance(moving) + radii, volume.distance(apply(flange, self._tool_corners))]
        yield "the edge of the work volume", -beyond.max(1)
        yield "itself", _sphere_gap(centres[:, _SHOULDER], _RADII[_SHOULDER], centres[:, _WRIST], _RADII[_WRIST])
        if (folded := q[:, 5] < _FOLDED_WRIST).any():
            # Links 5 and 7 are always closer than any clearance, so only their touching counts.
            forearm, wrist = _LINKS == "link5", _LINKS == "link7"
            gap = _sphere_gap(centres[:, forearm], _RADII[forearm], centres[:, wrist], _RADII[wrist])
            yield "its own wrist", np.where(folded & (gap < 0), gap, np.inf)
        links = (centres[:, _BEFORE_WRIST] - flange[:, None, :3, 3]) @ flange[:, :3, :3]
        for box in self.tool:
            yield f"its own {box.name}", (box.distance(links) - _RADII[_BEFORE_WRIST]).min(1)

    def _tool_gap(self, T_base_flange: Array, shape: Shape) -> Array:
        gap = shape.distance(T_base_flange[:, :3, 3]) - self._tool_reach
        if (near := gap < max(_NEAR, self.workcell.clearance)).any():
            flange = T_base_flange[near]
            if isinstance(shape, Box):
                gap[near] = box_gap(self._tool_sizes, flange[:, None] @ self._tool_poses, shape).min(1)
            else:
                centre = np.einsum("ni,nij->nj", shape.centre - flange[:, :3, 3], flange[:, :3, :3])
                gap[near] = np.min([box.distance(centre) for box in self.tool], 0) - shape.radius
        return gap


def _link_centres(poses: Array) -> Array:
    placed = [apply(poses[..., LINK_NAMES.index(link), :, :], rows[:, :3]) for link, rows in LINK_SPHERES.items()]
    return np.concatenate(placed, axis=-2)


def _sphere_gap(a: Array, a_radii: Array, b: Array, b_radii: Array) -> Array:
    squares = -2 * a @ np.swapaxes(b, 1, 2)
    squares += np.einsum("nij,nij->ni", a, a)[:, :, None]
    squares += np.einsum("nij,nij->ni", b, b)[:, None]
    return (np.sqrt(np.abs(squares)) - (a_radii[:, None] + b_radii)).min((1, 2))
