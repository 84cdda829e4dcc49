"""First poses and masks from another tool, such as FoundationPose and CNOS, in BOP's forms."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fruit_core.arrays import Array
from fruit_core.bop import read_pose
from fruit_core.camera import Camera
from fruit_core.catalogue import MM
from fruit_core.errors import InputError, blame
from fruit_core.files import read_json
from fruit_core.imported import checked_pose, read_mask, read_table
from fruit_core.transforms import rigid

MaskReader = Callable[[Camera], Array]


@dataclass(frozen=True)
class Given:
    """By image id. An image may have any number of each, the surest first."""

    poses: Mapping[int, Sequence[Array]] = field(default_factory=dict)
    """`T_camera_object`, of the mesh file's own frame."""
    masks: Mapping[int, Sequence[MaskReader]] = field(default_factory=dict)


def read_poses(path: Path, ids: Collection[int]) -> dict[int, list[Array]]:
    """A results CSV or a `scene_gt.json`, in millimetres."""
    rows = []
    if path.suffix.lower() == ".json":
        content = read_json(path)
        with blame(path, AttributeError):
            rows = [
                (0, int(key), 0.0, read_pose(entry, "m2c")) for key, entries in content.items() for entry in entries
            ]
    for place, row in (
        () if path.suffix.lower() == ".json" else read_table(path, ("scene_id", "im_id", "score", "r", "t"))
    ):
        with blame(place):
            pose = rigid(np.array(row["r"].split(), float).reshape(3, 3), np.array(row["t"].split(), float) / MM)
            rows.append((int(row["scene_id"]), int(row["im_id"]), float(row["score"]), pose))
    poses, faults = defaultdict(list), []
    for number, entries in _by_image(path, rows, ids).items():
        for pose in entries:
            # A tool that has failed on one frame may write anything for it.
            try:
                poses[number].append(checked_pose(pose, "millimetres"))
            except InputError as error:
                faults.append(f"{path}, image {number}: {error}")
    if len(faults) > sum(map(len, poses.values())):
        raise InputError(faults[0])
    return {number: found for number, found in poses.items() if found}


def read_masks(path: Path, ids: Collection[int]) -> dict[int, list[MaskReader]]:
    """A folder of `IMAGE_INSTANCE.png`, or a JSON list of detections with run-length `segmentation`s."""
    rows: list[tuple[int, int, float, MaskReader]]
    if path.is_dir():
        files = [file for file in sorted(path.iterdir()) if file.suffix.lower() == ".png"]
        named = [(file.stem.partition("_")[0], file) for file in files]
        rows = [(0, int(number), 0.0, partial(read_mask, file)) for number, file in named if number.isdecimal()]
    else:
        content = read_json(path)
        with blame(path, AttributeError):
            rows = [
                (int(row.get("scene_id", 0)), int(row["image_id"]), float(row.get("score", 0)),
                 partial(_decoded, path, row["segmentation"]))
                for row in content
            ]  # fmt: skip
    return _by_image(path, rows, ids)


def _by_image(path: Path, rows: Sequence[tuple[int, int, float, Any]], ids: Collection[int]) -> dict[int, list[Any]]:
    """Of several scenes, the first is taken for the isolated pass."""
    found, first = defaultdict(list), min((row[0] for row in rows), default=0)
    for scene, number, _, item in sorted(rows, key=lambda row: -row[2]):
        if scene == first and number in ids:
            found[number].append(item)
    if not found:
        raise InputError(f"{path}: has nothing for any of these views, whose ids run from {min(ids)} to {max(ids)}")
    return dict(found)


def _decoded(path: Path, segmentation: dict[str, Any], camera: Camera) -> Array:
    """COCO's run lengths go down each column, and start with the background."""
    with blame(path):
        counts, (height, width) = segmentation["counts"], segmentation["size"]
        runs = _unpacked(counts) if isinstance(counts, str) else counts
        if (width, height) != (camera.width, camera.height) or sum(runs) != width * height:
            raise InputError(f"has a mask that doesn't cover an image of {camera.width}x{camera.height}")
        return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(width, height).T


def _unpacked(text: str) -> list[int]:
    """Five bits a character, signed, and from the fourth on as a difference from the run two before."""
    runs, value, shift = list[int](), 0, 0
    for code in (ord(character) - 48 for character in text):
        value, shift = value | (code & 31) << shift, shift + 5
        if not code & 32:
            runs.append(value - (bool(code & 16) << shift) + (runs[-2] if len(runs) > 2 else 0))
            value, shift = 0, 0
    return runs
