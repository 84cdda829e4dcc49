"""The terms that compare the scan's colours with the image's: pixel by pixel, and through VGG's first layers."""

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, max_pool2d, normalize

from fruit_core.errors import InputError
from pear_capture.annotation.frames import Frames
from pear_capture.annotation.rows import Rows, Term, means, robust
from pear_capture.annotation.skins import Skin

_DARKEST = 0.1
_OFF_MASK, _TRIMMINGS = (0.5, 0.1), (0.7, 0.06)
"""How far such pixels are trusted: while searching, and for the last steps."""
_INDEPENDENT = 150
_COLOUR_DOUBT, _FEATURE_DOUBT = 0.008, 0.05
_VGG, _TAPS = "vgg16.tv_in1k", (3, 6)
"""relu1_2 and relu2_1."""
_VGG_MEAN, _VGG_SPREAD = 0.45, 0.225


class Pictures(NamedTuple):
    """Logarithms of colour (n, 3, side, side), in which light is a term to subtract."""

    drawn: Tensor
    seen: Tensor
    """With the light taken out. Where the fruit doesn't show, it equals `drawn`."""
    trust: Tensor
    slots: Tensor
    """The rendering's, cut down like the rest to where any of the fruit lies."""


def pictures(frames: Frames, skin: Skin, sharp: bool) -> Pictures:
    """Light is fitted to each view as spherical harmonics. If `sharp`, all other slow differences are removed too."""
    window = _around(frames.drawn.slots >= 0)
    surface, slots = frames.drawn.surface, frames.drawn.slots[window]
    count, side, covered = len(slots), frames.drawn.slots.shape[-1], slots >= 0

    def spread(rows: Tensor) -> Tensor:
        return torch.cat([rows, 0 * rows.new_ones(1, rows.shape[1])])[slots].permute(0, 3, 1, 2).contiguous()

    pixel = float(frames.pixel.median()) * frames.seen.mask.shape[-1] / side
    drawn, normals = spread((skin.at(frames.drawn.on_model, pixel) + _DARKEST).log()), spread(surface.normal)
    seen = (frames.seen.small_rgb[window].permute(0, 3, 1, 2).contiguous() / 255 + _DARKEST).log()
    trust = (-3 * normals[:, 2] - 0.9).clamp(0, 1) * (frames.seen.small_mask[window] / 255).clamp(min=_OFF_MASK[sharp])
    # A calyx shows which way round a berry lies, but its shadows and thin edges would spoil the last half degree.
    trimmings = ~_eroded(_eroded(~frames.on_trimmings[window])) if sharp else frames.on_trimmings[window]
    trust = trust.where(~trimmings, _TRIMMINGS[sharp]) * _eroded(covered & frames.surface_shows[window])
    trust = trust[:, None]
    drawn += ~covered[:, None] * _mean(drawn, covered[:, None].float())
    x, y, z = normals.flatten(2).unbind(1)
    basis = torch.stack([torch.ones_like(x), x, y, z, x * y, x * z, y * z, x * x - y * y, z * z], 2)
    left, weight = seen - drawn, trust
    for _ in range(2):
        left = left - _mean(left, weight)
        weighted = (basis * weight.view(count, -1, 1)).mT
        ridge = 0.05 * torch.eye(basis.shape[2], device=basis.device)
        light = torch.linalg.solve(weighted @ basis + ridge, weighted @ left.mean(1).view(count, -1, 1))
        left = left - (basis @ light).view_as(trust)
        squares = left.square().sum(1, keepdim=True)
        weight = trust / (1 + squares / (_mean(squares, weight) + 1e-6))
    reach = max(float(frames.thickness / pixel) / 14, 2)
    slow = _blurred(left * weight, reach) / (_blurred(weight, reach) + 1e-4)
    left = left - (slow if sharp else slow.mean(1, keepdim=True))
    return Pictures(drawn, drawn + left * (4 * trust).clamp(max=1), trust, slots)


def colour(frames: Frames, pair: Pictures) -> Term:
    return _aligned(frames, pair, _COLOUR_DOUBT)


def vgg(frames: Frames, pair: Pictures) -> Term:
    """PEAR's perceptual term. Features move with the image, so their own gradients give the derivative."""
    x = (torch.cat([pair.drawn, pair.seen]).exp() - _DARKEST - _VGG_MEAN) / _VGG_SPREAD
    x, taps = x.contiguous(memory_format=torch.channels_last), []
    for number, layer in enumerate(first_layers(x.device)):
        x = layer(x)
        if number in _TAPS:
            taps.append(avg_pool2d(x, 2 * x.shape[-1] // pair.drawn.shape[-1]))
    drawn, seen = torch.cat(taps, 1).chunk(2)
    return _aligned(frames, Pictures(drawn, seen, -max_pool2d(-pair.trust, 2), pair.slots), _FEATURE_DOUBT)


@cache
def first_layers(device: torch.device) -> nn.Sequential:
    """Only these are read, since the whole network takes half a gigabyte."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from safetensors import safe_open

    source = f"timm/{_VGG}", "model.safetensors"
    try:
        path = found if isinstance(found := try_to_load_from_cache(*source), str) else hf_hub_download(*source)
    except Exception as error:  # Each version of the hub's client has its own kinds.
        raise InputError(f"can't download {source[0]} ({type(error).__name__})") from error
    layers = nn.Sequential(
        nn.Conv2d(3, 64, 3, padding=1), nn.ReLU(True), nn.Conv2d(64, 64, 3, padding=1), nn.ReLU(True),
        nn.MaxPool2d(2), nn.Conv2d(64, 128, 3, padding=1), nn.ReLU(True),
    )  # fmt: skip
    with safe_open(path, "pt") as file:
        layers.load_state_dict({name: file.get_tensor(f"features.{name}") for name in layers.state_dict()})
    return layers.requires_grad_(False).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def _aligned(frames: Frames, pair: Pictures, doubt: float) -> Term:
    """Lucas-Kanade on feature maps (n, c, h, w). The residual is the share of the image's pattern left unexplained."""
    drawn, seen, trust, slots = pair
    count, channels, height, side = drawn.shape
    image, y, x = (trust[:, 0, 1:-1, 1:-1] > 0.05).nonzero().unbind(1)
    y, x = y + 1, x + 1
    flat = (image * height + y) * side + x
    drawn, seen = (each.permute(0, 2, 3, 1).reshape(-1, channels) for each in (drawn, seen))

    def slope(table: Tensor, step: int) -> Tensor:
        return (table.index_select(0, flat + step) - table.index_select(0, flat - step)) / 2

    gx, gy, wanted = slope(drawn, 1), slope(drawn, side), drawn.index_select(0, flat) - seen.index_select(0, flat)
    pairs = (gx, gx), (gx, gy), (gy, gy), (gx, wanted), (gy, wanted), (wanted, wanted)
    xx, xy, yy, xr, yr, squares = (torch.linalg.vecdot(*pair) / channels for pair in pairs)
    used, floor = trust.flatten()[flat], torch.full_like(frames.distance, doubt)
    weight, _ = robust(image, squares, used, floor, _INDEPENDENT)
    # How well the two agree is judged by their gradients, which light hardly touches and blandness can't flatter.
    ox, oy = slope(seen, 1), slope(seen, side)
    shared = (torch.linalg.vecdot(gx, ox) + torch.linalg.vecdot(gy, oy)) / channels
    own = (torch.linalg.vecdot(ox, ox) + torch.linalg.vecdot(oy, oy)) / channels
    size = xx + yy + own + doubt**2
    damped = used / (size + means(image, size, used, count)[image])
    left = 1 - 2 * means(image, shared, damped, count) / means(image, size, damped, count).clamp(min=1e-12)

    scale = slots.shape[-1] // side
    at = frames.drawn.surface.where(slots[image, y * scale, x * scale])
    if scale > 1:
        last = frames.drawn.surface.point[slots[image, (y + 1) * scale - 1, (x + 1) * scale - 1]]
        at = at._replace(point=(at.point + last) / 2)
    # Each pixel's channels come to two rows, by the Cholesky factor of its structure tensor.
    first = (xx + 1e-12).sqrt()
    skew, second = xy / first, (yy - xy.square() / first.square()).clamp(min=1e-3 * doubt**2).sqrt()
    rays, per_metre = (
        normalize(at.point),
        frames.drawn.slots.shape[-1] / scale / (2 * frames.seen.half_span[image] * at.point[:, 2]),
    )
    rows = []
    for dx, dy, residual in ((first, skew, xr / first), (0 * first, second, (yr - skew * xr / first) / second)):
        direction = torch.stack([dx, dy, -(dx * rays[:, 0] + dy * rays[:, 1]) / rays[:, 2]], 1) * per_metre[:, None]
        rows.append(Rows(at, direction, residual, weight))
    return Term(rows, _INDEPENDENT / 2 * left.clamp(min=0.02).log(), left)


def _mean(images: Tensor, weight: Tensor) -> Tensor:
    return (images * weight).sum((2, 3), keepdim=True) / (weight.sum((2, 3), keepdim=True) + 1e-6)


def _blurred(images: Tensor, reach: float) -> Tensor:
    def kernel(length: int) -> Tensor:
        steps = torch.arange(length, device=images.device) / reach
        gaps = (steps[:, None] - steps).abs()
        return torch.exp(-0.5 * gaps.clamp(max=4).square()) * (gaps < 4) / (2.5 * reach)

    return kernel(images.shape[2]) @ images @ kernel(images.shape[3])


def _eroded(masks: Tensor) -> Tensor:
    return masks & masks.roll(1, 1) & masks.roll(-1, 1) & masks.roll(1, 2) & masks.roll(-1, 2)


def _around(masks: Tensor) -> tuple[slice, slice, slice]:
    """A window with even sides that holds all of them."""
    spans = []
    for used in (masks.any(0).any(1), masks.any(0).any(0)):
        places = used.nonzero()[:, 0].tolist() or [0]
        spans.append(slice(max(places[0] - 4, 0) // 2 * 2, (places[-1] + 6) // 2 * 2))
    return slice(None), spans[0], spans[1]
