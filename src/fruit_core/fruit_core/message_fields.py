"""Values from ROS messages. Any object with a message's fields will do, so nodes and bags share this code."""

import math
from typing import Any

import numpy as np

from fruit_core.camera import Camera
from fruit_core.errors import InputError


def seconds(stamp: Any) -> float:
    return stamp.sec + stamp.nanosec * 1e-9


def to_camera(info: Any) -> Camera:
    """The camera of the published image, which for a region of interest is a part of the calibrated one."""
    roi, K = info.roi, np.array(info.k, float)
    K[[2, 5]] -= roi.x_offset, roi.y_offset
    return Camera.from_matrix(roi.width or info.width, roi.height or info.height, K, info.d, info.distortion_model)


def pose_numbers(message: Any) -> tuple[float, ...]:
    """A Pose or Transform as x, y, z and a quaternion xyzw. Raises InputError for one such as a zero quaternion."""
    is_pose = hasattr(message, "position")
    p, q = (message.position, message.orientation) if is_pose else (message.translation, message.rotation)
    numbers = p.x, p.y, p.z, q.x, q.y, q.z, q.w
    if not (math.isfinite(sum(numbers)) and math.hypot(*numbers[3:]) > 1e-6):
        raise InputError(f"not a pose: position {numbers[:3]}, quaternion {numbers[3:]}")
    return numbers
