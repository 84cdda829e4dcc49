"""A flat drawing of solids from one viewpoint, nearest last. It needs no renderer, and takes a millisecond or two."""

from dataclasses import dataclass

import cv2
import numpy as np

from fruit_core.arrays import Array
from fruit_core.camera import Camera
from fruit_core.transforms import apply

Colour = tuple[int, int, int]
_BITS = 3
"""Of a pixel's fraction, in OpenCV's fixed-point coordinates."""
_NEAREST = 0.05


@dataclass(frozen=True)
class Mark:
    depth: float
    pixels: Array
    colour: Colour
    thickness: int = 0
    """Of a line. 0 fills a convex outline."""


class Sketch:
    def __init__(self, camera: Camera, T_base_camera: Array) -> None:
        self._camera, self._T_camera_base = camera, np.linalg.inv(T_base_camera)

    def solid(self, points: Array, colour: Colour) -> Mark:
        """The convex hull of points (n, 3)."""
        depth, pixels = self._project(points)
        return Mark(depth, cv2.convexHull(pixels), colour)

    def rod(self, points: Array, radius: float, colour: Colour) -> Mark:
        depth, pixels = self._project(points)
        return Mark(depth, pixels, colour, int(np.clip(round(2 * radius * self._camera.fx / depth), 1, 200)))

    def blank(self, colour: Colour) -> Array:
        return np.full((self._camera.height, self._camera.width, 3), colour, np.uint8)

    def _project(self, points: Array) -> tuple[float, Array]:
        seen = np.maximum(apply(self._T_camera_base, points), (-np.inf, -np.inf, _NEAREST))
        return float(seen[:, 2].mean()), (self._camera.project(seen) * 2**_BITS).astype(np.int32)


def paint(image: Array, marks: list[Mark]) -> Array:
    for mark in sorted(marks, key=lambda mark: -mark.depth):
        rim = [0.6 * channel for channel in mark.colour]
        if mark.thickness:
            if mark.thickness > 3:
                cv2.polylines(image, [mark.pixels], False, rim, mark.thickness + 2, cv2.LINE_AA, _BITS)
            cv2.polylines(image, [mark.pixels], False, mark.colour, mark.thickness, cv2.LINE_AA, _BITS)
        else:
            cv2.fillConvexPoly(image, mark.pixels, mark.colour, cv2.LINE_8, _BITS)
            cv2.polylines(image, [mark.pixels], True, rim, 1, cv2.LINE_AA, _BITS)
    return image
