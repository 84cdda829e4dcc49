"""The single-shot detector (Straw6D III-A).

Each anchor of each cell predicts the paper's 22 numbers (centre, corners, size, confidence), a score for each
category, ripeness and a 2D box. Keypoints and size are only computed for the anchors that are asked for.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool2d

from fruit_core.categories import CATEGORIES, Category
from seed_perception.presets import Preset
from seed_perception.training.backbones import Darknet19, MobileNet, standardised

_AFTER_CLASSES = (1, 1, 2, 2)
_POSE = (2, 16, 3, 1)
_RARE = -4.6


class Grid(NamedTuple):
    """One row for each anchor of each cell: (batch, rows, ...). Positions are input pixels from the image's corner."""

    class_logits: Tensor
    confidence_logits: Tensor
    ripeness_logits: Tensor
    boxes: Tensor
    cell_centres: Tensor
    features: list[Tensor]


class Boxes3D(NamedTuple):
    keypoints: Tensor
    """(n, 9, 2) input pixels."""
    size_ratio: Tensor
    """(n, 3) times the category's mean size."""


class Network(nn.Module):
    anchors: Tensor
    mean_sizes: Tensor

    def __init__(self, preset: Preset, categories: Sequence[Category] = CATEGORIES, pretrained: bool = False) -> None:
        super().__init__()
        self.preset, self._dense = preset, (len(categories), *_AFTER_CLASSES)
        self.backbone = Darknet19() if preset.backbone == "darknet19" else MobileNet(preset.backbone, pretrained)
        count = len(preset.anchors)
        self.dense_head = nn.Conv2d(self.backbone.dense_width, count * sum(self._dense), 1)
        widths = (self.backbone.pose_width, *preset.pose_layers)
        hidden = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.SiLU())]
        self.pose_head = nn.Sequential(*hidden, nn.Linear(widths[-1], count * sum(_POSE)))
        self.register_buffer("anchors", torch.tensor(preset.anchors, dtype=torch.float32))
        self.register_buffer("mean_sizes", torch.tensor([category.mean_size for category in categories]))
        assert self.dense_head.bias is not None
        self.dense_head.bias.data.view(count, -1)[:, : len(categories) + 1] = _RARE
        self.dense_head.weight.data *= 0.1

    def forward(self, images: Tensor) -> Grid:
        """`images` is RGB (batch, height, width, 3) from 0 to 255, with sides that are multiples of 32."""
        dense, features = self.backbone(standardised(images))
        count = len(self.anchors)
        with torch.autocast(images.device.type, enabled=False):
            rows = (
                self.dense_head(dense.float()).permute(0, 2, 3, 1).reshape(images.shape[0], -1, count, sum(self._dense))
            )
        classes, confidence, ripeness, shift, sides = rows.split(self._dense, dim=-1)
        y, x = torch.meshgrid(*(torch.arange(side, device=images.device) for side in dense.shape[2:]), indexing="ij")
        cells = ((torch.stack([x, y], dim=-1).reshape(-1, 1, 2) + 0.5) * self.preset.stride).expand(-1, count, -1)
        sides = self.anchors[:, None] * _bounded_exp(sides, 4)
        centres = cells + shift * sides / 2
        boxes = torch.cat([centres - sides / 2, centres + sides / 2], dim=-1)
        flat = (classes, confidence[..., 0], ripeness[..., 0], boxes)
        classes, confidence, ripeness, boxes = (values.flatten(1, 2) for values in flat)
        return Grid(classes, confidence, ripeness, boxes, cells.flatten(0, 1), features)

    def boxes_3d(self, grid: Grid, image: Tensor, row: Tensor) -> Boxes3D:
        """The pose head's answer for the given rows of the given images."""
        count, stride, cells = len(self.anchors), self.preset.stride, grid.cell_centres[row]
        gathered = []
        for level, features in enumerate(grid.features):
            x, y = (cells / (stride << level)).long().unbind(-1)
            gathered.append(features.permute(0, 2, 3, 1)[image, y, x])
        anchor = row % count
        raw = self.pose_head(torch.cat(gathered, dim=-1).float()).unflatten(-1, (count, -1))
        raw = raw.gather(1, anchor[:, None, None].expand(-1, 1, sum(_POSE)))[:, 0]
        centre, corners, size, log_radius = raw.split(_POSE, dim=-1)
        centre, corners = centre[:, None], corners.unflatten(-1, (8, 2))
        if self.preset.cell_offsets:
            # Equations 1 and 2.
            keypoints = cells[:, None] + (torch.cat([centre.sigmoid(), corners], dim=1) - 0.5) * stride
        else:
            # Spread is predicted apart from direction, so that doubt about rotation doesn't shrink the box.
            box = grid.boxes[image, row].detach()
            scale = (box[:, 2:] - box[:, :2]).prod(-1, keepdim=True).sqrt() * 0.7
            radius = (scale * _bounded_exp(log_radius, 3))[:, None]
            centre = ((box[:, :2] + box[:, 2:]) / 2)[:, None] + centre * radius
            corners = corners - corners.mean(1, keepdim=True)
            keypoints = torch.cat([centre, centre + radius * corners / spread(corners)[:, None, None]], dim=1)
        return Boxes3D(keypoints, _bounded_exp(size, 3))

    def widened(self, categories: Sequence[Category]) -> "Network":
        """A copy with scores for further categories, which always come last."""
        wider, known, rest = Network(self.preset, categories), len(self.mean_sizes), sum(_AFTER_CLASSES)
        for (name, new), old in zip(wider.state_dict().items(), self.state_dict().values(), strict=True):
            if name.startswith("dense_head"):
                new, old = (rows.unflatten(0, (len(self.anchors), -1)) for rows in (new, old))
                new[:, :known], new[:, -rest:] = old[:, :known], old[:, -rest:]
            elif name != "mean_sizes":
                new.copy_(old)
        return wider


def _bounded_exp(x: Tensor, limit: float) -> Tensor:
    """Unlike a plain clamp it keeps its gradient, so an output that overshot early in training comes back."""
    return (x + (x.clamp(-limit, limit) - x).detach()).exp()


def spread(corners: Tensor) -> Tensor:
    """The root mean square distance of points (..., 8, 2) from their mean."""
    return ((corners - corners.mean(-2, keepdim=True)).square().sum(-1).mean(-1) + 1e-6).sqrt()


class Deployed(nn.Module):
    """What is exported: one image in, and the candidates that score `min_score` or more out."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor, min_score: Tensor) -> tuple[Tensor, ...]:
        network, stride = self.network, self.network.preset.stride
        grid = network(image)
        logits = grid.class_logits[0].amax(-1)
        keep = logits.sigmoid() >= min_score
        if network.preset.cells_per_fruit > 1:
            # Several cells answer for one fruit, so only local peaks go on.
            plane = logits.reshape(1, 1, image.shape[1] // stride, -1)
            keep = keep & (plane >= max_pool2d(plane, 3, 1, 1)).flatten()
        # The top left anchor always goes on: ONNX Runtime mishandles empty tensors. The caller drops it by score.
        row = (keep | (torch.arange(keep.shape[0]) == 0)).nonzero()[:, 0]
        category = grid.class_logits[0][row].argmax(-1)
        keypoints, size_ratio = network.boxes_3d(grid, torch.zeros_like(row), row)
        score, confidence, ripeness = (
            values[row].sigmoid() for values in (logits, grid.confidence_logits[0], grid.ripeness_logits[0])
        )
        return (
            score,
            category,
            confidence,
            ripeness,
            grid.boxes[0][row],
            keypoints,
            size_ratio * network.mean_sizes[category],
        )
