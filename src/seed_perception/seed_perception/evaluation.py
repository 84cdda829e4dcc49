"""Scores a detector on photos with boxes, or on rendered scenes with poses."""

import copy
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from tqdm import tqdm

from fruit_core.arrays import Array
from fruit_core.bop import Frame
from fruit_core.categories import RIPE_FROM, category_index
from fruit_core.fruit import Fruit
from fruit_core.images import read_photo, read_rgb
from fruit_core.metrics import EXCUSED, FALSE, average_precision, axis_error, match_boxes
from fruit_core.photo_sets import PhotoSet
from seed_perception.detector import Detection, Detector

_LOWEST_RANKED_SCORE = 0.02
_CHI_SQUARED_90 = 6.251


class BoxScores:
    """AP ranks every detection; the other figures count those that reach `min_score`."""

    def __init__(self, min_score: float) -> None:
        self._min_score = min_score
        self._scores: list[float] = []
        self._correct: list[bool] = []
        self._ripeness_right: list[bool] = []
        self._images = self._labels = 0

    def add(
        self, found: Sequence[Detection], boxes: Array, categories: Array, ripeness: Array, excused: Array
    ) -> list[tuple[Detection, int]]:
        """Count one image, and return each reported detection that matches a label with that label's index."""
        self._images += 1
        self._labels += int((~excused).sum())
        pairs = []
        for category in {fruit.category for fruit in found}:
            fruits = [fruit for fruit in found if fruit.category == category]
            labels = np.flatnonzero(categories == category_index(category))
            for fruit, match in zip(fruits, match_boxes(_boxes(fruits), boxes[labels], excused[labels]), strict=True):
                if match != EXCUSED:
                    self._scores.append(fruit.score)
                    self._correct.append(match != FALSE)
                if match >= 0 and fruit.score >= self._min_score:
                    pairs.append((fruit, int(labels[match])))
        known = [(fruit, ripeness[label]) for fruit, label in pairs if np.isfinite(ripeness[label])]
        self._ripeness_right += [fruit.ripe == (truth >= RIPE_FROM) for fruit, truth in known]
        return pairs

    def report(self) -> dict[str, Any]:
        scores, correct = np.array(self._scores), np.array(self._correct, bool)
        reported = correct[scores >= self._min_score]
        return {
            "images": self._images,
            "fruit": self._labels,
            "ap50": average_precision(scores, correct, self._labels) if self._labels else None,
            "min_score": self._min_score,
            "recall": reported.sum() / self._labels if self._labels else None,
            "precision": _mean(reported),
            "false_per_image": (~reported).sum() / self._images,
            "ripeness_accuracy": _mean(self._ripeness_right),
        }


def evaluate_photos(detector: Detector, photos: PhotoSet) -> dict[str, Any]:
    """Where only ripe fruit is labelled, only fruit found to be ripe is counted."""
    ranking, scores = _ranking(detector), BoxScores(detector.min_score)
    for photo in tqdm(photos.photos, unit="image", leave=False, disable=None):
        rgb, camera = read_photo(photo.image)
        found = [fruit for fruit in ranking.detect(rgb, camera) if fruit.ripe or not photos.ripe_only]
        ripeness = photo.ripeness * np.nan if photos.ripe_only else photo.ripeness
        scores.add(found, photo.boxes * (rgb.shape[1::-1] * 2), photo.categories, ripeness, photo.doubtful)
    return {"input": "RGB", "counted": "ripe fruit" if photos.ripe_only else "all fruit", **scores.report()}


def evaluate_frames(detector: Detector, frames: Iterable[Frame]) -> dict[str, Any]:
    """Boxes and poses, for fruit at least 16 px across and half visible, and for all fruit."""
    ranking = _ranking(detector)
    scores = {group: BoxScores(detector.min_score) for group in ("headline", "all_fruit")}
    errors: dict[str, list[tuple[float, ...]]] = {group: [] for group in scores}
    for frame in tqdm(frames, unit="image", leave=False, disable=None):
        found, truths = ranking.detect(read_rgb(frame.image), frame.camera), frame.fruits
        categories = np.array([category_index(fruit.category) for fruit in truths])
        ripeness = np.array([fruit.ripeness for fruit in truths])
        for group in scores:
            excused = np.array([group == "headline" and not fruit.headline for fruit in truths], bool)
            pairs = scores[group].add(found, _boxes(truths), categories, ripeness, excused)
            errors[group] += [_pose_errors(fruit, truths[label]) for fruit, label in pairs]
    return {"input": "RGB"} | {group: scores[group].report() | _pose_report(errors[group]) for group in scores}


def _pose_errors(found: Detection, truth: Fruit) -> tuple[float, ...]:
    position, true_position = found.T_camera_fruit[:3, 3], truth.T_camera_fruit[:3, 3]
    miss = position - true_position
    rescaled = position * np.cbrt(truth.size.prod() / found.size.prod())
    return (
        float(np.linalg.norm(miss)),
        float(np.linalg.norm(rescaled - true_position)),
        float(axis_error(found.T_camera_fruit, truth.T_camera_fruit)),
        float(miss @ np.linalg.solve(found.covariance[:3, :3], miss) <= _CHI_SQUARED_90),
    )


def _pose_report(errors: list[tuple[float, ...]]) -> dict[str, Any]:
    if not errors:
        return {}
    position, given_size, axis, covered = np.transpose(errors)
    return {
        "median_position_error_m": np.median(position),
        "same_with_true_size_given_m": np.median(given_size),
        "median_axis_error_deg": np.degrees(np.median(axis)),
        "inside_90_percent_ellipsoid": covered.mean(),
    }


def _ranking(detector: Detector) -> Detector:
    ranking = copy.copy(detector)
    ranking.min_score = min(detector.min_score, _LOWEST_RANKED_SCORE)
    return ranking


def _boxes(fruits: Sequence[Fruit]) -> Array:
    return np.array([fruit.box_xyxy for fruit in fruits]).reshape(-1, 4)


def _mean(values: Sequence[bool] | Array) -> float | None:
    return float(np.mean(values)) if len(values) else None
