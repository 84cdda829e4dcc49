"""Photos with 2D boxes, in YOLO or COCO form."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import yaml

from fruit_core.arrays import Array
from fruit_core.categories import CATEGORY_NAMES
from fruit_core.errors import InputError, blame
from fruit_core.files import read_json, read_limited
from fruit_core.images import find_images, upright_size

_RIPENESS_WORDS = {"ripe": 1.0, "mature": 1.0, "unripe": 0.0, "immature": 0.0}
_NOT_FRUIT = "other"
_BOX_POLYGON = 10
"""Some exporters repeat the box as a polygon of up to this many numbers."""
_NAME_FILES = ("data.yaml", "classes.yaml", "classes.txt", "obj.names", "labels/classes.txt")
_Meaning = tuple[int, float] | None
"""A class's category and ripeness, or None if it is no fruit."""


@dataclass(frozen=True)
class Photo:
    image: Path
    boxes: Array
    """(n, 4) xyxy, as fractions of the image."""
    categories: Array
    ripeness: Array
    """NaN where the label doesn't say."""
    doubtful: Array
    """Boxes that count neither as fruit nor as background."""
    outlines: Mapping[int, Array] = field(default_factory=dict)
    """Polygons (m, 2), as fractions of the image, by row. Training takes an outlined fruit to be whole."""

    @classmethod
    def from_rows(
        cls, image: Path, rows: Sequence[Sequence[float]] = (), outlines: Mapping[int, Array] | None = None
    ) -> "Photo":
        table = np.array(rows, float).reshape(-1, 7)
        return cls(
            image, table[:, :4].clip(0, 1), table[:, 4].astype(int), table[:, 5], table[:, 6] > 0, outlines or {}
        )


@dataclass(frozen=True)
class PhotoSet:
    photos: list[Photo]
    ripe_only: bool = False
    """Unripe fruit has no class, so its absence from the labels means nothing."""


def read_fruitless(folder: Path) -> PhotoSet:
    return PhotoSet([Photo.from_rows(image) for image in find_images(folder)])


def read_photo_set(path: Path, classes: Sequence[str] | None = None, names: Sequence[str] = CATEGORY_NAMES) -> PhotoSet:
    """A COCO file, a folder that holds one, or a YOLO folder. `classes` names its classes in order of id.

    `names` are the categories that classes may mean.
    """
    if path.is_file():
        return _read_coco(path, classes, names)
    images = find_images(path)
    if any(_yolo_labels(image).exists() for image in images):
        return _read_yolo(path, images, classes, names)
    coco = sorted([*path.glob("*.json"), *path.glob("annotations/*.json")])
    if len(coco) != 1:
        raise InputError(f"{path}: expected YOLO .txt labels or one COCO .json file, and found {len(coco)} .json files")
    return _read_coco(coco[0], classes, names)


def _meanings(classes: Sequence[str], categories: Sequence[str]) -> list[_Meaning]:
    """Among classes for several of our categories, the rest are other things. Elsewhere they might be stages of one."""
    parsed = [_parse(name) for name in classes]
    general = len({category for category, _ in parsed} & set(categories)) > 1
    meanings: list[_Meaning] = []
    for name, (category, ripeness) in zip(classes, parsed, strict=True):
        if category in categories and len(ripeness) <= 1:
            meanings.append((categories.index(category), ripeness[0] if ripeness else np.nan))
        elif category == _NOT_FRUIT or (general and not _mentions(category, categories)):
            meanings.append(None)
        else:
            raise InputError(
                f"can't tell what class {name!r} is; list the classes in order with --classes, "
                f"each as ripe, unripe, a category such as strawberry, or {_NOT_FRUIT}"
            )
    return meanings


def _mentions(name: str, categories: Sequence[str]) -> bool:
    """As `green_apples` does, which might be ours, and `pineapple` doesn't."""
    return any(re.search(rf"(^|_){re.escape(category)}s?(_|$)", name) for category in categories)


def _parse(name: str) -> tuple[str, list[float]]:
    words = re.findall(r"[^\W_]+", name.lower().replace("strawberries", "strawberry"))
    ripeness = [_RIPENESS_WORDS[word] for word in words if word in _RIPENESS_WORDS]
    return "_".join(word for word in words if word not in _RIPENESS_WORDS) or ("strawberry" if words else ""), ripeness


def _ripe_only(meanings: Sequence[_Meaning]) -> bool:
    return {meaning[1] for meaning in meanings if meaning} == {1.0}


def _yolo_labels(image: Path) -> Path:
    """Beside the image, or else where the last `images` folder in its path is named `labels`."""
    beside = image.absolute().with_suffix(".txt")
    head, found, tail = beside.as_posix().rpartition("/images/")
    return Path(head, "labels", tail) if found and not beside.exists() else beside


def _yolo_names(folder: Path) -> list[str]:
    folder = folder.absolute()
    for file in (place / name for place in (folder, *folder.parents[:2]) for name in _NAME_FILES):
        if file.is_file():
            with blame(file, yaml.YAMLError):
                if file.suffix != ".yaml":
                    return read_limited(file).decode("utf-8-sig").strip().splitlines()
                names = yaml.safe_load(read_limited(file))["names"]
                return [str(names[index]) for index in range(len(names))]
    raise InputError(f"{folder}: no data.yaml or classes.txt names its classes; pass them, as in --classes ripe,unripe")


def _read_yolo(folder: Path, images: list[Path], classes: Sequence[str] | None, categories: Sequence[str]) -> PhotoSet:
    names = classes or _yolo_names(folder)
    with blame(folder):
        meanings = _meanings(names, categories)
    photos = []
    for image in images:
        file, rows = _yolo_labels(image), []
        with blame(file):
            lines = read_limited(file).decode("utf-8-sig").splitlines() if file.exists() else []
        for number, line in enumerate(lines, 1):
            if line.strip():
                with blame(f"{file}, line {number}"):
                    index, box = _yolo_row(line, len(meanings))
                if meaning := meanings[index]:
                    rows.append([*box, *meaning, 0])
        photos.append(Photo.from_rows(image, rows))
    return PhotoSet(photos, _ripe_only(meanings))


def _yolo_row(line: str, class_count: int) -> tuple[int, Array]:
    index, *numbers = map(float, line.split())
    if index not in range(class_count):
        raise InputError(f"class {index:g} is not among the {class_count} named")
    if len(numbers) < 4 or len(numbers) % 2 or not all(-0.05 <= number <= 1.05 for number in numbers):
        raise InputError("expected a class, then cx cy w h or a polygon, as fractions of the image")
    points = np.reshape(numbers, (-1, 2))
    if len(points) == 2:
        points = points[0] + [[-0.5], [0.5]] * points[1]
    return int(index), np.r_[points.min(0), points.max(0)]


def _read_coco(file: Path, classes: Sequence[str] | None, categories: Sequence[str]) -> PhotoSet:
    coco = read_json(file)
    with blame(file):
        names = dict(sorted((category["id"], category["name"]) for category in coco["categories"]))
        if classes:
            if len(classes) != len(names):
                raise InputError(f"has the classes {', '.join(names.values())}, but --classes lists {len(classes)}")
            names = dict(zip(names, classes, strict=True))
        # Exporters list a parent class that labels nothing.
        unused = {category.get("supercategory") for category in coco["categories"]}
        used = {entry["category_id"] for entry in coco["annotations"]}
        names = {key: name for key, name in names.items() if key in used or name not in unused}
        meanings = dict(zip(names, _meanings(list(names.values()), categories), strict=True))
        entries = defaultdict(list)
        for entry in coco["annotations"]:
            entries[entry["image_id"]].append(entry)
        photos = []
        for image in coco["images"]:
            name, size = image["file_name"].replace("\\", "/"), (image["width"], image["height"])
            places = [folder / name for root in file.absolute().parents[:2] for folder in (root, root / "images")]
            path = next(filter(Path.is_file, places), places[0])
            if abs(np.divide(*upright_size(path)) / np.divide(*size) - 1) > 0.02:
                raise InputError(f"says {name} is {size[0]}x{size[1]}, but upright it has another shape")
            rows: list[list[float]] = []
            outlines = {}
            for entry in entries[image["id"]]:
                x, y, width, height = entry["bbox"]
                if meaning := meanings[entry["category_id"]]:
                    box = np.array([x, y, x + width, y + height], float) / (size * 2)
                    polygons = entry.get("segmentation")
                    if isinstance(polygons, list) and len(polygons) == 1 and len(polygons[0]) > _BOX_POLYGON:
                        outlines[len(rows)] = np.reshape(polygons[0], (-1, 2)) / size
                    rows.append([*box, meaning[0], entry.get("ripeness", meaning[1]), entry.get("iscrowd", 0)])
            photos.append(Photo.from_rows(path, rows, outlines))
        if not photos:
            raise InputError("lists no images")
    return PhotoSet(photos, _ripe_only(list(meanings.values())))
