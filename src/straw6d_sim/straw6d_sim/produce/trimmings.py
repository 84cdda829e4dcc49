"""Stems, stalks, calyces, tops, leaves and twigs, and the one texture they share."""

import numpy as np
from numpy.random import Generator

from fruit_core.arrays import Array
from fruit_core.meshes import Mesh
from fruit_core.transforms import apply, frame_along, rigid, unit
from straw6d_sim.painting import Atlas, between, mix, noise
from straw6d_sim.produce.solids import aimed, rod
from straw6d_sim.scene import Material

_TILE = (64, 64)
_BROWN, _TAN, _DRY, _GREEN, _PALE_GREEN, _BANANA, _ROOT, BARK, _UNDERSIDE, *_LEAVES = range(13)
_UP = np.array([0.0, 0, 1])


class Trimmings:
    """Makes them for one scene, in that scene's colours."""

    def __init__(self, rng: Generator) -> None:
        self._rng = rng
        woody = [
            between(rng, (48, 34, 22), (92, 62, 36), (104, 84, 44)),
            between(rng, (120, 92, 52), (176, 150, 100), (126, 122, 62)),
            between(rng, (24, 20, 16), (66, 50, 34)),
            between(rng, (44, 76, 30), (82, 122, 44)),
            between(rng, (104, 144, 52), (146, 164, 70)),
            between(rng, (124, 150, 50), (186, 176, 66), (136, 106, 48)),
            between(rng, (226, 130, 60), (170, 110, 66)),
            between(rng, (56, 44, 36), (110, 88, 66), (140, 132, 116)),
        ]
        tiles = [colour * (1 + 0.13 * noise(rng, _TILE, (6, 16)))[..., None] for colour in woody]
        tiles[_BANANA] = mix(
            tiles[_BANANA], woody[_DRY], np.linspace(-4, 2.5, 64)[:, None] + 0.4 * noise(rng, _TILE, 9)
        )
        leaf = between(rng, (36, 76, 40), (62, 112, 48), (96, 140, 56), (110, 150, 96))
        shades = [mix(leaf, (160, 186, 140), 0.45), leaf * 0.6, leaf * 0.85, leaf, mix(leaf, (160, 190, 70), 0.5)]
        across, along = np.meshgrid(abs(np.linspace(-1, 1, 64)), np.linspace(0, 1, 64))
        veins = np.exp(-((across / 0.04) ** 2)) + 0.4 * np.cos(22 * (along - 0.3 * across)) ** 20
        tiles += [colour * (1 + 0.06 * noise(rng, _TILE, 5) + 0.4 * veins)[..., None] for colour in shades]
        self.atlas = Atlas(tiles)
        self.material = Material(self.atlas.image, rng.uniform(0.4, 0.7))

    def calyx(self, name: str, tip: Array, top: Array, axis: Array, attached: bool) -> Mesh | None:
        """What a fruit carries at `tip`, and at `top` where its stem leaves along `axis`. `attached` ones hang."""
        rng = self._rng
        stems = {
            "apple": self._apple_stem,
            "avocado": self._button,
            "banana": self._banana_stalk,
            "carrot": self._carrot_top,
            "lemon": self._button,
            "long_pepper": self._pepper_stalk,
            "pear": self._pear_stem,
            "pumpkin": self._pumpkin_stem,
        }
        meshes = stems[name](attached) if name in stems else []
        if name in ("apple", "pear", "lemon") and meshes and rng.random() < 0.06:
            leaf = self.leaves(np.array([[0, 0, 0.012]]), rng.normal([[0, 0, 0.7]], 0.5), rng.uniform(0.04, 0.07))
            meshes.append(leaf)
        T = rigid(frame_along(axis, rng.normal(size=3)), top)
        meshes = [mesh.transformed(T) for mesh in meshes]
        if name in ("apple", "pear") and rng.random() < 0.8:
            meshes.append(aimed(self._dried_sepals(), tip, -_UP, rng.normal(size=3)))
        if name == "carrot" and rng.random() < 0.25:
            root = self._rod(_ROOT, [0.002, 0.001, 0.0007, 0.0003], rng.uniform(0.008, 0.04), 1.2, sides=4)
            meshes.append(aimed(root, tip, -_UP, rng.normal(size=3)))
        return Mesh.merged(meshes) if meshes else None

    def leaves(self, bases: Array, headings: Array, length: float) -> Mesh:
        """Oval leaves that start at `bases` (n, 3), point along `headings` and mostly face up."""
        rng, count = self._rng, len(bases)
        t, side = np.array([0, 0.1, 0.28, 0.5, 0.75, 1])[:, None], np.array([-1.0, 0, 1])
        width, fold, droop = rng.uniform((0.2, 0, -0.1), (0.34, 0.8, 0.5), (count, 1, 1, 3)).transpose(3, 0, 1, 2)
        x = width * (np.sin(np.pi * t**0.8).clip(0) ** 0.8 + 0.02) * side
        blades = np.stack(np.broadcast_arrays(-x, fold * abs(x) - droop * t**2, t), axis=-1).reshape(count, -1, 3)
        T = rigid(frame_along(headings, rng.normal(_UP, 0.7, (count, 3))), bases)
        points = apply(T, blades * length * rng.uniform(0.6, 1.25, (count, 1, 1))).reshape(count, len(t), 3, 3)
        shades = rng.choice(_LEAVES, count)
        tops = [self.atlas.wrap(Mesh.from_grid(points[shades == tile]), tile) for tile in np.unique(shades)]
        # A gap keeps the two faces from fighting over each pixel.
        under = Mesh.from_grid(points - 2e-4 * T[:, None, None, :3, 1]).flipped()
        return Mesh.merged([*tops, self.atlas.wrap(under, _UNDERSIDE)])

    def _rod(self, tile: int, radii: list[float] | Array, length: float, curl: float, sides: int = 6) -> Mesh:
        mesh = rod(radii, length + 0.001, self._rng.normal(0, curl), sides, 0.16 * (sides == 10))
        return self.atlas.wrap(mesh.transformed(rigid(np.eye(3), (0, 0, -0.001))), tile)

    def _leaning(self, mesh: Mesh, spread: float) -> Mesh:
        return aimed(mesh, np.zeros(3), self._rng.normal(_UP, spread), self._rng.normal(size=3))

    def _woody_stem(self, length: float, base: float) -> list[Mesh]:
        rng = self._rng
        radii = rng.uniform(0.001, 0.0017) * np.array([base, 1.05, 1, 1.05, rng.uniform(1.1, 1.7)])
        return [self._leaning(self._rod(rng.choice([_BROWN, _BROWN, _TAN, _DRY]), radii, length, 0.6), 0.18)]

    def _apple_stem(self, attached: bool) -> list[Mesh]:
        rng = self._rng
        if attached:
            return self._woody_stem(rng.uniform(0.02, 0.032), 1.1)
        return self._woody_stem(0.005 + 0.026 * rng.random() ** 1.4, 1.1) if rng.random() < 0.78 else []

    def _pear_stem(self, attached: bool) -> list[Mesh]:
        rng = self._rng
        if attached:
            return self._woody_stem(rng.uniform(0.02, 0.04), 2)
        return self._woody_stem(rng.uniform(0.003, 0.036), rng.uniform(1.2, 2.6)) if rng.random() < 0.82 else []

    def _button(self, attached: bool) -> list[Mesh]:
        rng = self._rng
        radius, tile = rng.uniform(0.0022, 0.004), rng.choice([_TAN, _BROWN, _PALE_GREEN])
        if attached:
            return [self._rod(tile, radius * np.array([1.3, 0.7, 0.6, 0.6]), rng.uniform(0.015, 0.04), 0.3)]
        length = 0.001 + rng.exponential(0.0015)
        return [self._rod(tile, radius * np.array([1.2, 1, 0.7]), length, 0.1)] if rng.random() < 0.7 else []

    def _banana_stalk(self, attached: bool) -> list[Mesh]:
        rng = self._rng
        radii = rng.uniform(0.005, 0.006) * np.array([1.1, 1, 0.95, 1, rng.uniform(1, 1.5)])
        length = 0.024 if attached else rng.uniform(0.006, 0.032)
        stalk = self._rod(_BANANA, radii, length + 0.004, 0.3).transformed(rigid(np.eye(3), (0, 0, -0.004)))
        return [stalk] if attached or rng.random() < 0.85 else []

    def _carrot_top(self, attached: bool) -> list[Mesh]:
        rng = self._rng
        kind = rng.choice(["bare", "stub", "stalks", "leafy"], p=[0.45, 0.25, 0.2, 0.1])
        if kind in ("bare", "stub"):
            return [self._rod(rng.choice([_BROWN, _GREEN]), [0.0055, 0.004], 0.003, 0.1)] * (kind == "stub")
        length = rng.uniform(0.01, 0.05) if kind == "stalks" else rng.uniform(0.06, 0.12)
        stalk = [0.003, 0.0018, 0.0015, 0.0013]
        meshes = [self._leaning(self._rod(_PALE_GREEN, stalk, length, 0.3, 4), 0.16) for _ in range(6)]
        if kind == "leafy":
            bases = np.repeat([mesh.vertices[-1] for mesh in meshes], 6, axis=0) * rng.uniform(0.65, 1, (36, 1))
            meshes.append(self.leaves(bases, rng.normal(_UP, 0.7, (36, 3)), 0.02))
        return meshes

    def _pepper_stalk(self, attached: bool) -> list[Mesh]:
        rng = self._rng
        tile, radius = rng.choice([_GREEN, _GREEN, _PALE_GREEN]), rng.uniform(0.0024, 0.0042)
        cap = self._rod(tile, rng.uniform(0.009, 0.013) * np.array([1, 0.85, 0.35]), 0.005, 0.05, 10)
        stalk = self._rod(tile, radius * np.array([1.7, 1.1, 1, 0.9, 1, 1.25]), rng.uniform(0.012, 0.05), 0.9)
        return [cap, stalk][: 1 + (attached or rng.random() < 0.9)]

    def _pumpkin_stem(self, attached: bool) -> list[Mesh]:
        rng = self._rng
        radii = rng.uniform(0.006, 0.011) * np.array([2, 1.25, 1, 0.9, 0.85, 0.9])
        stem = self._rod(rng.choice([_TAN, _TAN, _BROWN, _GREEN]), radii, rng.uniform(0.012, 0.06), 0.6, 10)
        return [stem] if rng.random() < 0.92 else []

    def _dried_sepals(self) -> Mesh:
        rng = self._rng
        turn = np.arange(5) * 2 * np.pi / 5
        outward, splay = np.c_[np.cos(turn), np.sin(turn), 0 * turn], rng.uniform(-0.3, 1.3)
        sepal = self._rod(rng.choice([_DRY, _BROWN]), [0.0014, 0.0003], rng.uniform(0.002, 0.0045), 0.3, 3)
        T = rigid(frame_along(unit(_UP + splay * outward + rng.normal(0, 0.25, (5, 3))), outward), 0.0018 * outward)
        return Mesh.merged(sepal.transformed(one) for one in T)
