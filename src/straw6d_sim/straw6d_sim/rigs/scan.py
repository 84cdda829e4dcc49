"""The truth about the fruit on the table: its mesh as a 3D scanner gives it, and where it lies."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import trimesh
from PIL import Image

from fruit_core.files import replacing, write_json
from fruit_core.meshes import Mesh
from fruit_core.transforms import frame_along, rigid
from straw6d_sim.scene import SceneFruit

MESH, FACTS = "scan.glb", "object.json"
_TILE = (1024, 1024)


def write_scan(seed: int, fruit: SceneFruit, folder: Path) -> None:
    """One mesh with one texture, stem and all, in metres. A scanner knows no fruit frame, so its frame is arbitrary."""
    rng = np.random.default_rng(seed)
    T_object_fruit = rigid(frame_along(*rng.normal(size=(2, 3))), rng.normal(0, 0.03, 3))
    parts = [fruit.body, *filter(None, [fruit.calyx])]
    mesh = Mesh.merged(
        replace(part.mesh, uv=(part.mesh.uv.clip(0, 1) + (0, row)) / (1, len(parts))) for row, part in enumerate(parts)
    ).transformed(T_object_fruit)
    texture = Image.fromarray(np.vstack([cv2.resize(part.material.albedo, _TILE) for part in parts]))
    material = trimesh.visual.material.PBRMaterial(baseColorTexture=texture, metallicFactor=0.0)
    # trimesh counts v from the bottom of the image.
    skin = trimesh.visual.TextureVisuals(mesh.uv * (1, -1) + (0, 1), material)
    with replacing(folder / MESH) as scratch:
        trimesh.Trimesh(mesh.vertices, mesh.faces, visual=skin, process=False).export(scratch)
    facts = {
        "format_version": 1,
        "simulated": True,
        "mesh": MESH,
        "mesh_unit": "m",
        "T_world_object": fruit.T_world_fruit @ np.linalg.inv(T_object_fruit),
        "T_world_fruit": fruit.T_world_fruit,
    }
    shape = {name: getattr(fruit, name) for name in ("category", "ripeness", "size", "lattice", "off_lattice")}
    write_json(folder / FACTS, facts | shape)
