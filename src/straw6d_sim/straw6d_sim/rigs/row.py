"""The harvest row: table-top strawberries that hang beside a gutter on posts. Trials are scored on it, so it is frozen.

It is built along x with the gutter's top edge at the origin and the fruit toward -y, then turned to face the robot.
"""

from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy.spatial import ConvexHull

from fruit_core.arrays import Array
from fruit_core.camera import Camera
from fruit_core.meshes import Mesh
from fruit_core.row_truth import RIPE, UNRIPE, Rod, RowTruth, TrueFruit
from fruit_core.transforms import apply, frame_along, rigid, unit
from straw6d_sim.berries import Berry
from straw6d_sim.foliage import bezier, stem_point
from straw6d_sim.plants import UP, Nursery
from straw6d_sim.produce.items import Item
from straw6d_sim.produce.solids import block
from straw6d_sim.produce.surfaces import Surfaces
from straw6d_sim.rigs.setting import CAMERA, Setting, facing_the_robot, lit_scene
from straw6d_sim.scene import Material, Part, SceneFruit
from straw6d_sim.skins import Skin, paint_skin
from straw6d_sim.surroundings import Surroundings

REGION = np.array([(0.62, -0.30, 0.68), (0.74, 0.30, 0.84)])
"""The corners of the box, in the base frame, that holds every fruit's centre."""
_EDGE = np.array([(0.735, 0, 0.82), (0.76, 0, 0.86)])
_FLOOR, _LENGTH, _TUNNEL_RADIUS = -0.45, 2.4, 2.1
_PLANTS, _TRUSSES = 4, 7
_STOCK = (((RIPE, 2), (10, 15), 6), ((UNRIPE, RIPE), (2, 4), 2), ((0, UNRIPE), (8, 13), 6))
"""For each range of ripeness: how many fruit, and how many skins."""
_GAP = 0.001
"""The least room between a fruit and anything solid."""
_STREAM = 7
"""Keeps these scenes apart from those of any data set."""


def row_setting(seed: int, camera: Camera = CAMERA) -> Setting:
    return grow_row(seed, camera)[0]


def grow_row(seed: int, camera: Camera = CAMERA) -> tuple[Setting, RowTruth]:
    """The scene's fruit and the truth's are in the same order."""
    rng = np.random.default_rng([seed, 0, 0, _STREAM])
    T = facing_the_robot(rng.uniform(*_EDGE))
    width, depth, floor = rng.uniform(0.14, 0.2), rng.uniform(0.11, 0.17), _FLOOR - T[2, 3]
    gutter = np.array([(-_LENGTH / 2, 0, -depth), (_LENGTH / 2, width, 0)])
    # Legs stand under the gutter. One post runs up its near side, among the fruit.
    posts = [
        Rod(np.array([(x, width / 2, floor), (x, width / 2, -depth)]), 0.016)
        for x in rng.uniform(-0.3, 0) + np.array([-0.7, 0, 0.7])
    ]
    beside, radius = rng.uniform(-0.25, 0.25), rng.uniform(0.008, 0.014)
    posts.append(Rod(np.array([(beside, -radius, floor), (beside, -radius, 0.35)]), radius))
    crop = _Crop(rng, T, width / 2, posts)

    around, paint = Surroundings(rng, ()), Surfaces(rng, ())
    tunnel = around.backdrop()
    scenery = [
        Part(Mesh.merged(crop.greenery), crop.material),
        Part(block(gutter[0], gutter[1], 0.45), Material(around.film(), 0.5)),
        Part(Mesh.merged(Mesh.tube(post.path, post.radius, 10) for post in posts), paint.steel(64)),
        around.ground(floor, 1.5),
        replace(tunnel, mesh=replace(tunnel.mesh, vertices=unit(tunnel.mesh.vertices) * _TUNNEL_RADIUS)),
    ]
    things = Item(crop.fruits, scenery).moved(T)
    truth = RowTruth(
        [TrueFruit(one.T_world_fruit, one.ripeness, one.size, one.lattice) for one in things.fruits],
        [replace(stem, path=apply(T, stem.path)) for stem in crop.stems],
        [replace(post, path=apply(T, post.path)) for post in posts],
        np.sort(apply(T, gutter), axis=0),
        apply(T, np.array(crop.leaves)),
    )
    scene = lit_scene(rng, things, REGION.mean(0), (-0.42, 0, 0), camera)
    return Setting(scene, write_truth=truth.write), truth


class _Crop(Nursery):
    """Plants whose stems are known, and whose fruit passes through no other fruit, stem or post."""

    def __init__(self, rng: Generator, T_base_stage: Array, half_width: float, posts: list[Rod]) -> None:
        super().__init__(rng, [_skin(rng, *ripeness) for ripeness, _, skins in _STOCK for _ in range(skins)])
        self._region = np.sort(apply(np.linalg.inv(T_base_stage), REGION), axis=0)
        self._drooping = rng.uniform(0.2, 0.7)
        self.material: Material = self._foliage.material
        self.fruits: list[SceneFruit] = []
        self.stems: list[Rod] = []
        self._solids = np.vstack([_beads(post) for post in posts])
        self._hulls: list[Array] = []

        crowns = [np.array([x + rng.normal(0, 0.015), half_width, 0]) for x in np.linspace(-0.24, 0.24, _PLANTS)]
        self.greenery = [mesh for crown in crowns for mesh in self._canopy(crown, half_width)]
        self.leaves = [leaf.vertices.mean(0) for leaf in self.greenery[::2]]
        for x in np.linspace(-0.25, 0.25, _TRUSSES) + rng.normal(0, 0.02, _TRUSSES):
            self._add_truss(min(crowns, key=lambda crown: abs(crown[0] - x)), x)
        wanted = [ripeness for ripeness, counts, _ in _STOCK for _ in range(rng.integers(*counts))]
        for index in rng.permutation(len(wanted)):
            berry = next(
                one for one in iter(self.berries.grow, None) if wanted[index][0] <= one.ripeness < wanted[index][1]
            )
            while not self._hang(berry, int(rng.integers(_TRUSSES))):
                pass
        self.greenery += [self._foliage.stalk_along(stem.path, stem.radius, 6) for stem in self.stems]

    def _add_truss(self, crown: Array, x: float) -> None:
        rng = self._rng
        fork = np.array([x, -rng.uniform(0.035, 0.09), rng.uniform(-0.05, 0.03)])
        arch = [crown, crown + UP * 0.09 + 0.3 * (fork - crown) * (1, 1, 0), fork + (0, 0.02, 0.08), fork]
        self._add_stem(Rod(bezier(arch, 12), rng.uniform(0.0014, 0.0022)))
        for _ in range(rng.binomial(2, self._flowering)):
            facing = unit(rng.normal((0, -1, 0.5), 0.5))
            centre = fork + facing * rng.uniform(0.02, 0.04) + UP * 0.01
            stalk = [fork, fork + UP * 0.01, centre - facing * 0.015, centre]
            self.greenery += [self._foliage.flower(centre, facing), self._foliage.stalk(stalk, 0.0008)]

    def _hang(self, berry: Berry, truss: int) -> bool:
        """One try at a place under a truss's fork, spread as the generator's table-top fruit is."""
        rng, fork = self._rng, self.stems[truss].path[-1]
        centre = fork + rng.normal(0, [0.025, 0.018, 0.025]) - UP * (0.02 + 1.7 * berry.size[2])
        axis = unit(UP + 3 * (fork - centre) + rng.normal(0, 0.55 if berry.size[2] < 0.022 else 0.22, 3))
        T = rigid(frame_along(axis, rng.normal(size=3)), centre)
        surface, top = apply(T, berry.mesh.vertices), apply(T, stem_point(berry.mesh)[None])[0]
        bend = 0.4 * np.linalg.norm(top - fork)
        controls = [fork, fork + unit([0, -0.4, -1]) * bend, top + axis * bend, top]
        stem = Rod(bezier(controls, 9), rng.uniform(0.0008, 0.0014), (len(self.fruits),))
        if (centre < self._region[0]).any() or (centre > self._region[1]).any() or surface[:, 1].max() > -_GAP:
            return False
        hull, own = ConvexHull(surface).equations, np.vstack([np.c_[surface, 0 * surface[:, 0]], _beads(stem)])
        if (
            top[2] > fork[2] - 0.01
            or _touches(hull, self._solids)
            or any(_touches(other, own) for other in self._hulls)
        ):
            return False
        self.fruits.append(self.berries.fruit(berry, T, calyx=True))
        self._hulls.append(hull)
        self._solids = np.vstack([self._solids, own[: len(surface)]])
        self._add_stem(stem)
        self.stems[truss] = replace(self.stems[truss], bears=self.stems[truss].bears + stem.bears)
        return True

    def _add_stem(self, stem: Rod) -> None:
        self.stems.append(stem)
        self._solids = np.vstack([self._solids, _beads(stem)])


def _skin(rng: Generator, least: float, under: float) -> Skin:
    while not least <= (skin := paint_skin(rng, ripe=least >= UNRIPE)).ripeness < under:
        pass
    return skin


def _beads(rod: Rod) -> Array:
    """Balls (n, 4), each a centre and a radius."""
    centres = rod.points(0.002)
    return np.c_[centres, np.full(len(centres), rod.radius)]


def _touches(hull: Array, balls: Array) -> bool:
    """Whether a ball comes within the gap of a convex body, given by its planes (m, 4)."""
    for planes in (hull[::40], hull):
        balls = balls[(balls[:, :3] @ planes[:, :3].T + planes[:, 3]).max(1) < balls[:, 3] + _GAP]
    return len(balls) > 0
