"""The report's figures for one set of outcomes. A figure that the labels can't give is None."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fruit_core.arrays import Array
from fruit_core.categories import RIPE_FROM
from fruit_core.metrics import average_precision
from seed_perception.evaluation.outcomes import Outcome
from seed_perception.evaluation.pose_errors import AS_FOUND, TRUE_SIZE, is_oriented

IOU_THRESHOLDS = (0.5, 0.6, 0.7, 0.8)
POSE_THRESHOLDS = ((2, 20), (2, 10), (1, 20), (1, 10))
"""Centimetres and degrees."""
_AVERAGED = ("position_error_m", "rotation_error_deg", "axis_error_deg", "iou", "add_m", "add_s_m", "chamfer_m")
_WITH_MISSES = ("axis_error_deg", "image_direction_error_deg")


def by_category(outcomes: Sequence[Outcome]) -> dict[str, list[Outcome]]:
    """Categories with neither a label nor a reported detection are left out."""
    names = sorted({each.category for each in outcomes if each.label or each.reported})
    return {name: [each for each in outcomes if each.category == name] for name in names}


def confusions(outcomes: Sequence[Outcome]) -> dict[str, dict[str, int]]:
    """For each true category, how many of its fruit were taken for each category, or `missed`."""
    return {
        name: dict(counts.most_common())
        for name, part in by_category(outcomes).items()
        if (counts := Counter(each.taken_for or "missed" for each in part if each.label))
    }


def box_figures(outcomes: Sequence[Outcome], images: int) -> dict[str, Any]:
    labelled = [each for each in outcomes if each.label]
    ripeness_right = [
        each.found.ripe == (each.label.ripeness >= RIPE_FROM)
        for each in labelled
        if each.reported and each.found and each.label and np.isfinite(each.label.ripeness)
    ]
    return {
        "fruit": len(labelled),
        "ap50": _ap(outcomes, np.array([each.label is not None for each in outcomes])),
        "recall": mean([each.hit for each in labelled]),
        "precision": mean([each.hit for each in outcomes if each.reported]),
        "false_per_image": sum(each.reported and not each.label for each in outcomes) / images,
        "category_accuracy": mean([each.taken_for == each.category for each in labelled if each.taken_for]),
        "ripeness_accuracy": mean(ripeness_right),
    }


def pose_figures(outcomes: Sequence[Outcome], size_unknown: bool, ranked: bool = True) -> dict[str, Any]:
    """With `size_unknown`, also under `true_size_given`. AP needs outcomes `ranked`: with their false detections."""
    figures = _input_figures(outcomes, AS_FOUND, ranked)
    if not size_unknown:
        return figures
    given_size = _input_figures(outcomes, TRUE_SIZE, ranked)
    rows = (each.errors.get(AS_FOUND, {}) for each in outcomes)
    oracle = mean([row["oracle_add_s_m"] for row in rows if "oracle_add_s_m" in row])
    return figures | {
        "oracle_add_s_m": oracle,
        # Fruit of exactly the mean size leaves the oracle no error to compare with.
        "add_s_over_oracle": figures["mean_add_s_m"] / oracle if oracle and oracle > 1e-6 else None,
        "same_with_true_size_given_m": given_size["median_position_error_m"],
        "true_size_given": {"input": TRUE_SIZE} | given_size,
    }


def mean_over(kinds: Mapping[str, Mapping[str, Any]], *names: str) -> dict[str, float | None]:
    """Each category weighs the same, whatever its count, as in SEED's tables and COCO's mAP."""
    return {name: mean([kind[name] for kind in kinds.values() if kind[name] is not None]) for name in names}


def mean(values: Sequence[float] | Array) -> float | None:
    return float(np.mean(values)) if len(values) else None


def _median(values: Array) -> float | None:
    return float(np.median(values)) if len(values) else None


def _input_figures(outcomes: Sequence[Outcome], kind: str, ranked: bool) -> dict[str, Any]:
    rows = [each.errors.get(kind, {}) for each in outcomes]
    names = {*_AVERAGED, *_WITH_MISSES, "inside_ellipsoid"}
    columns = {name: np.array([row.get(name, np.nan) for row in rows]) for name in names}
    labelled, hit = np.array([(each.label is not None, each.hit) for each in outcomes], bool).reshape(-1, 2).T
    oriented = all(is_oriented(each.label.fruit) for each in outcomes if each.label and each.label.fruit)

    def over_hits(average: Callable[[Array], float | None], name: str) -> float | None:
        return average(columns[name][hit & np.isfinite(columns[name])])

    figures: dict[str, Any] = {}
    for name in _AVERAGED:
        figures |= {f"mean_{name}": over_hits(mean, name), f"median_{name}": over_hits(_median, name)}
    for name in _WITH_MISSES:
        worst_if_missed = np.where(hit, columns[name], 180)[labelled]
        figures[f"median_{name}_with_misses"] = _median(worst_if_missed) if oriented else None
    figures["inside_90_percent_ellipsoid"] = over_hits(mean, "inside_ellipsoid")
    passed = _passed(columns)
    figures["accuracy"] = {name: mean((hit & good)[labelled]) if oriented else None for name, good in passed.items()}
    if ranked:
        figures["ap"] = {name: _ap(outcomes, good) if oriented else None for name, good in passed.items()}
    return figures


def _passed(columns: Mapping[str, Array]) -> dict[str, Array]:
    """Straw6D's eight thresholds, then its four on pose again with the axis alone for the rotation."""
    passed = {f"iou_{least}": columns["iou"] >= least for least in IOU_THRESHOLDS}
    for suffix, angles in (("", columns["rotation_error_deg"]), ("_axis", columns["axis_error_deg"])):
        for cm, degrees in POSE_THRESHOLDS:
            passed[f"{cm}cm_{degrees}deg{suffix}"] = (columns["position_error_m"] <= cm / 100) & (angles <= degrees)
    return passed


def _ap(outcomes: Sequence[Outcome], correct: Array) -> float | None:
    labels = sum(each.label is not None for each in outcomes)
    scores = np.array([each.found.score if each.found else np.nan for each in outcomes])
    return average_precision(scores[scores >= 0], correct[scores >= 0], labels) if labels else None
