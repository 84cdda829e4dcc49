"""The crop network (SEED IV-B): rotation, translation and deformation heads, with category, ripeness and a mask."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, normalize, pixel_shuffle

from fruit_core.categories import Category
from fruit_core.lattice import LATTICE_SIZE
from seed_perception.estimates import MASK_SIDE
from seed_perception.presets import CropPreset
from seed_perception.training.backbones import conv, standardised
from seed_perception.training.crop_backbones import CropMobileNet, Dinov2

_PLACEMENT_WIDTH, _MASK_WIDTH = 32, 32
_HEADS = {"rotation": 6 + 1, "translation": 2 + 1 + 3 + 4, "deformation": LATTICE_SIZE}
"""Outputs for each category. Rotation and translation end with their doubts."""


class Seen(NamedTuple):
    class_logits: Tensor
    """No fruit first, then each category."""
    ripeness_logit: Tensor
    mask_logits: Tensor
    features: Tensor


class Reading(NamedTuple):
    """As `looks.Reading`."""

    rotation: Tensor
    offset: Tensor
    log_extent: Tensor
    log_scale: Tensor
    lattice: Tensor
    log_doubt: Tensor


class CropNetwork(nn.Module):
    def __init__(self, preset: CropPreset, categories: Sequence[Category], pretrained: bool = False) -> None:
        super().__init__()
        self.preset, self.category_count = preset, len(categories)
        self.backbone = (
            Dinov2(preset.backbone, preset.side)
            if "dinov2" in preset.backbone
            else CropMobileNet(preset.backbone, preset.side, pretrained)
        )
        width = self.backbone.width
        if preset.placement:
            self.placement = nn.Sequential(*_layer(4, _PLACEMENT_WIDTH), *_layer(_PLACEMENT_WIDTH, _PLACEMENT_WIDTH))
        fused = width + _PLACEMENT_WIDTH * preset.placement
        self.heads = nn.ModuleDict({name: _head(fused, count * len(categories)) for name, count in _HEADS.items()})
        self.kind = _head(width, 2 + len(categories))
        self.lateral = nn.ModuleList(conv(inputs, _MASK_WIDTH) for inputs in self.backbone.map_widths)
        self._subpixels = MASK_SIDE * self.backbone.stride // preset.side
        self.mask = nn.Sequential(conv(_MASK_WIDTH, _MASK_WIDTH, 3), nn.Conv2d(_MASK_WIDTH, self._subpixels**2, 1))

    def forward(self, crops: Tensor, placement: Tensor) -> Seen:
        """`crops` is RGB (n, side, side, 3) from 0 to 255."""
        features, maps = self.backbone(standardised(crops))
        merged = self.lateral[-1](maps[-1])
        for lateral, finer in zip(self.lateral[-2::-1], maps[-2::-1], strict=True):
            merged = lateral(finer) + interpolate(merged, scale_factor=2.0)
        mask = pixel_shuffle(self.mask(merged), self._subpixels)[:, 0].float()
        with torch.autocast(crops.device.type, enabled=False):
            features = features.float()
            kind = self.kind(features)
            if self.preset.placement:
                features = torch.cat([features, self.placement(placement)], dim=1)
        return Seen(kind[:, 1:], kind[:, 0], mask, features)

    def read(self, features: Tensor, category: Tensor) -> Reading:
        """The three heads' answers, taking each crop to show the given category."""
        rotation, translation, lattice = (
            self.heads[name](features)
            .unflatten(1, (-1, count))
            .gather(1, category[:, None, None].expand(-1, 1, count))[:, 0]
            for name, count in _HEADS.items()
        )
        z = normalize(rotation[:, :3], dim=1)
        y = normalize(torch.linalg.cross(z, rotation[:, 3:6]), dim=1)
        # These factors bring each output's spread near one.
        return Reading(
            rotation=torch.stack([torch.linalg.cross(y, z), y, z], dim=-1),
            offset=0.1 * translation[:, :2],
            log_extent=0.2 * translation[:, 3:6],
            log_scale=0.2 * translation[:, 2],
            lattice=0.2 * lattice,
            log_doubt=torch.cat([rotation[:, 6:] - 1, translation[:, 6:] - 2.5], dim=1),
        )

    def widened(self, categories: Sequence[Category]) -> "CropNetwork":
        """A copy with outputs for further categories, which always come last."""
        wider = CropNetwork(self.preset, categories)
        for new, old in zip(wider.state_dict().values(), self.state_dict().values(), strict=True):
            new.view(-1)[: old.numel()] = old.flatten()
        return wider


def _layer(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.ReLU()]


def _head(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(*_layer(inputs, 256), *_layer(256, 128), nn.Linear(128, outputs))


class DeployedCrops(nn.Module):
    """What is exported: it answers for the category that its own logits and the detector's votes favour."""

    def __init__(self, network: CropNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, crops: Tensor, placement: Tensor, votes: Tensor) -> tuple[Tensor, ...]:
        seen = self.network(crops, placement)
        category = (seen.class_logits[:, 1:] + votes).argmax(1)
        reading = self.network.read(seen.features, category)
        return seen.class_logits, category, seen.ripeness_logit.sigmoid(), seen.mask_logits.sigmoid(), *reading
