"""Finds fruit in images, gives its 6D pose, size and ripeness, and tracks it across views."""

from fruit_core.camera import Camera
from fruit_core.depth import DepthImage
from fruit_core.errors import InputError
from fruit_core.images import read_photo
from seed_perception.detector import Detection, Detector
from seed_perception.tracking.track import Track
from seed_perception.tracking.tracker import Tracker

__all__ = ["Camera", "DepthImage", "Detection", "Detector", "InputError", "Track", "Tracker", "read_photo"]
