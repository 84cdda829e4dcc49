"""A ChArUco board: its picture, and its corners and pose in an image.

The board's frame has its origin at the centre, x to the right of the picture, y to its top, and z out of its face.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from scipy.spatial import KDTree

from fruit_core.arrays import Array
from fruit_core.camera import Camera
from fruit_core.errors import InputError
from fruit_core.transforms import apply, rigid

DICTIONARIES = tuple(f"{bits}X{bits}_{count}" for bits in (4, 5, 6, 7) for count in (50, 100, 250, 1000))
_FEWEST_CORNERS, _WORST_FIT = 8, 0.05
_UNTIL_STILL = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-3)


@dataclass(frozen=True)
class Sighting:
    """The corners of a board that one image shows."""

    points: Array
    """(n, 3) in the board's frame."""
    pixels: Array
    camera: Camera

    @cached_property
    def T_camera_board(self) -> Array:
        plane, ideal = self.camera.rays(self.pixels)[:, :2].copy(), (np.eye(3), np.zeros(4))
        _, turn, shift = cv2.solvePnP(self.points, plane, *ideal, flags=cv2.SOLVEPNP_SQPNP)
        turn, shift = cv2.solvePnPRefineLM(self.points, plane, *ideal, turn, shift)
        return rigid(cv2.Rodrigues(turn)[0], shift.ravel())


@dataclass(frozen=True)
class Board:
    """The default fits A4 and Letter paper."""

    columns: int = 9
    rows: int = 7
    square: float = 0.025
    """A square's side in metres."""
    marker_share: float = 0.75
    """A marker's side over a square's."""
    dictionary: str = "4X4_50"

    def __post_init__(self) -> None:
        if self.dictionary not in DICTIONARIES:
            raise InputError(f"the board's dictionary must be one of {', '.join(DICTIONARIES)}, not {self.dictionary}")
        if min(self.columns, self.rows) < 4:
            raise InputError(f"a board needs at least 4x4 squares, not {self.columns}x{self.rows}")
        if (markers := self.columns * self.rows // 2) > int(self.dictionary.partition("_")[2]):
            raise InputError(f"the board has {markers} markers, more than the dictionary {self.dictionary} holds")
        if not (0.002 <= self.square <= 0.5 and 0.3 <= self.marker_share <= 0.95):
            raise InputError("a board's square must be 0.002 to 0.5 m, and its marker 30% to 95% of that")

    @property
    def size(self) -> tuple[float, float]:
        """Width and height in metres of `image`: the squares, and a white margin of half a square all round."""
        return (self.columns + 1) * self.square, (self.rows + 1) * self.square

    def image(self, pixels_per_square: int = 160) -> Array:
        """Grey uint8, top row first. It covers exactly `size`. `pixels_per_square` is even."""
        squares = self._pattern.generateImage((self.columns * pixels_per_square, self.rows * pixels_per_square))
        return np.pad(squares, pixels_per_square // 2, constant_values=255)

    def find(self, rgb: Array, camera: Camera) -> Sighting | None:
        """None unless enough corners show to fix the board's pose."""
        grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
        pixels, ids, *_ = self._detector().detectBoard(grey)
        if ids is None or len(ids) < _FEWEST_CORNERS:
            return None
        row, column = np.divmod(ids.ravel(), self.columns - 1)
        if min(len({*row}), len({*column})) < 3:
            return None
        points = np.c_[column + 1 - self.columns / 2, self.rows / 2 - row - 1, 0 * row] * self.square
        spacing = np.median(KDTree(pixels.reshape(-1, 2)).query(pixels.reshape(-1, 2), 2)[0][:, 1])
        # Some versions of OpenCV leave corners half a pixel off. The window stays clear of the markers' edges.
        reach = max(2, int(spacing * (1 - self.marker_share) / 2))
        pixels = cv2.cornerSubPix(grey, pixels.reshape(-1, 1, 2), (reach, reach), (-1, -1), _UNTIL_STILL)
        sighting = Sighting(points, pixels.reshape(-1, 2).astype(float), camera)
        misses = np.linalg.norm(camera.project(apply(sighting.T_camera_board, points)) - sighting.pixels, axis=1)
        # The markers of a board with another layout give corners that no pose explains.
        return sighting if np.median(misses) < _WORST_FIT * spacing else None

    def _detector(self) -> Any:
        """Set up for markers that are small and seen at a slant."""
        pattern, corners, markers = self._pattern, cv2.aruco.CharucoParameters(), cv2.aruco.DetectorParameters()
        corners.tryRefineMarkers = True
        markers.perspectiveRemovePixelPerCell, markers.perspectiveRemoveIgnoredMarginPerCell = 8, 0.3
        return cv2.aruco.CharucoDetector(pattern, corners, markers)

    @property
    def _pattern(self) -> Any:
        if not hasattr(cv2.aruco, "CharucoDetector"):
            raise InputError(f"ChArUco boards need OpenCV 4.8 or later, not {cv2.__version__}")
        dictionary = cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, f"DICT_{self.dictionary}"))
        return cv2.aruco.CharucoBoard((self.columns, self.rows), 1.0, self.marker_share, dictionary)
