"""SEED's six losses (IV-C), made blind to a round fruit's spin, and those of our further outputs."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, normalize

from fruit_core.arrays import Array
from fruit_core.categories import Category
from fruit_core.lattice import shaped
from seed_perception.training.crop_network import CropNetwork, Reading
from seed_perception.training.patches import AXIS_ONLY, POSED, Patches
from seed_perception.training.session import half_precision

_WEIGHTS = {
    "rotation": 1.0, "translation": 15.0, "deformation": 0.6, "regulariser": 0.01, "vertices": 4.0, "projection": 4.0,
    "extent": 8.0, "offset": 8.0, "doubt": 0.1, "class": 0.7, "ripeness": 0.5, "mask": 2.0,
}  # fmt: skip
_POINTS = 48
_EITHER_END = 0.5


class CropLosses:
    def __init__(self, categories: Sequence[Category], device: torch.device) -> None:
        points = np.array([_spread_out(category.base.vertices) for category in categories])
        self._points = torch.tensor(points, dtype=torch.float32, device=device)
        self._mean_sizes = torch.tensor([category.mean_size for category in categories], device=device)
        self._axisymmetric = torch.tensor([category.axisymmetric for category in categories], device=device)

    def __call__(self, network: CropNetwork, truth: Patches, body: Tensor) -> dict[str, Tensor]:
        with half_precision(body.device):
            seen = network(truth.pixels, truth.placement)
        mask_error = binary_cross_entropy_with_logits(seen.mask_logits, body, reduction="none").mean((1, 2))
        ripeness = truth.ripeness.nan_to_num()
        losses = {
            "class": cross_entropy(seen.class_logits, truth.category + 1, label_smoothing=0.02),
            "ripeness": _mean(
                binary_cross_entropy_with_logits(seen.ripeness_logit, ripeness, reduction="none"),
                truth.ripeness.isfinite(),
            ),
            "mask": _mean(mask_error, truth.masked),
            **self.pose_losses(network.read(seen.features, truth.category.clamp(min=0)), truth),
        }
        return {name: _WEIGHTS[name] * loss for name, loss in losses.items()}

    def pose_losses(self, found: Reading, truth: Patches) -> dict[str, Tensor]:
        category, posed = truth.category.clamp(min=0), truth.known == POSED
        axis, true_axis = found.rotation[..., 2], truth.rotation[..., 2]
        spinless = self._axisymmetric[category] | ~posed
        tilt = 2 * _safe_asin((axis - true_axis).norm(dim=1) / 2)
        geodesic = 2 * _safe_asin((found.rotation - truth.rotation).flatten(1).norm(dim=1) / 8**0.5)
        turn = torch.where(spinless, tilt, geodesic)
        # Where the ends look alike, choosing one beats an axis that lies across the fruit.
        either_end = torch.minimum(tilt, torch.pi - tilt)
        offset_error, extent_error = (
            (found.offset - truth.offset).norm(dim=1),
            (found.log_extent - truth.log_extent).abs(),
        )
        errors = torch.cat([turn[:, None], offset_error[:, None], extent_error], dim=1).detach()
        # Fruit that can be read well counts for more, or the barely visible would set the precision.
        clear = posed[:, None] * (-found.log_doubt.detach() / 2).exp().clamp(0.5, 12)

        mean_size = self._mean_sizes[category]
        proportions, span = normalize(mean_size, dim=1), truth.placement[:, 2:].norm(dim=1, keepdim=True)
        rotation = torch.where(spinless[:, None, None], _tilted(truth.rotation, axis), found.rotation)
        points, true_points = (
            shaped(self._points[category], one.lattice, proportions * one.log_extent.exp(), torch) @ turned.mT
            + torch.cat([one.offset, torch.zeros_like(span)], dim=1)[:, None]
            for one, turned in ((found, rotation), (truth, truth.rotation))
        )
        pixels, true_pixels = (
            one[..., :2] / (1 + one[..., 2:] * span[:, None]).clamp(min=0.3) for one in (points, true_points)
        )
        position, true_position = (
            torch.cat([one.offset, 1 / span], dim=1)
            * (mean_size.norm(dim=1) * (one.log_scale - one.log_extent.detach().mean(1)).exp())[:, None]
            for one in (found, truth)
        )
        axis_weight = clear[:, 0] + (truth.known == AXIS_ONLY)
        return {
            "rotation": _mean(turn + _EITHER_END * either_end, axis_weight),
            "translation": _mean((position - true_position).square().sum(1), posed),
            "deformation": _mean((found.lattice - truth.lattice).square().sum(1), posed),
            "regulariser": _mean(found.lattice.square().sum(1), posed),
            # At the true distance and in spans: in metres, the doubt about size would drown the shape.
            "vertices": _mean((points - true_points).norm(dim=2).mean(1), posed),
            "projection": _mean((pixels - true_pixels).norm(dim=2).mean(1), posed),
            "extent": _mean(extent_error, clear[:, 2:]),
            "offset": _mean(offset_error, clear[:, 1]),
            "doubt": _mean(
                (errors * (-found.log_doubt.clamp(min=-6)).exp() + found.log_doubt.clamp(min=-6)).mean(1), posed
            ),
        }


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1)


def _safe_asin(x: Tensor) -> Tensor:
    """Its slope stays finite at a half turn."""
    return (0.995 * x.clamp(max=1)).asin() / 0.995


def _tilted(rotation: Tensor, axis: Tensor) -> Tensor:
    """`rotation` after the least turn that brings its z to `axis`, made of two reflections."""
    for normal in (rotation[..., 2], normalize(rotation[..., 2] + axis, dim=1, eps=0.05)):
        rotation = rotation - 2 * normal[:, :, None] * (normal[:, None] @ rotation)
    return rotation


def _spread_out(vertices: Array) -> Array:
    """Those that bound the box, then each the farthest from all before."""
    chosen = [*vertices.argmin(0), *vertices.argmax(0)]
    while len(chosen) < _POINTS:
        chosen.append(np.linalg.norm(vertices[:, None] - vertices[chosen], axis=-1).min(1).argmax())
    return vertices[chosen]
