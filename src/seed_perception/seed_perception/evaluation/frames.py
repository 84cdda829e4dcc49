"""Scores a detector on frames with true poses."""

import time
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from tqdm import tqdm

from fruit_core.bop import Frame
from fruit_core.errors import InputError
from fruit_core.images import read_rgb
from fruit_core.imported import PoseSet
from seed_perception.detector import Detection, Detector
from seed_perception.evaluation.breakdowns import full_figures
from seed_perception.evaluation.outcomes import Evaluation, Label, Outcome, match, ranking
from seed_perception.evaluation.pose_errors import RGB, PoseErrors


def evaluate_frames(detector: Detector, frames: Iterable[Frame]) -> dict[str, Any]:
    """The report on frames of the detector's categories."""
    return score_poses(detector, PoseSet("fruitpose", frames, tuple(detector.categories.values()), objects=())).report


def score_poses(
    detector: Detector,
    data: PoseSet,
    only: Collection[str] | None = None,
    on_frame: Callable[[Frame, Sequence[Detection], float], None] | None = None,
) -> Evaluation:
    """`only` has the categories whose labels count. `on_frame` gets each frame's reported fruit and seconds."""
    eager, images = ranking(detector), 0
    categories = {category.name: category for category in data.categories}
    errors = PoseErrors(detector, categories)
    groups: dict[str, list[Outcome]] = {"headline": [], "all_fruit": []}
    for frame in tqdm(data.frames, unit="image", leave=False, disable=None):
        images += 1
        rgb, start = read_rgb(frame.image), time.perf_counter()
        found = eager.detect(rgb, frame.camera)
        if on_frame:
            on_frame(frame, [each for each in found if each.score >= detector.min_score], time.perf_counter() - start)
        fresh: list[Outcome] = []
        for group, outcomes in groups.items():
            labels = [
                Label(each.category, each.box_xyxy, each.ripeness, group == "headline" and not each.headline, each)
                for each in frame.fruits
                if not only or each.category in only
            ]
            matched = match(frame.image, found, labels, detector.min_score, data.complete)
            outcomes += matched
            fresh += matched
        errors.measure(frame, fresh)
    if not images:
        raise InputError("the data set lists no images")
    report = {"input": RGB, "layout": data.layout, "every_fruit_labelled": data.complete} | {
        group: {"images": images, "min_score": detector.min_score} | full_figures(outcomes, images, categories)
        for group, outcomes in groups.items()
    }
    return Evaluation(report, groups["headline"])
