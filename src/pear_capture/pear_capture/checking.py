"""Verifies a recording, reading every file."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fruit_core.arrays import Array
from fruit_core.errors import InputError, blame
from fruit_core.shots import Shot
from fruit_core.transforms import apply
from pear_capture.calibration.solver import separation
from pear_capture.recording import ISOLATED, OCCLUDED, PASSES, Recording, StoredView
from pear_capture.stillness import VIEWS_TO_AGREE, drift, has_moved

REVISIT_METRES, REVISIT_RADIANS = 0.0005, np.radians(0.1)
_PLANNED_METRES, _PLANNED_RADIANS = 0.005, np.radians(1)
_AROUND_CENTRE = 0.04 * (np.indices((5, 5, 1)).reshape(3, -1).T - (2, 2, 0)) / 2


def check(recording: Recording) -> dict[str, Any]:
    """`problems` are faults of the files, and `warnings` doubts about what they show."""
    problems: list[str] = []
    views: dict[str, dict[int, StoredView]] = {part: {} for part in PASSES}
    stored = {part: set(recording.stored(part)) for part in PASSES}
    drifts, without_depth = [], 0
    for index in range(recording.views):
        shots = {}
        for part in (part for part in PASSES if index in stored[part]):
            try:
                shots[part], view = recording.shot(part, index), recording.view(part, index)
                _check_pose(recording, part, view)
            except InputError as error:
                problems.append(f"{error}; delete {recording.path(part, 'views', index)} to record that view again")
                continue
            views[part][index] = view
            without_depth += not _has_depth_at(shots[part], recording.centre)
        if len(shots) == 2 and (metres := drift(shots[ISOLATED], shots[OCCLUDED], recording.centre)) is not None:
            drifts.append(metres)
    problems += _repeated_frames(recording, views)
    problems += [
        f"{recording.folder / part}: has {len(stored[part])} of {recording.views} views; record again to resume"
        for part in PASSES
        if len(stored[part]) < recording.views
    ]
    pairs = [(views[ISOLATED][index], view) for index, view in views[OCCLUDED].items() if index in views[ISOLATED]]
    gaps = np.array([separation(first.T_base_camera, second.T_base_camera) for first, second in pairs]).reshape(-1, 2)
    revisit = gaps.max(0, initial=0)
    moved = any(has_moved(drifts[:end]) for end in range(min(VIEWS_TO_AGREE, len(drifts)), len(drifts) + 1))
    doubts = {
        "the object moved between the passes, so its labels will not fit the occluded one": moved,
        "too little of the object shows to tell whether it moved between the passes": pairs and not drifts,
        f"{without_depth} views have no depth at the centre; the camera may be too near for its mode": without_depth,
        f"revisited poses differ by up to {1000 * revisit[0]:.2f} mm and {np.degrees(revisit[1]):.2f}°": any(
            revisit > (REVISIT_METRES, REVISIT_RADIANS)
        ),
    }
    return {
        "simulated": recording.simulated,
        "planned": recording.views,
        "intact": {part: len(views[part]) for part in PASSES},
        "seconds": {part: sum(view.seconds for view in views[part].values()) for part in PASSES},
        "revisit": {"metres": float(revisit[0]), "radians": float(revisit[1])} if pairs else None,
        "object_drift": float(np.median(drifts)) if drifts else None,
        "object_moved": moved if drifts else None,
        "warnings": [text for text, applies in doubts.items() if applies],
        "problems": problems,
    }


def _check_pose(recording: Recording, part: str, view: StoredView) -> None:
    with blame(recording.path(part, "views", view.index)):
        planned = np.reshape(recording.manifest["plan"]["views"][view.index]["T_base_camera"], (4, 4))
        metres, radians = separation(planned, view.T_base_camera)
        if metres > _PLANNED_METRES or radians > _PLANNED_RADIANS:
            raise InputError(f"its pose is {1000 * metres:.1f} mm and {np.degrees(radians):.1f}° from the plan's")


def _has_depth_at(shot: Shot, centre: Array) -> bool:
    T_camera_base = np.linalg.inv(np.asarray(shot.T_world_camera))
    return bool(shot.depth and shot.depth.at(apply(T_camera_base, centre + _AROUND_CENTRE)).any())


def _repeated_frames(recording: Recording, views: dict[str, dict[int, StoredView]]) -> Iterator[str]:
    """Two views of a pass with the same pixels come from a frozen camera."""
    for part in PASSES:
        seen: dict[str | None, int] = {}
        for index, view in views[part].items():
            if (first := seen.setdefault(view.sha256.get("rgb"), index)) != index:
                yield f"{recording.path(part, 'rgb', index)}: is the same image as view {first:06d}; the camera froze"
