"""Smooths the noise out of a path-traced image, and leaves its textures and edges."""

import cv2
import numpy as np

from fruit_core.arrays import Array

_GLOSS = 0.06
"""About what a black surface reflects."""


def denoised(linear: Array, albedo: Array, guide: Array, trust: Array, passes: int) -> Array:
    """Averages the light on surfaces between pixels whose `guide` differs by under about 1, weighted by `trust`.

    Each pass reaches twice as far as the last.
    """
    reflected = albedo + _GLOSS
    sums = np.moveaxis(np.dstack([linear / reflected * trust[..., None], trust]), -1, 0).astype(np.float32, "C")
    guide = np.moveaxis(guide, -1, 0).astype(np.float32, "C")
    for step in 2 ** np.arange(passes):
        for near, far in ((np.s_[..., step:], np.s_[..., :-step]), (np.s_[..., step:, :], np.s_[..., :-step, :])):
            # Each pair of pixels trades light, so none is lost or made.
            flow = (sums[far] - sums[near]) * 0.27 * cv2.exp(-np.square(guide[far] - guide[near]).sum(0))
            sums[near] += flow
            sums[far] -= flow
    return np.moveaxis(sums[:3] / sums[3], 0, -1) * reflected
