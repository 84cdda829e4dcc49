"""Both networks at work on one image."""

import numpy as np

from fruit_core.arrays import Array
from fruit_core.camera import Camera
from seed_perception.estimates import DETECTOR_SAY, CropReader, Estimates, from_keypoints
from seed_perception.pieces import rejoined
from seed_perception.runtime import Candidates, Runtime
from seed_perception.suppression import apart, distinct

_LEAST_WORTH_A_CROP = 0.05
_CLOSE_UP_PIXELS, _CLOSE_UP_BORDER, _LARGE_SHARE = 144 * 144, 16, 0.06
_CROWD, _CLEAR_SCORE, _SURE_CLOSE_UP = 6, 0.4, 0.5


def search(
    rgb: Array, camera: Camera, runtime: Runtime, reader: CropReader | None, input_pixels: int, min_score: float
) -> Estimates | None:
    """Every fruit that reaches `min_score`, best first."""
    least = max(min_score ** (1 / DETECTOR_SAY), _LEAST_WORTH_A_CROP) if reader else min_score
    candidates = distinct(_candidates(rgb, runtime, input_pixels, least, bool(reader)), least)
    if not len(candidates.score):
        return None
    if reader:
        return apart(rejoined(rgb, camera, reader, candidates, reader.estimate(rgb, camera, candidates)), min_score)
    found = from_keypoints(camera, candidates)
    return found.rows(np.isfinite(found.T_camera_fruit[:, 2, 3]))


def _candidates(rgb: Array, runtime: Runtime, input_pixels: int, least_score: float, vetted: bool) -> Candidates:
    found = runtime.find(rgb, input_pixels, least_score)
    area = rgb.shape[0] * rgb.shape[1]
    clear = found.box_area[found.score >= _CLEAR_SCORE]
    if len(clear) >= _CROWD and clear.max() < _LARGE_SHARE * area:
        return found
    if not vetted:
        # With no crop network to weed them out, a second look's answers must be needed, and sure.
        if area < 2 * _CLOSE_UP_PIXELS:
            return found
        least_score = max(least_score, _SURE_CLOSE_UP)
    # Few fruit, or large fruit: this may be a close-up, with fruit beyond the network's reach at the usual scale.
    small_view = runtime.find(rgb, _CLOSE_UP_PIXELS, least_score, _CLOSE_UP_BORDER)
    return Candidates.joined(found, small_view.rows(small_view.box_area > _LARGE_SHARE * area))
