"""Batches of crops, drawn from patches on the training device: turned to any angle, mirrored, shifted and relit."""

import math

import torch
from torch import Tensor
from torch.nn.functional import grid_sample, interpolate

from fruit_core.lattice import MIRRORED_CORNERS
from seed_perception.crops import OUTSIDE
from seed_perception.estimates import MASK_SIDE
from seed_perception.training.patches import BODY, NO_FRUIT, SPANS, Patches
from seed_perception.training.photometric import recolour

_SHARES = {"rendered": 0.7, "photographed": 0.16, "rendered_misses": 0.05, "photographed_misses": 0.09}
_ZOOM, _SHIFT, _SLOPPY = 0.06, 0.025, 0.2
"""Spreads of a box's error, and the share of boxes that are over twice as far off."""
_RENDER_MOVED, _PHOTO_MOVED, _FRAMED, _WHOLE = 0.2, 0.4, 0.06, 0.92


class CropBatches:
    def __init__(self, patches: Patches, side: int, size: int) -> None:
        self._patches, self._side, self._size = patches, side, size
        fruit, rendered = patches.category != NO_FRUIT, patches.rendered
        kinds = fruit & rendered, fruit & ~rendered, ~fruit & rendered, ~fruit & ~rendered
        # Photos of some categories are few, so they are drawn more often.
        counts = (patches.category + 1).bincount(kinds[1].float())
        rarity = torch.where(kinds[1], counts[patches.category + 1].clamp(min=1) ** -0.5, 1)
        weights = [kind * rarity * patches.visibility for kind in kinds]
        chances = [
            share * one / one.sum().clamp(min=1e-9) for share, one in zip(_SHARES.values(), weights, strict=True)
        ]
        self._cumulative = torch.stack(chances).sum(0).double().cumsum(0)
        self._backgrounds = (~fruit if (~fruit).any() else fruit).nonzero()[:, 0]

    def draw(self) -> tuple[Patches, Tensor]:
        """Crops with their labels, and their masks. It takes its chances from torch's generator."""
        count, device = self._size, self._cumulative.device
        draws = torch.rand(count, device=device, dtype=torch.float64) * self._cumulative[-1]
        patches = self._patches.rows(torch.searchsorted(self._cumulative, draws))
        sloppy = 1 + 1.5 * (torch.rand(count, 1, device=device) < _SLOPPY)
        zoom, shift = (sloppy * torch.randn(count, 3, device=device)).split([1, 2], dim=1)
        angle, mirrored = 2 * math.pi * torch.rand(count, device=device), torch.rand(count, device=device) < 0.5
        crops = viewed(patches, self._side, angle, mirrored, (_ZOOM * zoom).exp(), _SHIFT * shift)
        images, marks = crops.pixels[..., :3], crops.pixels[..., 3:]
        whole = crops.masked & (crops.visibility > _WHOLE)
        moved = whole & (torch.rand(count, device=device) < torch.where(crops.rendered, _RENDER_MOVED, _PHOTO_MOVED))
        images = images.lerp(self._elsewhere(), moved[:, None, None, None] * (1 - marks.clamp(max=1)))
        framed = torch.rand(count, device=device) < torch.where(moved, 0.5, _FRAMED)
        images = recolour(images).masked_fill_(_beyond_frame(marks[..., 0] > 0.5, framed)[..., None], OUTSIDE[0])
        body = interpolate((marks[:, None, ..., 0] > BODY - 0.75).float(), MASK_SIDE, mode="area")[:, 0]
        return crops._replace(pixels=images), body

    def _elsewhere(self) -> Tensor:
        """Other backgrounds: white, of one colour, or from a patch with no fruit."""
        count, device = self._size, self._cumulative.device
        rows = self._backgrounds[torch.randint(len(self._backgrounds), (count,), device=device)]
        choice, grey, tint = torch.rand(count, 1, 1, 5, device=device).split([1, 1, 3], dim=-1)
        plain = 255 * torch.where(choice < 0.35, 1.0, grey.lerp(tint, grey.flip(0).square()))
        return torch.where(choice < 0.6, plain, self._patches.pixels[rows, : self._side, : self._side, :3])


def viewed(patches: Patches, side: int, angle: Tensor, mirrored: Tensor, zoom: Tensor, shift: Tensor) -> Patches:
    """As seen by a view that is rolled, mirrored, `zoom` (n, 1) times as wide and aimed `shift` (n, 2) spans away."""
    roll = rolls(angle, mirrored)
    flat, device = roll[:, :2, :2], angle.device
    steps = (torch.arange(side, device=device) + 0.5) / side - 0.5
    across, down = (zoom[..., None] * flat)[:, :, None, None].unbind(1)
    grid = (steps[:, None] * across + shift[:, None, None] + steps[:, None, None] * down) * (2 / SPANS)
    pixels = grid_sample(
        patches.pixels.permute(0, 3, 1, 2).float(), grid, padding_mode="reflection", align_corners=False
    )
    # A mirrored fruit is described with its y reversed, which keeps its frame right-handed.
    y_sign = torch.where(mirrored[:, None, None] & (torch.arange(3, device=device) == 1), -1, 1)
    lattice = patches.lattice.unflatten(1, (8, 3))
    lattice = torch.where(mirrored[:, None, None], torch.stack([lattice[:, at] for at in MIRRORED_CORNERS], 1), lattice)
    centre, sides = patches.placement.split(2, dim=1)
    sides = (flat.square() * sides[:, None].square()).sum(-1).sqrt() * zoom
    return patches._replace(
        pixels=pixels.permute(0, 2, 3, 1),
        placement=torch.cat([(flat * centre[:, None]).sum(-1), sides], dim=1),
        rotation=roll @ patches.rotation * y_sign,
        offset=(flat * (patches.offset - shift)[:, None]).sum(-1) / zoom,
        log_extent=patches.log_extent - zoom.log(),
        lattice=(lattice * y_sign).flatten(1),
    )


def rolls(angle: Tensor, mirrored: Tensor) -> Tensor:
    """Matrices (n, 3, 3) from a patch's view to its rolled and mirrored one."""
    cos, sin, sign, zero = angle.cos(), angle.sin(), 1 - 2 * mirrored.float(), torch.zeros_like(angle)
    return torch.stack([sign * cos, -sign * sin, zero, sin, cos, zero, zero, zero, zero + 1], dim=1).view(-1, 3, 3)


def _beyond_frame(fruit: Tensor, framed: Tensor) -> Tensor:
    """What would lie outside a close-up that ends at or near the edges of `fruit` (n, side, side)."""
    count, side = fruit.shape[:2]
    at = torch.arange(side, device=fruit.device)
    lines = torch.stack([fruit.any(2), fruit.any(1)], dim=1)
    lines = torch.where(lines.any(2, keepdim=True), lines, (at > 0.15 * side) & (at < 0.85 * side))
    margins = side * 0.12 * torch.rand(count, 1, 1, device=fruit.device).square()
    before, after = margins * 2 * torch.rand(2, count, 2, 1, device=fruit.device)
    first, last = at.where(lines, side).amin(2, keepdim=True), at.where(lines, 0).amax(2, keepdim=True)
    rows, columns = (((at < first - before) | (at > last + after)) & framed[:, None, None]).unbind(1)
    return rows[:, :, None] | columns[:, None]
