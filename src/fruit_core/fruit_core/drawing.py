"""Fruit drawn over the image that shows it."""

from collections.abc import Sequence
from itertools import combinations

import cv2
import numpy as np

from fruit_core.arrays import Array
from fruit_core.camera import Camera
from fruit_core.fruit import Fruit
from fruit_core.lattice import CORNERS
from fruit_core.transforms import apply

RIPE_COLOUR, UNRIPE_COLOUR, AXIS_COLOUR = (255, 170, 0), (0, 225, 255), (255, 255, 255)
BOX_EDGES = [pair for pair in combinations(range(8), 2) if (pair[0] ^ pair[1]).bit_count() == 1]
_POINTS = np.vstack([CORNERS, [(0, 0, 0), (0, 0, 0.9)]])
_SUBPIXEL_BITS = 3


def draw_fruits(rgb: Array, camera: Camera, fruits: Sequence[Fruit]) -> Array:
    """A copy with each fruit's 3D box, orange if ripe and cyan if not, and a white line toward its stem."""
    canvas = np.array(rgb, order="C")
    thickness = max(1, round(max(rgb.shape) / 800))
    for fruit in fruits:
        points = apply(fruit.T_camera_fruit, _POINTS * fruit.size)
        if points[:, 2].min() < 1e-3:
            continue
        pixels = np.rint(camera.project(points).clip(-1e5, 1e5) * 2**_SUBPIXEL_BITS).astype(np.int32)
        colour = RIPE_COLOUR if fruit.ripe else UNRIPE_COLOUR
        cv2.polylines(canvas, list(pixels[BOX_EDGES]), False, colour, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)
        cv2.polylines(canvas, [pixels[8:]], False, AXIS_COLOUR, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)
    return canvas
