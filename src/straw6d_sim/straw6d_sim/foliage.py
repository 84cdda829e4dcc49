"""The green parts of a plant and its flowers: their shapes, and the one texture they share."""

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from fruit_core.arrays import Array
from fruit_core.meshes import Mesh
from fruit_core.transforms import frame_along, rigid, unit
from straw6d_sim.painting import Atlas, between, mix, noise
from straw6d_sim.scene import Material

_TILE = (128, 128)
# Tiles of the atlas. Leaves run from the shaded heart of the plant to young, sunlit growth.
_LEAVES, _DEAD_LEAF, _UNDERSIDE, _STEMS, _SEPALS, _PETAL, _FLOWER_HEART = range(6), 6, 7, (8, 9), (10, 11), 12, 13


class Foliage:
    """Makes the organs of one scene's plants, in that scene's colours."""

    def __init__(self, rng: Generator) -> None:
        self._rng = rng
        self._calyx_scale = rng.uniform(0.95, 1.5)
        leaf = between(rng, (40, 84, 52), (58, 112, 50), (80, 134, 46), (92, 120, 70))
        young = between(rng, (110, 164, 62), (170, 200, 60), (120, 160, 110))
        stem = between(rng, (112, 152, 56), (160, 186, 76), (164, 164, 80))
        sepal = between(rng, (44, 76, 38), (70, 120, 46), (108, 152, 52), (156, 176, 70))
        leaves = [leaf * 0.4, leaf * 0.62, leaf * 0.85, leaf, mix(leaf, young, 0.45), young]
        leaves += [between(rng, (176, 160, 60), (120, 80, 44), (140, 52, 36)), mix(leaf, (160, 186, 140), 0.5)]
        plain = [
            stem,
            mix(stem, (140, 84, 56), rng.uniform(0, 0.7)),
            sepal,
            mix(sepal, stem, 0.6),
            np.array([245, 245, 236]),
        ]
        tiles = [self._veined(colour) for colour in leaves] + [self._mottled(colour, 0.06, 5) for colour in plain]
        self._atlas = Atlas([*tiles, self._mottled(between(rng, (226, 196, 50), (176, 176, 50)), 0.2, 20)])
        self.material = Material(self._atlas.image, roughness=rng.uniform(0.35, 0.7))

    def stalk(self, controls: list[Array], radius: float) -> Mesh:
        """A tube along the cubic Bézier curve through four control points."""
        return self.stalk_along(bezier(controls), radius)

    def stalk_along(self, path: Array, radius: float, sides: int = 3) -> Mesh:
        return self._atlas.wrap(Mesh.tube(path, radius, sides), _STEMS[self._rng.random() < 0.25])

    def leaf(self, length: float, sunlit: float) -> Mesh:
        """Three toothed leaflets that meet at the origin, point along +y and face +z."""
        rng = self._rng
        t = np.linspace(0, 1, 17)[:, None] ** 0.8
        tooth = np.arange(17)[:, None] % 2 * (t > 0.25)
        side = np.array([-1.0, 0, 1])
        width = rng.uniform(0.36, 0.48) * np.sin(np.pi * t**1.35).clip(0) ** 0.62 * (1 + 0.1 * tooth)
        x, y = width * side, t * (1 - 0.04 * (side == 0)) + 0.04 * tooth * abs(side)
        leaflets = []
        for heading in np.array([-1, 0, 1]) * rng.uniform(1.1, 1.6):
            z = rng.uniform(0.05, 0.7) * abs(x) - rng.uniform(-0.1, 0.45) * y**2 + 0.006 * tooth * abs(side)
            turn = Rotation.from_euler("yxz", rng.normal([0, 0.2, heading], [0.25, 0.22, 0.1])).as_matrix()
            leaflets.append(np.stack([x, y, z], axis=-1) @ turn.T * length * rng.uniform(0.85, 1.05))
        blade = Mesh.from_grid(np.array(leaflets), np.stack([0.5 + x * 0.9, y.clip(0, 1)], axis=-1))
        tile = _DEAD_LEAF if rng.random() < 0.03 else _LEAVES[int(np.clip(rng.normal(sunlit * 5.5, 0.9), 0, 5))]
        return self._two_sided(blade, tile, _UNDERSIDE if tile > 1 else tile)

    def calyx(self, body: Mesh) -> Mesh:
        """Sepals on the stem end of `body`, anywhere from clasping its shoulder to swept back."""
        rng = self._rng
        radius, top = np.ptp(body.vertices[:, :2], axis=0).mean() / 2, stem_point(body)
        length = (0.0055 + 0.55 * radius) * rng.uniform(0.7, 1.35) * self._calyx_scale
        lift = rng.uniform(-1.1, 0.1) if rng.random() < 0.5 else rng.uniform(0, 1.3)
        points = self._whorl(int(rng.integers(8, 13)), length, [0.13, 0.17, 0.13, 0.01], lift, 0.25)
        # Sepals rest on the shoulder rather than pass through it.
        reach = np.linalg.norm(points[..., :2], axis=-1) / radius
        shoulder = 0.04 * radius - 0.55 * radius * np.minimum(reach, 1.25) ** 4
        points[..., 2] = np.maximum(points[..., 2], shoulder)
        tile = _SEPALS[rng.random() < 0.4]
        return self._two_sided(Mesh.from_grid(points + top), tile, tile)

    def flower(self, centre: Array, facing: Array) -> Mesh:
        """An open flower, or one that has dropped its petals."""
        rng = self._rng
        radius = rng.uniform(0.009, 0.016)
        sepals = self._whorl(10, radius * 0.8, [0.12, 0.17, 0.12, 0.01], rng.uniform(-0.1, 0.7), 0.15)
        parts = [self._two_sided(Mesh.from_grid(sepals - [0, 0, 0.001]), _SEPALS[1], _SEPALS[0])]
        turn, rise = np.meshgrid(np.linspace(0, 2 * np.pi, 8), np.linspace(0, np.pi / 2, 3))
        dome = np.stack([np.cos(turn) * np.cos(rise), np.sin(turn) * np.cos(rise), 0.8 * np.sin(rise)], axis=-1)
        parts.append(self._atlas.wrap(Mesh.from_grid(dome * radius * 0.3), _FLOWER_HEART))
        if rng.random() < 0.55:
            petals = self._whorl(5, radius, [0.05, 0.22, 0.4, 0.43, 0.36, 0.14], 0.35, 0.1)
            parts.append(self._two_sided(Mesh.from_grid(petals + [0, 0, 0.0006]), _PETAL, _PETAL))
        return Mesh.merged(parts).transformed(rigid(frame_along(facing, rng.normal(size=3)), centre))

    def _whorl(self, count: int, length: float, half_widths: list[float], lift: float, disorder: float) -> Array:
        """Blades (count, rows, 2, 3) that radiate from the origin and curl `lift` radians out of the xy plane."""
        rng, rows = self._rng, len(half_widths)
        pitch = rng.normal(lift, disorder, (count, 1)) * np.linspace(0.3, 1.3, rows - 1)
        step = length / (rows - 1) * rng.uniform(1 - disorder, 1 + disorder / 2, (count, 1))
        out, up = (np.pad((step * f(pitch)).cumsum(1), ((0, 0), (1, 0)))[..., None] for f in (np.cos, np.sin))
        across = np.outer(half_widths, [1, -1]) * length
        heading = (2 * np.pi * (np.arange(count) + rng.normal(0, disorder, count)) / count)[:, None, None]
        x, y = out * np.cos(heading) + across * np.sin(heading), out * np.sin(heading) - across * np.cos(heading)
        return np.stack(np.broadcast_arrays(x, y, up), axis=-1)[:, :, ::-1].copy()

    def _two_sided(self, sheet: Mesh, front: int, back: int) -> Mesh:
        return Mesh.merged([self._atlas.wrap(sheet, front), self._atlas.wrap(sheet.flipped(), back)])

    def _mottled(self, colour: Array, strength: float, cells: int) -> Array:
        return np.asarray(colour, np.float32) * (1 + strength * noise(self._rng, _TILE, cells))[..., None]

    def _veined(self, colour: Array) -> Array:
        rng = self._rng
        across, along = np.meshgrid(abs(np.linspace(-0.5, 0.5, _TILE[1])), np.linspace(0, 1, _TILE[0]))
        phase = (along - rng.uniform(0.7, 1.1) * across) * rng.uniform(7, 10) % 1
        veins = np.maximum(np.exp(-(((phase - 0.5) / 0.07) ** 2)), np.exp(-((across / 0.012) ** 2)))
        quilted = self._mottled(colour, 0.07, 6) * (1 + rng.uniform(0.02, 0.1) * np.sin(2 * np.pi * phase))[..., None]
        return mix(quilted, colour * rng.choice([0.6, 1.45]), 0.6 * veins)


def bezier(controls: list[Array], count: int = 7) -> Array:
    t = np.linspace(0, 1, count)[:, None]
    return np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3]) @ np.array(controls)


def stem_point(body: Mesh) -> Array:
    """Where the stalk meets a berry, in the fruit frame."""
    return body.vertices[-1] + 0.02 * unit(body.vertices[-1]) * np.ptp(body.vertices[:, 2])
