"""The one form that every term takes: demands that points of the surface move so far in some direction."""

from typing import NamedTuple

import torch
from torch import Tensor

from pear_capture.annotation.renderer import Samples

BIASES = 4
EDGE_BIAS, MASK_BIAS, DEPTH_BIAS, SCALE_BIAS = range(BIASES)
"""Errors that all views share: metres by which the image's edges, the masks' edges and depth lie further out, and the
share by which the fruit looks larger than its scan. Unless they are solved for, they pass for distance."""
_TAIL = 3.0
"""Residuals follow Student's t with this many degrees of freedom."""


class Rows(NamedTuple):
    """Each row asks that `direction` · (the motion of its point) equal `residual`."""

    at: Samples
    direction: Tensor
    residual: Tensor
    weight: Tensor
    bias: tuple[int, Tensor] | None = None
    """Which bias also explains the residual, and how much of it shows in each row."""


class Term(NamedTuple):
    rows: list[Rows]
    cost: Tensor
    """For each image, as a negative log likelihood."""
    residual: Tensor
    """For each image, the figure that reports show."""


def normal_equations(rows: Rows, T_view_model: Tensor, modes: Tensor | None = None) -> Tensor:
    """[J r]ᵀ W [J r] for each image. J's columns are shift, turn about the model's origin, biases and shape modes.

    Shift and turn are in the view's frame. `modes` (vertices, 3, k) are displacements in the model's.
    """
    image, count = rows.at.image, len(T_view_model)
    biases = rows.residual.new_zeros(len(image), BIASES)
    arms = rows.at.point - T_view_model[image, :3, 3]
    biases[:, SCALE_BIAS] = torch.linalg.vecdot(arms, rows.direction)
    if rows.bias:
        biases[:, rows.bias[0]] = rows.bias[1]
    columns = [rows.direction, torch.linalg.cross(arms, rows.direction), biases]
    if modes is not None:
        columns.append((rows.direction[:, None] @ T_view_model[image, :3, :3] @ modes[rows.at.vertex])[:, 0])
    table = torch.cat([*columns, rows.residual[:, None]], 1) * rows.weight.sqrt()[:, None]
    counts = torch.bincount(image, minlength=count)
    padded = table.new_zeros(count, int(counts.max()), table.shape[1])
    padded[image, torch.arange(len(image), device=image.device) - (counts.cumsum(0) - counts)[image]] = table
    return (padded.mT @ padded).double()


def totals(image: Tensor, values: Tensor, count: int) -> Tensor:
    return values.new_zeros(count).index_add_(0, image, values)


def means(image: Tensor, values: Tensor, trust: Tensor, count: int) -> Tensor:
    return totals(image, values * trust, count) / totals(image, trust, count).clamp(min=1e-6)


def robust(image: Tensor, squares: Tensor, trust: Tensor, floor: Tensor, independent: float) -> tuple[Tensor, Tensor]:
    """Weights for squared residuals, and each image's cost. `floor` (n,) is the least standard deviation.

    Each image's scale is estimated from its own residuals, so a term that fits badly counts for little. Neighbouring
    residuals err together, so an image counts as `independent` of them at most.
    """
    count, least = len(floor), floor.square()
    variance = means(image, squares.sqrt(), trust, count).square()
    for _ in range(3):
        weight = (_TAIL + 1) / (_TAIL * (variance + least)[image] + squares)
        variance = means(image, weight * squares, trust, count) * (variance + least)
    total = totals(image, trust, count)
    share = (independent / total.clamp(min=independent))[image] * trust
    return weight * share, totals(image, share * torch.log1p(squares / least[image]), count) / 2
