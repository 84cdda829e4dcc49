"""Bodies for test sets, built unlike any training shape: fused lobes, swept along a wandering spine, and dented."""

import numpy as np
from numpy.random import Generator
from scipy.spatial import cKDTree

from fruit_core.arrays import Array
from fruit_core.base_meshes import in_unit_box
from fruit_core.categories import Category
from fruit_core.lattice import fit_lattice
from fruit_core.meshes import Mesh
from fruit_core.transforms import frame_along
from straw6d_sim.produce.shapes import RINGS, Body, bounded, overall_size

_SIDES = 48
# Superellipsoids along an axis from 0 to 1: centre, half-length, radius in half-widths, and squareness.
_LOBES = {
    "apple": [(0.56, 0.44, 1, 2.3), (0.32, 0.32, 0.78, 2.4)],
    "avocado": [(0.38, 0.38, 1, 2), (0.68, 0.32, 0.64, 2.1)],
    "banana": [(0.47, 0.45, 1, 3), (0.1, 0.1, 0.3, 3), (0.88, 0.12, 0.32, 6)],
    "carrot": [(0.74, 0.26, 1, 3.5), (0.5, 0.36, 0.8, 2.5), (0.28, 0.28, 0.5, 2)],
    "lemon": [(0.51, 0.44, 1, 2), (0.12, 0.12, 0.26, 2), (0.88, 0.12, 0.3, 2)],
    "long_pepper": [(0.76, 0.24, 1, 3), (0.52, 0.33, 0.8, 2), (0.28, 0.28, 0.42, 2)],
    "pear": [(0.33, 0.33, 1, 2.1), (0.5, 0.33, 0.72, 2), (0.72, 0.28, 0.47, 2.2)],
    "pumpkin": [(0.5, 0.5, 1, 2.4)],
}
# The depth of the hollows at tip and stem, the spine's sag in lengths, and the count and depth of ribs.
_CHARACTER = {
    "apple": ((0.1, 0.17), (0, 0.01), 5, 0.012),
    "avocado": ((0, 0.015), (0, 0.04), 2, 0.01),
    "banana": ((0, 0), (0.07, 0.24), 5, 0.04),
    "carrot": ((0, 0.005), (0, 0.05), 2, 0.03),
    "lemon": ((0, 0), (0, 0.02), 3, 0.012),
    "long_pepper": ((0, 0.02), (0.03, 0.16), 3, 0.08),
    "pear": ((0.04, 0.01), (0, 0.05), 3, 0.015),
    "pumpkin": ((0.08, 0.14), (0, 0.01), 12, 0.03),
}


def sculpted_body(rng: Generator, category: Category) -> Body:
    hollows, sags, ribs, rib_depth = _CHARACTER[category.name]
    half_width = category.mean_size[1] / category.mean_size[2] / 2 * rng.lognormal(0, 0.07)
    radius, z, v = _outline(rng, category.name, half_width, hollows)
    turn = np.linspace(0, 2 * np.pi, _SIDES + 1)
    section = (1 + rib_depth * rng.uniform(0.5, 1.5) * np.cos(ribs * turn)) * (1 + 0.025 * np.cos(2 * turn + 1))
    twisted = turn + rng.normal(0, 0.25) * z[:, None]
    discs = (radius[:, None] * section)[..., None] * np.stack([np.cos(twisted), np.sin(twisted), 0 * twisted], -1)
    sag, t = rng.uniform(*sags), 2 * z - 1
    hook, drift = rng.normal(0, (0.2 * sag, 0.07 * sag))
    spine = np.c_[sag * t**2 + hook * (t**3 - t), drift * (t**3 - t), z]
    heading = np.c_[4 * sag * t + hook * (6 * t**2 - 2), drift * (6 * t**2 - 2), np.ones(RINGS)]
    points = spine[:, None] + discs @ frame_along(heading, (0, 1, 0)).swapaxes(1, 2)
    for centre in rng.choice(points.reshape(-1, 3), 9):
        nearness = np.exp(-np.square((points - centre) / (half_width * rng.uniform(0.5, 1.1))).sum(-1, keepdims=True))
        points = points + rng.normal(0, 0.06) * nearness * (points - spine[:, None])
    mesh = Mesh.from_grid(points, np.stack(np.meshgrid(turn / turn[-1], v), axis=-1))
    return unrelated_body(category, mesh, overall_size(rng, category, np.ptp(mesh.vertices, axis=0)))


def unrelated_body(category: Category, mesh: Mesh, size: Array) -> Body:
    """A mesh that doesn't share the base mesh's vertices, fitted to a box of `size`, with the nearest lattice."""
    boxed, base = in_unit_box(mesh).vertices, category.base.vertices
    nearest = cKDTree(boxed * size).query(base * size)[1]
    return Body(
        Mesh(boxed * size, mesh.faces, mesh.uv), size, bounded(fit_lattice(base, boxed[nearest]), category), True
    )


def _outline(rng: Generator, name: str, half_width: float, hollows: tuple[float, float]) -> tuple[Array, Array, Array]:
    """Radius, height and texture row of each ring."""
    lobes = np.array(_LOBES[name])
    lobes *= rng.lognormal(0, (0.025, 0.025, 0.07, 0.08), lobes.shape)
    centre, reach, fullness, squareness = lobes.T
    low, high = (centre - reach).min(), (centre + reach).max()
    z = (1 - np.cos(np.linspace(0, np.pi, 400))) / 2
    inside = 1 - abs((low + (high - low) * z[:, None] - centre) / reach) ** squareness
    radius = np.linalg.norm(fullness * inside.clip(0) ** (1 / squareness), 6, axis=1)
    radius[[0, -1]] = 0
    radius /= radius.max()
    pressed = np.where(z < 0.5, hollows[0], -hollows[1]) * rng.uniform(0.7, 1.3) * np.exp(-((radius / 0.27) ** 2))
    radius, z = half_width * radius, z + pressed
    arc = np.r_[0, np.hypot(np.diff(radius), np.diff(z)).cumsum()]
    # Rings crowd toward the ends, where the outline turns fastest.
    v = np.linspace(0, 1, RINGS) - 0.09 * np.sin(np.linspace(0, 2 * np.pi, RINGS))
    return np.interp(v * arc[-1], arc, radius), np.interp(v * arc[-1], arc, z), v
