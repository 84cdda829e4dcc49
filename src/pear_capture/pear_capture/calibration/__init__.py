"""Hand-eye calibration: where the camera sits on the arm's flange."""

from pear_capture.calibration.file import Calibration

__all__ = ["Calibration"]
