"""What light, lenses and phone cameras do to a picture, at random."""

import cv2
import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from fruit_core.arrays import Array

_GREY = np.tile([0.299, 0.587, 0.114], (3, 1))


def vary(rng: Generator, image: Array) -> Array:
    height, width = image.shape[:2]
    # Hue moves only a little, because colour is the evidence for ripeness.
    saturation = rng.lognormal(0.05, 0.22)
    hue = Rotation.from_rotvec(np.full(3, rng.normal(0, 0.045))).as_matrix()
    image = cv2.transform(image, (saturation * np.eye(3) + (1 - saturation) * _GREY) @ hue)
    if rng.random() < 0.5:
        cells = rng.integers(3, 14)
        shade = cv2.resize(rng.normal(128, 28, (cells, cells)).clip(40, 255).astype(np.uint8), (width, height))
        image = cv2.multiply(image, cv2.cvtColor(shade, cv2.COLOR_GRAY2RGB), scale=1 / 128)
    levels = np.linspace(0, 1, 256)[:, None] * rng.lognormal(0.03, 0.22) * rng.lognormal(0, 0.05, 3)
    levels = levels.clip(0, 1) ** rng.lognormal(0, 0.2)
    levels += rng.uniform(-0.2, 0.6) * (levels**2 * (3 - 2 * levels) - levels)
    haze = rng.exponential(0.03)
    image = cv2.LUT(image, ((haze + (1 - haze) * levels).clip(0, 1) * 255).astype(np.uint8)[:, None])
    if (lens := rng.random()) < 0.6:
        blurred = cv2.GaussianBlur(image, (5, 5), rng.uniform(0.4, 1.3))
        image = blurred if lens < 0.4 else cv2.addWeighted(image, 1.7, blurred, -0.7, 0)
    if rng.random() < 0.35:
        grain = rng.uniform(0.02, 0.1)
        noise = np.frombuffer(rng.bytes(image.size), np.uint8).reshape(image.shape)
        image = cv2.addWeighted(image, 1, noise, grain, -128 * grain)
    if rng.random() < 0.3:
        packed = cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 95))))[1]
        image = np.asarray(cv2.imdecode(packed, cv2.IMREAD_COLOR))
    return image
