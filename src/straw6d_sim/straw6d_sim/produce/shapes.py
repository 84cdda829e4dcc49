"""The bodies of training fruit: lattice shapes, and shapes that go beyond the lattice."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from fruit_core.arrays import Array
from fruit_core.base_meshes import PROFILES, in_unit_box, lathe, lobes, smooth_profile
from fruit_core.categories import Category
from fruit_core.lattice import CORNERS, fit_lattice, shaped
from fruit_core.meshes import Mesh

RINGS = 25
"""Of every base mesh but the strawberry's."""


@dataclass(frozen=True)
class Body:
    mesh: Mesh
    size: Array
    lattice: Array
    off_lattice: bool


@dataclass(frozen=True)
class _Habit:
    """How a category's shape varies."""

    others: tuple[list[tuple[float, float]], ...]
    """Profiles of other cultivars, which the base profile is blended with."""
    slenderness: float
    """The relative spread of width against length."""
    bend: tuple[float, float] = (0, 0.12)
    lumps: float = 0.015


_HABITS = {
    "apple": _Habit((
        [(0, 0.08), (0.05, 0.055), (0.1, 0.008), (0.17, 0), (0.25, 0.06), (0.35, 0.22), (0.45, 0.44), (0.5, 0.66),
         (0.475, 0.83), (0.385, 0.955), (0.26, 1), (0.15, 0.965), (0.06, 0.88), (0, 0.8)],
        [(0, 0.13), (0.07, 0.09), (0.15, 0.02), (0.25, 0), (0.36, 0.07), (0.45, 0.21), (0.495, 0.39), (0.5, 0.55),
         (0.465, 0.74), (0.385, 0.905), (0.26, 1), (0.15, 0.975), (0.06, 0.88), (0, 0.79)],
        [(0, 0.05), (0.05, 0.035), (0.11, 0.005), (0.18, 0.005), (0.3, 0.07), (0.41, 0.19), (0.485, 0.37), (0.5, 0.55),
         (0.455, 0.74), (0.355, 0.9), (0.22, 0.99), (0.12, 0.99), (0.05, 0.945), (0, 0.89)],
        [(0, 0.07), (0.06, 0.045), (0.14, 0.012), (0.23, 0.02), (0.35, 0.1), (0.445, 0.23), (0.495, 0.4), (0.497, 0.57),
         (0.455, 0.745), (0.36, 0.905), (0.23, 0.995), (0.13, 0.98), (0.055, 0.91), (0, 0.84)],
    ), 0.06, lumps=0.009),
    "avocado": _Habit((
        [(0, 0), (0.19, 0.025), (0.35, 0.11), (0.46, 0.25), (0.5, 0.43), (0.48, 0.6), (0.42, 0.75), (0.33, 0.87),
         (0.21, 0.96), (0.09, 0.998), (0, 0.99)],
        [(0, 0), (0.21, 0.02), (0.38, 0.09), (0.48, 0.2), (0.5, 0.34), (0.44, 0.5), (0.32, 0.67), (0.245, 0.83),
         (0.185, 0.945), (0.09, 0.996), (0, 0.995)],
    ), 0.08, (0, 0.3)),
    "banana": _Habit((
        [(0, 0), (0.13, 0.003), (0.27, 0.025), (0.42, 0.07), (0.49, 0.16), (0.5, 0.32), (0.5, 0.5), (0.5, 0.68),
         (0.48, 0.83), (0.39, 0.92), (0.22, 0.965), (0.16, 0.995), (0, 1)],
        [(0, 0), (0.1, 0.004), (0.15, 0.035), (0.29, 0.09), (0.43, 0.19), (0.495, 0.33), (0.5, 0.5), (0.48, 0.64),
         (0.41, 0.77), (0.26, 0.86), (0.155, 0.92), (0.15, 0.99), (0, 1)],
    ), 0.1, (0.45, 2.3), 0.01),
    "carrot": _Habit((
        [(0, 0), (0.19, 0.006), (0.33, 0.035), (0.4, 0.12), (0.44, 0.3), (0.47, 0.5), (0.49, 0.7), (0.5, 0.87),
         (0.47, 0.955), (0.36, 0.99), (0.19, 1), (0, 0.997)],
        [(0, 0), (0.035, 0.01), (0.08, 0.06), (0.17, 0.16), (0.28, 0.33), (0.375, 0.52), (0.455, 0.72), (0.5, 0.88),
         (0.485, 0.955), (0.39, 0.992), (0.2, 1), (0, 0.992)],
    ), 0.2, (0, 0.45), 0.035),
    "lemon": _Habit((
        [(0, 0), (0.06, 0.006), (0.13, 0.03), (0.26, 0.08), (0.39, 0.18), (0.475, 0.33), (0.5, 0.5), (0.475, 0.67),
         (0.395, 0.82), (0.27, 0.93), (0.15, 0.985), (0.06, 1), (0, 0.995)],
        [(0, 0), (0.05, 0.015), (0.1, 0.085), (0.19, 0.14), (0.36, 0.23), (0.47, 0.37), (0.5, 0.52), (0.465, 0.67),
         (0.36, 0.8), (0.21, 0.895), (0.125, 0.95), (0.07, 0.995), (0, 1)],
    ), 0.08),
    "long_pepper": _Habit((
        [(0, 0), (0.12, 0.01), (0.24, 0.06), (0.35, 0.21), (0.43, 0.42), (0.475, 0.64), (0.5, 0.83), (0.49, 0.94),
         (0.4, 0.995), (0.23, 0.998), (0, 0.975)],
        [(0, 0), (0.04, 0.015), (0.12, 0.09), (0.26, 0.24), (0.41, 0.44), (0.485, 0.64), (0.5, 0.8), (0.46, 0.91),
         (0.36, 0.975), (0.2, 0.998), (0, 1)],
    ), 0.22, (0.1, 1.6), 0.06),
    "pear": _Habit((
        [(0, 0.015), (0.08, 0.003), (0.2, 0.01), (0.36, 0.07), (0.47, 0.17), (0.5, 0.29), (0.44, 0.43), (0.31, 0.57),
         (0.21, 0.73), (0.165, 0.87), (0.115, 0.96), (0.055, 0.995), (0, 1)],
        [(0, 0.05), (0.08, 0.02), (0.19, 0), (0.34, 0.06), (0.455, 0.19), (0.5, 0.37), (0.475, 0.54), (0.405, 0.7),
         (0.32, 0.83), (0.245, 0.93), (0.155, 0.99), (0.065, 0.995), (0, 0.97)],
        [(0, 0.02), (0.08, 0.005), (0.2, 0.008), (0.36, 0.06), (0.47, 0.16), (0.5, 0.29), (0.465, 0.44), (0.385, 0.6),
         (0.295, 0.75), (0.21, 0.88), (0.125, 0.965), (0.055, 0.995), (0, 1)],
        [(0, 0.06), (0.08, 0.025), (0.18, 0), (0.32, 0.06), (0.44, 0.2), (0.5, 0.41), (0.485, 0.59), (0.43, 0.74),
         (0.35, 0.86), (0.26, 0.945), (0.16, 0.995), (0.07, 0.985), (0, 0.945)],
    ), 0.1, (0, 0.4), 0.024),
    "pumpkin": _Habit((
        [(0, 0.13), (0.09, 0.09), (0.22, 0), (0.36, 0.05), (0.46, 0.22), (0.5, 0.5), (0.465, 0.78), (0.37, 0.95),
         (0.23, 1), (0.1, 0.91), (0, 0.85)],
        [(0, 0.015), (0.08, 0.005), (0.19, 0.015), (0.33, 0.1), (0.45, 0.26), (0.5, 0.48), (0.445, 0.72), (0.32, 0.89),
         (0.18, 0.975), (0.08, 0.998), (0, 1)],
    ), 0.14),
}  # fmt: skip
_OWN_SLENDERNESS = 0.05


def lattice_body(rng: Generator, category: Category) -> Body:
    habit = _HABITS.get(category.name)
    width = _scatter(rng, 0.7 * habit.slenderness if habit else _OWN_SLENDERNESS)
    flatness = _scatter(rng, 0.025 if category.axisymmetric else 0.06)
    size = overall_size(rng, category, np.array([width * flatness, width / flatness, 1]) * category.mean_size)
    lattice = _random_lattice(rng, category)
    return Body(category.mesh(lattice, size), size, lattice, False)


def free_body(rng: Generator, category: Category) -> Body:
    """Another profile, bend, lobes and lumps, on the base mesh's grid."""
    name, habit = category.name, _HABITS[category.name]
    sides = len(category.base.vertices) // RINGS - 1
    other = habit.others[rng.integers(len(habit.others))]
    profile = smooth_profile(PROFILES[name] + rng.uniform(0, 1.1) * np.subtract(other, PROFILES[name]), RINGS)
    swell = _cross_section(rng, name, sides, profile) * (1 + habit.lumps * rng.uniform(0.3, 1.6) * _lumps(rng, sides))
    width = category.mean_size[1] / category.mean_size[2] * _scatter(rng, habit.slenderness)
    bend = np.interp(rng.beta(2, 2) if name == "banana" else rng.beta(1, 1.8), (0, 1), habit.bend)
    if name == "pear":
        # Cultivars with a long neck are slim, and those with none are squat.
        width *= np.interp(profile[RINGS * 2 // 3, 0], (0.21, 0.35), (0.88, 1.32))
    vertices = lathe(profile, swell, width * (0.92 if name == "banana" else 1), bend + 1e-3).vertices
    boxed = in_unit_box(replace(category.base, vertices=vertices)).vertices
    size = overall_size(rng, category, np.ptp(vertices, axis=0))
    vertices = shaped(boxed, 0.6 * _random_lattice(rng, category), size)
    lattice = bounded(fit_lattice(category.base.vertices, vertices / size), category)
    return Body(replace(category.base, vertices=vertices), size, lattice, True)


def overall_size(rng: Generator, category: Category, proportions: Array) -> Array:
    """A box of these proportions, whose diagonal has the category's mean and spread."""
    diagonal = np.linalg.norm(category.mean_size) * _scatter(rng, category.size_spread)
    return proportions * diagonal / np.linalg.norm(proportions)


def bounded(lattice: Array, category: Category) -> Array:
    return lattice.clip(-category.lattice_bound, category.lattice_bound).round(4)


def _scatter(rng: Generator, spread: float) -> float:
    return float(np.exp(spread * np.clip(rng.normal(), -2.7, 2.7)))


def _random_lattice(rng: Generator, category: Category) -> Array:
    taper = rng.uniform(-0.75, 0.75) * 4 * CORNERS * CORNERS[:, 2:] * (1, 1, 0)
    offsets = taper + rng.normal(0, 0.3, (8, 3))
    return bounded(category.lattice_bound * (offsets - offsets.mean(0)).ravel(), category)


def _cross_section(rng: Generator, name: str, sides: int, profile: Array) -> Array:
    if name == "banana":
        return 2 - lobes(sides, 5, rng.uniform(0.04, 0.16))
    if name == "long_pepper":
        return lobes(sides, int(rng.choice([2, 3, 3])), rng.uniform(0.02, 0.25), 2)
    if name == "pumpkin":
        return lobes(sides, int(rng.choice([12, 12, 12, 6])), rng.uniform(0.01, 0.13), 1.5)
    # An apple's five ribs show most at its calyx end.
    ribs = rng.uniform(0, 0.045) * (1 - profile[:, 1:]) ** 2 * (name == "apple")
    return 1 + ribs * np.cos(np.linspace(0, 10 * np.pi, sides + 1))


def _lumps(rng: Generator, sides: int) -> Array:
    """Smooth waves (RINGS, sides + 1) of about unit spread."""
    along, around = np.linspace(0, 1, RINGS)[:, None, None], np.linspace(0, 2 * np.pi, sides + 1)[:, None]
    phases = rng.uniform(0, 2 * np.pi, (2, 8))
    waves = np.cos(rng.uniform(0, 16, 8) * along + phases[0]) * np.cos(rng.integers(0, 4, 8) * around + phases[1])
    return 0.7 * waves.sum(-1)
