"""Feature extractors for crops. Each gives one vector for the heads, and maps from fine to coarse for the mask."""

import torch
from torch import Tensor, nn

from seed_perception.training.backbones import MobileNetTrunk, conv, published

_RANK = 16


class CropMobileNet(MobileNetTrunk):
    """Its maps are flattened rather than pooled, since pose lies in where things are."""

    width, map_widths, stride = 448, (64, 96, 128), 8

    def __init__(self, name: str, side: int, pretrained: bool) -> None:
        super().__init__(name, pretrained)
        self.narrow = conv(96, 32)
        flat = 32 * (side // 16) ** 2 + 128 * (side // 32) ** 2
        self.summary = nn.Sequential(nn.Linear(flat, self.width, bias=False), nn.BatchNorm1d(self.width), nn.ReLU())

    def forward(self, x: Tensor) -> tuple[Tensor, list[Tensor]]:
        maps = self.maps(x)
        return self.summary(torch.cat([self.narrow(maps[1]).flatten(1), maps[2].flatten(1)], dim=1)), maps


class Dinov2(nn.Module):
    """Frozen DINOv2 with LoRA on every attention and MLP projection: the CLS token beside the mean patch token."""

    width, map_widths, stride = 2 * 384, (384,), 14

    def __init__(self, name: str, side: int) -> None:
        super().__init__()
        self.hub = published(name, True, img_size=side).requires_grad_(False)
        for layer in list(self.hub.blocks.modules()):
            for child_name, child in layer.named_children():
                if isinstance(child, nn.Linear):
                    setattr(layer, child_name, _LowRank(child))

    def forward(self, x: Tensor) -> tuple[Tensor, list[Tensor]]:
        tokens = self.hub.forward_features(x)
        patches = tokens[:, 1:].transpose(1, 2).unflatten(2, (x.shape[2] // self.stride, -1))
        return torch.cat([tokens[:, 0], patches.mean((2, 3))], dim=1), [patches]


class _LowRank(nn.Module):
    def __init__(self, frozen: nn.Linear) -> None:
        super().__init__()
        self.frozen = frozen
        self.lora_down = nn.Linear(frozen.in_features, _RANK, bias=False)
        self.lora_up = nn.Linear(_RANK, frozen.out_features, bias=False)
        nn.init.zeros_(self.lora_up.weight)

    def forward(self, x: Tensor) -> Tensor:
        if self.training:
            return self.frozen(x) + self.lora_up(self.lora_down(x))
        # Export folds this sum, so that LoRA costs nothing to run.
        return nn.functional.linear(
            x, self.frozen.weight + self.lora_up.weight @ self.lora_down.weight, self.frozen.bias
        )
