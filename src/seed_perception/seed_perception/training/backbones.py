"""Feature extractors. Each gives a map for the dense head and any further maps that the pose head reads."""

from itertools import accumulate, pairwise
from typing import Any, Self

import timm
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, max_pool2d, pixel_unshuffle

from fruit_core.errors import blame


def published(name: str, pretrained: bool, **options: Any) -> Any:
    with blame(f"the published weights timm/{name}", RuntimeError):
        return timm.create_model(name, pretrained=pretrained, **options)


def standardised(images: Tensor) -> Tensor:
    """RGB (n, height, width, 3) from 0 to 255, as backbones take it."""
    return (images.permute(0, 3, 1, 2).float() - 114) * (1 / 58)


def conv(inputs: int, outputs: int, kernel: int = 1, groups: int = 1, leak: float = 0) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, groups=groups, bias=False),
        nn.BatchNorm2d(outputs),
        nn.LeakyReLU(leak, inplace=True) if leak else nn.ReLU(inplace=True),
    )


class Darknet19(nn.Module):
    """Darknet-19 with YOLOv2's passthrough layer, at stride 32."""

    dense_width = pose_width = 1024

    def __init__(self) -> None:
        super().__init__()
        stages, width = [], 3
        for wide, depth in ((32, 1), (64, 1), (128, 3), (256, 3), (512, 5), (1024, 5)):
            widths = [width] + [wide // (1 + layer % 2) for layer in range(depth)]
            stages.append(nn.Sequential(*(conv(a, b, 3 if b == wide else 1, leak=0.1) for a, b in pairwise(widths))))
            width = wide
        self.stages = nn.ModuleList(stages)
        self.deep = nn.Sequential(conv(1024, 1024, 3, leak=0.1), conv(1024, 1024, 3, leak=0.1))
        self.passthrough = conv(512, 64, leak=0.1)
        self.fuse = conv(1280, 1024, 3, leak=0.1)

    def forward(self, x: Tensor) -> tuple[Tensor, list[Tensor]]:
        for stage in self.stages[:-1]:
            fine = stage(x)
            x = max_pool2d(fine, 2)
        x = self.fuse(torch.cat([pixel_unshuffle(self.passthrough(fine), 2), self.deep(self.stages[-1](x))], dim=1))
        return x, [x]


class MobileNetTrunk(nn.Module):
    """MobileNetV4's maps at strides 8, 16 and 32."""

    def __init__(self, name: str, pretrained: bool) -> None:
        super().__init__()
        model = published(name, pretrained)
        self.stem = nn.Sequential(model.conv_stem, model.bn1, model.blocks[0])
        self.pretrained = nn.ModuleList(model.blocks[1:4])
        self._spared = False

    def spare_cpu(self) -> None:
        """Freeze the stem and the depthwise kernels, whose gradients would take most of a step on a CPU."""
        self._spared = True
        self.stem.requires_grad_(False)
        for layer in self.pretrained.modules():
            if isinstance(layer, nn.Conv2d) and layer.groups > 1:
                layer.requires_grad_(False)
                if layer.stride != (1, 1):
                    layer.__class__ = _Float32Conv

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.stem.train(mode and not self._spared)
        return self

    def maps(self, x: Tensor) -> list[Tensor]:
        return list(accumulate(self.pretrained, lambda x, stage: stage(x), initial=self.stem(x)))[1:]


class MobileNet(MobileNetTrunk):
    """With a top-down neck, at stride 8."""

    dense_width, pose_width = 64, 64 + 96

    def __init__(self, name: str, pretrained: bool) -> None:
        super().__init__(name, pretrained)
        self.lateral = nn.ModuleList([conv(64, 64), conv(96, 96), conv(128, 96)])
        self.middle, self.narrow = conv(96, 96, 3), conv(96, 64)
        self.fine = conv(64, 64, 3)
        self.dense = nn.Sequential(conv(64, 64, 3, groups=64), conv(64, 64))

    def forward(self, x: Tensor) -> tuple[Tensor, list[Tensor]]:
        levels = [lateral(level) for lateral, level in zip(self.lateral, self.maps(x), strict=True)]
        middle = self.middle(levels[1] + interpolate(levels[2], scale_factor=2.0))
        fine = self.fine(levels[0] + interpolate(self.narrow(middle), scale_factor=2.0))
        return self.dense(fine), [fine, middle]


class _Float32Conv(nn.Conv2d):
    """oneDNN has no quick bfloat16 gradient for a strided depthwise convolution."""

    def forward(self, input: Tensor) -> Tensor:
        if not torch.is_autocast_enabled("cpu"):
            return super().forward(input)
        with torch.autocast("cpu", enabled=False):
            return super().forward(input.float()).to(input.dtype)
