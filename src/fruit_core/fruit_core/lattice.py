"""SEED's lattice: 24 numbers that warp a base mesh into one fruit's shape."""

from dataclasses import replace
from itertools import product

import numpy as np
from scipy.spatial.transform import Rotation

from fruit_core.arrays import Array
from fruit_core.meshes import Mesh

LATTICE_SIZE = 24
CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))
"""The unit box's corners, z changing fastest: the order of lattice offsets and of keypoints."""


def corner_weights(points: Array) -> Array:
    """How much each corner moves each point (n, 3) of the unit box: (n, 8), rows summing to one.

    A uniform cubic B-spline on two control points an axis: the far one weighs (1 + 3t + 3t² - 2t³) / 6.
    """
    t = points[:, None] + 0.5
    far = (1 + 3 * t + 3 * t**2 - 2 * t**3) / 6
    return np.where(CORNERS > 0, far, 1 - far).prod(axis=-1)


def shaped(base: Mesh, lattice: Array, size: Array) -> Mesh:
    """`base` warped by `lattice` (offsets in box sizes), then fitted to a centred box of `size` metres.

    The warp's net rotation is taken out, so a lattice never changes the pose.
    """
    warped = base.vertices + corner_weights(base.vertices) @ np.reshape(lattice, (8, 3))
    rotation = Rotation.align_vectors(base.vertices - base.vertices.mean(0), warped - warped.mean(0))[0]
    warped = rotation.apply(warped)
    low, high = warped.min(0), warped.max(0)
    return replace(base, vertices=(warped - (low + high) / 2) / (high - low) * size)
