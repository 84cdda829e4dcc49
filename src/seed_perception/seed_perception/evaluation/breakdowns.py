"""The figures for a group of fruit as a whole, and split by what makes fruit hard."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from fruit_core.categories import Category
from fruit_core.fruit import LabelledFruit
from seed_perception.evaluation.figures import box_figures, by_category, confusions, mean, mean_over, pose_figures
from seed_perception.evaluation.outcomes import Outcome
from seed_perception.evaluation.pose_errors import relative_size


def full_figures(
    outcomes: Sequence[Outcome], images: int, categories: Mapping[str, Category], size_unknown: bool
) -> dict[str, Any]:
    def figures(part: Sequence[Outcome]) -> dict[str, Any]:
        return box_figures(part, images) | pose_figures(part, size_unknown)

    whole, kinds = figures(outcomes), {name: figures(part) for name, part in by_category(outcomes).items()}
    conditions, shapes = defaultdict(list), defaultdict(list)
    for outcome in outcomes:
        if outcome.frame and outcome.frame.condition and outcome.label:
            conditions[outcome.frame.condition].append(outcome)
        if outcome.frame and outcome.frame.shape_kinds and outcome.label and outcome.label.fruit:
            shapes[outcome.frame.shape_kinds[outcome.label.fruit.instance]].append(outcome)
    splits = {
        "by_visibility": _binned(outcomes, lambda fruit: 100 * fruit.visibility, (25, 50, 75, 90), "%"),
        "by_pixels_across": _binned(outcomes, lambda fruit: fruit.pixels_across, (16, 32, 64, 128), " px"),
        "by_size": _binned(
            outcomes, lambda fruit: relative_size(fruit, categories[fruit.category]), (0.9, 1.1), " of the mean"
        ),
        "by_distance": _binned(
            outcomes, lambda fruit: float(np.linalg.norm(fruit.T_camera_fruit[:3, 3])), (0.2, 0.4, 0.8, 1.2), " m"
        ),
        "by_condition": dict(sorted(conditions.items())),
        "by_shape": dict(sorted(shapes.items())),
    }
    return whole | {
        "mean_over_categories": mean_over(kinds, "ap50", "mean_add_m", "mean_add_s_m", "mean_chamfer_m"),
        "confusions": confusions(outcomes),
        "by_category": kinds,
        **{
            split: {name: _bin_figures(part, whole["precision"], size_unknown) for name, part in parts.items()}
            for split, parts in splits.items()
        },
    }


def _bin_figures(outcomes: Sequence[Outcome], precision: float | None, size_unknown: bool) -> dict[str, Any]:
    """A false detection belongs to no bin, so a bin has its group's precision and no AP."""
    counts = {"fruit": len(outcomes), "recall": mean([each.hit for each in outcomes]), "precision": precision}
    return counts | pose_figures(outcomes, size_unknown, ranked=False)


def _binned(
    outcomes: Sequence[Outcome], measure: Callable[[LabelledFruit], float], edges: Sequence[float], unit: str
) -> dict[str, list[Outcome]]:
    names = [f"under {edges[0]}", *(f"{low}-{high}" for low, high in pairwise(edges)), f"from {edges[-1]}"]
    bins: list[list[Outcome]] = [[] for _ in names]
    for outcome in outcomes:
        if outcome.label and outcome.label.fruit:
            bins[bisect_right(edges, measure(outcome.label.fruit))].append(outcome)
    return {name + unit: part for name, part in zip(names, bins, strict=True) if part}
