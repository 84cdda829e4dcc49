"""From an image to posed fruit. The command line, the node and Python programs all call this."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from fruit_core.arrays import Array
from fruit_core.camera import Camera
from fruit_core.catalogue import read_catalogue
from fruit_core.categories import category_index
from fruit_core.depth import DepthImage
from fruit_core.errors import InputError
from fruit_core.fruit import Fruit
from fruit_core.meshes import Mesh
from seed_perception.detection import Detection
from seed_perception.estimates import CropReader, Estimates
from seed_perception.fit.one_view import fit_to_depth
from seed_perception.fit.solver import Freedom
from seed_perception.keypoints import facing
from seed_perception.model_folder import CROPS, DETECTOR, SHIPPED, ModelInfo
from seed_perception.presets import PRESETS
from seed_perception.runtime import Runtime, network_file
from seed_perception.search import search
from seed_perception.uncertainty import pose_covariances

MIN_SCORE = 0.4
MAX_INPUT_PIXELS = 4096 * 3072


class Detector:
    """Loads a model once; `detect` may then be called for any image and camera.

    `model` is a model folder, by default the shipped one. `input_pixels` is the area that images are scaled down
    to: more finds smaller fruit and takes longer. `threads` of 0 uses up to four cores. `shape` is for
    comparisons: "stretched" gives base meshes with a scale for each side, and "scaled" fits them with one scale.
    `precision` of "auto" runs 8-bit networks on a CPU, which is twice as fast as "float32".
    """

    def __init__(
        self,
        model: str | Path | None = None,
        *,
        min_score: float = MIN_SCORE,
        categories: Sequence[str] | None = None,
        provider: str = "auto",
        precision: str = "auto",
        input_pixels: int | None = None,
        threads: int = 0,
        shape: Freedom = "deformed",
    ) -> None:
        folder = Path(model or SHIPPED)
        self.info = ModelInfo.read(folder)
        self.min_score, self.shape = min_score, shape
        self.input_pixels = input_pixels or PRESETS[self.info.preset].input_pixels
        if not 0 <= min_score <= 1:
            raise InputError(f"min_score {min_score} is not between 0 and 1")
        if not 0 < self.input_pixels <= MAX_INPUT_PIXELS:
            raise InputError(f"input_pixels {input_pixels} is not between 1 and {MAX_INPUT_PIXELS}")
        if shape not in get_args(Freedom):
            raise InputError(f"unknown shape {shape!r}; choose from {', '.join(get_args(Freedom))}")
        catalogue = read_catalogue(folder)
        self.categories = {category.name: category for category in catalogue}
        self._names = list(self.categories)
        self._axisymmetric = np.array([category.axisymmetric for category in catalogue])
        self._size_spread = np.array([category.size_spread for category in catalogue])
        self._wanted = np.zeros(len(catalogue), bool)
        for name in categories or self.info.categories:
            self._wanted[category_index(name, self._names)] = True
            if name not in self.info.categories:
                raise InputError(f"this model finds {', '.join(self.info.categories)}, not {name}")
        detector, crops = (network_file(folder / files.onnx, provider, precision) for files in (DETECTOR, CROPS))
        self.runtime = Runtime(detector, provider, threads)
        self.crop_reader = CropReader(crops, catalogue, provider, threads) if self.info.crop_preset else None

    def detect(self, rgb: Array, camera: Camera | None = None, depth: DepthImage | None = None) -> list[Detection]:
        """The fruit in a uint8 RGB image (height, width, 3), best score first.

        With no `camera`, a typical one is assumed. `depth` must be seen from the same optical frame.
        """
        if not (isinstance(rgb, np.ndarray) and rgb.dtype == np.uint8 and rgb.shape[2:] == (3,) and rgb.size):
            raise InputError("the image must be a uint8 RGB array of shape (height, width, 3)")
        height, width = rgb.shape[:2]
        camera = camera.resized(width, height) if camera else Camera.assumed(width, height)
        found = search(rgb, camera, self.runtime, self.crop_reader, self.input_pixels, self.min_score)
        fruits = self._detections(found.rows(self._wanted[found.category]), camera) if found else []
        return self.with_depth(fruits, camera, depth) if depth else fruits

    def with_depth(self, fruits: Sequence[Detection], camera: Camera, depth: DepthImage) -> list[Detection]:
        """Fruit found in RGB alone, fitted to `depth`. Any that has no usable depth stays as it is."""
        return fit_to_depth(fruits, camera, depth, self.categories, self.shape) if fruits else []

    def mesh(self, fruit: Fruit) -> Mesh:
        """The fruit's deformed surface, in the fruit frame."""
        fine_lattice = fruit.fine_lattice if isinstance(fruit, Detection) else None
        return self.categories[fruit.category].mesh(fruit.lattice, fruit.size, fine_lattice)

    def with_true_size(self, fruit: Detection, size: ArrayLike) -> Detection:
        """`fruit` moved along its ray to where a fruit of `size` metres looks the same. Its surest sides count most."""
        size = np.asarray(size, float)
        given, variances = np.log(size), fruit.side_doubts**2
        if self.categories[fruit.category].axisymmetric:
            # Which of its two widths faces the camera is unknown.
            variances[:2] += given[:2].var() / 2
            given[:2] = given[:2].mean()
        T_camera_fruit, covariance = fruit.T_camera_fruit.copy(), fruit.covariance.copy()
        T_camera_fruit[:3, 3] *= np.exp(np.average(given - np.log(fruit.size), weights=1 / variances))
        sideways = np.linalg.eigvalsh(covariance[:3, :3])[0]
        covariance[:3, :3] = sideways * np.eye(3) + variances.min() * np.outer(*[T_camera_fruit[:3, 3]] * 2)
        return replace(fruit, T_camera_fruit=T_camera_fruit, size=size, covariance=covariance)

    def _detections(self, found: Estimates, camera: Camera) -> list[Detection]:
        poses, size, axisymmetric = found.T_camera_fruit, found.size, self._axisymmetric[found.category]
        poses[axisymmetric, :3, :3] = facing(poses[axisymmetric, :3, :3], poses[axisymmetric, :3, 3])
        # One image can't tell a small near fruit from a large far one.
        relative_doubt = np.hypot(self._size_spread[found.category], found.side_doubts.min(1))
        range_doubt = relative_doubt * np.linalg.norm(poses[:, :3, 3], axis=1)
        depth_doubt = camera.focal_doubt * poses[:, 2, 3]
        covariances = pose_covariances(
            poses, size, found.tilt_doubt, found.sideways_doubt, range_doubt, depth_doubt, axisymmetric
        )
        return [
            Detection(
                category=self._names[found.category[row]],
                ripeness=float(found.ripeness[row]),
                box_xyxy=found.box[row],
                T_camera_fruit=poses[row],
                size=size[row],
                lattice=found.lattice[row] * (self.shape == "deformed"),
                score=float(found.score[row]),
                covariance=covariances[row],
                side_doubts=found.side_doubts[row],
                mask=found.mask[row],
            )
            for row in range(len(poses))
        ]
