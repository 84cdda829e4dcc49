"""A row of a few berries, a robot that moves as told, and ray-cast depth. The real judge scores what it does."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from franka_arm.kinematics import flange_pose
from franka_arm.workcell import Workcell
from fruit_core.camera import Camera
from fruit_core.categories import CATEGORIES
from fruit_core.depth import DepthImage
from fruit_core.depth_sensor import sensed
from fruit_core.row_truth import RowTruth, TrueFruit
from fruit_core.transforms import apply, frame_along, rigid
from harvest_planner.fruits import Fruit, skin_of
from harvest_planner.harvest import Harvest
from harvest_planner.judge import Judge
from harvest_planner.ports import Listener, Sight
from harvest_planner.row import Row
from harvest_planner.rules import Rules
from harvest_planner.tool import Tool

CONFIG = Path(__file__).parents[1] / "config"
WORKCELL = Workcell.read(CONFIG / "harvest_workcell.yaml")
TOOL = Tool.read(CONFIG / "harvest_gripper.yaml", WORKCELL.gripper)
ROW = Row.read(CONFIG / "harvest_row.yaml")
SHORT_ROW = replace(ROW, region=replace(ROW.region, size=np.array([0.12, 0.2, 0.16])))
CAMERA = Camera.centred(410, 230, 245)
START = np.array([0, -1.3, 0, -2.6, 0, 2.9, 0.785])


def berry(centre, ripeness=1.0, axis=(0, 0, 1), size=(0.028, 0.028, 0.034)):
    return TrueFruit(rigid(frame_along(axis, (0, 1, 0)), centre), ripeness, np.array(size), np.zeros(24))


def tracked(true, number=1, doubt=0.001):
    mesh = CATEGORIES[0].mesh(true.lattice, true.size)
    covariance, top = np.diag([doubt**2] * 3 + [0.04**2] * 3), true.centre + true.axis * true.size[2] / 2
    return Fruit(number, "strawberry", true.ripeness, true.T_base_fruit, true.size, covariance, top, skin_of(mesh))


def beads(start, end, radius):
    """A rod, as balls."""
    return [
        (centre, radius)
        for centre in np.linspace(start, end, int(2 * np.linalg.norm(np.subtract(end, start)) / radius))
    ]


def depth_of(T_base_camera, balls=(), discs=(), rng=None):
    """Balls (centre, radius) and discs (centre, normal, radius), inside a dome."""
    rays = CAMERA.rays(np.stack(np.meshgrid(np.arange(CAMERA.width), np.arange(CAMERA.height)), axis=-1))
    squares, T_camera_base = (rays**2).sum(-1), np.linalg.inv(T_base_camera)
    metres = 2 / np.sqrt(squares)
    for centre, radius in balls:
        centre = apply(T_camera_base, np.array([centre]))[0]
        if centre[2] > 2 * radius:
            (x, y), reach = CAMERA.project(centre), 2 * radius * CAMERA.fx / centre[2] + 1
            near = tuple(slice(max(int(at - reach), 0), max(int(at + reach), 0)) for at in (y, x))
            along = rays[near] @ centre
            inside = along**2 - squares[near] * (centre @ centre - radius**2)
            hit = np.where(inside > 0, (along - np.sqrt(inside.clip(0))) / squares[near], np.inf)
            metres[near] = np.minimum(metres[near], hit)
    for centre, normal, radius in discs:
        centre, normal = apply(T_camera_base, np.array([centre]))[0], T_camera_base[:3, :3] @ normal
        hit = centre @ normal / (rays @ normal + 1e-9)
        metres = np.where(
            np.linalg.norm(rays * hit[..., None] - centre, axis=-1) < radius, hit.clip(max=metres), metres
        )
    return DepthImage(sensed(rng or np.random.default_rng(0), metres.astype(np.float32)), CAMERA)


class StagedRobot(Listener):
    def __init__(self, fruits, posts=(), stems=(), tool=TOOL):
        gutter = np.array([[1.5, -1, 0], [1.6, 1, 0.1]])
        self.truth = RowTruth(list(fruits), list(stems), list(posts), gutter, np.empty((0, 3)))
        self.tool, self.judge = tool, Judge(self.truth, WORKCELL, tool)
        self.q, self.width, self.phases, self.picks, self.moves = START, 0.08, [], [], 0
        self.doubts, self.rng = {}, np.random.default_rng(0)

    def harvest(self, **rules):
        return Harvest(WORKCELL, self.tool, SHORT_ROW, Rules(**rules), self, self)

    def joints(self):
        return self.q

    def opening(self):
        return self.width

    def follow(self, path, speeds, progress=None):
        assert np.allclose(path[0], self.q) and len(speeds) == len(path)
        self._watch(path, np.full(len(path), self.width))
        return 1.0

    def grip(self, width, force=0.0):
        assert force <= self.tool.force
        self._watch(np.array([self.q] * 2), np.array([self.width, width]))
        return bool(force), 0.1

    def look(self):
        T_base_camera = flange_pose(self.q) @ WORKCELL.T_flange_camera
        hanging = {n: fruit for n, fruit in enumerate(self.truth.fruits) if n not in self.gone}
        balls = [(fruit.centre, 0.95 * fruit.size.min() / 2) for fruit in hanging.values()]
        balls += [ball for post in self.truth.posts for ball in beads(*post.path, post.radius)]
        fruits = [tracked(fruit, n + 1, self.doubts.get(n, 0.001)) for n, fruit in hanging.items()]
        return Sight(fruits, depth_of(T_base_camera, balls, rng=self.rng), T_base_camera)

    def check_perception(self):
        pass

    @property
    def gone(self):
        return self.judge.gone

    def phase(self, name, fruit_id, picked, remaining):
        self.phases.append((name, fruit_id))

    def planned(self, picks):
        self.picks += picks

    def _watch(self, joints, widths):
        self.judge.watch(self.moves + np.linspace(0, 1, len(joints)), joints, widths)
        self.q, self.width, self.moves = joints[-1], widths[-1], self.moves + 1
