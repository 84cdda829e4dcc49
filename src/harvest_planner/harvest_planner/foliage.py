"""Leaves may be brushed aside and posts may not. Depth has no colour, so they are told apart by their form."""

from itertools import product

import numpy as np

from fruit_core.arrays import Array

_STRAIGHT = 0.15
"""Metres. Whatever runs straight for this long is structure."""
_BULK = 0.03
"""A cube of this side fits in no leaf, so it is a solid or is unseen."""
_PATCH, _LEAST_AREA = 0.035, 0.0009
"""A leaf shows this many square metres of voxel faces within a cube of that side. A missed berry shows fewer."""
_HEADINGS = [step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0)]


def members(blocked: Array, voxel: float, across: int) -> Array:
    """Posts, rails and gutters: they are blocked from end to end, even where fruit or leaves hide them.

    So is any shadow along the axis `across`, which points into the row, so that one is left out.
    """
    lines = np.delete(1 + 2 * int(_STRAIGHT / voxel / 2) * np.eye(3, dtype=int), across, axis=0)
    return np.logical_or(*(grown(_shrunk(blocked, tuple(line)), tuple(line)) for line in lines))


def leaves(blocked: Array, surface: Array, structure: Array, voxel: float) -> Array:
    """The voxels around a thin, broad sheet which is no part of `structure` or of anything else long and straight.

    `surface` holds the voxels in which depth has shown something. Neither it nor `blocked` holds tracked fruit.
    """
    bulk, patch = (2 * int(length / voxel / 2) + 1 for length in (_BULK, _PATCH))
    rigid = structure | grown(_shrunk(blocked, (bulk,) * 3), (bulk,) * 3) | _on_long_lines(surface, _STRAIGHT / voxel)
    loose = ~grown(rigid, (3, 3, 3))
    counts = (surface & ~rigid).astype(np.uint16)
    for axis in range(3):
        counts = _summed(counts, axis, patch // 2)
    return loose & grown(surface & loose & (counts * voxel**2 > _LEAST_AREA), (patch,) * 3)


def _on_long_lines(surface: Array, length: float) -> Array:
    """Along the axes and the diagonals, at half the resolution."""
    coarse = np.pad(surface, [(0, side % 2) for side in surface.shape])
    for axis in range(3):
        coarse = np.moveaxis(coarse, axis, 0)
        coarse = np.moveaxis(coarse[::2] | coarse[1::2], 0, axis)
    found = np.zeros_like(coarse)
    for heading in np.array(_HEADINGS):
        steps = np.diff(np.minimum([0, 1, 3, 7, 15, 31], round(length / 2 / np.linalg.norm(heading)) - 1))
        line = coarse
        for step in steps[steps > 0]:
            line = line & _shifted(line, step * heading)
        for step in steps[steps > 0]:
            line = line | _shifted(line, -step * heading)
        found |= line
    return found.repeat(2, 0).repeat(2, 1).repeat(2, 2)[tuple(map(slice, surface.shape))] & surface


def _shifted(mask: Array, offset: Array) -> Array:
    moved = np.zeros_like(mask)
    to, start = ([slice(max(n, 0), min(n, 0) or None) for n in sign * offset] for sign in (1, -1))
    moved[tuple(to)] = mask[tuple(start)]
    return moved


def _summed(counts: Array, axis: int, reach: int) -> Array:
    total = counts.copy()
    sums, given = np.moveaxis(total, axis, 0), np.moveaxis(counts, axis, 0)
    for step in range(1, reach + 1):
        sums[step:] += given[:-step]
        sums[:-step] += given[step:]
    return total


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
