"""Data sets in PEAR's released layout. Each frame labels one fruit, whose scan has an arbitrary frame."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np

from fruit_core.arrays import Array
from fruit_core.bop import Frame
from fruit_core.camera import Camera
from fruit_core.categories import Category
from fruit_core.errors import InputError, blame
from fruit_core.files import read_json, read_limited
from fruit_core.images import upright_size
from fruit_core.imported import Model, PoseSet, checked_pose, named_category, read_mask, read_table

MANIFEST = "dataset_manifest.json"
_COLUMNS = ("scene", "frame_id", "occluded", "rgb", "mask", "pose_m2c", "camera_extrinsic_c2w")


def is_pear(root: Path) -> bool:
    return (root / MANIFEST).is_file()


def read_pear(root: Path, categories: Sequence[Category]) -> PoseSet:
    return PoseSet("PEAR", _frames(root, categories), categories, objects=(), complete=False)


def _frames(root: Path, categories: Sequence[Category]) -> Iterator[Frame]:
    listing = read_json(root / MANIFEST)
    with blame(root / MANIFEST):
        manifests = {entry["scene"]: _under(root, entry["manifest"]) for entry in listing["scenes"]}
    table = sorted(read_table(root / "frames.csv", _COLUMNS), key=lambda line: line[1]["scene"])
    for scene_id, (scene, lines) in enumerate(groupby(table, lambda line: line[1]["scene"])):
        if scene not in manifests:
            raise InputError(f"{root / 'frames.csv'}: names the scene {scene!r}, which {MANIFEST} doesn't list")
        model, K, valid = _scene(root / "scenes" / scene, manifests[scene], categories)
        for place, row in lines:
            with blame(place):
                image_id = int(row["frame_id"])
            if image_id not in valid:
                continue
            image, mask, pose, extrinsic = (_under(root / "scenes", row[column]) for column in _COLUMNS[3:])
            camera = Camera.from_matrix(*upright_size(image), K)
            T_camera_model = _matrix(pose, 4)
            with blame(pose):
                T_camera_model = checked_pose(T_camera_model, "metres")
            fruit = model.label(camera, T_camera_model, 0, read_mask(mask, camera))
            condition = "occluded" if row["occluded"].lower() in ("1", "true", "yes") else "unoccluded"
            fruits, depth = (
                [fruit] if fruit else [],
                _under(root / "scenes", row["depth"]) if row.get("depth") else None,
            )
            yield Frame(image, camera, _matrix(extrinsic, 4), fruits, scene_id, image_id, condition, depth)


def _scene(folder: Path, manifest: Path, categories: Sequence[Category]) -> tuple[Model, Array, set[int]]:
    content = read_json(manifest)
    with blame(manifest):
        category = named_category(str(content["category"]), categories)
        if not category:
            known = ", ".join(each.name for each in categories)
            raise InputError(f"unknown category {content['category']!r}; choose from {known}")
        mesh, intrinsics = (_under(folder, content["files"][name]) for name in ("mesh", "intrinsics"))
        valid = set(map(int, content["valid_frame_ids"]))
    K = _matrix(intrinsics, 3)
    with blame(intrinsics):
        Camera.from_matrix(1, 1, K)
    return Model.read(mesh, category, oriented=False), K, valid


def _under(folder: Path, name: str) -> Path:
    return folder / str(name).replace("\\", "/")


def _matrix(file: Path, side: int) -> Array:
    with blame(file):
        lines = read_limited(file).decode("utf-8-sig").splitlines()
        numbers = np.array([word for line in lines for word in line.partition("#")[0].split()], float)
        if numbers.size != side**2 or not np.isfinite(numbers).all():
            raise InputError(f"must hold a {side}x{side} matrix of finite numbers, separated by spaces")
    return numbers.reshape(side, side)
