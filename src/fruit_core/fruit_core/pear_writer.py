"""Writes labelled views of one object in PEAR's released layout, which `pear` reads."""

import csv
from pathlib import Path

import cv2
import numpy as np

from fruit_core.arrays import Array
from fruit_core.bop_writer import Capture
from fruit_core.catalogue import MM
from fruit_core.errors import InputError
from fruit_core.files import write_json
from fruit_core.mesh_files import write_mesh
from fruit_core.meshes import Mesh
from fruit_core.pear import MANIFEST

_FOLDERS = {
    "rgb": "rgb",
    "depth": "depth",
    "mask": "masks",
    "pose_m2c": "poses",
    "camera_extrinsic_c2w": "camera_extrinsics",
}
_FILES = {"intrinsics": "cam_K.txt", "mesh": "mesh/object.ply", "object_to_world": "object_pose_m2w.txt"}


class PearWriter:
    """`mesh` is in metres. Poses are written in metres, and the mesh and depth in millimetres."""

    def __init__(self, root: Path, category: str, mesh: Mesh, T_world_mesh: Array) -> None:
        self._root, self._category, self._mesh, self._T_world_mesh = root, category, mesh, T_world_mesh
        self._rows: list[dict[str, object]] = []
        self._intrinsics: dict[str, Array] = {}

    def add(self, frame_id: int, capture: Capture, occluded: bool) -> None:
        scene = f"scene_000_{2 * occluded}"
        if scene not in self._intrinsics:
            self._start(scene, capture.camera.K)
        if not np.allclose(self._intrinsics[scene], capture.camera.K):
            raise InputError(f"frame {frame_id} has other intrinsics, and PEAR's layout holds one camera for a scene")
        depth = np.rint(capture.depth * MM)
        contents = {
            "rgb": cv2.cvtColor(capture.rgb, cv2.COLOR_RGB2BGR),
            "depth": np.where(depth < 2**16, depth, 0).astype(np.uint16),
            "mask": np.uint8(255) * (capture.instances > 0),
            "pose_m2c": np.linalg.inv(capture.T_world_camera) @ self._T_world_mesh,
            "camera_extrinsic_c2w": capture.T_world_camera,
        }
        self._rows.append(row := {"scene": scene, "frame_id": frame_id, "occluded": int(occluded)})
        for column, content in contents.items():
            is_image = content.dtype.kind == "u"
            row[column] = name = f"{scene}/{_FOLDERS[column]}/{frame_id:06d}.{'png' if is_image else 'txt'}"
            if is_image:
                (self._root / "scenes" / name).write_bytes(cv2.imencode(".png", content)[1].data)
            else:
                np.savetxt(self._root / "scenes" / name, content, "%.9f")

    def finish(self, **facts: object) -> None:
        """`facts` go in the data set's manifest."""
        scenes = [{"scene": scene, "manifest": f"scenes/{scene}/scene_manifest.json"} for scene in self._intrinsics]
        for entry in scenes:
            ids = [row["frame_id"] for row in self._rows if row["scene"] == entry["scene"]]
            manifest = {"category": self._category, "instance": 0, "valid_frame_ids": ids, "files": _FILES}
            write_json(self._root / entry["manifest"], manifest)
        with (self._root / "frames.csv").open("w", newline="") as file:
            table = csv.DictWriter(file, ["scene", "frame_id", "occluded", *_FOLDERS])
            table.writeheader()
            table.writerows(self._rows)
        write_json(self._root / MANIFEST, {"scenes": scenes, **facts})

    def _start(self, scene: str, K: Array) -> None:
        folder, self._intrinsics[scene] = self._root / "scenes" / scene, K
        for name in (*_FOLDERS.values(), "mesh"):
            (folder / name).mkdir(parents=True)
        np.savetxt(folder / _FILES["intrinsics"], K, "%.9f")
        np.savetxt(folder / _FILES["object_to_world"], self._T_world_mesh, "%.9f")
        write_mesh(folder / _FILES["mesh"], self._mesh, 1 / MM)
