"""How far a pose may be off. The constants are fitted to errors on rendered validation scenes."""

import numpy as np

from fruit_core.arrays import Array
from fruit_core.transforms import unit

# Expected errors at three levels of the network's confidence in its keypoints.
_CONFIDENCE = (0.38, 0.52, 0.73)
_SIDEWAYS_SIZES = (0.119, 0.1, 0.056)
_AXIS_RADIANS = (0.9, 0.32, 0.15)
_UNKNOWN_SPIN = np.pi / 3**0.5
_SIDEWAYS_SHARE = 0.8
"""The network gives the mean length of an error on two axes, which is 1.25 standard deviations."""
_HIDDEN_END = 0.08
"""Of a fruit's length beyond its width."""
_UNSEEN_SIDE, _SMOOTH_BELOW = 0.03, 0.015
"""Of its size beyond the second figure, in metres."""
_KEPT_TILT = 0.4


def keypoint_doubts(confidence: Array, size: Array) -> tuple[Array, Array]:
    """Radians of tilt and metres sideways."""
    sideways = np.interp(confidence, _CONFIDENCE, _SIDEWAYS_SIZES) * size.mean(1)
    return np.interp(confidence, _CONFIDENCE, _AXIS_RADIANS), sideways


def pose_covariances(
    T_camera_fruit: Array,
    size: Array,
    tilt: Array,
    sideways: Array,
    along_ray: Array,
    along_z: Array,
    axisymmetric: Array,
) -> Array:
    """(n, 6, 6) over x, y, z and rotation about the camera's axes, from doubts in radians and metres."""
    covariances = _about_axis(T_camera_fruit, size, axisymmetric)
    covariances[:, :3, :3] += _round(_SIDEWAYS_SHARE * sideways) + _along(unit(T_camera_fruit[:, :3, 3]), along_ray)
    covariances[:, 2, 2] += along_z**2
    covariances[:, 3:, 3:] += _round(tilt)
    return covariances


def fitted_covariances(formal: Array, T_frame_fruit: Array, size: Array, tilt: Array, axisymmetric: Array) -> Array:
    """(n, 6, 6): a fit's own, and what it can't know of. Shape has more ways to vary than the fit has modes.

    The fit also takes the network's word for which end the stem is, so some of that doubt, `tilt`, stays.
    """
    covariances = formal[:, :6, :6] + _about_axis(T_frame_fruit, size, axisymmetric)
    covariances[:, :3, :3] += _round(_UNSEEN_SIDE * (size.mean(1) - _SMOOTH_BELOW).clip(0))
    covariances[:, 3:, 3:] += _round(_KEPT_TILT * tilt)
    return covariances


def _about_axis(T_frame_fruit: Array, size: Array, axisymmetric: Array) -> Array:
    """A long fruit may go on behind something, and a round one's spin can't be seen."""
    covariances, axis = np.zeros((len(size), 6, 6)), T_frame_fruit[:, :3, 2]
    covariances[:, :3, :3] = _along(axis, _HIDDEN_END * (size[:, 2] - size[:, :2].max(1)).clip(0))
    covariances[:, 3:, 3:] = _along(axis, _UNKNOWN_SPIN * axisymmetric)
    return covariances


def _round(doubt: Array) -> Array:
    return doubt[:, None, None] ** 2 * np.eye(3)


def _along(direction: Array, doubt: Array) -> Array:
    return doubt[:, None, None] ** 2 * direction[:, :, None] * direction[:, None]
