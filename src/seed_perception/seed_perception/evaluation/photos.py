"""Scores a detector on photos with 2D boxes."""

from collections.abc import Collection
from typing import Any

import numpy as np
from tqdm import tqdm

from fruit_core.images import read_photo
from fruit_core.photo_sets import PhotoSet
from seed_perception.detector import Detector
from seed_perception.evaluation.figures import box_figures, by_category, confusions, mean_over
from seed_perception.evaluation.outcomes import Evaluation, Label, match, ranking


def evaluate_photos(detector: Detector, photos: PhotoSet) -> dict[str, Any]:
    return score_photos(detector, photos).report


def score_photos(detector: Detector, photos: PhotoSet, only: Collection[str] | None = None) -> Evaluation:
    """`photos` numbers categories as the detector does, and `only` has the categories whose labels count.

    Where only ripe fruit is labelled, only fruit found to be ripe is counted.
    """
    eager, names, outcomes = ranking(detector), list(detector.categories), []
    for photo in tqdm(photos.photos, unit="image", leave=False, disable=None):
        rgb, camera = read_photo(photo.image)
        found = [fruit for fruit in eager.detect(rgb, camera) if fruit.ripe or not photos.ripe_only]
        rows = zip(photo.categories, photo.boxes * (rgb.shape[1::-1] * 2), photo.ripeness, photo.doubtful, strict=True)
        labels = [
            Label(names[index], box, np.nan if photos.ripe_only else ripeness, doubtful)
            for index, box, ripeness, doubtful in rows
            if not only or names[index] in only
        ]
        outcomes += match(photo.image, found, labels, detector.min_score)
    images = len(photos.photos)
    kinds = {name: box_figures(part, images) for name, part in by_category(outcomes).items()}
    report = {
        "input": "RGB",
        "counted": "ripe fruit" if photos.ripe_only else "all fruit",
        "images": images,
        "min_score": detector.min_score,
        **box_figures(outcomes, images),
        "confusions": confusions(outcomes),
        "mean_over_categories": mean_over(kinds, "ap50"),
        "by_category": kinds,
    }
    return Evaluation(report, outcomes)
