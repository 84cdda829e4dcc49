"""Stem axes for photographed fruit, model-labelled by a teacher where it agrees with itself as the photo turns."""

import math

import torch
from torch.nn.functional import normalize

from seed_perception.training.crop_batches import rolls, viewed
from seed_perception.training.crop_network import CropNetwork
from seed_perception.training.patches import AXIS_ONLY, NO_FRUIT, UNPOSED, Patches
from seed_perception.training.session import half_precision

_LOOKS, _AGREEMENT, _AT_ONCE = 5, math.cos(math.radians(16)), 128


@torch.no_grad()
def label_axes(teacher: CropNetwork, patches: Patches) -> float:
    """Label `patches` in place, and return the share of photographed fruit that got an axis."""
    device = patches.known.device
    unposed = ((patches.known == UNPOSED) & (patches.category != NO_FRUIT)).nonzero()[:, 0]
    for rows in unposed.split(_AT_ONCE) if len(unposed) else ():
        some, ones = patches.rows(rows), torch.ones(len(rows), device=device)
        axes = []
        for look in range(_LOOKS):
            angle, mirrored = ones * 2 * math.pi * look / _LOOKS, ones * look % 2 > 0
            crops = viewed(some, teacher.preset.side, angle, mirrored, ones[:, None], 0 * some.offset)
            with half_precision(device):
                features = teacher(crops.pixels[..., :3], crops.placement).features
            axes.append((rolls(angle, mirrored).mT @ teacher.read(features, some.category).rotation)[..., 2])
        mean = torch.stack(axes).mean(0)
        patches.rotation[rows, :, 2] = normalize(mean, dim=1)
        patches.known[rows] = torch.where(mean.norm(dim=1) > _AGREEMENT, AXIS_ONLY, UNPOSED)
    return float((patches.known[unposed] == AXIS_ONLY).sum()) / max(len(unposed), 1)
