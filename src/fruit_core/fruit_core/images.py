"""Photos on disk, as upright 8-bit RGB arrays."""

import os
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps

from fruit_core.arrays import Array
from fruit_core.camera import Camera
from fruit_core.errors import InputError, blame

MAX_PIXELS = 80_000_000
IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"}


def refuse_oversized(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(f"{width}x{height} is over the limit of {MAX_PIXELS // 10**6} megapixels")


def quiet_opencv() -> None:
    """Stop its file readers from printing, since we report their failures in one line."""
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    # OpenCV 4 has this at the top level.
    getattr(cv2.utils, "logging", cv2).setLogLevel(0)


def read_photo(path: str | Path) -> tuple[Array, Camera]:
    """The image, turned as its EXIF says, and the best guess at its camera."""
    with blame(path, Image.DecompressionBombError), Image.open(path) as file:
        refuse_oversized(*file.size)
        focal_35mm = file.getexif().get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.FocalLengthIn35mmFilm)
        if file.mode in ("I", "I;16", "I;16B", "F"):
            raise InputError("holds one 16- or 32-bit channel, as a depth map does; a colour image is needed")
        ImageOps.exif_transpose(file, in_place=True)
        rgb = np.asarray(file if file.mode == "RGB" else file.convert("RGB"))
        return rgb, Camera.assumed(file.width, file.height, focal_35mm)


def read_rgb(path: str | Path) -> Array:
    return read_photo(path)[0]


def upright_size(path: Path) -> tuple[int, int]:
    """Width and height as `read_photo` gives them, from the header alone."""
    with blame(path, Image.DecompressionBombError), Image.open(path) as file:
        refuse_oversized(*file.size)
        sideways = file.getexif().get(ExifTags.Base.Orientation, 1) > 4
        return (file.height, file.width) if sideways else file.size


def resize(image: Array, width: int, height: int) -> Array:
    """Without aliasing: halving and one bilinear step are several times quicker than area filtering."""
    while image.shape[1] >= 2 * width and image.shape[0] >= 2 * height:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR)


def find_images(folder: Path) -> list[Path]:
    """Every image under `folder`, in order of name. Hidden files are left out."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    found = sorted(path for path in folder.rglob("[!.]*") if path.suffix.lower() in IMAGE_SUFFIXES)
    if not found:
        raise InputError(f"{folder}: holds no images")
    return found
