"""Tracks each scene through its views, and judges the final tracks against the labels of every view."""

from collections.abc import Collection, Iterator, Sequence
from itertools import count, cycle, groupby, islice
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from fruit_core.arrays import Array
from fruit_core.bop import Frame
from fruit_core.errors import InputError
from fruit_core.imported import PoseSet
from fruit_core.lattice import CORNERS
from fruit_core.transforms import apply
from seed_perception.detector import Detection, Detector
from seed_perception.evaluation.inputs import Input, Rig
from seed_perception.evaluation.outcomes import Judged, Outcome, group_labels, match
from seed_perception.tracking.track import Track
from seed_perception.tracking.tracker import Tracker

_EXPOSURES = 5
"""A still camera's frames are this many, over and over."""
_STILL_FPS = 30.0
_LEAST_REACH = 0.05


class Switches:
    """Counts the times that a headline fruit is detected under another id than it last was."""

    def __init__(self) -> None:
        self._last: dict[tuple[int, int], int] = {}
        self._count = 0

    def note(self, frame: Frame, outcomes: Sequence[Outcome], ids: dict[Detection, int]) -> None:
        for each in outcomes:
            if each.found and each.label and each.label.fruit:
                fruit, now = (frame.scene_id, each.label.fruit.instance), ids[each.found]
                self._count += self._last.get(fruit, now) != now
                self._last[fruit] = now

    def figures(self) -> dict[str, Any]:
        rate = 100 * self._count / len(self._last) if self._last else None
        return {"followed_fruit": len(self._last), "id_switches": self._count, "id_switches_per_100_fruit": rate}


def judge_scenes(
    detector: Detector, data: PoseSet, only: Collection[str] | None, given: Input, switches: Switches
) -> Iterator[Judged]:
    """If `given` isn't views, the camera stays at each scene's middle one."""
    for _, run in groupby(data.frames, lambda frame: frame.scene_id):
        frames = list(run)
        if not given.views:
            frames = [frames[len(frames) // 2]]
        elif all(np.array_equal(frame.T_world_camera, np.eye(4)) for frame in frames):
            raise InputError(f"{frames[0].image.parent}: has no camera poses, which --input {given.kind} needs")
        tracker, fps, numbers = Tracker(detector), given.fps or (given.still and _STILL_FPS), count()
        for frame in frames:
            rig, labels, exposures = Rig(frame, given, data.simulated), group_labels(frame, only)["headline"], []
            for _ in range(min(given.still or 1, _EXPOSURES)):
                rgb, depth = rig.expose()
                found = detector.detect(rgb, frame.camera, depth)
                exposures.append((found, depth, match(frame.image, found, labels, detector.min_score)))
            for found, depth, outcomes in islice(cycle(exposures), given.still or 1):
                tracker.update(found, frame.camera, rig.T_world_camera, next(numbers) / fps if fps else None, depth)
                switches.note(frame, outcomes, dict(zip(found, tracker.ids, strict=True)))
        yield from _judged(frames, tracker.tracks, only, data.complete)


def _judged(
    frames: Sequence[Frame], tracks: Sequence[Track], only: Collection[str] | None, complete: bool
) -> Iterator[Judged]:
    """A spare track is false in every view that it lies in."""
    same, any_kind = (_matched(frames, tracks, by_category) for by_category in (True, False))
    spare = [track for track in tracks if track not in same.values() and (complete or track in any_kind.values())]
    for frame in frames:
        found = {number: _as_seen(track, frame) for number, track in same.items()}
        false = [_as_seen(track, frame) for track in spare if _in_image(track, frame)]
        groups = {}
        for group, labels in group_labels(frame, only).items():
            groups[group] = [Outcome(frame.image, each.category, None, each, True) for each in false]
            for label in labels:
                if label.fruit and not label.excused:
                    number = label.fruit.instance
                    nearest = same.get(number) or any_kind.get(number)
                    result = found.get(number), number in found, nearest.category if nearest else None
                    groups[group].append(Outcome(frame.image, label.category, label, *result))
        yield frame, groups


def _matched(frames: Sequence[Frame], tracks: Sequence[Track], by_category: bool) -> dict[int, Track]:
    """The track of each instance, one to one by the distance between their centres."""
    truths = {
        each.instance: (each, frame.T_world_camera @ each.T_camera_fruit) for frame in frames for each in frame.fruits
    }
    centres, gains = np.reshape([track.T_world_fruit[:3, 3] for track in tracks], (-1, 3)), []
    for fruit, T_world_fruit in truths.values():
        miss, reach = centres - T_world_fruit[:3, 3], max(fruit.size.max(), _LEAST_REACH)
        if len(frames) == 1:
            # One view can't fix the distance. Leaving out tracks that are far along the ray would hide that.
            ray = T_world_fruit[:3, 3] - frames[0].T_world_camera[:3, 3]
            miss -= 0.9 * np.outer(miss @ ray, ray) / (ray @ ray)
        allowed = [track.category == fruit.category or not by_category for track in tracks]
        gains.append((1 - np.linalg.norm(miss, axis=1) / reach).clip(0) * allowed)
    table, instances = np.reshape(gains, (len(truths), len(tracks))), list(truths)
    pairs = zip(*linear_sum_assignment(table, maximize=True), strict=True)
    return {instances[row]: tracks[column] for row, column in pairs if table[row, column]}


def _in_image(track: Track, frame: Frame) -> bool:
    centre = np.linalg.solve(frame.T_world_camera, track.T_world_fruit[:, 3])[:3]
    pixel = frame.camera.project(centre)
    return bool(centre[2] > 0 and (pixel >= 0).all() and (pixel < (frame.camera.width, frame.camera.height)).all())


def _as_seen(track: Track, frame: Frame) -> Detection:
    T_camera_world = np.linalg.inv(frame.T_world_camera)
    pose, turn = T_camera_world @ track.T_world_fruit, np.kron(np.eye(2), T_camera_world[:3, :3])
    pixels: Array = frame.camera.project(apply(pose, CORNERS * track.size))
    return Detection(
        category=track.category,
        ripeness=track.ripeness,
        box_xyxy=np.r_[pixels.min(0), pixels.max(0)],
        T_camera_fruit=pose,
        size=track.size,
        lattice=track.lattice,
        score=track.score,
        covariance=turn @ track.covariance @ turn.T,
        side_doubts=np.zeros(3),
        mask=np.zeros((0, 0)),
        fine_lattice=track.fine_lattice,
    )
