"""Fruit whose truth is known, drawn with no renderer and read with a network's typical errors but no network."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from fruit_core.camera import Camera
from fruit_core.categories import CATEGORIES
from fruit_core.depth import DepthImage
from fruit_core.depth_sensor import sensed
from fruit_core.meshes import Mesh
from fruit_core.surfaces import Surface, chamfer
from fruit_core.transforms import apply, frame_along, look_at, rigid
from seed_perception import Detection
from seed_perception.crops import Views
from seed_perception.estimates import MASK_SIDE
from seed_perception.keypoints import facing
from seed_perception.uncertainty import pose_covariances

KINDS = {category.name: category for category in CATEGORIES}
CAMERA = Camera.centred(400, 300, 450)
WALL = 0.8
_SHARES = np.array([(a, b, 19 - a - b) for a in range(20) for b in range(20 - a)]) / 19


@dataclass(frozen=True, eq=False)
class Actor:
    category: str
    mesh: Mesh
    T_world_fruit: np.ndarray

    @classmethod
    def at(cls, position, category="strawberry", scale=1.2, axis=(0.2, -0.1, 1), mesh=None):
        kind = KINDS[category]
        mesh = mesh or kind.mesh(np.zeros(24), scale * np.array(kind.mean_size))
        return cls(category, mesh, rigid(frame_along(axis, (0, 1, 0)), position))

    @cached_property
    def size(self):
        return np.ptp(self.mesh.vertices, axis=0)

    @cached_property
    def points(self):
        return apply(self.T_world_fruit, (_SHARES @ self.mesh.vertices[self.mesh.faces]).reshape(-1, 3))

    def miss(self, T_world_fruit):
        return (T_world_fruit - self.T_world_fruit)[:3, 3]

    def chamfer(self, mesh, T_world_fruit):
        return chamfer(Surface(self.mesh), Surface(mesh), np.linalg.inv(self.T_world_fruit) @ T_world_fruit)


def around(degrees, distance=0.3):
    """`T_world_camera` on a level arc about the origin."""
    angle = np.radians(degrees)
    return look_at(distance * np.array([np.sin(angle), -np.cos(angle), 0]), (0, 0, 0))


def inside_ellipsoid(miss, covariance):
    return miss @ np.linalg.solve(covariance[:3, :3], miss) <= 6.251


class Shot:
    def __init__(self, actors, T_world_camera, camera=CAMERA):
        self.actors, self.T_world_camera, self.camera = actors, T_world_camera, camera
        self.metres = np.full((camera.height, camera.width), WALL, np.float32)
        self.owners = np.zeros(self.metres.shape, np.uint8)
        for number, actor in enumerate(actors, 1):
            points = apply(np.linalg.inv(T_world_camera), actor.points)
            x, y = np.rint(camera.project(points)).astype(int).T
            inside = (x >= 0) & (x < camera.width) & (y >= 0) & (y < camera.height)
            before = self.metres.copy()
            np.minimum.at(self.metres, (y[inside], x[inside]), points[inside, 2].astype(np.float32))
            self.owners[self.metres < before] = number

    def depth(self, rng):
        return DepthImage(sensed(rng, self.metres), self.camera)

    def read(self, rng):
        """A detection of each actor that shows, of its category's mean size."""
        shown = [number for number in range(len(self.actors)) if (self.owners == number + 1).sum() > 60]
        return [self._read(rng, number) for number in shown]

    def _read(self, rng, number):
        actor, kind = self.actors[number], KINDS[self.actors[number].category]
        # Each drawn point takes its whole pixel, which makes bodies a little too wide.
        body = cv2.GaussianBlur((self.owners == number + 1).astype(np.float32), (3, 3), 0) ** 2
        x, y, width, height = cv2.boundingRect((body > 0.2).view(np.uint8))
        box = np.array([x, y, x + width, y + height], float)
        mask = Views.aimed(self.camera, box[None]).cut(np.dstack([body] * 3), self.camera, MASK_SIDE)[0, ..., 0]
        scale = np.cbrt(np.prod(kind.mean_size / actor.size))
        T = np.linalg.inv(self.T_world_camera) @ actor.T_world_fruit
        sideways = 0.02 * actor.size.mean()
        position = scale * T[:3, 3] + rng.normal(0, sideways, 3)
        rotation = Rotation.from_rotvec(rng.normal(0, 0.08, 3)).as_matrix() @ T[:3, :3]
        T = rigid(facing(rotation, position) if kind.axisymmetric else rotation, position)
        doubts = 0.1, sideways, kind.size_spread * np.linalg.norm(position), 0, kind.axisymmetric
        covariance = pose_covariances(T[None], actor.size[None], *(np.array([doubt]) for doubt in doubts))[0]
        size, mask = scale * actor.size * rng.lognormal(0, 0.02, 3), np.where(mask > 1, 0, mask)
        return Detection(actor.category, 0.9, box, T, size, np.zeros(24), 0.9, covariance, np.full(3, 0.02), mask)
