"""How far a pose may be off. The constants are fitted to errors on rendered validation scenes."""

import numpy as np

from fruit_core.arrays import Array
from fruit_core.transforms import unit

# Standard deviations at three levels of the network's confidence in its keypoints.
_CONFIDENCE = (0.38, 0.52, 0.73)
_SIDEWAYS_SIZES = (0.095, 0.08, 0.045)
_AXIS_RADIANS = (0.9, 0.32, 0.15)
_UNKNOWN_SPIN = np.pi**2 / 3
_FIT_DOUBTS, _FIT_SIZES = 1.3, 0.01


def keypoint_doubts(confidence: Array, size: Array) -> tuple[Array, Array]:
    """Radians of tilt and metres sideways."""
    sideways = np.interp(confidence, _CONFIDENCE, _SIDEWAYS_SIZES) * size.mean(1)
    return np.interp(confidence, _CONFIDENCE, _AXIS_RADIANS), sideways


def pose_covariances(
    T_camera_fruit: Array, tilt: Array, sideways: Array, along_ray: Array, along_z: Array, axisymmetric: Array
) -> Array:
    """(n, 6, 6) over x, y, z and rotation about the camera's axes, from standard deviations in radians and metres."""
    ray, axis = (v[:, :, None] * v[:, None] for v in (unit(T_camera_fruit[:, :3, 3]), T_camera_fruit[:, :3, 2]))
    covariances = np.zeros((len(tilt), 6, 6))
    covariances[:, :3, :3] = sideways[:, None, None] ** 2 * np.eye(3) + along_ray[:, None, None] ** 2 * ray
    covariances[:, 2, 2] += along_z**2
    covariances[:, 3:, 3:] = tilt[:, None, None] ** 2 * np.eye(3) + (_UNKNOWN_SPIN * axisymmetric)[:, None, None] * axis
    return covariances


def fitted_covariances(formal: Array, T_frame_fruit: Array, size: Array, axisymmetric: Array) -> Array:
    """(n, 6, 6) from a fit's own, which is too hopeful: it takes neighbouring residuals to be independent."""
    covariances, axis = _FIT_DOUBTS**2 * formal[:, :6, :6], T_frame_fruit[:, :3, 2]
    covariances[:, :3, :3] += np.square(_FIT_SIZES * size.mean(1))[:, None, None] * np.eye(3)
    covariances[:, 3:, 3:] += (_UNKNOWN_SPIN * axisymmetric)[:, None, None] * axis[:, :, None] * axis[:, None]
    return covariances
