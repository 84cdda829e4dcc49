"""Other people's BOP data sets, which have none of our side files."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fruit_core.bop import Frame, read_pose
from fruit_core.camera import Camera
from fruit_core.catalogue import MM
from fruit_core.categories import Category
from fruit_core.errors import InputError, blame
from fruit_core.files import read_json
from fruit_core.images import find_images, upright_size
from fruit_core.imported import ImportedFruit, Model, PoseSet, ResultObject, checked_pose, named_category, read_mask

_NOT_FRUIT = "other"


def find_scenes(folder: Path) -> list[Path]:
    """`folder` may be a scene, a split, or a whole data set, of which the only split or the only test split is read."""
    for pattern in ("", "*/", "*/*/"):
        if scenes := sorted(file.parent for file in folder.glob(f"{pattern}scene_gt.json")):
            splits = sorted({scene.parent for scene in scenes})
            chosen = [split for split in splits if split.name.startswith("test")] or splits
            if len(chosen) > 1:
                raise InputError(f"{folder}: has several splits; name one of {', '.join(map(str, chosen))}")
            return [scene for scene in scenes if scene.parent in chosen and not scene.name.startswith(".")]
    return []


def read_plain_bop(
    scenes: Sequence[Path], categories: Sequence[Category], classes: Sequence[str], fruit_frame: bool
) -> PoseSet:
    """`classes` names the models in order of id. `fruit_frame` vouches that their axes are the fruit frame's."""
    places = [root / name for root in scenes[0].resolve().parents[:2] for name in ("models_eval", "models")]
    folder = next(filter(Path.is_dir, places), None)
    if folder is None:
        raise InputError(f"{scenes[0]}: has no `models` folder beside it or its split")
    named = _named_objects(folder, categories, classes)
    models = {
        obj_id: Model.read(folder / f"obj_{obj_id:06d}.ply", category, fruit_frame) if category else None
        for obj_id, category in named.items()
    }
    objects = [ResultObject(key, each.category, each.T_fruit_model) for key, each in models.items() if each]
    frames = (frame for place, scene in enumerate(scenes) for frame in _frames(scene, place, models))
    return PoseSet("BOP", frames, categories, objects if fruit_frame else ())


def _named_objects(folder: Path, categories: Sequence[Category], classes: Sequence[str]) -> dict[int, Category | None]:
    file = folder / "models_info.json"
    info = read_json(file)
    choices = f"each as {', '.join(category.name for category in categories)} or {_NOT_FRUIT}"
    with blame(file, AttributeError):
        names = dict(sorted((int(obj_id), str(entry.get("name", ""))) for obj_id, entry in info.items()))
        if classes:
            if len(classes) != len(names):
                raise InputError(f"has {len(names)} models, but --classes lists {len(classes)}")
            names = dict(zip(names, classes, strict=True))
    if unknown := [name for name in classes if name != _NOT_FRUIT and not named_category(name, categories)]:
        raise InputError(f"--classes: unknown class {unknown[0]!r}; list the models in order of id, {choices}")
    named = {obj_id: named_category(name, categories) for obj_id, name in names.items()}
    if not any(named.values()):
        raise InputError(f"{file}: names no fruit; list its {len(names)} models in order with --classes, {choices}")
    return named


def _frames(scene: Path, place: int, models: dict[int, Model | None]) -> Iterator[Frame]:
    truths, cameras = (read_json(scene / f"{name}.json") for name in ("scene_gt", "scene_camera"))
    infos = read_json(scene / "scene_gt_info.json") if (scene / "scene_gt_info.json").exists() else None
    images = {int(image.stem): image for image in find_images(scene / "rgb") if image.stem.isdecimal()}
    scene_id = int(name) if (name := scene.resolve().name).isdecimal() else place
    with blame(scene / "scene_gt.json", AttributeError):
        numbers = sorted((int(key), key) for key in truths.keys())  # noqa: SIM118 (a list must fail here)
    for image_id, key in numbers:
        if image_id not in images:
            raise InputError(f"{scene / 'rgb'}: has no image {image_id:06d}, which scene_gt.json lists")
        size = upright_size(images[image_id])
        with blame(scene / "scene_camera.json"):
            entry = cameras[key]
            camera = Camera.from_matrix(*size, entry["cam_K"])
            T_world_camera = np.linalg.inv(read_pose(entry, "w2c")) if "cam_R_w2c" in entry else np.eye(4)
            depth = scene / "depth" / f"{image_id:06d}.png", entry.get("depth_scale", 1) / MM
        with blame(f"{scene / 'scene_gt.json'}, image {key}"):
            poses = [(int(row["obj_id"]), read_pose(row, "m2c")) for row in truths[key]]
            if unknown := {obj_id for obj_id, _ in poses} - set(models):
                raise InputError(f"obj_id {min(unknown)} is not in models_info.json")
            labelled = [
                (index, model, checked_pose(pose, "millimetres"))
                for index, (obj_id, pose) in enumerate(poses)
                if (model := models[obj_id])
            ]
        fruits = []
        for index, model, pose in labelled:
            file = scene / "mask_visib" / f"{image_id:06d}_{index:06d}.png"
            fruit = model.label(camera, pose, index, read_mask(file, camera) if not infos and file.exists() else None)
            with blame(f"{scene / 'scene_gt_info.json'}, image {key}"):
                fruits.append(_as_seen(fruit, infos[key][index]) if fruit and infos else fruit)
        visible = [each for each in fruits if each]
        yield Frame(images[image_id], camera, T_world_camera, visible, scene_id, image_id, None, *depth)


def _as_seen(fruit: ImportedFruit, info: dict[str, Any]) -> ImportedFruit | None:
    x, y, width, height = map(float, info["bbox_visib"])
    if min(width, height, info["visib_fract"]) <= 0:
        return None
    return replace(fruit, box_xyxy=np.array([x, y, x + width, y + height]), visibility=info["visib_fract"])
