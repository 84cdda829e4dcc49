"""Finds fruit in images, gives its 6D pose, size and ripeness, and tracks it across views."""

import os

# ONNX Runtime would otherwise report to its maker's servers. It reads this once, on import.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

from fruit_core.camera import Camera
from fruit_core.depth import DepthImage
from fruit_core.errors import InputError
from fruit_core.images import read_photo
from seed_perception.detector import Detection, Detector
from seed_perception.tracking.track import Track
from seed_perception.tracking.tracker import Tracker

__all__ = ["Camera", "DepthImage", "Detection", "Detector", "InputError", "Track", "Tracker", "read_photo"]
