"""The procedural base mesh of each category, in the fruit frame and filling the unit box.

u runs around the axis and v from tip to stem. The first vertex is the tip, and the last is where the stem joins.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline

from fruit_core.arrays import Array
from fruit_core.meshes import Mesh

# Radius against height, from the tip, over the shoulder and into the hollow under the stem.
PROFILES = {
    "strawberry": [
        (0, 0), (0.075, 0.012), (0.155, 0.06), (0.25, 0.16), (0.35, 0.30), (0.43, 0.44), (0.485, 0.58), (0.5, 0.70),
        (0.48, 0.81), (0.42, 0.905), (0.32, 0.97), (0.19, 1), (0.08, 0.99), (0, 0.975),
    ],
    "apple": [
        (0, 0.095), (0.06, 0.065), (0.13, 0.012), (0.21, 0), (0.31, 0.06), (0.41, 0.2), (0.48, 0.39), (0.5, 0.58),
        (0.47, 0.77), (0.38, 0.925), (0.25, 1), (0.15, 0.98), (0.07, 0.915), (0, 0.85),
    ],
    "avocado": [
        (0, 0), (0.2, 0.025), (0.37, 0.105), (0.47, 0.225), (0.5, 0.37), (0.47, 0.52), (0.395, 0.68), (0.315, 0.83),
        (0.22, 0.945), (0.1, 0.996), (0, 0.995),
    ],
    "banana": [
        (0, 0), (0.12, 0.004), (0.21, 0.028), (0.35, 0.075), (0.46, 0.16), (0.5, 0.32), (0.5, 0.5), (0.495, 0.66),
        (0.45, 0.8), (0.34, 0.89), (0.2, 0.95), (0.155, 0.992), (0, 1),
    ],
    "carrot": [
        (0, 0), (0.11, 0.008), (0.21, 0.04), (0.285, 0.13), (0.355, 0.3), (0.42, 0.5), (0.47, 0.7), (0.5, 0.87),
        (0.48, 0.95), (0.38, 0.99), (0.2, 1), (0, 0.996),
    ],
    "lemon": [
        (0, 0), (0.06, 0.012), (0.115, 0.06), (0.22, 0.115), (0.37, 0.21), (0.47, 0.36), (0.5, 0.52), (0.47, 0.68),
        (0.38, 0.825), (0.24, 0.93), (0.12, 0.975), (0.06, 0.997), (0, 1),
    ],
    "long_pepper": [
        (0, 0), (0.07, 0.012), (0.16, 0.08), (0.27, 0.23), (0.37, 0.43), (0.45, 0.64), (0.5, 0.83), (0.485, 0.93),
        (0.39, 0.988), (0.22, 1), (0, 0.988),
    ],
    "pear": [
        (0, 0.03), (0.08, 0.012), (0.19, 0), (0.35, 0.06), (0.465, 0.18), (0.5, 0.33), (0.455, 0.48), (0.35, 0.62),
        (0.265, 0.76), (0.215, 0.88), (0.145, 0.97), (0.06, 1), (0, 0.992),
    ],
    "pumpkin": [
        (0, 0.055), (0.08, 0.035), (0.2, 0), (0.33, 0.06), (0.44, 0.22), (0.5, 0.5), (0.45, 0.77), (0.34, 0.94),
        (0.21, 1), (0.09, 0.96), (0, 0.92),
    ],
}  # fmt: skip


def smooth_profile(profile: ArrayLike, rings: int) -> Array:
    """`rings` points (radius, height) on a spline through a profile."""
    points = np.asarray(profile, float)
    return CubicSpline(np.linspace(0, 1, len(points)), points)(np.linspace(0, 1, rings)).clip((0, -1))


def lathe(profile: Array, swell: ArrayLike, width: float = 1, bend: float = 0) -> Mesh:
    """A body of length 1 along z, `width` across, turned from `profile` and bent through `bend` radians toward +x.

    `swell` multiplies the radius. It has a column for each side and one more that closes the seam, and may have a
    row for each ring.
    """
    swell = np.asarray(swell, float)
    turn = np.linspace(0, 1, swell.shape[-1])
    radius, z = width * profile[:, :1] * swell, profile[:, 1:] - 0.5
    x, y = radius * np.cos(2 * np.pi * turn), radius * np.sin(2 * np.pi * turn)
    if bend:
        x, z = 1 / bend - (1 / bend - x) * np.cos(bend * z), (1 / bend - x) * np.sin(bend * z)
    arc = np.r_[0, np.linalg.norm(np.diff(profile * (width, 1), axis=0), axis=1).cumsum()]
    uv = np.stack(np.meshgrid(turn, arc / arc[-1]), axis=-1)
    return Mesh.from_grid(np.stack(np.broadcast_arrays(x, y, z), axis=-1), uv)


def lobes(sides: int, count: int = 0, depth: float = 0, sharpness: float = 1) -> Array:
    """A `swell` with `count` grooves, each `depth` of the radius deep."""
    return 1 - depth * (1 - abs(np.cos(np.linspace(0, np.pi, sides + 1) * count))) ** sharpness


def base_mesh(name: str) -> Mesh:
    if name == "strawberry":
        return lathe(np.array(PROFILES[name], float), lobes(16))
    swell, width, bend = {
        "banana": (2 - lobes(20, 5, 0.07), 0.18, 1.55),
        "carrot": (lobes(20), 0.2, 0),
        "long_pepper": (lobes(18, 3, 0.1, 2), 0.26, 0.6),
        "pumpkin": (lobes(48, 12, 0.06, 1.5), 1, 0),
    }.get(name, (lobes(24), 1, 0))
    return in_unit_box(lathe(smooth_profile(PROFILES[name], 25), swell, width, bend))


def in_unit_box(mesh: Mesh) -> Mesh:
    low, high = mesh.vertices.min(0), mesh.vertices.max(0)
    return replace(mesh, vertices=(mesh.vertices - (low + high) / 2) / (high - low))
