"""A report as tables for people, in millimetres, degrees and per cent. The terminal and the HTML page share them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from seed_perception.evaluation.figures import IOU_THRESHOLDS, POSE_THRESHOLDS
from seed_perception.evaluation.pose_errors import TRUE_SIZE

Figures = Mapping[str, Any]
_Column = tuple[str, str, float, int]
"""Heading, key, scale and decimals."""

GROUPS = {"headline": "headline", "all_fruit": "all fruit"}
SPLITS = {
    "by_category": "",
    "by_visibility": "visible ",
    "by_pixels_across": "across ",
    "by_size": "size ",
    "by_distance": "distance ",
    "by_condition": "",
    "by_shape": "",
}
THRESHOLDS = {f"iou_{least}": f"IoU {least}" for least in IOU_THRESHOLDS} | {
    f"{cm}cm_{degrees}deg{suffix}": f"{cm} cm {degrees}°{note}"
    for suffix, note in (("", ""), ("_axis", " axis"))
    for cm, degrees in POSE_THRESHOLDS
}
_COUNTS = [("fruit", "fruit", 1, 0), ("recall %", "recall", 100, 1), ("precision %", "precision", 100, 1)]
_BOXES = [
    ("AP50", "ap50", 1, 3),
    ("false per image", "false_per_image", 1, 2),
    ("category right %", "category_accuracy", 100, 1),
    ("ripeness right %", "ripeness_accuracy", 100, 1),
]
_ERRORS = [
    ("ADD", "mean_add_m", 1000, 1),
    ("ADD-S", "mean_add_s_m", 1000, 1),
    ("oracle", "oracle_add_s_m", 1000, 1),
    ("ratio", "add_s_over_oracle", 1, 2),
    ("Chamfer", "mean_chamfer_m", 1000, 1),
    ("its median", "median_chamfer_m", 1000, 2),
    ("position", "median_position_error_m", 1000, 1),
    ("axis °", "median_axis_error_deg", 1, 1),
    ("in ellipsoid %", "inside_90_percent_ellipsoid", 100, 1),
]


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]

    def __str__(self) -> str:
        lines = [self.header, *self.rows]
        first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
        body = ("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in lines)
        return "\n".join([self.title, *body])


def report_tables(report: Figures, splits_of: Sequence[str] = ("headline",)) -> list[Table]:
    """`splits_of` names the groups whose breakdowns are shown."""
    if "headline" not in report:
        title = f"Boxes from {report['input']}: {report['counted']} in {report['images']} images"
        return [_table(title, {"pooled": report, **report["by_category"]}, _COUNTS + _BOXES)]
    groups = {name: report[key] for key, name in GROUPS.items()}
    rows = groups | {
        f"{GROUPS[group]}, {prefix}{name}": figures
        for group in splits_of
        for split, prefix in SPLITS.items()
        for name, figures in report[group][split].items()
    }
    ranked = {name: figures for name, figures in rows.items() if "ap50" in figures}
    tables = [_table(f"Boxes in {report['headline']['images']} images", ranked, _COUNTS + _BOXES)]
    if report["all_fruit"]["accuracy"]["iou_0.5"] is not None:
        tables += [_thresholds(title, report["input"], groups) for title in ("accuracy", "ap")]
    inputs = {report["input"]: rows}
    if "true_size_given" in report["headline"]:
        inputs[TRUE_SIZE] = {
            name: {key: row[key] for _, key, *_ in _COUNTS} | row["true_size_given"] for name, row in rows.items()
        }
    for kind, figures in inputs.items():
        title = f"Errors from {kind}: mm; means of surface distances, medians of position and axis"
        tables.append(_table(title, figures, _COUNTS + _ERRORS))
    return tables


def caveats(report: Figures) -> list[str]:
    """What a reader must know before quoting the figures."""
    if "headline" not in report:
        return []
    headline = report["headline"]
    notes = ["Headline fruit is at least 16 px across and half visible."]
    if report["added_noise"]:
        notes.append(f"Added to the simulated data: {report['added_noise']}.")
    if report["shape"] != "deformed":
        notes.append(f"Shapes are base meshes, only {report['shape']}.")
    if report.get("followed_fruit"):
        notes.append(f"{report['id_switches']} id switches in {report['followed_fruit']} fruit.")
    if min(headline["recall"] or 0, headline["precision"] or 0) < 0.9:
        notes.append("Recall or precision is under 90%, so the mean errors may flatter the model.")
    if report["all_fruit"]["fruit"] and report["all_fruit"]["accuracy"]["iou_0.5"] is None:
        advice = " If their +z runs from tip to stem, pass --fruit-frame." * (report["layout"] == "BOP")
        notes.append(f"The models' frames are unknown, so there is no rotation error, 3D IoU or ADD.{advice}")
    if not report["every_fruit_labelled"]:
        notes.append("One fruit a frame is labelled and detections elsewhere are ignored, so precision is a ceiling.")
    if report["layout"] == "Straw6D":
        notes.append("Straw6D's labels have no surfaces and no occlusion: fruit behind leaves counts as visible.")
    return notes


def _table(title: str, rows: Mapping[str, Figures], columns: Sequence[_Column]) -> Table:
    columns = [column for column in columns if any(row.get(column[1]) is not None for row in rows.values())]
    cells = [[name, *(_cell(row.get(key), *style) for _, key, *style in columns)] for name, row in rows.items()]
    return Table(title, ["", *(heading for heading, *_ in columns)], cells)


def _thresholds(measure: str, kind: str, groups: Mapping[str, Figures]) -> Table:
    columns = {f"{kind}, {name}": figures for name, figures in groups.items()}
    columns |= {
        f"true size given, {name}": of["true_size_given"] for name, of in groups.items() if "true_size_given" in of
    }
    title = "AP at each threshold, %" if measure == "ap" else "Fruit inside each threshold, %; a miss is a failure"
    rows = [[name, *(_cell(of[measure][key], 100, 1) for of in columns.values())] for key, name in THRESHOLDS.items()]
    return Table(title, ["", *columns], rows)


def _cell(value: float | None, scale: float, decimals: float) -> str:
    return "-" if value is None else f"{value * scale:.{decimals}f}"
