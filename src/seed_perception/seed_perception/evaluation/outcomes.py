"""What became of each label and each detection, once they are matched by their 2D boxes."""

import copy
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from fruit_core.arrays import Array
from fruit_core.bop import Frame
from fruit_core.fruit import Fruit, LabelledFruit, box_iou
from fruit_core.metrics import FALSE, MATCH_IOU, match_boxes
from seed_perception.detector import Detection, Detector

LOWEST_RANKED_SCORE = 0.02


@dataclass(frozen=True)
class Label:
    category: str
    box_xyxy: Array
    ripeness: float
    """NaN if unknown."""
    excused: bool
    """It counts neither as fruit nor as background."""
    fruit: LabelledFruit | None = None


@dataclass
class Outcome:
    """A match has a label and a detection, a miss only a label, and a false detection no label."""

    image: Path
    category: str
    label: Label | None
    found: Detection | None
    reported: bool
    """The detection reaches the minimum score. Only AP counts the others."""
    taken_for: str | None = None
    """The category of the reported detection on this label, right or wrong."""
    frame: Frame | None = None
    errors: dict[str, dict[str, float]] = field(default_factory=dict)
    """As found or with the true size given, then by name. What the labels can't tell is absent."""

    @property
    def hit(self) -> bool:
        return self.reported and self.label is not None


Judged = tuple[Frame, dict[str, list[Outcome]]]
"""A frame's outcomes in each group of fruit."""


@dataclass(frozen=True)
class Evaluation:
    report: dict[str, Any]
    outcomes: list[Outcome]
    """Those behind the report's first figures."""


def ranking(detector: Detector) -> Detector:
    """The same detector, giving the weak detections that AP ranks too."""
    eager = copy.copy(detector)
    eager.min_score = min(detector.min_score, LOWEST_RANKED_SCORE)
    return eager


def group_labels(frame: Frame, only: Collection[str] | None) -> dict[str, list[Label]]:
    """`only` has the categories whose labels count."""
    return {
        group: [
            Label(each.category, each.box_xyxy, each.ripeness, group == "headline" and not each.headline, each)
            for each in frame.fruits
            if not only or each.category in only
        ]
        for group in ("headline", "all_fruit")
    }


def match(
    image: Path, found: Sequence[Detection], labels: Sequence[Label], min_score: float, complete: bool = True
) -> list[Outcome]:
    """One to one within each category, best score first.

    Unless the labels are `complete`, a spare detection is false only if it lies on a label: others may be real fruit.
    """
    found = sorted(found, key=lambda fruit: -fruit.score)
    found_boxes, boxes = _boxes(found), _boxes(labels)
    excused = np.array([label.excused for label in labels], bool)
    outcomes = [Outcome(image, label.category, label, None, False) for label in labels]
    judged = complete | (box_iou(found_boxes, boxes).max(1, initial=0) >= MATCH_IOU)
    for category in sorted({fruit.category for fruit in found}):
        rows = [row for row, fruit in enumerate(found) if fruit.category == category]
        own = [index for index, label in enumerate(labels) if label.category == category]
        for row, index in zip(rows, match_boxes(found_boxes[rows], boxes[own], excused[own]), strict=True):
            reported = found[row].score >= min_score
            if index >= 0:
                outcomes[own[index]].found, outcomes[own[index]].reported = found[row], reported
            elif index == FALSE and judged[row]:
                outcomes.append(Outcome(image, category, None, found[row], reported))
    reported_count = sum(fruit.score >= min_score for fruit in found)
    for row, index in enumerate(match_boxes(found_boxes[:reported_count], boxes, excused)):
        if index >= 0:
            outcomes[index].taken_for = found[row].category
    return [outcome for outcome in outcomes if not (outcome.label and outcome.label.excused)]


def _boxes(things: Sequence[Fruit] | Sequence[Label]) -> Array:
    return np.array([thing.box_xyxy for thing in things], float).reshape(-1, 4)
