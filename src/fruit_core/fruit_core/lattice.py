"""SEED's lattice: 24 numbers that warp a base mesh into one fruit's shape.

Generation and inference pass NumPy arrays. Training passes tensors, with `xp=torch`, and gets gradients.
That lattice tapers and shears but hardly bends, so fitted shapes also have a fine one.
"""

from functools import cache
from itertools import product
from types import ModuleType
from typing import Any

import numpy as np
from scipy.interpolate import BSpline

from fruit_core.arrays import Array

LATTICE_SIZE = 24
CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))
"""The unit box's corners, z changing fastest: the order of lattice offsets and of keypoints."""
MIRRORED_CORNERS = np.arange(8) ^ 2
"""Each corner's image across the xz plane."""
FINE_GRID = (4, 4, 8)
"""The fine lattice's control points along x, y and z. Its offsets are listed with z changing fastest."""
_POLAR_STEPS = 12


def corner_weights(points: Any, xp: ModuleType = np) -> Any:
    """How much each corner moves each point (..., n, 3) of the unit box: (..., n, 8), rows summing to one.

    A uniform cubic B-spline on two control points an axis: the far one weighs (1 + 3t + 3t² - 2t³) / 6.
    """
    t = points + 0.5
    far = (1 + 3 * t + 3 * t**2 - 2 * t**3) / 6
    pairs = xp.stack([1 - far, far], -1)
    weights = pairs[..., 0, :, None, None] * pairs[..., 1, None, :, None] * pairs[..., 2, None, None, :]
    return weights.reshape(*points.shape[:-1], 8)


def shaped(base: Any, lattice: Any, size: Any, xp: ModuleType = np) -> Any:
    """Points (..., n, 3) warped by `lattice` (..., 24), then fitted to a centred box of `size` (..., 3) metres.

    Offsets are in box sizes. Umeyama alignment takes out the warp's net rotation, so a lattice never changes the pose.
    """
    warped = base + corner_weights(base, xp) @ lattice.reshape(*lattice.shape[:-1], 8, 3)
    warped = warped @ _nearest_rotation(warped.swapaxes(-1, -2) @ (base - base.mean(-2)[..., None, :]))
    return _boxed(warped, size, xp)


def fit_lattice(base: Array, moved: Array) -> Array:
    """The smallest lattice (..., 24) that takes points (n, 3) of the unit box nearest to `moved` (..., n, 3)."""
    weights = corner_weights(base)
    offsets = np.linalg.solve(weights.T @ weights + 1e-5 * len(base) * np.eye(8), weights.T) @ (moved - base)
    return (offsets - offsets.mean(-2, keepdims=True)).reshape(*moved.shape[:-2], LATTICE_SIZE)


def fine_weights(points: Array) -> Array:
    """How much each control point of the fine lattice moves each point (n, 3) of the unit box: (n, 128).

    A clamped cubic B-spline on each axis, which can express any standard lattice exactly.
    """
    x, y, z = (
        BSpline.design_matrix(along, np.pad(np.linspace(-0.5, 0.5, count - 2), 3, "edge"), 3).toarray()
        for along, count in zip(points.clip(-0.5, 0.5).T, FINE_GRID, strict=True)
    )
    return (x[:, :, None, None] * y[:, None, :, None] * z[:, None, None, :]).reshape(len(points), -1)


def finely_shaped(base: Array, fine_lattice: Array, size: Array) -> Array:
    """Points (n, 3) warped by `fine_lattice` (128, 3), then fitted to a centred box of `size` metres."""
    return _boxed(base + fine_weights(base) @ fine_lattice, size)


def refined(lattice: Array) -> Array:
    """The fine lattices (..., 128, 3) that warp as standard ones (..., 24) do."""
    return _refinement() @ lattice.reshape(*lattice.shape[:-1], 8, 3)


@cache
def _refinement() -> Array:
    grid = np.array(list(product(*(np.linspace(-0.5, 0.5, count) for count in FINE_GRID))))
    return np.linalg.solve(fine_weights(grid), corner_weights(grid))


def _boxed(points: Any, size: Any, xp: ModuleType = np) -> Any:
    low, high = xp.amin(points, -2)[..., None, :], xp.amax(points, -2)[..., None, :]
    return (points - (low + high) / 2) / (high - low) * size[..., None, :]


def _nearest_rotation(matrix: Any) -> Any:
    """By Newton-Schulz steps: an SVD's gradient is infinite where singular values are equal, as for round fruit."""
    matrix = matrix * (1.5 / (matrix**2).sum((-1, -2))[..., None, None]) ** 0.5
    for _ in range(_POLAR_STEPS):
        matrix = 1.5 * matrix - 0.5 * matrix @ matrix.swapaxes(-1, -2) @ matrix
    return matrix
