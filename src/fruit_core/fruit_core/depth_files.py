"""Depth maps on disk."""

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


def read_depth(path: Path, metres_per_unit: float | None = None) -> Array:
    """Metres, with zero for no reading. Unless told, whole numbers are millimetres and floats are metres."""
    with blame(path, Image.DecompressionBombError, SyntaxError, EOFError, cv2.error):
        values = _read_values(path)
        if values.dtype.itemsize == 1:
            raise InputError("has 8 bits a value, so it is only a picture of depth; save 16-bit or float values")
        if values.ndim != 2 or values.dtype.kind not in "uif":
            raise InputError(f"holds {values.dtype} of shape {values.shape}; depth needs one number a pixel")
        scale = metres_per_unit or (1.0 if values.dtype.kind == "f" else 0.001)
        metres = to_metres(values, scale)
        sample = metres[::4, ::4]
        if sample.any():
            near, middle, far = np.quantile(sample[sample > 0], [0.05, 0.5, 0.95])
            if far < _NEAREST or near > _FURTHEST:
                raise InputError(
                    f"at {scale:g} m a unit its median depth is {middle:.3g} m; give the right unit with --depth-scale"
                )
        return metres


def _read_values(path: Path) -> Array:
    if path.suffix.lower() == ".npy":
        return np.load(path, mmap_mode="r").squeeze()
    if path.suffix.lower() in (".tif", ".tiff"):
        # Pillow can't read the 64-bit floats that NumPy programs tend to save.
        quiet_opencv()
        values = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
        if values is None:
            raise InputError("is damaged, or not a TIFF file")
        refuse_oversized(*values.shape[1::-1])
        return values
    with Image.open(path) as file:
        refuse_oversized(*file.size)
        if len(file.getbands()) > 1:
            raise InputError("has colour channels, so it is only a picture of depth; save one 16-bit channel")
        return np.asarray(file)
