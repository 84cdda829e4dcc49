"""Rooms, tables, containers and household things. A table's top is at z = 0."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from fruit_core.arrays import Array
from fruit_core.meshes import Mesh
from straw6d_sim.produce.items import Item
from straw6d_sim.produce.solids import aimed, ball, block, rod, sheet, turned
from straw6d_sim.produce.surfaces import Surfaces
from straw6d_sim.scene import Material, Part

_FLOOR, _FAR = -0.75, 3.0


@dataclass(frozen=True)
class Container:
    parts: list[Part]
    height_at: Callable[[Array, Array], Array]
    """Of its upper surface over x and y, and zero beside it."""
    inside: tuple[float, float]
    """Half the width and depth that fruit may fill."""
    round: bool


class Props:
    def __init__(self, rng: Generator, surfaces: Surfaces) -> None:
        self._rng, self._surfaces = rng, surfaces

    def room(self, reach: float) -> list[Part]:
        """A table that holds everything within `reach`, a floor and perhaps walls. It is open toward -y and above."""
        rng, surfaces = self._rng, self._surfaces
        x, y = reach + rng.uniform(0.08, 0.7, 2)
        parts = [
            Part(block((-x, -y, -0.04), (x, y, 0), rng.uniform(0.35, 1)), surfaces.any(512)),
            Part(sheet((-_FAR, -_FAR, _FLOOR), (2 * _FAR, 0, 0), (0, 2 * _FAR, 0), 1.2), surfaces.any(256)),
        ]
        if rng.random() < 0.4:
            parts.append(Part(block((-x, y, _FLOOR), (x, y + 0.02, rng.uniform(0.1, 0.5)), 0.6), surfaces.any(256)))
        if rng.random() < 0.4:
            corners = _FAR * np.array([(-1, -1, 0), (-1, 1, 0), (1, 1, 0), (1, -1, 0)]) + (0, 0, _FLOOR)
            walls = Mesh.merged(sheet(corners[i], corners[i + 1] - corners[i], (0, 0, 3), 2) for i in range(3))
            parts.append(Part(walls, replace(surfaces.any(256), glows=True)))
        return parts

    def backdrop(self, material: Material, repeats: float = 1) -> Part:
        """A far sphere that shows `material` whatever the light."""
        sphere = ball(4, 18).flipped()
        return Part(replace(sphere, uv=sphere.uv * (2 * repeats, -repeats)), replace(material, glows=True))

    def dish(self, radius: float, depth: float) -> Container:
        """A plate, bowl or basket."""
        rng, surfaces = self._rng, self._surfaces
        reach, power = np.linspace(0, radius, 10), rng.uniform(2.5, 5)
        inner = 0.006 + depth * (reach / radius) ** power
        profile = np.r_[np.c_[reach * (1 + 0.005 / radius), inner - 0.006], np.c_[reach, inner][::-1]]
        makers: list[Callable[[], Material]] = [surfaces.plain] * 3
        makers += [surfaces.wood, surfaces.wicker, surfaces.steel, surfaces.cloth]
        part = Part(turned(profile, 36), makers[rng.integers(len(makers))]())
        return Container([part], lambda x, y: np.interp(np.hypot(x, y), reach, inner, right=0), (radius, radius), True)

    def crate(self, x: float, y: float, height: float) -> Container:
        """A box with half-sides `x` and `y`, or a board if it has no height."""
        rng, surfaces = self._rng, self._surfaces
        makers: list[Callable[[], Material]] = [surfaces.wood, surfaces.plain]
        makers += [surfaces.cardboard, surfaces.printed] if height else [surfaces.wood, surfaces.cloth]
        wall, base = rng.uniform(0.004, 0.012), 0.012
        meshes = [block((-x, -y, 0), (x, y, base), 0.4)]
        slats = [(0, 0.42), (0.58, 1)] if rng.random() < 0.3 else [(0, 1)]
        for low, high in np.multiply(slats, height) if height else ():
            meshes += [block((at, -y, low), (at + wall, y, high), 0.4) for at in (-x - wall, x)]
            meshes += [block((-x - wall, at, low), (x + wall, at + wall, high), 0.4) for at in (-y - wall, y)]

        def height_at(across: Array, along: Array) -> Array:
            outside = np.maximum(abs(across) - x, abs(along) - y)
            return np.select([outside < 0, outside < wall + 0.006], [base, height], 0.0)

        part = Part(Mesh.merged(meshes), makers[rng.integers(len(makers))]())
        return Container([part], height_at, (x, y), False)

    def household(self) -> Item:
        """A mug, bottle, tin, carton, book or utensil."""
        rng, surfaces = self._rng, self._surfaces
        r, h = rng.uniform(0.025, 0.045), rng.uniform(0.07, 0.13)
        wall = [(0, 0), (r * 0.9, 0), *((r, z) for z in np.linspace(0.004, h, 6))]
        match rng.integers(6):
            case 0:
                cup = turned([*wall, (r - 0.004, h), (r - 0.005, 0.01), (0, 0.008)])
                handle = aimed(rod([0.005] * 7, 0.08, np.pi), (r - 0.003, 0, 0.8 * h), (1, 0, 0), (0, 1, 0))
                mesh = Mesh.merged([cup, handle])
            case 1:
                mesh = turned([*wall, (0.8 * r, 1.25 * h), (0.013, 1.5 * h), (0.013, 1.85 * h), (0, 1.85 * h)])
            case 2:
                mesh = turned([*wall, (r - 0.002, h + 0.001), (r / 2, h + 0.001), (0, h + 0.001)])
            case 3:
                mesh = _studded(block((0, 0, 0), rng.uniform(0.035, 0.14, 3)))
            case 4:
                mesh = _studded(block((0, 0, 0), rng.uniform((0.07, 0.12, 0.006), (0.14, 0.2, 0.03))))
            case _:
                tool = rod(rng.uniform(0.004, 0.012) * rng.uniform(0.8, 1.3, 12), rng.uniform(0.12, 0.22), sides=8)
                mesh = aimed(tool, (0, 0, 0), (1, 0, 0), (0, 1, 0))
        bright = Material(np.full((4, 4, 3), rng.integers(10, 245, 3), np.uint8), rng.uniform(0.2, 0.6))
        makers: list[Callable[[], Material]] = [surfaces.printed, surfaces.printed, surfaces.plain, lambda: bright]
        return Item(scenery=[Part(mesh, makers[rng.integers(len(makers))]())], upright=0.9)


def _studded(box: Mesh) -> Mesh:
    """With vertices all over its faces, since a heap knows an item only by those."""
    steps = np.linspace(0, 1, 9)[:, None]
    corners = box.vertices.reshape(-1, 4, 1, 1, 3).swapaxes(0, 1)
    return Mesh.from_grid(corners[0] + (corners[1] - corners[0]) * steps + (corners[2] - corners[0]) * steps[:, None])
