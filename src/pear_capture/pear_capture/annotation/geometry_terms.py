"""The terms that need no colours on the scan: Dice, distance transform, image edges and depth."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from pear_capture.annotation.frames import Frames
from pear_capture.annotation.renderer import bilinear, project
from pear_capture.annotation.rows import DEPTH_BIAS, EDGE_BIAS, MASK_BIAS, Rows, Term, means, robust, totals

_ON_MASK, _ON_EDGE, _IN_DEPTH = 12, 40, 100
"""How many independent readings a view gives at most."""
_MASK_DOUBT, _EDGE_DOUBT, _DEPTH_DOUBT, _DICE_DOUBT = 0.6, 0.12, 0.001, 0.05
"""The least, in pixels, pixels, metres and Dice."""
_RAMP = 2.0
_FAINT, _TRIMMINGS = 0.03, 0.15
_SUPPORT, _SUPPORT_METRES = 0.8, 0.0006
_STEP = 0.5


def dice(frames: Frames) -> Term:
    """1 - 2 Σ aM / (Σ a + Σ M). Moving the outline out at one point raises Dice in proportion to M - Dice / 2 there."""
    outline, drawn = frames.drawn.outline, frames.drawn.slots >= 0
    counted = frames.surface_shows & ~frames.on_trimmings
    mask, drawn = frames.seen.small_mask * counted / 255, drawn & counted
    overlap = 2 * (drawn * mask).sum((1, 2)) / (drawn.sum((1, 2)) + mask.sum((1, 2)) + 1e-6)
    pixel = frames.pixel[outline.image]
    shift = (frames.biases[outline.image, MASK_BIAS] / pixel)[:, None]
    steps = torch.linspace(-_RAMP / 2, _RAMP / 2, 3, device=pixel.device)
    places = frames.outline_places[:, None] + (shift + steps)[..., None] * frames.outward[:, None]
    beneath = bilinear(frames.seen.mask[..., None], outline.image, places).mean((1, 2)) / 255
    residual = 1.5 * _RAMP * (beneath - overlap[outline.image] / 2) * pixel
    weight = robust(outline.image, residual.square(), frames.flesh_shows, _MASK_DOUBT * frames.pixel, _ON_MASK)[0]
    rows = Rows(outline, outline.normal, residual, weight, (MASK_BIAS, torch.ones_like(weight)))
    return Term([rows], _ON_MASK * torch.log1p((1 - overlap) / _DICE_DOUBT), overlap)


def distance(frames: Frames) -> Term:
    """The distance transform of the mask's edge, along the rendered outline. The residual is its mean, in pixels."""
    outline, shows = frames.drawn.outline, frames.flesh_shows
    beyond = bilinear(frames.seen.outside[..., None], outline.image, frames.outline_places)[:, 0]
    residual = -beyond * frames.pixel[outline.image] - frames.biases[outline.image, MASK_BIAS]
    weight, cost = robust(outline.image, residual.square(), shows, _MASK_DOUBT * frames.pixel, _ON_MASK)
    weight *= frames.seen.mask.flatten(1).amax(1)[outline.image] > 127
    rows = Rows(outline, outline.normal, residual, weight, (MASK_BIAS, torch.ones_like(weight)))
    return Term([rows], cost, means(outline.image, beyond.abs(), shows, len(frames)))


def edge(frames: Frames, reach: float = 3.0) -> Term:
    """From the outline to the image's own edge, to a fraction of a pixel. The residual is the share on one."""
    outline = frames.drawn.outline
    pixel, bias = frames.pixel[outline.image], frames.biases[outline.image, EDGE_BIAS]
    offset, contrast = _strongest_edges(frames, reach)
    residual, trust = offset * pixel - bias, frames.outline_shows * contrast**2 / (contrast**2 + _FAINT**2)
    say = frames.fleshy[outline.vertex] + _TRIMMINGS
    weight, _ = robust(outline.image, residual.square(), trust * say, _EDGE_DOUBT * frames.pixel, _ON_EDGE)
    # An outline that finds no edge is no better than one that finds it far away.
    misfit = torch.log1p((residual / (_EDGE_DOUBT * pixel)).square()) * trust + 3 * (1 - trust)
    cost = _ON_EDGE / 2 * means(outline.image, misfit, say, len(frames))
    near = (offset * pixel).abs() < (_SUPPORT * pixel).clamp(min=_SUPPORT_METRES)
    support = means(outline.image, near.float(), trust * frames.flesh_shows, len(frames))
    return Term([Rows(outline, outline.normal, residual, weight, (EDGE_BIAS, torch.ones_like(weight)))], cost, support)


def depth(frames: Frames) -> Term:
    """From each depth reading to the plane of the surface drawn behind it. The residual is a robust mean, in metres."""
    image, index = (frames.seen.points[..., 2] > 0).nonzero().unbind(1)
    points = frames.seen.points[image, index]
    slot = frames.drawn.slot_at(image, project(points, frames.seen.half_span[image]))
    points, surface = points[slot >= 0], frames.drawn.surface.where(slot[slot >= 0])
    facing = torch.linalg.vecdot(surface.normal, normalize(surface.point))
    residual = torch.linalg.vecdot(surface.normal, points - surface.point)
    residual -= facing * frames.biases[surface.image, DEPTH_BIAS]
    # Depth is smeared where the surface turns away.
    trust = (2 * facing.abs() - 0.7).clamp(0, 1) * frames.fleshy[surface.vertex]
    floor = torch.full_like(frames.distance, _DEPTH_DOUBT)
    weight, cost = robust(surface.image, residual.square(), trust, floor, _IN_DEPTH)
    used = totals(surface.image, trust, len(frames)).clamp(max=_IN_DEPTH)
    # Readings that miss the surface must not make a pose look better.
    each = cost / used.clamp(min=1)
    offered = (frames.seen.points[..., 2] > 0).sum(1).clamp(max=2 * _IN_DEPTH) / 4
    typical = (_DEPTH_DOUBT * torch.expm1(2 * each).sqrt()).where(used > 2, torch.nan)
    rows = Rows(surface, surface.normal, residual, weight, (DEPTH_BIAS, facing))
    return Term([rows], offered * each.where(used > 1, 2.0), typical)


def _strongest_edges(frames: Frames, reach: float) -> tuple[Tensor, Tensor]:
    """For each point of the outline, how many pixels further out the colour changes most, and by how much."""
    steps = torch.arange(-reach - 1.5, reach + 1.6, _STEP, device=frames.distance.device)
    along = frames.outward.flip(1) * steps.new_tensor([0.6, -0.6])
    places = frames.outline_places[:, None] + steps[:, None] * frames.outward[:, None]
    image = frames.drawn.outline.image
    profile = sum(bilinear(frames.seen.rgb, image, places + side * along[:, None]) for side in (-1, 1)) / 510
    assert isinstance(profile, Tensor)
    change = profile[:, 3:] - profile[:, :-3]
    # Shadows and the shading at a fruit's rim change mostly the brightness.
    slope, steps = (change - 0.5 * change.mean(2, keepdim=True)).norm(dim=2), steps[:-3] + 1.5 * _STEP
    peak = (slope * torch.exp(-0.5 * (steps / reach).square())).argmax(1, keepdim=True)
    contrast = slope.gather(1, peak)
    crest = (slope - 0.6 * contrast).clamp(min=0) * ((steps - steps[peak]).abs() < 1.6) + 1e-9
    return (crest * steps).sum(1) / crest.sum(1), contrast[:, 0]
