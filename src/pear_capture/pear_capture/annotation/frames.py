"""Crops on the device, each beside a rendering at the pose in question."""

from dataclasses import dataclass, fields
from functools import cached_property

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from fruit_core.arrays import Array
from pear_capture.annotation.crops import Crops
from pear_capture.annotation.renderer import Rendering, nearest, project

_IN_FRONT = 0.008


@dataclass(frozen=True)
class Observed:
    """`Crops`, as tensors."""

    half_span: Tensor
    rgb: Tensor
    depth: Tensor
    points: Tensor
    mask: Tensor
    outside: Tensor
    """The mask's distance transform, in pixels: negative inside."""
    small_rgb: Tensor
    """This and the rest have the rendering's size."""
    small_depth: Tensor
    small_mask: Tensor

    @classmethod
    def of(cls, crops: Crops, side: int, device: torch.device) -> "Observed":
        small = crops.shrunk(side)
        outside = np.array([signed_distance(mask) for mask in crops.mask], np.float16)
        columns = crops.half_span.astype(np.float32), crops.rgb, crops.depth, crops.points, crops.mask, outside
        return cls(
            *(torch.as_tensor(column, device=device) for column in (*columns, small.rgb, small.depth, small.mask))
        )

    def __getitem__(self, rows: Tensor) -> "Observed":
        return Observed(*(getattr(self, column.name)[rows] for column in fields(self)))


@dataclass(frozen=True)
class Frames:
    """What the terms compare."""

    seen: Observed
    drawn: Rendering
    distance: Tensor
    biases: Tensor
    thickness: float
    fleshy: Tensor
    """For each vertex. Masks and edges say little about a stem or calyx, which they may or may not follow."""

    def __len__(self) -> int:
        return len(self.distance)

    @cached_property
    def pixel(self) -> Tensor:
        """The metres that one pixel of each crop covers on the fruit."""
        return 2 * self.seen.half_span * self.distance / self.seen.mask.shape[-1]

    @cached_property
    def outline_places(self) -> Tensor:
        return project(self.drawn.outline.point, self.seen.half_span[self.drawn.outline.image])

    @cached_property
    def outward(self) -> Tensor:
        """One pixel along the outline's normal."""
        return normalize(self.drawn.outline.normal[:, :2]) * (2 / self.seen.mask.shape[-1])

    @cached_property
    def outline_shows(self) -> Tensor:
        """1 where the outline is in the image, and depth shows nothing in front of it."""
        outline = self.drawn.outline
        depth = nearest(self.seen.depth, outline.image, self.outline_places + self.outward)
        clear = (depth == 0) | (depth > outline.point[:, 2] - self.thickness / 2 - _IN_FRONT)
        return (clear & (self.outline_places.abs().amax(1) < 1)).float()

    @cached_property
    def flesh_shows(self) -> Tensor:
        return self.outline_shows * self.fleshy[self.drawn.outline.vertex]

    @cached_property
    def on_trimmings(self) -> Tensor:
        """(n, side, side) at the rendering's size."""
        return pad(~self.fleshy[self.drawn.surface.vertex], (0, 1))[self.drawn.slots]

    @cached_property
    def surface_shows(self) -> Tensor:
        """(n, side, side) at the rendering's size: false where the drawn surface is hidden or outside the image."""
        depth, drawn = self.seen.small_depth, pad(self.drawn.surface.point[:, 2], (0, 1))[self.drawn.slots]
        return (depth == 0) | (depth > (drawn - 2 * _IN_FRONT).clamp(min=0))


def signed_distance(mask: Array) -> Array:
    """Pixels to the edge of a soft uint8 mask, negative inside. Beside the edge, its softness gives the fraction."""
    inside = (mask > 127).view(np.uint8)
    outward, inward = (cv2.distanceTransform(each, cv2.DIST_L2, 5).clip(0, len(mask)) for each in (1 - inside, inside))
    whole = outward - inward + inside - 0.5
    return np.where(abs(whole) < 0.6, whole / 2 + (0.5 - mask / 255) / 2, whole)
