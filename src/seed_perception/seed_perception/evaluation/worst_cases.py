"""The fruit that went worst, cut out of their images and drawn."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from fruit_core.arrays import Array
from fruit_core.drawing import RIPE_COLOUR, UNRIPE_COLOUR, draw_fruits
from fruit_core.images import read_rgb
from seed_perception.evaluation.outcomes import Outcome
from seed_perception.evaluation.pose_errors import AS_FOUND, is_oriented

_SHOWN, _SIDE, _MARGIN = 8, 256, 2.2
_NUMBERS = (
    ("position_error_m", "position {:.0f} mm", 1000),
    ("axis_error_deg", "axis {:.0f}°", 1),
    ("add_s_m", "ADD-S {:.0f} mm", 1000),
)


@dataclass(frozen=True)
class Case:
    rgb: Array
    caption: str
    source: str


def worst_cases(outcomes: Sequence[Outcome]) -> Iterator[tuple[str, list[Case]]]:
    """Titled rows of pictures, with the truth in cyan and the estimate in orange."""
    rankings: dict[str, Callable[[Outcome], float | None]] = {
        "Largest position errors": lambda each: _error(each, "position_error_m"),
        "Largest axis errors": lambda each: _error(each, "axis_error_deg"),
        "Largest fruit missed": lambda each: _extent(each.label.box_xyxy) if each.label and not each.hit else None,
        "Surest false detections": lambda each: each.found.score if each.found and _is_false(each) else None,
    }
    for title, badness in rankings.items():
        ranked = [(value, each) for each in outcomes if (value := badness(each)) is not None]
        if worst := sorted(ranked, key=lambda pair: -pair[0])[:_SHOWN]:
            yield title, [Case(_picture(each), _caption(each), "/".join(each.image.parts[-3:])) for _, each in worst]


def _error(outcome: Outcome, name: str) -> float | None:
    return outcome.errors.get(AS_FOUND, {}).get(name) if outcome.hit else None


def _is_false(outcome: Outcome) -> bool:
    return outcome.reported and not outcome.label


def _extent(box: Array) -> float:
    return float((box[2:] - box[:2]).max())


def _caption(outcome: Outcome) -> str:
    parts = [outcome.category]
    if outcome.found:
        parts.append(f"score {outcome.found.score:.2f}")
    if outcome.taken_for not in (None, outcome.category):
        parts.append(f"taken for {outcome.taken_for}")
    if outcome.label and outcome.label.fruit:
        parts.append(f"{outcome.label.fruit.visibility:.0%} visible")
    parts += [text.format(value * scale) for name, text, scale in _NUMBERS if (value := _error(outcome, name))]
    return ", ".join(parts)


def _picture(outcome: Outcome) -> Array:
    label, found = outcome.label, outcome.found if outcome.reported else None
    box = next(each.box_xyxy for each in (label, found) if each)
    zoom = _SIDE / (_MARGIN * max(_extent(box), 16))
    shift = _SIDE / 2 - zoom * (box[:2] + box[2:]) / 2
    # Boxes count from the image's corner, and warps and cameras from its first pixel's centre.
    x, y = shift + (zoom - 1) / 2
    crop: Array = cv2.warpAffine(read_rgb(outcome.image), np.array([[zoom, 0, x], [0, zoom, y]]), (_SIDE, _SIDE))
    truth = label.fruit if label and label.fruit and is_oriented(label.fruit) else None
    # `draw_fruits` takes its colour from ripeness.
    for thing, fruit, ripeness, colour in ((label, truth, 0, UNRIPE_COLOUR), (found, found, 1, RIPE_COLOUR)):
        if fruit and outcome.frame and outcome.hit:
            lens = outcome.frame.camera
            lens = replace(lens, fx=lens.fx * zoom, fy=lens.fy * zoom, cx=lens.cx * zoom + x, cy=lens.cy * zoom + y)
            crop = draw_fruits(crop, lens, [replace(fruit, ripeness=ripeness)])
        elif thing:
            low, high = np.rint(thing.box_xyxy.reshape(2, 2) * zoom + shift).astype(int).tolist()
            cv2.rectangle(crop, low, high, colour)
    return crop
