"""Writes rendered views as the data sets that `bop` reads."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import trimesh

from fruit_core.arrays import Array
from fruit_core.bop import MM, TABLES
from fruit_core.camera import Camera
from fruit_core.categories import CATEGORIES, category_index
from fruit_core.depth import DepthImage
from fruit_core.files import write_json
from fruit_core.fruit import LabelledFruit
from fruit_core.meshes import strawberry_mesh

_DEPTH_SCALE = 0.1


@dataclass(frozen=True)
class Capture:
    """Everything known about one view."""

    camera: Camera
    T_world_camera: Array
    rgb: Array
    depth: Array
    """Metres along z, and zero where there is none."""
    instances: Array
    fruits: list[LabelledFruit]
    outline_boxes: list[Array]
    """Around each fruit's whole body, hidden parts included."""


class SceneWriter:
    """Writes one scene, which appears under its name only when `finish` is called."""

    def __init__(self, folder: Path, point_clouds: bool = False) -> None:
        self._folder, self._point_clouds = folder, point_clouds
        self._scratch = folder.with_name(f".{folder.name}.partial")
        self._tables: dict[str, dict[int, Any]] = {name: {} for name in TABLES}
        shutil.rmtree(self._scratch, ignore_errors=True)
        for name in ["rgb", "depth", "mask_visib", "instances"] + ["points"] * point_clouds:
            (self._scratch / name).mkdir(parents=True)

    def add(self, capture: Capture) -> None:
        number = len(self._tables["scene_gt"])
        depth = np.rint(capture.depth * (MM / _DEPTH_SCALE))
        depth = np.where(depth < 2**16, depth, 0).astype(np.uint16)
        bgr = cv2.cvtColor(capture.rgb, cv2.COLOR_RGB2BGR)
        self._save(f"rgb/{number:06d}.jpg", bgr, cv2.IMWRITE_JPEG_QUALITY, 95)
        self._save(f"depth/{number:06d}.png", depth)
        self._save(f"instances/{number:06d}.png", capture.instances)
        if self._point_clouds:
            points = DepthImage(capture.depth, capture.camera).points()
            trimesh.PointCloud(points * MM, capture.rgb[capture.depth > 0]).export(
                self._scratch / f"points/{number:06d}.ply"
            )
        infos = []
        for index, (fruit, outline) in enumerate(zip(capture.fruits, capture.outline_boxes, strict=True)):
            mask = (capture.instances == 2 * fruit.instance + 1).view(np.uint8) * np.uint8(255)
            self._save(f"mask_visib/{number:06d}_{index:06d}.png", mask)
            x, y, width, height = cv2.boundingRect(mask)
            window = np.s_[y : y + height, x : x + width]
            infos.append({
                "bbox_obj": np.rint([*outline[:2], *(outline[2:] - outline[:2])]).astype(int),
                "bbox_visib": [x, y, width, height],
                "px_count_all": round(np.pi * fruit.pixels_across**2 / 4),
                "px_count_valid": np.count_nonzero(depth[window][mask[window] > 0]),
                "px_count_visib": np.count_nonzero(mask[window]),
                "visib_fract": fruit.visibility,
            })  # fmt: skip
        self._tables["scene_gt_info"][number] = infos
        self._tables["scene_camera"][number] = {
            "cam_K": capture.camera.K.ravel(),
            "depth_scale": _DEPTH_SCALE,
            "width": capture.camera.width,
            "height": capture.camera.height,
            **_pose_entries(np.linalg.inv(capture.T_world_camera), "w2c"),
        }
        self._tables["scene_gt"][number] = [
            {"obj_id": category_index(fruit.category) + 1, **_pose_entries(fruit.T_camera_fruit, "m2c")}
            for fruit in capture.fruits
        ]
        self._tables["scene_fruit"][number] = [
            {
                "instance": fruit.instance,
                "ripeness": fruit.ripeness,
                "size": fruit.size * MM,
                "lattice": fruit.lattice,
                "box_xyxy": fruit.box_xyxy,
            }
            for fruit in capture.fruits
        ]

    def finish(self) -> None:
        for name, table in self._tables.items():
            write_json(self._scratch / f"{name}.json", table, indent=None)
        self._scratch.rename(self._folder)

    def _save(self, name: str, image: Array, *options: int) -> None:
        # Unlike cv2.imwrite, this raises when the disk is full.
        (self._scratch / name).write_bytes(cv2.imencode(Path(name).suffix, image, options)[1].data)


def write_models(root: Path) -> None:
    """The base mesh at its mean size. Each fruit's own shape follows from its lattice and size."""
    mesh, size = strawberry_mesh(), np.array(CATEGORIES[0].mean_size) * MM
    (root / "models").mkdir(exist_ok=True)
    vertices = mesh.vertices * size
    trimesh.Trimesh(vertices, mesh.faces).export(root / "models/obj_000001.ply")
    info = {
        "diameter": np.linalg.norm(vertices[:, None] - vertices, axis=-1).max(),
        **{f"min_{axis}": -length / 2 for axis, length in zip("xyz", size, strict=True)},
        **{f"size_{axis}": length for axis, length in zip("xyz", size, strict=True)},
        "symmetries_continuous": [{"axis": [0, 0, 1], "offset": [0, 0, 0]}],
    }
    write_json(root / "models/models_info.json", {1: info})


def _pose_entries(T: Array, direction: str) -> dict[str, Array]:
    return {f"cam_R_{direction}": T[:3, :3].ravel(), f"cam_t_{direction}": T[:3, 3] * MM}
