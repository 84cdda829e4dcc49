"""Strawberry skins, from green through white to red, with seeds in their pits."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.random import Generator
from scipy.spatial import cKDTree

from fruit_core.arrays import Array
from fruit_core.categories import CATEGORIES
from straw6d_sim.painting import between, mix, noise, normal_map

_SHAPE = (128, 256)
_SEED_COUNTS = (130, 180, 240, 320, 480)
_GOLDEN_TURN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Skin:
    albedo: Array
    normal_map: Array | None
    ripeness: float
    """How far the skin has coloured: for a strawberry, its red share."""
    growth: float = 1
    """0 for a berry just set, 1 at full size."""
    roughness: float = 0.4


def paint_skin(rng: Generator, ripe: bool) -> Skin:
    area = _rows()[0]
    turning = rng.random() < (0.25 if ripe else 0.22)
    if ripe:
        share, growth = rng.uniform(0.55, 0.95) if turning else 1.0, 1.0
    else:
        share, growth = (rng.uniform(0.05, 0.45), 1.0) if turning else (0.0, rng.random())
    pale = between(rng, (196, 205, 120), (228, 226, 168), (236, 214, 150), (236, 226, 208))
    green = between(rng, (105, 145, 48), (150, 180, 62), (178, 186, 72), (176, 164, 70))
    unripe = mix(green, pale, growth * rng.uniform(0.6, 1.2) + 0.12 * noise(rng, _SHAPE, 4))
    if turning:
        red = between(rng, (240, 120, 70), (232, 78, 44), (222, 50, 44))
    else:
        red = between(rng, (232, 62, 36), (218, 32, 30), (200, 22, 40), (138, 14, 26))

    # Colour spreads from the tip and from the sunny side.
    along, around = np.meshgrid(np.linspace(0, 1, _SHAPE[0]), np.linspace(0, 2 * np.pi, _SHAPE[1]), indexing="ij")
    lateness = along + rng.uniform(0, 0.3) * np.cos(around) * np.sin(np.pi * along) + 0.04 * noise(rng, _SHAPE, 6)
    front = np.interp(share, area.cumsum(), along[:, 0]) if turning else 4 * share - 1
    blush = (0.5 + (front - lateness) / rng.uniform(0.2, 0.6)).clip(0, 1)
    blushing = mix(unripe, (240, 160, 90), blush * 1.6)
    flesh = mix(blushing, red, blush * 1.5 - 0.5) * (1 + 0.04 * noise(rng, _SHAPE, 9))[..., None]

    gap = _gap_to_seeds(int(rng.choice(_SEED_COUNTS)))
    pit = np.exp(-((gap / rng.uniform(0.32, 0.46)) ** 2))
    seed = (rng.uniform(0.16, 0.21) + 0.14 * (1 - growth) - gap) * 14 + 0.5
    young_seed = between(rng, (96, 132, 36), (146, 160, 50), (164, 140, 56), (150, 84, 44))
    old_seed = between(rng, (232, 196, 86), (206, 140, 60), (130, 36, 26))
    albedo = mix(flesh * (1 - rng.uniform(0.02, 0.32) * pit)[..., None], mix(young_seed, old_seed, blush), seed)
    albedo *= (1 + rng.exponential(0.035) * noise(rng, _SHAPE, (48, 96)))[..., None]
    height = rng.uniform(0.3, 2.6) * (0.35 * seed.clip(0, 1) - pit)
    return Skin(albedo, normal_map(height), float(np.clip((blush > 0.5).mean(1) @ area, 0, 1).round(3)), growth)


@cache
def _rows() -> tuple[Array, Array, Array]:
    """Each texture row's share of the surface, with its radius and height on the base mesh."""
    mesh = CATEGORIES[0].base
    meridian = mesh.uv[:, 0] == 0
    along = np.linspace(0, 1, _SHAPE[0])
    radius, _, height = (np.interp(along, mesh.uv[meridian, 1], axis) for axis in mesh.vertices[meridian].T)
    return radius / radius.sum(), radius, height


@cache
def _gap_to_seeds(count: int) -> Array:
    """Each texel's distance to the nearest of `count` seeds on a golden spiral, in seed spacings."""
    area, radius, height = _rows()
    turn = np.linspace(0, 2 * np.pi, _SHAPE[1])
    # Shrinking z draws each seed out along the berry.
    surface = np.stack(
        np.broadcast_arrays(np.outer(radius, np.cos(turn)), np.outer(radius, np.sin(turn)), 0.85 * height[:, None]), -1
    )
    jitter = np.random.default_rng(count).normal(0, 0.003, (2, count))
    rows = np.searchsorted(area.cumsum(), ((np.arange(count) + 0.5) / count + jitter[0]).clip(0, 0.97))
    columns = ((np.arange(count) * _GOLDEN_TURN + jitter[1]) % 1 * _SHAPE[1]).astype(int)
    return (cKDTree(surface[rows, columns]).query(surface)[0] / np.sqrt(2.3 / count)).astype(np.float32)
