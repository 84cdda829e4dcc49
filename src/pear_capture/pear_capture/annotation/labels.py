"""Posed meshes as labels on one whole image, with what is visible of each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np

from fruit_core.arrays import Array
from fruit_core.bop_writer import Capture
from fruit_core.camera import Camera
from fruit_core.depth import readings
from fruit_core.fruit import Fruit, LabelledFruit
from fruit_core.meshes import Mesh
from fruit_core.shots import Shot
from pear_capture.annotation.crops import pixels_of
from pear_capture.annotation.drawings import depth_of
from pear_capture.annotation.masks import Palette

_BENEFIT_OF_DOUBT, _DEPTH_AGREES, _DEPTH_DENIES = 1.5, 1.0, 6.0
"""Log odds that a pixel of the silhouette shows the fruit."""
_IN_FRONT = (0.005, 0.011)


@dataclass(frozen=True)
class Posed:
    """`fruit.box_xyxy` is filled in from what shows."""

    fruit: Fruit
    instance: int
    mesh: Mesh
    """In the fruit frame."""
    palette: Palette


def undistorted(shot: Shot) -> tuple[Camera, Array, Array]:
    """A pinhole with its colour and depth, since BOP knows no distortion and wants depth at the image's size."""
    pinhole = replace(shot.camera, distortion=(), distortion_model="plumb_bob")

    def remapped(image: Array, camera: Camera, method: int) -> Array:
        plain = camera == pinhole or (camera == shot.camera and not camera.distorts)
        return image if plain else cv2.remap(image, *_map(pinhole, camera), method)

    depth = np.zeros(shot.rgb.shape[:2], np.float32)
    if shot.depth:
        depth = remapped(readings(shot.depth.metres), shot.depth.camera, cv2.INTER_NEAREST)
    return pinhole, remapped(shot.rgb, shot.camera, cv2.INTER_CUBIC), depth


def labelled(shot: Shot, T_world_camera: Array, posed: Sequence[Posed]) -> Capture:
    """Whatever lies in the image is labelled, even if all of it is hidden."""
    camera, rgb, depth = undistorted(shot)
    drawings = [depth_of(each.mesh, each.fruit.T_camera_fruit, camera) for each in posed]
    nearest, instances = np.full(depth.shape, np.inf, np.float32), np.zeros(depth.shape, np.uint8)
    for drawn, window, _ in drawings:
        nearest[window] = np.where(drawn > 0, np.minimum(nearest[window], drawn), nearest[window])
    fruits, boxes = [], []
    for each, (drawn, window, box) in zip(posed, drawings, strict=True):
        if not drawn.any():
            continue
        visible = _visible(drawn, rgb[window], depth[window], each.palette) & (drawn <= nearest[window])
        instances[window][visible] = 2 * each.instance + 1
        whole = _whole_area(each, camera, box) or np.count_nonzero(drawn)
        x, y, width, height = cv2.boundingRect((visible if visible.any() else drawn > 0).view(np.uint8))
        seen = np.array([x, y, x + width, y + height], float) + (window[1].start, window[0].start) * 2
        facts = {
            name: getattr(each.fruit, name) for name in ("category", "ripeness", "T_camera_fruit", "size", "lattice")
        }
        share, across = min(np.count_nonzero(visible) / whole, 1.0), 2 * (whole / np.pi) ** 0.5
        fruits.append(
            LabelledFruit(**facts, box_xyxy=seen, visibility=share, pixels_across=across, instance=each.instance)
        )
        boxes.append(box)
    return Capture(camera, T_world_camera, rgb, depth, instances, fruits, boxes)


def _visible(drawn: Array, rgb: Array, depth: Array, palette: Palette) -> Array:
    """Depth tells what is well in front, and colour what lies close on the fruit or is too fine for depth."""
    inside = drawn > 0
    by_depth = np.interp(drawn - depth, _IN_FRONT, (_DEPTH_AGREES, -_DEPTH_DENIES)) * (depth > 0)
    odds = _BENEFIT_OF_DOUBT + by_depth + palette.odds(rgb, ~inside)
    # The rim's pixels are part background, so they follow their neighbours.
    trust = cv2.erode(inside.view(np.uint8), np.ones((3, 3), np.uint8)) + 0.02 * inside
    blur = max(np.sqrt(inside.sum()) / 50, 1.0)
    return inside & (cv2.GaussianBlur((odds * trust).astype(np.float32), (0, 0), blur) >= 0)


def _whole_area(posed: Posed, camera: Camera, box: Array) -> float | None:
    """The pixels that a fruit would cover if the image had no edges, for one that crosses them."""
    if (box[:2] >= 0).all() and (box[2:] <= (camera.width, camera.height)).all():
        return None
    scale = min(256 / (box[2:] - box[:2]).max(), 1)
    cx, cy = scale * ((camera.cx, camera.cy) - box[:2]) + 1
    around = Camera(260, 260, scale * camera.fx, scale * camera.fy, cx, cy)
    return np.count_nonzero(depth_of(posed.mesh, posed.fruit.T_camera_fruit, around)[0]) / scale**2


@lru_cache(2)
def _map(pinhole: Camera, camera: Camera) -> tuple[Array, Array]:
    grid = np.dstack(np.meshgrid(np.arange(pinhole.width), np.arange(pinhole.height)))
    x, y = cv2.split(pixels_of(camera, pinhole.rays(grid)))
    return x, y
