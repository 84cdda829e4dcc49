"""One fruit as one image shows it, whether labelled or detected."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fruit_core.arrays import Array
from fruit_core.categories import RIPE_FROM


@dataclass(frozen=True, eq=False)
class Fruit:
    category: str
    ripeness: float
    """0 to 1: how far the skin has coloured."""
    box_xyxy: Array
    """Pixels around the visible fruit and calyx. The image's top left corner is (0, 0)."""
    T_camera_fruit: Array
    size: Array
    """Metres along the fruit's x, y and z."""
    lattice: Array

    @property
    def ripe(self) -> bool:
        return self.ripeness >= RIPE_FROM

    def describe(self) -> str:
        return describe(self.category, self.ripeness, self.T_camera_fruit, self.size)


@dataclass(frozen=True, eq=False)
class LabelledFruit(Fruit):
    visibility: float
    """The share of the body's outline that is in the image and not hidden."""
    pixels_across: float
    """The diameter of a disc as large as the body's whole outline."""
    instance: int
    """The fruit's number in its scene. Instance images hold 2n + 1 on its body and 2n + 2 on its calyx."""
    mesh_file: Path | None = None
    """The true surface in the fruit frame, in millimetres, where the lattice only comes near it."""

    @property
    def headline(self) -> bool:
        """Whether headline figures count this fruit."""
        return self.pixels_across >= 16 and self.visibility >= 0.5


def describe(category: str, ripeness: float, T_camera_fruit: Array, size: Array) -> str:
    """One line for people to read."""
    position = " ".join(f"{value:+.3f}" for value in T_camera_fruit[:3, 3])
    axis = " ".join(f"{value:+.2f}" for value in T_camera_fruit[:3, 2])
    extent = "x".join(f"{1000 * value:.0f}" for value in size)
    state = "ripe" if ripeness >= RIPE_FROM else "unripe"
    return f"{state:<6} {category}  at {position} m  stem toward {axis}  {extent} mm"


def box_iou(a: Array, b: Array) -> Array:
    """IoU (n, m) of xyxy boxes (n, 4) and (m, 4)."""
    a, b = a[:, None], b[None]
    overlap = (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(-1)
    union = (a[..., 2:] - a[..., :2]).prod(-1) + (b[..., 2:] - b[..., :2]).prod(-1) - overlap
    return overlap / np.maximum(union, 1e-9)
