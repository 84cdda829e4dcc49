"""The pixels of ROS image messages. Any object with a message's fields will do, so no ROS is needed."""

import io
import struct
from typing import Any, Protocol

import cv2
import numpy as np
from PIL import Image

from fruit_core.arrays import Array
from fruit_core.errors import InputError, blame
from fruit_core.images import refuse_oversized

# Channels, and the conversion to RGB. OpenCV names a Bayer pattern by its second row.
_COLOUR = {
    "rgb8": (3, None),
    "bgr8": (3, cv2.COLOR_BGR2RGB),
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, cv2.COLOR_BGRA2RGB),
    "yuv422": (2, cv2.COLOR_YUV2RGB_UYVY),
    "yuv422_yuy2": (2, cv2.COLOR_YUV2RGB_YUY2),
    "bayer_rggb8": (1, cv2.COLOR_BayerBG2RGB),
    "bayer_bggr8": (1, cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg8": (1, cv2.COLOR_BayerGR2RGB),
    "bayer_grbg8": (1, cv2.COLOR_BayerGB2RGB),
}
# The number type, and metres to its unit.
_DEPTH = {"16UC1": ("u2", 0.001), "mono16": ("u2", 0.001), "32FC1": ("f4", 1.0)}


class RawImage(Protocol):
    height: int
    width: int
    step: int
    encoding: str
    is_bigendian: int
    data: bytes


def decode_image(message: Any) -> Array:
    """The RGB pixels of an Image or a CompressedImage."""
    return decode_colour(message) if hasattr(message, "encoding") else decode_compressed(message.data)


def decode_colour(image: RawImage) -> Array:
    if image.encoding not in _COLOUR:
        raise InputError(f"encoding {image.encoding!r} is not one of {', '.join(_COLOUR)}")
    channels, conversion = _COLOUR[image.encoding]
    pixels = _pixels(image, np.dtype(np.uint8), channels)
    with blame(image.encoding, cv2.error):
        return pixels if conversion is None else cv2.cvtColor(pixels, conversion)


def decode_compressed(data: bytes) -> Array:
    """JPEG or PNG. The file fixes its channel order, whatever the message's `format` says the source was."""
    with blame("corrupt image", Image.DecompressionBombError), Image.open(io.BytesIO(data)) as file:
        refuse_oversized(*file.size)
        return np.asarray(file if file.mode == "RGB" else file.convert("RGB"))


def decode_depth(image: RawImage) -> Array:
    """Metres, with zero where there is no reading."""
    if image.encoding not in _DEPTH:
        raise InputError(f"encoding {image.encoding!r} is not one of {', '.join(_DEPTH)}")
    kind, unit = _DEPTH[image.encoding]
    return to_metres(_pixels(image, np.dtype((">" if image.is_bigendian else "<") + kind), 1)[..., 0], unit)


def decode_compressed_depth(message: Any) -> Array:
    """As `decode_depth`, for a CompressedImage with a 16-bit PNG, bare or as `compressedDepth` wraps it."""
    data = bytes(message.data)
    start = data.find(b"\x89PNG", 0, 16)
    if start < 0:
        raise InputError(f"compressed depth must be PNG, not {message.format!r}")
    with (
        blame("corrupt image", Image.DecompressionBombError),
        Image.open(io.BytesIO(data[start:])) as file,
    ):
        refuse_oversized(*file.size)
        values = np.asarray(file)
    if values.dtype.itemsize == 1:
        raise InputError("holds 8-bit values, which are only a picture of depth")
    if start == 12 and message.format.startswith("32FC1"):
        # Floats are stored as inverse depth, with its two constants in the header.
        a, b = struct.unpack("<ff", data[4:12])
        return to_metres(np.divide(a, values - b, out=np.zeros(values.shape), where=(values > 0) & (values != b)), 1)
    return to_metres(values, 0.001)


def to_metres(values: Array, metres_per_unit: float) -> Array:
    """As float32, with zero for each way of saying that there is no reading."""
    with np.errstate(over="ignore"):
        metres = np.multiply(values, metres_per_unit, dtype=np.float32, subok=False)
    unread = ~((metres > 0) & (metres < np.inf))
    metres[unread | (values == 65535) if values.dtype.kind != "f" else unread] = 0
    return metres


def _pixels(image: RawImage, kind: np.dtype[np.generic], channels: int) -> Array:
    refuse_oversized(image.width, image.height)
    pixel = kind.itemsize * channels
    if not image.height or not 0 < image.width * pixel <= image.step or len(image.data) < image.height * image.step:
        raise InputError(
            f"truncated image: {len(image.data)} bytes with step {image.step} "
            f"can't hold {image.width}x{image.height} {image.encoding}"
        )
    return np.ndarray(
        (image.height, image.width, channels), kind, image.data, strides=(image.step, pixel, kind.itemsize)
    )
