"""Exact contact between the robot and all that is solid in the row. Leaves are not solid."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import coal
import numpy as np
from scipy.spatial import ConvexHull

from franka_arm.collision import LINK_SPHERES, CollisionModel
from franka_arm.kinematics import LINK_NAMES, link_poses
from franka_arm.shapes import Box, Shape, Sphere
from franka_arm.workcell import Workcell
from fruit_core.arrays import Array
from fruit_core.row_truth import Rod, RowTruth, TrueFruit
from fruit_core.transforms import frame_along, rigid

FINGERS = ("finger_left", "finger_right")
_CHUNK = 32


@dataclass(frozen=True, eq=False)
class Solid:
    """A convex piece of the thing `name`."""

    name: str
    geometry: Any
    half_size: Array
    """Of a box about its own origin that holds it."""
    poses: Array
    """`T_base_solid`: (4, 4) if it stands still, or one for each step."""
    fruit: int | None = None
    bears: tuple[int, ...] = ()

    @classmethod
    def of_shape(cls, shape: Shape, poses: Array | None = None) -> "Solid":
        """`poses` are those of the frame that `shape` is given in."""
        if isinstance(shape, Box):
            solid = cls(shape.name, coal.Box(*map(float, shape.size)), np.divide(shape.size, 2), shape.T_base_box)
        else:
            T = rigid(np.eye(3), shape.centre)
            solid = cls(shape.name, coal.Sphere(float(shape.radius)), np.full(3, shape.radius), T)
        return solid if poses is None else replace(solid, poses=poses @ solid.poses)

    def bounds(self) -> tuple[Array, Array]:
        reach = abs(self.poses[..., :3, :3]) @ self.half_size
        return self.poses[..., :3, 3] - reach, self.poses[..., :3, 3] + reach


def stem_name(index: int, stem: Rod) -> str:
    return f"stem {index} (of fruit {', '.join(map(str, stem.bears)) or 'none'})"


class Solids:
    def __init__(self, truth: RowTruth, workcell: Workcell) -> None:
        self._workcell = workcell
        self._bare_arm = CollisionModel(replace(workcell, obstacles=(), keep_out=()))
        self.fruits = [_hull(index, fruit) for index, fruit in enumerate(truth.fruits)]
        gutter = Box.at("the gutter", np.ptp(truth.gutter, axis=0), truth.gutter.mean(0))
        self._still = [*self.fruits, *map(Solid.of_shape, (gutter, *workcell.obstacles, *workcell.keep_out))]
        for index, stem in enumerate(truth.stems):
            self._still += _capsules(stem_name(index, stem), stem)
        for index, post in enumerate(truth.posts):
            self._still += _capsules(f"post {index}", post)
        self._low, self._high = np.array([solid.bounds() for solid in self._still]).swapaxes(0, 1)
        self._placed = [_transform(solid.poses) for solid in self._still]

    def tool(self, T_base_flange: Array, gaps: Array) -> list[Solid]:
        """The palm, fingers and camera at flange poses (n, 4, 4) and finger gaps (n,)."""
        solids = []
        for shut, opened in zip(self._workcell.tool(0.0), self._workcell.tool(1.0), strict=True):
            slide = rigid(np.eye(3), np.outer(gaps, opened.centre - shut.centre))
            solids.append(Solid.of_shape(shut, T_base_flange @ slide))
        return solids

    def links(self, joints: Array) -> list[Solid]:
        """The spheres that cover the links that move."""
        poses = link_poses(joints)
        return [
            Solid.of_shape(Sphere(link, sphere[3], sphere[:3]), poses[:, LINK_NAMES.index(link)])
            for link, spheres in LINK_SPHERES.items()
            if link != "base"
            for sphere in spheres
        ]

    def meets_itself(self, joints: Array) -> Array:
        """Or the edge of its work volume."""
        return self._bare_arm.clearance(joints) < 0

    def touched(self, moving: Sequence[Solid]) -> Iterator[tuple[int, Solid, Solid]]:
        """Each step, moving solid and still solid in contact."""
        request, result = coal.CollisionRequest(), coal.CollisionResult()
        for mover in moving:
            low, high = mover.bounds()
            starts = np.arange(0, len(low), _CHUNK)
            swept = np.minimum.reduceat(low, starts), np.maximum.reduceat(high, starts)
            for start, near in zip(starts.tolist(), _overlap(*swept, self._low, self._high), strict=True):
                if not near.any():
                    continue
                steps, indices = slice(start, start + _CHUNK), np.flatnonzero(near)
                for step, pairs in enumerate(
                    _overlap(low[steps], high[steps], self._low[near], self._high[near]), start
                ):
                    pose = _transform(mover.poses[step])
                    for index in indices[pairs]:
                        still = self._still[index]
                        result.clear()
                        if coal.collide(mover.geometry, pose, still.geometry, self._placed[index], request, result):
                            yield step, mover, still


def _overlap(low: Array, high: Array, other_low: Array, other_high: Array) -> Array:
    return np.asarray(((low[:, None] <= other_high) & (other_low <= high[:, None])).all(-1))


def _transform(T: Array) -> Any:
    return coal.Transform3s(T[:3, :3].copy(), T[:3, 3].copy())


def _hull(index: int, fruit: TrueFruit) -> Solid:
    corners = fruit.mesh.vertices[ConvexHull(fruit.mesh.vertices).vertices]
    points, triangles = coal.StdVec_Vec3s(), coal.StdVec_Triangle()
    points.extend(list(corners))
    triangles.extend([coal.Triangle(*face) for face in ConvexHull(corners, qhull_options="QJ").simplices.tolist()])
    return Solid(f"fruit {index}", coal.Convex(points, triangles), abs(corners).max(0), fruit.T_base_fruit, index)


def _capsules(name: str, rod: Rod) -> Iterator[Solid]:
    for start, end in pairwise(rod.path):
        length, T = float(np.linalg.norm(end - start)), rigid(frame_along(end - start, (1, 0, 0)), (start + end) / 2)
        yield Solid(name, coal.Capsule(rod.radius, length), np.add(rod.radius, (0, 0, length / 2)), T, bears=rod.bears)
