"""The camera model: a pinhole with lens distortion. Pixel centres lie at whole numbers, as in ROS."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import yaml
from numpy.typing import ArrayLike

from fruit_core.arrays import Array
from fruit_core.errors import InputError, blame
from fruit_core.files import MAX_SETTINGS_BYTES, read_limited

_COEFFICIENT_COUNTS = {"plumb_bob": (4, 5, 8, 12, 14), "rational_polynomial": (5, 8, 12, 14), "equidistant": (4,)}
_UNTIL_CONVERGED = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-4)
_FULL_FRAME_DIAGONAL_MM = 43.27
_TYPICAL_FOCAL_35MM = 28.0
# OpenCV 5 merged undistortPointsIter into undistortPoints.
_undistort = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)


@dataclass(frozen=True)
class Camera:
    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    distortion_model: str = "plumb_bob"
    focal_doubt: float = 0.0
    """Relative standard deviation of the focal length: zero for a calibrated camera."""

    def __post_init__(self) -> None:
        numbers = (self.fx, self.fy, self.cx, self.cy)
        if not np.isfinite(numbers).all() or min(self.fx, self.fy) <= 0:
            raise InputError(f"intrinsics K need finite values and positive focal lengths, not fx,fy,cx,cy = {numbers}")
        if min(self.width, self.height) <= 0:
            raise InputError(f"intrinsics are for an image of {self.width}x{self.height}")
        if not np.isfinite(self.distortion).all():
            raise InputError(f"distortion coefficients are not finite: {self.distortion}")
        counts = _COEFFICIENT_COUNTS.get(self.distortion_model)
        if counts is None and (self.distortion_model or any(self.distortion)):
            known = ", ".join(_COEFFICIENT_COUNTS)
            raise InputError(f"distortion model {self.distortion_model!r} is not supported; use one of {known}")
        if counts and self.distorts and len(self.distortion) not in counts:
            raise InputError(f"{self.distortion_model} takes {counts} coefficients, not {len(self.distortion)}")

    @classmethod
    def from_matrix(
        cls, width: int, height: int, K: ArrayLike, distortion: ArrayLike = (), distortion_model: str = "plumb_bob"
    ) -> "Camera":
        fx, _, cx, _, fy, cy, *_ = np.asarray(K, float).reshape(9).tolist()
        coefficients = tuple(np.asarray(distortion, float).ravel().tolist())
        return cls(int(width), int(height), fx, fy, cx, cy, coefficients, distortion_model)

    @classmethod
    def from_yaml(cls, path: str | Path) -> "Camera":
        """Read a ROS calibration file, or the saved output of `ros2 topic echo --once` on camera_info."""
        with blame(path, yaml.YAMLError):
            info = next(yaml.safe_load_all(read_limited(Path(path), MAX_SETTINGS_BYTES)), None)
            if not isinstance(info, dict):
                raise InputError("not a camera_info file")
            model = info.get("distortion_model", "plumb_bob")
            if "k" in info:
                return cls.from_matrix(info["width"], info["height"], info["k"], info["d"], model)
            K, distortion = info["camera_matrix"]["data"], info["distortion_coefficients"]["data"]
            return cls.from_matrix(info["image_width"], info["image_height"], K, distortion, model)

    @classmethod
    def centred(cls, width: int, height: int, focal: float) -> "Camera":
        return cls(width, height, focal, focal, (width - 1) / 2, (height - 1) / 2)

    @classmethod
    def assumed(cls, width: int, height: int, focal_35mm: float | None = None) -> "Camera":
        """A guess from a photo's 35 mm equivalent focal length, or else from a typical 75° diagonal view."""
        focal = (focal_35mm or _TYPICAL_FOCAL_35MM) / _FULL_FRAME_DIAGONAL_MM * float(np.hypot(width, height))
        return replace(cls.centred(width, height, focal), focal_doubt=0.05 if focal_35mm else 0.3)

    @property
    def K(self) -> Array:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1.0]])

    @property
    def distorts(self) -> bool:
        # With all coefficients zero a fisheye is still a fisheye.
        return any(self.distortion) or self.distortion_model == "equidistant"

    def resized(self, width: int, height: int) -> "Camera":
        """The same camera for a scaled image. Another aspect means an unknown crop, and is refused."""
        if (width, height) == (self.width, self.height):
            return self
        x, y = width / self.width, height / self.height
        if abs(x / y - 1) > 0.01:
            raise InputError(
                f"the image is {width}x{height} but its intrinsics are for {self.width}x{self.height}, another aspect"
            )
        cx, cy = (self.cx + 0.5) * x - 0.5, (self.cy + 0.5) * y - 0.5
        return replace(self, width=width, height=height, fx=self.fx * x, fy=self.fy * y, cx=cx, cy=cy)

    def project(self, points: Array) -> Array:
        """Pixels (..., 2) of points (..., 3) in front of the camera."""
        if not self.distorts or not points.size:
            return points[..., :2] / points[..., 2:] * (self.fx, self.fy) + (self.cx, self.cy)
        project = cv2.fisheye.projectPoints if self.distortion_model == "equidistant" else cv2.projectPoints
        flat = points.reshape(-1, 1, 3).astype(float)
        pixels = project(flat, np.zeros(3), np.zeros(3), self.K, np.array(self.distortion))[0]
        return pixels.reshape(*points.shape[:-1], 2)

    def rays(self, pixels: Array) -> Array:
        """The points (..., 3) at z = 1 that project to pixels (..., 2)."""
        if not self.distorts or not pixels.size:
            plane: Array = (pixels - (self.cx, self.cy)) / (self.fx, self.fy)
        else:
            flat, distortion = pixels.reshape(-1, 1, 2).astype(float), np.array(self.distortion)
            if self.distortion_model == "equidistant":
                plane = cv2.fisheye.undistortPoints(flat, self.K, distortion)
            else:
                plane = _undistort(flat, self.K, distortion, R=None, P=None, criteria=_UNTIL_CONVERGED)
        return np.concatenate([plane.reshape(pixels.shape), np.ones((*pixels.shape[:-1], 1))], axis=-1)
