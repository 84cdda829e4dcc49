"""Depth maps on disk."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from fruit_core.arrays import Array
from fruit_core.buffers import to_metres
from fruit_core.errors import InputError, blame
from fruit_core.images import quiet_opencv, refuse_oversized

DEPTH_SUFFIXES = (".png", ".tif", ".tiff", ".pgm", ".npy")
# No depth camera sees nearer, and none measures a fruit further away.
_NEAREST, _FURTHEST = 0.03, 20.0
_SAMPLED_FILES = 5
_DAMAGE = (Image.DecompressionBombError, EOFError, cv2.error)


def read_depth(path: Path, metres_per_unit: float | None = None) -> Array:
    """Metres, with zero for no reading. Unless told, whole numbers are millimetres and floats are metres."""
    values = _read_values(path)
    return to_metres(values, metres_per_unit or (1.0 if values.dtype.kind == "f" else 0.001))


def depth_size(path: Path) -> tuple[int, int]:
    """Width and height of a file that `read_depth` will accept. A PNG is slow to decode, so its checksums must do."""
    if path.suffix.lower() == ".png":
        with blame(path, *_DAMAGE), Image.open(path) as file:
            if file.mode.startswith("I"):
                refuse_oversized(*file.size)
                file.verify()
                return file.size
    height, width = _read_values(path).shape
    return width, height


def check_unit(paths: Sequence[Path], metres_per_unit: float | None) -> None:
    """Refuse a unit that puts half of a few sample files out of any camera's range."""
    sampled, wrong = paths[:: -(-len(paths) // _SAMPLED_FILES)], []
    for path in sampled:
        metres = read_depth(path, metres_per_unit)[::4, ::4]
        if metres.any():
            near, middle, far = np.quantile(metres[metres > 0], [0.05, 0.5, 0.95])
            if far < _NEAREST or near > _FURTHEST:
                wrong.append(f"{path}: its median depth comes to {middle:.3g} m; give its unit with --depth-scale")
    if 2 * len(wrong) >= len(sampled):
        raise InputError(wrong[0])


def _read_values(path: Path) -> Array:
    with blame(path, *_DAMAGE):
        values = _decode(path)
        if values.dtype.itemsize == 1:
            raise InputError("has 8 bits a value, so it is only a picture of depth; save 16-bit or float values")
        if values.ndim != 2 or values.dtype.kind not in "uif" or not values.size:
            raise InputError(f"holds {values.dtype} of shape {values.shape}; depth needs one number a pixel")
        return values


def _decode(path: Path) -> Array:
    if path.suffix.lower() == ".npy":
        return np.lib.format.open_memmap(path, "r").squeeze()
    if path.suffix.lower() in (".tif", ".tiff"):
        # Pillow can't read the 64-bit floats that NumPy programs tend to save.
        quiet_opencv()
        content = np.fromfile(path, np.uint8)
        values = cv2.imdecode(content, cv2.IMREAD_UNCHANGED) if content.size else None
        if values is None:
            raise InputError("is damaged, or not a TIFF file")
        refuse_oversized(*values.shape[1::-1])
        return values
    with Image.open(path) as file:
        refuse_oversized(*file.size)
        if len(file.getbands()) > 1:
            raise InputError("has colour channels, so it is only a picture of depth; save one 16-bit channel")
        return np.asarray(file)
