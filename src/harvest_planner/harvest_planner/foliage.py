"""Leaves may be brushed aside and posts may not. Depth has no colour, so they are told apart by their form."""

import numpy as np
from scipy import ndimage

from fruit_core.arrays import Array

_STRAIGHT = 0.15
"""Metres. Whatever is blocked for this long, upright or along a level axis, is structure."""
_BULK = 0.025
"""A cube of this side fits in no leaf, so it is a solid or is unseen."""
_PATCH, _LEAST_AREA = 0.035, 0.0011
"""A leaf shows this many square metres of voxel faces within a cube of that side. A missed berry shows fewer."""


def leaves(blocked: Array, surface: Array, voxel: float) -> Array:
    """The blocked voxels that belong to a thin, broad sheet which is no part of anything long and straight.

    `surface` holds the voxels where depth has shown something other than a tracked fruit.
    """
    run, bulk, patch = (2 * int(length / voxel / 2) + 1 for length in (_STRAIGHT, _BULK, _PATCH))
    rigid = grown(_shrunk(blocked, (bulk,) * 3), (bulk,) * 3)
    for line in 1 + (run - 1) * np.eye(3, dtype=int):
        rigid |= grown(_shrunk(blocked, tuple(line)), tuple(line))
    loose = blocked & ~grown(rigid, (3, 3, 3))
    area = ndimage.uniform_filter((surface & blocked).astype(np.float32), patch) * patch**3 * voxel**2
    return loose & grown(surface & loose & (area > _LEAST_AREA), (patch,) * 3)


def grown(mask: Array, sides: tuple[int, ...]) -> Array:
    """Dilation by a box, in doubling steps: many times quicker than SciPy's for long sides."""
    for axis, side in enumerate(sides):
        mask, reach = np.moveaxis(mask, axis, 0), 0
        while (step := min(reach + 1, side // 2 - reach)) > 0:
            wider = mask.copy(order="K")
            wider[step:] |= mask[:-step]
            wider[:-step] |= mask[step:]
            mask, reach = wider, reach + step
        mask = np.moveaxis(mask, 0, axis)
    return mask


def _shrunk(mask: Array, sides: tuple[int, ...]) -> Array:
    return ~grown(~mask, sides)
