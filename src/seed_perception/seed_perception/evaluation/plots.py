"""The HTML report's plots."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from seed_perception.evaluation.figures import by_category
from seed_perception.evaluation.outcomes import Outcome
from seed_perception.evaluation.pose_errors import AS_FOUND, TRUE_SIZE

_CURVES = (
    ("position_error_m", "Position error, mm", 1000),
    ("axis_error_deg", "Axis error, degrees", 1),
    ("iou", "3D IoU", 1),
    ("add_s_m", "ADD-S, mm", 1000),
    ("chamfer_m", "Chamfer distance, mm", 1000),
)


def plots(outcomes: Sequence[Outcome], input_name: str) -> Iterator[tuple[str, Figure]]:
    """Each plot that the outcomes allow, with its title."""
    count = sum(each.label is not None for each in outcomes)
    hits = [each for each in outcomes if each.hit and each.errors]
    if count:
        yield "Precision against recall", _precision_recall(outcomes)
    for key, name, scale in _CURVES:
        if hits and key in hits[0].errors[AS_FOUND]:
            yield name, _share_within(hits, count, input_name, key, name, scale)
    if hits:
        yield f"Estimated against true distance, from {input_name}", _distances(hits)


def _axes(x: str, y: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(4.6, 3.4), layout="constrained")
    axes = figure.add_subplot(xlabel=x, ylabel=y)
    axes.grid(alpha=0.3)
    return figure, axes


def _precision_recall(outcomes: Sequence[Outcome]) -> Figure:
    figure, axes = _axes("Recall", "Precision")
    parts = by_category(outcomes)
    for name, part in ({**parts, "pooled": outcomes} if len(parts) > 1 else parts).items():
        if count := sum(each.label is not None for each in part):
            ranked = sorted(((each.found.score, bool(each.label)) for each in part if each.found), reverse=True)
            right = np.cumsum([correct for _, correct in ranked])
            colour = "black" if name == "pooled" else None
            axes.plot(right / count, right / np.arange(1, len(right) + 1), label=name, color=colour)
    axes.set(xlim=(0, 1), ylim=(0, 1.02))
    axes.legend(fontsize="x-small")
    return figure


def _share_within(hits: Sequence[Outcome], count: int, input_name: str, key: str, name: str, scale: float) -> Figure:
    figure, axes = _axes(name, "% of fruit this good or better")
    labels = {AS_FOUND: input_name, TRUE_SIZE: TRUE_SIZE}
    curves = {labels[kind]: [each.errors[kind][key] for each in hits] for kind in hits[0].errors}
    if curves.get(TRUE_SIZE) == curves[input_name]:
        del curves[TRUE_SIZE]
    if key == "add_s_m" and TRUE_SIZE in hits[0].errors:
        curves["Oracle without size"] = [each.errors[AS_FOUND]["oracle_add_s_m"] for each in hits]
    for label, values in curves.items():
        best_first = np.array(sorted(values, reverse=key == "iou")) * scale
        axes.step(best_first, np.arange(1, len(values) + 1) * 100 / count, where="post", label=label)
    axes.set(xlim=(0, 1 if key == "iou" else max(np.quantile(curves[input_name], 0.97) * scale, 1)), ylim=(0, 100))
    axes.legend(fontsize="small")
    return figure


def _distances(hits: Sequence[Outcome]) -> Figure:
    figure, axes = _axes("True distance, m", "Estimated distance, m")
    pairs = [(each.label.fruit, each.found) for each in hits if each.label and each.label.fruit and each.found]
    true, found = np.linalg.norm([[fruit.T_camera_fruit[:3, 3] for fruit in pair] for pair in pairs], axis=-1).T
    axes.scatter(true, found, s=6, alpha=0.4, linewidths=0)
    axes.axline((true[0], true[0]), slope=1, color="black", linewidth=0.8)
    return figure
