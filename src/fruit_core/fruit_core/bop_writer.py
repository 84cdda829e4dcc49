"""Writes rendered views as the data sets that `bop` reads."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import trimesh

from fruit_core.arrays import Array
from fruit_core.bop import TABLES
from fruit_core.camera import Camera
from fruit_core.catalogue import MM
from fruit_core.categories import CATEGORY_NAMES
from fruit_core.depth import DepthImage
from fruit_core.files import write_json
from fruit_core.fruit import LabelledFruit
from fruit_core.mesh_files import write_mesh
from fruit_core.meshes import Mesh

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
    """Writes one scene, which appears under its name only when `finish` is called.

    `meshes` has the true surface of each instance that no lattice made. A `lean` scene has only what training
    reads: no depth, no mask for each fruit and no meshes.
    """

    def __init__(
        self,
        folder: Path,
        point_clouds: bool = False,
        lean: bool = False,
        names: Sequence[str] = CATEGORY_NAMES,
        meshes: Mapping[int, Mesh] | None = None,
    ) -> None:
        self._folder, self._point_clouds, self._lean, self._names = folder, point_clouds, lean, names
        self._scratch = folder.with_name(f".{folder.name}.partial")
        self._tables: dict[str, dict[int, Any]] = {name: {} for name in TABLES}
        shutil.rmtree(self._scratch, ignore_errors=True)
        for name in ["rgb", "instances"] + ["depth", "mask_visib"] * (not lean) + ["points"] * point_clouds:
            (self._scratch / name).mkdir(parents=True)
        self._meshes: dict[int, dict[str, str]] = {}
        for instance, mesh in meshes.items() if meshes and not lean else ():
            self._meshes[instance] = {"mesh": f"meshes/{instance:06d}.ply"}
            (self._scratch / "meshes").mkdir(exist_ok=True)
            write_mesh(self._scratch / self._meshes[instance]["mesh"], mesh, 1 / MM)

    def add(self, capture: Capture, image_id: int | None = None) -> None:
        number = len(self._tables["scene_gt"]) if image_id is None else image_id
        bgr = cv2.cvtColor(capture.rgb, cv2.COLOR_RGB2BGR)
        self._save(f"rgb/{number:06d}.jpg", bgr, cv2.IMWRITE_JPEG_QUALITY, 95)
        if not self._lean:
            depth = np.rint(capture.depth * (MM / _DEPTH_SCALE))
            self._save(f"depth/{number:06d}.png", np.where(depth < 2**16, depth, 0).astype(np.uint16))
        self._save(f"instances/{number:06d}.png", capture.instances)
        if self._point_clouds:
            points = DepthImage(capture.depth, capture.camera).points()
            trimesh.PointCloud(points * MM, capture.rgb[capture.depth > 0]).export(
                self._scratch / f"points/{number:06d}.ply"
            )
        infos = []
        for index, (fruit, outline) in enumerate(zip(capture.fruits, capture.outline_boxes, strict=True)):
            mask = (capture.instances == 2 * fruit.instance + 1).view(np.uint8) * np.uint8(255)
            if not self._lean:
                self._save(f"mask_visib/{number:06d}_{index:06d}.png", mask)
            x, y, width, height = cv2.boundingRect(mask)
            window = np.s_[y : y + height, x : x + width]
            infos.append({
                "bbox_obj": np.rint([*outline[:2], *(outline[2:] - outline[:2])]).astype(int),
                "bbox_visib": [x, y, width, height],
                "px_count_all": round(np.pi * fruit.pixels_across**2 / 4),
                "px_count_valid": np.count_nonzero(capture.depth[window][mask[window] > 0]),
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
            {"obj_id": self._names.index(fruit.category) + 1, **_pose_entries(fruit.T_camera_fruit, "m2c")}
            for fruit in capture.fruits
        ]
        self._tables["scene_fruit"][number] = [
            {
                "instance": fruit.instance,
                "ripeness": None if np.isnan(fruit.ripeness) else fruit.ripeness,
                "size": fruit.size * MM,
                "lattice": fruit.lattice,
                "box_xyxy": fruit.box_xyxy,
                **self._meshes.get(fruit.instance, {}),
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


def _pose_entries(T: Array, direction: str) -> dict[str, Array]:
    return {f"cam_R_{direction}": T[:3, :3].ravel(), f"cam_t_{direction}": T[:3, 3] * MM}
