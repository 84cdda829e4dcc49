"""How far a pose may be off. The constants are fitted to errors on rendered validation scenes."""

import numpy as np

from fruit_core.arrays import Array
from fruit_core.transforms import unit

SIZE_DOUBT = 0.18
"""One image can't tell a small near fruit from a large far one, so this is the relative doubt in distance too."""
# Standard deviations at three levels of the network's confidence in its keypoints.
_CONFIDENCE = (0.38, 0.52, 0.73)
_SIDEWAYS_SIZES = (0.095, 0.08, 0.045)
_AXIS_RADIANS = (0.9, 0.32, 0.15)
_UNKNOWN_SPIN = np.pi**2 / 3


def pose_covariances(
    T_camera_fruit: Array, size: Array, confidence: Array, range_doubt: Array, depth_doubt: Array, axisymmetric: Array
) -> Array:
    """(n, 6, 6) over x, y, z and rotation about the camera's axes. Doubts are metres along the ray and along z."""
    along_ray, along_axis = (
        v[:, :, None] * v[:, None] for v in (unit(T_camera_fruit[:, :3, 3]), T_camera_fruit[:, :3, 2])
    )
    sideways = (np.interp(confidence, _CONFIDENCE, _SIDEWAYS_SIZES) * size.mean(1)) ** 2
    tilt = np.interp(confidence, _CONFIDENCE, _AXIS_RADIANS) ** 2
    covariances = np.zeros((len(size), 6, 6))
    covariances[:, :3, :3] = sideways[:, None, None] * np.eye(3) + range_doubt[:, None, None] ** 2 * along_ray
    covariances[:, 2, 2] += depth_doubt**2
    covariances[:, 3:, 3:] = (
        tilt[:, None, None] * np.eye(3) + (_UNKNOWN_SPIN * axisymmetric)[:, None, None] * along_axis
    )
    return covariances
