"""Data sets in Straw6D's layout: `images/`, and in `boxes/` one CSV file of 3D boxes for each."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from fruit_core.bop import Frame
from fruit_core.camera import Camera
from fruit_core.categories import CATEGORIES, category_index
from fruit_core.errors import InputError, blame
from fruit_core.images import find_images, upright_size
from fruit_core.imported import ImportedFruit, Model, PoseSet, ResultObject, read_table
from fruit_core.transforms import rigid

CAMERA = Camera(800, 600, 400.32, 400.32, 400, 300)
COLUMNS = ("label", "x", "y", "z", "w", "h", "l", "roll", "pitch", "yaw")
_RIPENESS = {250: 1.0, 125: 0.0}
_T_OPTICAL_THEIRS = np.diag([1.0, -1, -1, 1])
"""Their camera has y up and looks along -z."""
_STRAWBERRY = CATEGORIES[category_index("strawberry")]


def is_straw6d(root: Path) -> bool:
    return (root / "boxes").is_dir() and (root / "images").is_dir()


def read_straw6d(root: Path) -> PoseSet:
    images, tables = find_images(root / "images"), sorted((root / "boxes").glob("[!.]*"))
    by_stem, by_number = ({key(table): table for table in tables} for key in (lambda path: path.stem, _number))
    pairs = []
    for image in images:
        table = by_stem.get(image.stem) or (by_number.get(_number(image)) if len(by_number) == len(tables) else None)
        if table is None:
            raise InputError(f"{image}: has no CSV file of its name or number in {root / 'boxes'}")
        pairs.append((image, table))
    objects = [ResultObject(category_index(_STRAWBERRY.name) + 1, _STRAWBERRY.name, np.eye(4))]
    return PoseSet("Straw6D", _frames(pairs), CATEGORIES, objects)


def _number(path: Path) -> tuple[int, ...] | str:
    return tuple(map(int, re.findall(r"\d+", path.stem))) or path.stem


def _frames(pairs: list[tuple[Path, Path]]) -> Iterator[Frame]:
    for image_id, (image, table) in enumerate(pairs):
        size = upright_size(image)
        with blame(image):
            camera = CAMERA.resized(*size)
        fruits = []
        for instance, (place, row) in enumerate(read_table(table, COLUMNS)):
            with blame(place):
                fruits.append(_fruit(camera, instance, *(float(row[column]) for column in COLUMNS)))
        yield Frame(image, camera, np.eye(4), [fruit for fruit in fruits if fruit], image_id=image_id)


def _fruit(camera: Camera, instance: int, label: float, *numbers: float) -> ImportedFruit | None:
    position, size, angles = np.reshape(numbers, (3, 3))
    if label not in _RIPENESS:
        raise InputError(f"label {label:g} is neither 250 (ripe) nor 125 (unripe)")
    if not np.isfinite(numbers).all() or not ((size > 0) & (size < 1)).all():
        raise InputError("needs finite numbers, with w, h and l positive and in metres")
    # Our base mesh stands in for the berry only to give it an outline.
    mesh = replace(_STRAWBERRY.base, vertices=_STRAWBERRY.base.vertices * size)
    T_camera_fruit = _T_OPTICAL_THEIRS @ rigid(Rotation.from_euler("xyz", angles).as_matrix(), position)
    model = Model(_STRAWBERRY.name, mesh, np.eye(4), oriented=True, file=None)
    return model.label(camera, T_camera_fruit, instance, ripeness=_RIPENESS[int(label)])
