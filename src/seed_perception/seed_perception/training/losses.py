"""Which anchors answer for which fruit, and what they pay for being wrong (Straw6D III-B)."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from torchvision.ops import generalized_box_iou_loss

from seed_perception.training.network import Boxes3D, Grid, Network, spread

# The paper's equation 8.
_COORDINATES, _DIMENSIONS, _CONFIDENCE, _NO_OBJECT = 1.0, 5.0, 5.0, 0.1
# YOLO6D's confidence: its sharpness, and the distance in pixels at which it reaches zero.
_SHARPNESS, _CUTOFF = 2.0, 30.0
_BOX, _RIPENESS, _RADIUS, _KEEP_POSE = 2.5, 0.7, 5.0, 3.0
_TEACHER_SEES = 0.4
_OTHER_TURN_HANDICAP = 1.5


class Batch(NamedTuple):
    images: Tensor
    background_weight: Tensor
    """For each image: what a false detection away from any fruit costs."""
    ripe_only: Tensor
    """For each image: whether unripe fruit in it may be unlabelled. The rest has a row for each fruit."""
    image: Tensor
    boxes: Tensor
    categories: Tensor
    ripeness: Tensor
    doubtful: Tensor
    keypoints: Tensor
    """(n, 12, 9, 2), NaN for a fruit with only a 2D label."""
    size_ratio: Tensor


def detector_losses(network: Network, grid: Grid, batch: Batch, teacher: Network | None = None) -> dict[str, Tensor]:
    """Weighted terms. With a `teacher`, fruit with only a 2D label keeps the pose that the teacher gives it."""
    image, row, fruit, quality, counts = _assign(network, grid, batch)
    weight = quality / quality.sum().clamp(min=4)
    wanted = torch.zeros_like(grid.class_logits)
    wanted[image, row, batch.categories[fruit]] = quality
    # Quality focal loss: a score learns how well its box fits.
    focal = cross_entropy(grid.class_logits, wanted, reduction="none") * (grid.class_logits.sigmoid() - wanted).square()
    ripeness = batch.ripeness[fruit]
    ripeness_error = cross_entropy(grid.ripeness_logits[image, row], ripeness.nan_to_num(), reduction="none")
    losses = {
        "class": (focal.sum(-1) * counts).sum() / quality.sum().clamp(min=4) * 2,
        "box": _BOX * weight @ generalized_box_iou_loss(grid.boxes[image, row], batch.boxes[fruit]),
        "ripeness": _RIPENESS * weight @ (ripeness_error * ripeness.isfinite()),
    }

    predicted = network.boxes_3d(grid, image, row)
    posed = batch.keypoints[fruit, 0, 0, 0].isfinite()
    confidence = grid.confidence_logits.sigmoid()
    pose = pose_loss(
        network,
        Boxes3D(predicted.keypoints[posed], predicted.size_ratio[posed]),
        confidence[image, row][posed],
        batch.keypoints[fruit[posed]],
        batch.size_ratio[fruit[posed]],
    )
    no_object = (confidence.square() * counts * (wanted.sum(-1) == 0)).sum() / max(len(row), 1)
    share = quality[posed] / quality[posed].sum().clamp(min=1)
    losses["pose"] = network.preset.pose_weight * (share @ pose + _NO_OBJECT * no_object)

    if teacher:
        with torch.no_grad():
            old_grid = teacher(batch.images)
            old = teacher.boxes_3d(old_grid, image, row)
        drift = (predicted.keypoints - old.keypoints).square().sum((1, 2)) / spread(old.keypoints[:, 1:]).square()
        drift = drift + _DIMENSIONS * (predicted.size_ratio - old.size_ratio).square().sum(-1)
        drift = drift + (confidence - old_grid.confidence_logits.sigmoid())[image, row].square()
        # Where the teacher saw no fruit, it has no pose worth keeping.
        seen = old_grid.class_logits[image, row].amax(-1).sigmoid() > _TEACHER_SEES
        losses["keep_pose"] = _KEEP_POSE * weight @ (drift * (seen & ~posed))
    return losses


def pose_loss(network: Network, predicted: Boxes3D, confidence: Tensor, turns: Tensor, size_ratio: Tensor) -> Tensor:
    """Equations 4 to 6 for each of n anchors, at the best of its fruit's `turns` (n, 12, 9, 2) as in equation 9."""
    radius = spread(turns[:, :, 1:])
    in_cells = network.preset.cell_offsets
    unit = network.preset.stride if in_cells else radius[..., None]
    distances = (predicted.keypoints[:, None] - turns).norm(dim=-1)
    nearness = 1 - distances.detach() / (_CUTOFF if in_cells else unit)
    wanted = (_SHARPNESS * nearness.clamp(min=0)).expm1().mean(-1) / math.expm1(_SHARPNESS)
    loss = _COORDINATES * (distances / unit).square().sum(-1) + _CONFIDENCE * (confidence[:, None] - wanted).square()
    if not in_cells:
        loss = loss + _RADIUS * (spread(predicted.keypoints[:, 1:])[:, None] / radius).log().abs()
    # Near ties go to the facing turn. Otherwise similar fruit settle on different turns, and those between blur them.
    handicap = torch.full_like(loss, _OTHER_TURN_HANDICAP)
    handicap[:, 0] = 1
    best = loss.gather(1, (loss * handicap).argmin(1, keepdim=True))[:, 0]
    return best + _DIMENSIONS * (predicted.size_ratio - size_ratio).square().sum(-1)


@torch.no_grad()
def _assign(network: Network, grid: Grid, batch: Batch) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """The image, row, fruit and target score of each answering anchor, and how much each row's score counts."""
    preset, cells = network.preset, grid.cell_centres
    centres, half = (batch.boxes[:, :2] + batch.boxes[:, 2:]) / 2, (batch.boxes[:, 2:] - batch.boxes[:, :2]) / 2
    offset = (cells - centres[:, None]).abs() / half[:, None].clamp(min=preset.stride / 2)
    inside = offset.amax(-1) <= 1
    scores = grid.class_logits.sigmoid()
    near_fruit, on_doubtful = (
        torch.zeros_like(grid.ripeness_logits).index_add_(0, batch.image, mask.float()) > 0
        for mask in (offset.amax(-1) <= 1.3, inside & batch.doubtful[:, None])
    )
    # Where unripe fruit goes unlabelled, only what looks ripe can be called background.
    unknown = on_doubtful | (batch.ripe_only[:, None] & (grid.ripeness_logits < 0))
    counts = batch.background_weight[:, None].where(~near_fruit, 1) * ~unknown

    if preset.cell_offsets:
        middle = batch.keypoints[:, 0, 0]
        inside = (cells - middle.where(middle.isfinite(), centres)[:, None]).abs().amax(-1) <= preset.stride / 2
    iou = _iou(batch.boxes[:, None], grid.boxes[batch.image])
    # Task-aligned choice: the anchors that already fit and score best, leaning to the middle of the box.
    fit = (iou + 1e-3) ** 4 * scores[batch.image, :, batch.categories].sqrt() * (-offset.square().sum(-1)).exp()
    fit = fit * (inside & ~batch.doubtful[:, None])
    best, rows = fit.topk(preset.cells_per_fruit, dim=1)
    fruit, rank = (best > 0).nonzero().unbind(1)
    image, row = batch.image[fruit], rows[fruit, rank]
    overlap = iou[fruit, row]
    # An anchor that two fruit chose goes to the one it overlaps more.
    key = image * len(cells) + row
    won = overlap >= overlap.new_zeros(counts.numel()).scatter_reduce_(0, key, overlap, "amax")[key]
    quality = (best[fruit, rank] / best[fruit, 0]).sqrt() * iou.gather(1, rows).amax(1)[fruit].clamp(min=0.1)
    counts[image, row] = 1
    return image[won], row[won], fruit[won], quality[won], counts


def _iou(a: Tensor, b: Tensor) -> Tensor:
    """Of boxes that broadcast against each other, which torchvision's doesn't take."""
    overlap = (a[..., 2:].minimum(b[..., 2:]) - a[..., :2].maximum(b[..., :2])).clamp(min=0).prod(-1)
    return overlap / ((a[..., 2:] - a[..., :2]).prod(-1) + (b[..., 2:] - b[..., :2]).prod(-1) - overlap)
