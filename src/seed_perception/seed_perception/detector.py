"""From an image to posed fruit. The command line, the node and Python programs all call this."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from fruit_core.arrays import Array
from fruit_core.camera import Camera
from fruit_core.categories import CATEGORIES, CATEGORY_NAMES, category_index
from fruit_core.depth import DepthImage
from fruit_core.errors import InputError
from fruit_core.fruit import Fruit
from fruit_core.lattice import LATTICE_SIZE
from seed_perception.keypoints import facing, solve_poses
from seed_perception.model_folder import ONNX, SHIPPED, ModelInfo
from seed_perception.presets import PRESETS
from seed_perception.ranging import RANGE_DOUBT, depth_scales
from seed_perception.runtime import Candidates, Runtime
from seed_perception.uncertainty import SIZE_DOUBT, pose_covariances

MIN_SCORE = 0.4
MAX_INPUT_PIXELS = 4096 * 3072
_CLOSE_UP_PIXELS, _LARGE_SHARE, _CLOSE_UP_SCORE = 160 * 160, 0.06, 0.5
_CROWD = 6
_SAME_FRUIT_IOU = 0.45
_AXISYMMETRIC = np.array([category.axisymmetric for category in CATEGORIES])


@dataclass(frozen=True, eq=False)
class Detection(Fruit):
    score: float
    covariance: Array
    """6x6 in ROS order, in the camera's frame."""


class Detector:
    """Loads a model once; `detect` may then be called for any image and camera.

    `model` is a model folder, by default the shipped one. `input_pixels` is the area that images are scaled down
    to: more finds smaller fruit and takes longer. `threads` of 0 uses up to four cores.
    """

    def __init__(
        self,
        model: str | Path | None = None,
        *,
        min_score: float = MIN_SCORE,
        categories: Sequence[str] | None = None,
        provider: str = "auto",
        input_pixels: int | None = None,
        threads: int = 0,
    ) -> None:
        folder = Path(model or SHIPPED)
        self.info = ModelInfo.read(folder)
        self.min_score = min_score
        self.input_pixels = input_pixels or PRESETS[self.info.preset].input_pixels
        if not 0 <= min_score <= 1:
            raise InputError(f"min_score {min_score} is not between 0 and 1")
        if not 0 < self.input_pixels <= MAX_INPUT_PIXELS:
            raise InputError(f"input_pixels {input_pixels} is not between 1 and {MAX_INPUT_PIXELS}")
        self._wanted = np.zeros(len(CATEGORIES), bool)
        for name in categories or self.info.categories:
            self._wanted[category_index(name)] = True
            if name not in self.info.categories:
                raise InputError(f"this model finds {', '.join(self.info.categories)}, not {name}")
        self.runtime = Runtime(folder / ONNX, provider, threads)

    def detect(self, rgb: Array, camera: Camera | None = None, depth: DepthImage | None = None) -> list[Detection]:
        """The fruit in a uint8 RGB image (height, width, 3), best score first.

        With no `camera`, a typical one is assumed. `depth` must be seen from the same optical frame.
        """
        if not (isinstance(rgb, np.ndarray) and rgb.dtype == np.uint8 and rgb.shape[2:] == (3,) and rgb.size):
            raise InputError("the image must be a uint8 RGB array of shape (height, width, 3)")
        height, width = rgb.shape[:2]
        camera = camera.resized(width, height) if camera else Camera.assumed(width, height)
        found = distinct(self._candidates(rgb), self.min_score)
        poses = solve_poses(camera.rays(found.keypoints - 0.5), found.size)
        solved = np.isfinite(poses[:, 2, 3]) & self._wanted[found.category]
        found, poses = found.rows(solved), poses[solved]
        axisymmetric, size = _AXISYMMETRIC[found.category], found.size.astype(float)
        poses[axisymmetric, :3, :3] = facing(poses[axisymmetric, :3, :3], poses[axisymmetric, :3, 3])

        range_doubt = SIZE_DOUBT * np.linalg.norm(poses[:, :3, 3], axis=1)
        depth_doubt = camera.focal_doubt * poses[:, 2, 3]
        if depth:
            scale = depth_scales(depth, camera, found.box, poses, size)
            ranged = np.isfinite(scale)
            poses[ranged, :3, 3] *= scale[ranged, None]
            size[ranged] *= scale[ranged, None]
            range_doubt[ranged], depth_doubt[ranged] = RANGE_DOUBT, 0
        covariances = pose_covariances(poses, size, found.confidence, range_doubt, depth_doubt, axisymmetric)
        return [
            Detection(
                category=CATEGORY_NAMES[found.category[row]],
                ripeness=float(found.ripeness[row]),
                box_xyxy=found.box[row],
                T_camera_fruit=poses[row],
                size=size[row],
                lattice=np.zeros(LATTICE_SIZE),
                score=float(found.score[row]),
                covariance=covariances[row],
            )
            for row in range(len(poses))
        ]

    def _candidates(self, rgb: Array) -> Candidates:
        found = self.runtime.find(rgb, self.input_pixels, self.min_score)
        area = rgb.shape[0] * rgb.shape[1]
        clear = found.box_area[found.score >= MIN_SCORE]
        if area < 2 * _CLOSE_UP_PIXELS or (len(clear) >= _CROWD and clear.max() < _LARGE_SHARE * area):
            return found
        # Few fruit, or large fruit: this may be a close-up, with fruit beyond the network's reach at the usual scale.
        small_view = self.runtime.find(rgb, _CLOSE_UP_PIXELS, self.min_score)
        large = (small_view.box_area > _LARGE_SHARE * area) & (small_view.score >= _CLOSE_UP_SCORE)
        return Candidates.joined(found, small_view.rows(large))


def distinct(found: Candidates, min_score: float) -> Candidates:
    """The best candidate for each fruit, best first."""
    xywh = np.hstack([found.box[:, :2], found.box[:, 2:] - found.box[:, :2]])
    scores = found.score * (xywh[:, 2:] >= 1).all(1)
    return found.rows(np.array(cv2.dnn.NMSBoxes(xywh.tolist(), scores.tolist(), min_score, _SAME_FRUIT_IOU), int))
