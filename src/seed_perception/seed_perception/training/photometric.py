"""What light, lenses and phone cameras do to a picture, at random."""

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import interpolate

from fruit_core.arrays import Array

_LUMA = (0.299, 0.587, 0.114)


def degrade(rng: Generator, image: Array) -> Array:
    """Blur or sharpening, grain and compression."""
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


@torch.no_grad()
def recolour(images: Tensor) -> Tensor:
    """Images (n, height, width, 3) from 0 to 255, each under another light and tone curve."""
    count, device = len(images), images.device

    def normal(mean: float, spread: float, channels: int = 1) -> Tensor:
        return mean + spread * torch.randn(count, channels, 1, 1, device=device)

    planes = images.permute(0, 3, 1, 2).to(torch.float32, memory_format=torch.contiguous_format)
    red, green, blue = planes.split(1, dim=1)
    grey = (_LUMA[0] * red).add_(green, alpha=_LUMA[1]).add_(blue, alpha=_LUMA[2])
    # Hue moves only a little, because colour is the evidence for ripeness.
    swing = torch.cat([blue - green, red - blue, green - red], dim=1)
    levels = grey.lerp(planes, normal(0.03, 0.22).exp()).addcmul_(swing, normal(0, 0.05))
    cells = int(torch.randint(2, 3 + images.shape[1] // 24, ()))
    shade = 1 + 0.2 * torch.randn(count, 1, cells, cells, device=device) * (normal(0, 1) > 0)
    levels *= interpolate(shade.clamp(min=0.3), images.shape[1:3], mode="bilinear")
    levels = levels.mul_(normal(0.03, 0.22).exp() * normal(0, 0.06, 3).exp() / 255).clamp_(1e-4, 1)
    levels = levels.log_().mul_(normal(0, 0.2).exp()).exp_()
    levels = levels.lerp_(levels.square() * (3 - 2 * levels), normal(0.2, 0.22))
    haze = normal(0, 0.17).square()
    return levels.mul_(255 * (1 - haze)).add_(255 * haze).permute(0, 2, 3, 1).contiguous()
