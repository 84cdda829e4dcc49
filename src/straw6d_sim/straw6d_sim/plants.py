"""Whole plants: a crown of leaves, and trusses whose fruit lies on a bed or hangs over an edge."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator

from fruit_core.arrays import Array
from fruit_core.meshes import Mesh
from fruit_core.transforms import apply, frame_along, rigid, unit
from straw6d_sim.berries import Berries, Berry
from straw6d_sim.foliage import Foliage, stem_point
from straw6d_sim.scene import Part
from straw6d_sim.skins import Skin

UP = np.array([0.0, 0, 1])
_Spot = Callable[[Berry], tuple[Array, Array]]
"""Proposes a berry's centre and the direction of its stem."""


class Nursery:
    """Grows the plants of one scene. Their fruit collects in `berries.placed`."""

    def __init__(self, rng: Generator, skins: Sequence[Skin] = ()) -> None:
        self._rng = rng
        self._foliage = Foliage(rng)
        self.berries = Berries(rng, self._foliage, skins)
        self._leaf_length = rng.uniform(0.04, 0.075)
        self._drooping = rng.random()
        self._flowering = rng.uniform(0.05, 0.5)

    def on_bed(self, crown: Array, fruit_count: int) -> Part:
        """A plant whose fruit lies around it, at the height of its crown."""
        rng = self._rng
        spread = rng.uniform(0.08, 0.14)
        meshes = self._leaves(crown, int(rng.integers(11, 18)), spread, rng.uniform(0.07, 0.14))
        for count in self._trusses(fruit_count):
            outward = _heading(rng.uniform(0, 2 * np.pi))
            fork = crown + outward * spread * rng.uniform(0.6, 1.05) + UP * rng.uniform(0.02, 0.05)

            def lying(berry: Berry, fork: Array = fork, outward: Array = outward) -> tuple[Array, Array]:
                away = unit(outward + rng.normal(0, 0.6, 3) * (1, 1, 0))
                centre = fork + away * rng.uniform(0.035, 0.085)
                held_up = berry.size[2] < 0.022 and rng.random() < 0.6
                centre[2] = crown[2] + berry.size[:2].max() / 2 + held_up * rng.uniform(0, 0.04)
                return centre, unit(-away + UP * 0.25 + rng.normal(0, 0.5 if held_up else 0.2, 3))

            meshes += self._truss(crown, fork, outward, count, lying)
        return Part(Mesh.merged(meshes), self._foliage.material)

    def on_table_top(self, crown: Array, edge: float, fruit_count: int) -> Part:
        """A plant in a gutter whose side is `edge` metres toward -y. Its fruit hangs down that side."""
        rng = self._rng
        meshes = self._canopy(crown, edge)
        for count in self._trusses(fruit_count):
            fork = crown + [rng.normal(0, 0.06), -edge - rng.uniform(0.015, 0.06), rng.uniform(-0.07, 0.12)]

            def hanging(berry: Berry, fork: Array = fork) -> tuple[Array, Array]:
                light = berry.size[2] < 0.022
                centre = fork + rng.normal(0, [0.025, 0.018, 0.025]) - UP * (0.02 + 1.7 * berry.size[2])
                centre[1] = min(centre[1], crown[1] - edge - berry.size[:2].max() / 2)
                return centre, unit(UP + 3 * (fork - centre) + rng.normal(0, 0.55 if light else 0.22, 3))

            meshes += self._truss(crown, fork, unit([0, -0.4, -1]), count, hanging)
        return Part(Mesh.merged(meshes), self._foliage.material)

    def _canopy(self, crown: Array, edge: float) -> list[Mesh]:
        """A table-top plant's leaves, each followed by its stalk. Some droop in front of the fruit."""
        rng = self._rng
        meshes = self._leaves(crown, int(rng.integers(13, 20)), edge + rng.uniform(0.02, 0.08), rng.uniform(0.12, 0.24))
        for _ in range(rng.binomial(7, self._drooping)):
            base = crown + [rng.normal(0, 0.07), -edge - rng.uniform(0.005, 0.06), rng.uniform(-0.1, 0.07)]
            meshes += self._leaf(
                crown, base, rng.normal([0, -1, 0.4], 0.45), rng.normal([0, -0.3, -1], 0.5), rng.random()
            )
        return meshes

    def _trusses(self, fruit_count: int) -> list[int]:
        trusses = max(1, round(fruit_count / self._rng.uniform(2.5, 6)))
        return self._rng.multinomial(fruit_count, [1 / trusses] * trusses).tolist()

    def _truss(self, crown: Array, fork: Array, heading: Array, count: int, spot: _Spot) -> list[Mesh]:
        rng, stalk = self._rng, self._foliage.stalk
        arch = [crown, crown + UP * 0.06 + 0.3 * (fork - crown) * (1, 1, 0), fork - heading * 0.05 + UP * 0.02, fork]
        meshes = [stalk(arch, rng.uniform(0.0014, 0.0022))]

        def pedicel(end: Array, arriving_from: Array) -> Mesh:
            bend = 0.4 * np.linalg.norm(end - fork)
            return stalk([fork, fork + heading * bend, end + arriving_from * bend, end], rng.uniform(0.0008, 0.0014))

        for _ in range(count):
            berry = self.berries.grow()
            tries = (self.berries.place(berry, *spot(berry)) for _ in range(30))
            if fruit := next(filter(None, tries), None):
                T = fruit.T_world_fruit
                meshes.append(pedicel(apply(T, stem_point(berry.mesh)[None])[0], T[:3, 2]))
        for _ in range(rng.binomial(4, self._flowering)):
            facing = unit(unit((fork - crown) * (1, 1, 0)) + UP * 0.2 + rng.normal(0, 0.7, 3))
            centre = fork + facing * rng.uniform(0.02, 0.05) + UP * 0.01
            meshes += [self._foliage.flower(centre, facing), pedicel(centre - facing * 0.001, -facing)]
        return meshes

    def _leaves(self, crown: Array, count: int, spread: float, height: float) -> list[Mesh]:
        rng, meshes = self._rng, []
        for turn in np.arange(count) * 2.4 + rng.uniform(0, 2 * np.pi):
            outward, rise, reach = _heading(turn), rng.uniform(0.1, 1.45), rng.uniform(0.5, 1.05)
            base = crown + reach * (outward * spread * np.cos(rise) + UP * height * np.sin(rise)) + UP * 0.025
            facing = UP + outward * rng.uniform(0.2, 14 * height) * np.cos(rise) + rng.normal(0, 0.25, 3)
            meshes += self._leaf(crown, base, facing, outward - UP * 0.3, sunlit=(reach - 0.45) * 1.35)
        return meshes

    def _leaf(self, crown: Array, base: Array, facing: Array, pointing: Array, sunlit: float) -> list[Mesh]:
        leaf = self._foliage.leaf(self._leaf_length * self._rng.uniform(0.6, 1.2), sunlit)
        petiole = [crown, crown + UP * 0.07, base - unit(pointing) * 0.04 - unit(facing) * 0.008, base]
        return [leaf.transformed(rigid(frame_along(facing, pointing), base)), self._foliage.stalk(petiole, 0.0016)]


def _heading(turn: float) -> Array:
    return np.array([np.cos(turn), np.sin(turn), 0])
