"""A scene as a Gazebo world: an SDF file with its meshes and textures."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import trimesh
from PIL import Image

from fruit_core.arrays import Array
from fruit_core.camera import Camera
from fruit_core.transforms import quaternion_xyzw, rigid
from straw6d_sim.normals import smooth_normals
from straw6d_sim.scene import Light, Material, Part, Scene

WORLD, RIG = "fruitpose", "camera"
STEP = 0.01
"""Simulated seconds a step. Every step renders a frame."""
T_OPTICAL_GAZEBO = rigid([[0, -1, 0], [0, 0, -1], [1, 0, 0]], np.zeros(3))
"""Gazebo's cameras look along +x with z up."""
_RANGE = {"near": 0.02, "far": 10}
_SENSORS: dict[str, tuple[str, dict[str, str]]] = {
    "rgbd": ("rgbd_camera", {}),
    "labels": ("segmentation", {"segmentation_type": "semantic"}),
    "boxes": ("boundingbox_camera", {"box_type": "3d"}),
}


def named_parts(scene: Scene) -> Iterator[tuple[str, Part, int | None]]:
    """Each model's name, part and label."""
    yield from ((f"scenery{index}", part, None) for index, part in enumerate(scene.scenery))
    for index, fruit in enumerate(scene.fruits):
        yield f"body{index}", fruit.body, 2 * index + 1
        if fruit.calyx:
            yield f"calyx{index}", fruit.calyx, 2 * index + 2


def write_world(scene: Scene, folder: Path, window: bool, sensors: Sequence[str], poll_period: float) -> Path:
    """With `window`, Gazebo serves its GUI. `sensors` are among rgbd, labels and boxes."""
    assets = _Assets(folder)
    models = [assets.model(*named) for named in named_parts(scene)]
    world = {
        "@name": WORLD,
        "physics": {
            "@name": "still",
            "@type": "ignored",
            "max_step_size": STEP,
            "real_time_factor": STEP / poll_period,
        },
        "plugin": [
            _system("physics", "Physics", engine={"filename": "gz-physics-tpe-plugin"}),
            _system("user-commands", "UserCommands"),
            *[_system("scene-broadcaster", "SceneBroadcaster")] * window,
            _system("sensors", "Sensors", render_engine="ogre2"),
        ],
        "scene": {"ambient": (*scene.ambient.clip(0, 1), 1), "grid": "false"},
        "light": [_light(f"light{index}", light) for index, light in enumerate(scene.lights)] + _sky_lights(scene),
        "model": [*models, _rig(scene.camera, scene.views[0], sensors)],
    }
    path = folder / "world.sdf"
    ElementTree.ElementTree(_element("sdf", {"@version": "1.9", "world": world})).write(path, encoding="utf-8")
    return path


def rendered_size(camera: Camera) -> tuple[int, int]:
    """Gazebo centres the principal point, so it renders this size and the image is cut from the top left."""
    return round(2 * camera.cx + 1), round(2 * camera.cy + 1)


class _Assets:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._materials: dict[Material, dict[str, Any]] = {}

    def model(self, name: str, part: Part, label: int | None) -> dict[str, Any]:
        path, mesh = self._folder / f"{name}.glb", part.mesh
        # trimesh counts v from the bottom of the image.
        skin = trimesh.visual.TextureVisuals(mesh.uv * (1, -1) + (0, 1), trimesh.visual.material.PBRMaterial())
        shape = trimesh.Trimesh(
            mesh.vertices, mesh.faces, vertex_normals=smooth_normals(mesh), visual=skin, process=False
        )
        shape.export(path, include_normals=True)
        if part.material not in self._materials:
            self._materials[part.material] = self._material(part.material)
        visual = {
            "@name": "visual",
            "geometry": {"mesh": {"uri": path}},
            "material": self._materials[part.material],
            "cast_shadows": int(not part.material.glows),
            "plugin": [_system("label", "Label", label=label)] if label else [],
        }
        return {
            "@name": name,
            "static": 1,
            "pose": _pose(part.T_world_part),
            "link": {"@name": "link", "visual": visual},
        }

    def _material(self, material: Material) -> dict[str, Any]:
        metal: dict[str, Any] = {"metalness": 0, "roughness": material.roughness}
        maps = {"emissive_map" if material.glows else "albedo_map": material.albedo, "normal_map": material.normal_map}
        for kind, image in maps.items():
            if image is not None:
                metal[kind] = self._folder / f"{kind}{len(self._materials)}.png"
                Image.fromarray(image).save(metal[kind], compress_level=0)
        lit, glow = (int(not material.glows),) * 3, (int(material.glows),) * 3
        return {"diffuse": (*lit, 1), "specular": (*lit, 1), "emissive": (*glow, 1), "pbr": {"metal": metal}}


def _rig(camera: Camera, T_world_camera: Array, names: Sequence[str]) -> dict[str, Any]:
    width, height = rendered_size(camera)
    lens = {
        "horizontal_fov": 2 * np.arctan(width / 2 / camera.fx),
        "image": {"width": width, "height": height},
        "clip": _RANGE,
    }
    sensors = [
        {"@name": name, "@type": kind, "topic": name, "update_rate": 1 / STEP, "camera": lens | extra}
        for name, (kind, extra) in _SENSORS.items()
        if name in names
    ]
    pose = _pose(T_world_camera @ T_OPTICAL_GAZEBO)
    return {"@name": RIG, "static": 1, "pose": pose, "link": {"@name": "link", "sensor": sensors}}


def _light(name: str, light: Light) -> dict[str, Any]:
    colour = (*light.colour / light.colour.max(), 1)
    return {
        "@name": name,
        "@type": "directional",
        "cast_shadows": int(light.casts_shadows),
        "intensity": light.colour.max(),
        "diffuse": colour,
        "specular": colour,
        "direction": tuple(light.direction),
    }


def _sky_lights(scene: Scene) -> list[dict[str, Any]]:
    """Gazebo's ambient light stops at 1, so an environment's light beyond that comes from six sides, with no glint."""
    beyond = (scene.ambient - 1).clip(0) / np.pi
    if scene.environment is None or not beyond.any():
        return []
    sides = [Light(direction, 0.7 * beyond, False) for direction in np.r_[np.eye(3), -np.eye(3)]]
    return [_light(f"sky{index}", light) | {"specular": (0, 0, 0, 1)} for index, light in enumerate(sides)]


def _system(library: str, name: str, **settings: Any) -> dict[str, Any]:
    return {"@filename": f"gz-sim-{library}-system", "@name": f"gz::sim::systems::{name}", **settings}


def _pose(T: Array) -> dict[str, Any]:
    return {"@rotation_format": "quat_xyzw", "#text": (*T[:3, 3], *quaternion_xyzw(T))}


def _element(tag: str, content: Any) -> ElementTree.Element:
    """XML from nested mappings: `@name` is an attribute, a list repeats its tag, a tuple is spaced numbers."""
    element = ElementTree.Element(tag)
    for key, value in (content if isinstance(content, Mapping) else {"#text": content}).items():
        if key == "#text":
            element.text = " ".join(map(str, value)) if isinstance(value, tuple) else str(value)
        elif key.startswith("@"):
            element.set(key[1:], value)
        else:
            element.extend(_element(key, item) for item in (value if isinstance(value, list) else [value]))
    return element
