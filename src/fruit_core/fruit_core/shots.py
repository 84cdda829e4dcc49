"""One image from a file, a video or a bag, with all that is known about it."""

from collections.abc import Callable
from dataclasses import dataclass

from fruit_core.arrays import Array
from fruit_core.camera import Camera
from fruit_core.depth import DepthImage

Lens = Callable[[int, int], Camera | None]
"""The camera that the user gave for images of a width and height, if any."""


@dataclass(frozen=True)
class Shot:
    source: str
    rgb: Array
    camera: Camera
    depth: DepthImage | None = None
    """Seen from the colour camera's optical frame."""
    T_world_camera: Array | None = None
    index: int | None = None
    """Its place in a video or bag."""
    stamp: float | None = None
