"""Tracks each scene through its views, and judges the final tracks against the labels of every view."""

from collections.abc import Collection, Iterator, Sequence
from itertools import count, cycle, groupby, islice

import numpy as np

from fruit_core.arrays import Array
from fruit_core.bop import Frame
from fruit_core.errors import InputError
from fruit_core.imported import PoseSet
from fruit_core.lattice import CORNERS
from fruit_core.transforms import apply
from seed_perception.detector import Detection, Detector
from seed_perception.evaluation.inputs import Input, Rig
from seed_perception.evaluation.outcomes import Judged, Outcome, group_labels, match
from seed_perception.evaluation.switches import Switches, nearness
from seed_perception.tracking.association import best_pairs
from seed_perception.tracking.track import Track
from seed_perception.tracking.tracker import Tracker

_EXPOSURES = 5
"""A still camera's frames are this many, over and over."""
_STILL_FPS = 30.0
_LEAST_REACH = 0.05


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
                switches.note_boxes(frame, outcomes, dict(zip(found, tracker.ids, strict=True)))
            switches.note_tracks(frame, tracker.tracks, ranged=given.depth)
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
    """The track of each instance. One view can't fix a distance, and dropping tracks for that would hide it."""
    places = {fruit.instance: (fruit, frame) for frame in frames for fruit in frame.fruits}
    table = np.zeros((len(places), len(tracks)))
    for row, (fruit, frame) in enumerate(places.values()):
        allowed = [track.category == fruit.category or not by_category for track in tracks]
        table[row] = allowed * nearness(fruit, frame, tracks, max(fruit.size.max(), _LEAST_REACH), len(frames) == 1)
    return {list(places)[row]: tracks[column] for row, column in best_pairs(table)}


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
