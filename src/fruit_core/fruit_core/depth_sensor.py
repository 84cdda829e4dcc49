"""The faults of a real depth camera, put on a perfect depth image."""

import cv2
import numpy as np
from numpy.random import Generator

from fruit_core.arrays import Array

_NOISE, _EDGE_STEP = 0.002, 0.02
_HOLES, _HOLES_AT_EDGES = 0.01, 0.3


def sensed(rng: Generator, metres: Array) -> Array:
    """With 2 mm of noise, holes, and flying pixels between near and far surfaces."""
    edges = cv2.morphologyEx(metres, cv2.MORPH_GRADIENT, np.ones((3, 3))) > _EDGE_STEP
    smeared = np.where(edges, cv2.blur(metres, (3, 3)), metres)
    lost = (metres == 0) | (rng.random(metres.shape, np.float32) < np.where(edges, _HOLES_AT_EDGES, _HOLES))
    return np.where(lost, 0, smeared + _NOISE * rng.standard_normal(metres.shape, np.float32))
