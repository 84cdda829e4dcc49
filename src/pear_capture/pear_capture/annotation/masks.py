"""Masks for crops: a rough one from the crop network or a rendering, settled by colour and depth."""

import cv2
import numpy as np
from scipy.ndimage import binary_erosion, binary_fill_holes, gaussian_filter
from scipy.special import expit

from fruit_core.arrays import Array
from fruit_core.camera import Camera
from pear_capture.annotation.crops import Crops
from pear_capture.annotation.frames import signed_distance
from seed_perception import Detection
from seed_perception.crops import Views

_BINS = 24
_SUREST = 4.0
_SHIFT_DOUBT = 0.006


class Palette:
    """The colours of a fruit, as a histogram."""

    def __init__(self, colours: Array) -> None:
        counts = np.bincount(_bins(colours).ravel(), minlength=_BINS**3).astype(np.float32).reshape(_BINS, _BINS, _BINS)
        self._density = gaussian_filter(counts, 0.8).ravel() / max(counts.sum(), 1) + 0.02 / _BINS**3

    @classmethod
    def inside(cls, rgb: Array, masks: Array) -> "Palette":
        cores = [cv2.erode(mask, np.ones((3, 3), np.uint8)) > 200 for mask in masks]
        return cls(rgb[np.array(cores)])

    def odds(self, rgb: Array, elsewhere: Array) -> Array:
        """The log odds that each pixel is of the fruit, and not of what the image shows `elsewhere`."""
        bins = _bins(rgb)
        return np.log(self._density[bins] / Palette(rgb[elsewhere])._density[bins]).clip(-_SUREST, _SUREST)


def detected_mask(fruit: Detection, camera: Camera, rays: Array) -> Array:
    """The crop network's mask along rays (h, w, 3). For a model that gives none, the ellipse in its box."""
    views = Views.aimed(camera, fruit.box_xyxy[None])
    places = views.points(rays.reshape(1, -1, 3)).reshape(*rays.shape[:2], 2)
    if not fruit.mask.size:
        halves = views.placement[0, 2:] / views.span[0] / 2
        return np.uint8(255) * (np.square(places / halves).sum(-1) < 0.8)
    x, y = cv2.split(((places + 0.5) * len(fruit.mask) - 0.5).astype(np.float32))
    return (255 * cv2.remap(fruit.mask.astype(np.float32), x, y, cv2.INTER_LINEAR)).astype(np.uint8)


def settled(crops: Crops, row: int, rough: Array, palette: Palette, slack: float, reach: float) -> Array:
    """A soft mask whose edge is within about `slack` pixels of the rough one's. `reach` is the fruit's radius."""
    beyond = signed_distance(rough)
    if beyond.min() > 0:
        return rough
    odds = _odds(crops, row, palette, beyond > slack, reach)
    prior = np.sign(beyond) * np.minimum(_SUREST * np.abs(beyond / slack) ** 1.5, 3 * _SUREST)
    soft = expit(cv2.GaussianBlur((odds - prior).astype(np.float32), (0, 0), 0.7))
    # Highlights, stickers and a calyx leave holes, whose edges are no outline.
    filled = binary_erosion(binary_fill_holes(soft > 0.5), iterations=2)
    return (255 * np.maximum(soft, filled)).astype(np.uint8)


def best_shift(crops: Crops, row: int, outline: Array, palette: Palette, reach: float) -> Array:
    """The pixels (x, y) by which a rendered mask should move, to cover what looks most like the fruit."""
    side, drawn = crops.side, (outline / 255).astype(np.float32)
    pixel = 2 * crops.half_span[row] * crops.distance[row] / side
    most = min(int(2.5 * _SHIFT_DOUBT / pixel), side // 3)
    odds = _odds(crops, row, palette, signed_distance(outline) > most / 2, reach).clip(-2, 2)
    odds += (crops.mask[row] / 64 - 2) * crops.mask[row].any()
    gains = cv2.matchTemplate(np.pad(odds, most).astype(np.float32), drawn, cv2.TM_CCORR)
    steps = np.square(np.arange(-most, most + 1) * pixel / _SHIFT_DOUBT)
    gains -= (0.3 * np.sqrt(drawn.sum()) * (steps + steps[:, None])).astype(np.float32)
    return np.array(np.unravel_index(gains.argmax(), gains.shape))[::-1] - most


def shifted(mask: Array, pixels: Array) -> Array:
    return cv2.warpAffine(mask, np.c_[np.eye(2), pixels], mask.shape[::-1])


def _odds(crops: Crops, row: int, palette: Palette, elsewhere: Array, reach: float) -> Array:
    depth = crops.depth[row]
    astray = (depth > 0) & (abs(depth - crops.distance[row]) > reach + 0.012)
    # Depth is smeared across edges, so it is believed only well inside what it rules out.
    astray = cv2.erode(astray.view(np.uint8), np.ones((5, 5), np.uint8))
    return np.where(depth < 0, 0, palette.odds(crops.rgb[row], elsewhere) - _SUREST * astray)


def _bins(rgb: Array) -> Array:
    """Square roots give dark colours finer bins."""
    red, green, blue = np.moveaxis((np.sqrt(rgb / np.float32(256)) * _BINS).astype(np.int32), -1, 0)
    return (red * _BINS + green) * _BINS + blue
