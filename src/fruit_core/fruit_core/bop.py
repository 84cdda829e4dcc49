"""Data sets in BOP's layout, with our extra fields in `fruitpose.json` and `scene_fruit.json`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fruit_core.arrays import Array
from fruit_core.camera import Camera
from fruit_core.catalogue import MM, read_catalogue
from fruit_core.categories import Category
from fruit_core.errors import InputError, blame
from fruit_core.files import read_json, read_versioned
from fruit_core.fruit import LabelledFruit
from fruit_core.transforms import rigid

FORMAT_VERSION = 1
MANIFEST = "fruitpose.json"
TABLES = ("scene_camera", "scene_gt", "scene_gt_info", "scene_fruit")


@dataclass(frozen=True)
class Frame:
    image: Path
    camera: Camera
    T_world_camera: Array
    fruits: Sequence[LabelledFruit]
    scene_id: int = 0
    image_id: int = 0
    condition: str | None = None
    """The data set's own word for how hard the frame is, if it has one."""
    depth_file: Path | None = None
    """Aligned with the image. It may not exist."""
    depth_unit: float = 1 / MM
    """Metres."""
    shape_kinds: Sequence[str] = ()
    """How each instance's body was made, if the data set says."""

    @property
    def instance_image(self) -> Path:
        return self.image.parent.parent / "instances" / f"{self.image.stem}.png"


def scene_folder(root: Path, scene: int) -> Path:
    return root / "scenes" / f"{scene:06d}"


def is_dataset(root: Path) -> bool:
    return (root / MANIFEST).is_file()


def scene_folders(root: Path) -> list[Path]:
    read_versioned(root / MANIFEST, FORMAT_VERSION)
    scenes = sorted((root / "scenes").glob("[0-9]*"))
    if not scenes:
        raise InputError(f"{root}: holds no finished scene")
    return scenes


def read_frames(root: Path) -> Iterator[Frame]:
    categories = read_catalogue(root)
    for scene in scene_folders(root):
        yield from read_scene(scene, categories)


def read_scene(scene: Path, categories: Sequence[Category]) -> list[Frame]:
    cameras, *tables = (read_json(scene / f"{name}.json") for name in TABLES)
    scene_id = int(name) if (name := scene.resolve().name).isdecimal() else 0
    splits_file = scene.parent.parent / "splits" / f"{scene.name}.json"
    splits = read_json(splits_file) if splits_file.exists() else {}
    with blame(scene):
        return [
            Frame(
                scene / "rgb" / f"{int(number):06d}.jpg",
                Camera.from_matrix(camera["width"], camera["height"], camera["cam_K"]),
                np.linalg.inv(read_pose(camera, "w2c")),
                [_fruit(scene, categories, *rows) for rows in zip(*(table[number] for table in tables), strict=True)],
                scene_id,
                int(number),
                splits.get("setting"),
                shape_kinds=splits.get("shapes", ()),
                depth_file=scene / "depth" / f"{int(number):06d}.png",
                depth_unit=camera.get("depth_scale", 1) / MM,
            )
            for number, camera in cameras.items()
        ]


def _fruit(
    scene: Path, categories: Sequence[Category], pose: dict[str, Any], info: dict[str, Any], extra: dict[str, Any]
) -> LabelledFruit:
    return LabelledFruit(
        category=categories[pose["obj_id"] - 1].name,
        ripeness=np.nan if extra["ripeness"] is None else extra["ripeness"],
        box_xyxy=np.array(extra["box_xyxy"], float),
        T_camera_fruit=read_pose(pose, "m2c"),
        size=np.array(extra["size"]) / MM,
        lattice=np.array(extra["lattice"]),
        visibility=info["visib_fract"],
        pixels_across=2 * (info["px_count_all"] / np.pi) ** 0.5,
        instance=extra["instance"],
        mesh_file=scene / extra["mesh"] if "mesh" in extra else None,
    )


def read_pose(entry: dict[str, Any], direction: str) -> Array:
    return rigid(np.reshape(entry[f"cam_R_{direction}"], (3, 3)), np.array(entry[f"cam_t_{direction}"]) / MM)
