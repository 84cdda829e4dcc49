"""Finds fruit in images and gives its 6D pose, size and ripeness."""

from fruit_core.camera import Camera
from fruit_core.depth import DepthImage
from fruit_core.errors import InputError
from fruit_core.images import read_photo
from seed_perception.detector import Detection, Detector

__all__ = ["Camera", "DepthImage", "Detection", "Detector", "InputError", "read_photo"]
