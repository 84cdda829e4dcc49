"""Scores a detector on frames with true poses."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from tqdm import tqdm

from fruit_core.bop import Frame
from fruit_core.errors import InputError
from fruit_core.imported import PoseSet
from seed_perception.detector import Detection, Detector
from seed_perception.evaluation.breakdowns import full_figures
from seed_perception.evaluation.inputs import Input, Rig
from seed_perception.evaluation.outcomes import Evaluation, Judged, Outcome, group_labels, match, ranking
from seed_perception.evaluation.pose_errors import PoseErrors
from seed_perception.evaluation.scenes import Switches, judge_scenes

OnFrame = Callable[[Frame, Sequence[Detection], float], None]
_RGB = Input()


def evaluate_frames(detector: Detector, frames: Iterable[Frame], given: Input = _RGB) -> dict[str, Any]:
    """The report on simulated frames of the detector's categories."""
    data = PoseSet("fruitpose", frames, tuple(detector.categories.values()), objects=(), simulated=True)
    return score_poses(detector, data, given=given).report


def score_poses(
    detector: Detector,
    data: PoseSet,
    only: Collection[str] | None = None,
    on_frame: OnFrame | None = None,
    given: Input = _RGB,
) -> Evaluation:
    """`only` has the categories whose labels count. `on_frame` gets each single image's reported fruit and seconds."""
    categories, size_unknown = {each.name: each for each in data.categories}, not (given.depth or given.tracked)
    errors, switches, images = PoseErrors(detector, categories, size_unknown), Switches(), 0
    data = replace(data, frames=tqdm(data.frames, unit="image", leave=False, disable=None))
    if given.tracked:
        judged = judge_scenes(detector, data, only, given, switches)
    else:
        judged = _judge_images(detector, data, only, given, on_frame)
    groups: dict[str, list[Outcome]] = defaultdict(list)
    for frame, fresh in judged:
        images += 1
        errors.measure(frame, [outcome for outcomes in fresh.values() for outcome in outcomes])
        for group, outcomes in fresh.items():
            groups[group] += outcomes
    if not images:
        raise InputError("the data set lists no images")
    report: dict[str, Any] = {
        "input": given.name,
        "added_noise": given.noise if data.simulated else "",
        "shape": detector.shape,
        "layout": data.layout,
        "every_fruit_labelled": data.complete,
        **(switches.figures() if given.tracked else {}),
    }
    for group, outcomes in groups.items():
        figures = full_figures(outcomes, images, categories, size_unknown)
        report[group] = {"images": images, "min_score": detector.min_score} | figures
    return Evaluation(report, groups["headline"])


def _judge_images(
    detector: Detector, data: PoseSet, only: Collection[str] | None, given: Input, on_frame: OnFrame | None
) -> Iterator[Judged]:
    eager, least = ranking(detector), detector.min_score
    for frame in data.frames:
        rgb, depth = Rig(frame, given, data.simulated).expose()
        start = time.perf_counter()
        found = eager.detect(rgb, frame.camera, depth)
        if on_frame:
            on_frame(frame, [each for each in found if each.score >= least], time.perf_counter() - start)
        groups = group_labels(frame, only).items()
        yield frame, {group: match(frame.image, found, labels, least, data.complete) for group, labels in groups}
