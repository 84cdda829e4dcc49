"""Labels every fruit in a posed sweep, from its track: training data for one farm.

A track has met the fruit from many sides, so it also labels the frames where the detector missed or misread it.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from fruit_core import bop
from fruit_core.arrays import Array
from fruit_core.bop_writer import Capture, SceneWriter
from fruit_core.categories import category_index
from fruit_core.errors import InputError, blame
from fruit_core.fruit import Fruit
from fruit_core.transforms import apply, rigid, unit
from pear_capture.annotation.crops import Window
from pear_capture.annotation.dataset import PAGE, start_dataset
from pear_capture.annotation.labels import Posed, labelled
from pear_capture.annotation.masks import Palette, detected_mask
from pear_capture.annotation.page import AFTER, outlined, write_tracks_page
from pear_capture.annotation.sources import Source, shots
from pear_capture.annotation.survey import Look, Survey
from seed_perception import Detection, Detector, Track

_LEAST_SEEN, _LEAST_VISIBLE = 2, 0.1
_MOST_IN_A_SCENE = 127
"""Instance images have eight bits, and each fruit takes two values."""
_COLOUR_VIEWS, _PICTURES, _PICTURE_WIDTH = 4, 12, 540
_KEYS = ("id", "category", "score", "ripeness", "T_world_fruit", "size", "covariance", "lattice")


def label_row(root: Path, source: Source, detector: Detector, category: str | None = None) -> dict[str, Any]:
    """Writes the data set and its page, and returns the report."""
    with blame("--category"):
        category_index(category or next(iter(detector.categories)), list(detector.categories))
    survey = Survey.of(source.isolated, detector)
    sightings = {number: _sightings(look, survey.tracks) for number, look in survey.looks.items()}
    detected = Counter(track for found in sightings.values() for track in found)
    tracks = [track for track in survey.tracks if detected[track] >= _LEAST_SEEN and category in (None, track.category)]
    if not tracks:
        raise InputError(f"{source.name}: no {category or 'fruit'} was found in two views; check the camera poses")
    palettes = _palettes(source, sightings)
    meshes = {
        each: detector.categories[each.category].mesh(each.lattice, each.size, each.fine_lattice) for each in tracks
    }
    start_dataset(root, source, list(detector.categories.values()), every_fruit=category is None)
    writer, numbers, scenes = None, dict[Track, int](), 0
    counts, pictures, every = Counter[Track](), {}, (len(sightings) - 1) // _PICTURES + 1
    for place, (number, shot) in enumerate(shots(source.isolated, "writing")):
        found, T_world_camera = sightings[number], _corrected(survey.looks[number], sightings[number])
        T_camera_world = np.linalg.inv(T_world_camera)
        near = _in_view(tracks, survey.looks[number])[:_MOST_IN_A_SCENE]
        if not writer or len(set(near).union(numbers)) > _MOST_IN_A_SCENE:
            if writer:
                writer.finish()
            writer, numbers = SceneWriter(bop.scene_folder(root, scenes), names=list(detector.categories)), {}
            scenes += 1
        posed = []
        for track in near:
            pose = T_camera_world @ track.T_world_fruit
            fruit = Fruit(track.category, track.ripeness, np.zeros(4), pose, track.size, track.lattice)
            posed.append(Posed(fruit, numbers.setdefault(track, len(numbers)), meshes[track], palettes[track]))
        capture = _finished(
            labelled(shot, T_world_camera, posed),
            {numbers[each]: found.get(each) for each in near},
            shot.camera.distorts,
        )
        writer.add(capture, number)
        shown = {fruit.instance for fruit in capture.fruits}
        counts.update(track for track in near if numbers[track] in shown)
        if place % every == 0:
            pictures[number] = _picture(capture)
    assert writer
    writer.finish()
    entries = [
        {key: getattr(track, key) for key in _KEYS} | {"labelled_in": counts[track], "detected_in": detected[track]}
        for track in tracks
    ]
    report = {"format_version": bop.FORMAT_VERSION, "labels": "model-labelled", "simulated": source.simulated}
    report |= {"views": len(sightings), "labelled": counts.total(), "tracks": entries}
    write_tracks_page(root / PAGE, source.name, report, pictures)
    return report


def _sightings(look: Look, tracks: list[Track]) -> dict[Track, Detection]:
    by_id = dict(zip(look.track_ids, look.fruits, strict=True))
    return {track: by_id[track.id] for track in tracks if track.id in by_id}


def _in_view(tracks: list[Track], look: Look) -> list[Track]:
    """The nearest first."""
    points = apply(np.linalg.inv(look.T_world_camera), np.array([track.T_world_fruit[:3, 3] for track in tracks]))
    camera, reach = look.camera, np.array([track.size.max() for track in tracks])[:, None]
    beyond = abs(points[:, :2]) - 1.2 * points[:, 2:] * (camera.width / camera.fx, camera.height / camera.fy) / 2
    return [tracks[row] for row in points[:, 2].argsort() if (beyond[row] < reach[row]).all()]


def _corrected(look: Look, found: Mapping[Track, Detection]) -> Array:
    """The camera's pose, turned by the median gap between its tracks and their detections."""
    if len(found) < 3:
        return look.T_world_camera
    expected = unit(apply(np.linalg.inv(look.T_world_camera), np.array([each.T_world_fruit[:3, 3] for each in found])))
    turns = np.cross(unit([fruit.T_camera_fruit[:3, 3] for fruit in found.values()]), expected)
    return look.T_world_camera @ rigid(cv2.Rodrigues(np.median(turns, axis=0))[0], np.zeros(3))


def _palettes(source: Source, sightings: Mapping[int, Mapping[Track, Detection]]) -> dict[Track, Palette]:
    """Each fruit's colours, under the masks of its surest detections."""
    seen: dict[Track, list[int]] = {}
    for number, found in sightings.items():
        for track in found:
            seen.setdefault(track, []).append(number)
    best = {
        track: sorted(ids, key=lambda id: -sightings[id][track].score)[:_COLOUR_VIEWS] for track, ids in seen.items()
    }
    colours: dict[Track, list[Array]] = {track: [] for track in seen}
    for number, shot in shots({id: source.isolated[id] for id in sorted(set().union(*best.values()))}, "colours"):
        assert shot.T_world_camera is not None
        for track, fruit in sightings[number].items():
            if number in best[track]:
                centre = (shot.T_world_camera @ fruit.T_camera_fruit)[:3, 3]
                crop = Window(centre, 0.6 * fruit.size.max(), 40).cut(replace(shot, depth=None))
                colours[track].append(crop.rgb[0][detected_mask(fruit, shot.camera, crop.rays(0)) > 180])
    return {track: Palette(np.vstack(parts)) for track, parts in colours.items()}


def _finished(capture: Capture, found: Mapping[int, Detection | None], distorted: bool) -> Capture:
    """Without hidden fruit. Boxes should take in the calyx, which only a detection's box has."""
    fruits, boxes = [], []
    for fruit, box in zip(capture.fruits, capture.outline_boxes, strict=True):
        if (detection := found[fruit.instance]) and not distorted:
            fruit = replace(fruit, box_xyxy=detection.box_xyxy)
        if fruit.visibility >= _LEAST_VISIBLE:
            fruits.append(fruit)
            boxes.append(box)
    return replace(capture, fruits=fruits, outline_boxes=boxes)


def _picture(capture: Capture) -> Array:
    size = _PICTURE_WIDTH, round(capture.camera.height * _PICTURE_WIDTH / capture.camera.width)
    rgb = cv2.resize(capture.rgb, size, interpolation=cv2.INTER_AREA)
    instances = cv2.resize(capture.instances, size, interpolation=cv2.INTER_NEAREST_EXACT)
    for fruit in capture.fruits:
        rgb = outlined(rgb, (instances == 2 * fruit.instance + 1).view(np.uint8), AFTER)
    return rgb
