"""Path-traces a scene with Mitsuba. The only module that talks to it."""

from functools import cache
from typing import Any, Self

import cv2
import mitsuba
import numpy as np
from scipy import ndimage

from fruit_core.arrays import Array
from fruit_core.meshes import Mesh
from fruit_core.transforms import rigid, unit
from straw6d_sim.denoising import denoised
from straw6d_sim.normals import smooth_normals
from straw6d_sim.scene import Material, Part, Scene
from straw6d_sim.sdf import rendered_size

mi: Any = mitsuba
_BOUNCES = 2
_MATTE = 0.85
_LENS_BLUR = 0.5
_SKY = (128, 256)
_LAMP_RADIUS = 0.06
"""Radians."""
# Mitsuba's cameras have x to the left and y up. Its panoramas have y up, and turn the other way from ours.
_T_OPTICAL_MITSUBA = np.diag([-1.0, -1, 1, 1])
_T_WORLD_PANORAMA = rigid([[0, 0, -1], [-1, 0, 0], [0, 1, 0]], np.zeros(3))


class Mitsuba:
    """A context manager that holds `scene`, and traces `samples` paths for each pixel."""

    def __init__(self, scene: Scene, samples: int) -> None:
        self._scene, self._samples = scene, samples

    def __enter__(self) -> Self:
        mi.set_variant("scalar_rgb")
        # It warns of every triangle at a pole, which has no area.
        mi.set_log_level(mi.LogLevel.Error)
        scene, bsdf = self._scene, cache(_bsdf)
        parts = [(part, 0) for part in scene.scenery]
        for index, fruit in enumerate(scene.fruits):
            parts += [(part, 2 * index + label) for label, part in enumerate((fruit.body, fruit.calyx), 1) if part]
        # Gazebo's ambient light is an irradiance.
        uniform = np.full((*_SKY, 3), scene.ambient / np.pi)
        self._sky = (uniform if scene.environment is None else scene.environment).astype(np.float32)
        light = {
            "type": "envmap",
            "mis_compensation": True,
            "bitmap": mi.Bitmap(_with_lamps(self._sky, scene)[:, ::-1].copy()),
            "to_world": mi.ScalarTransform4f(_T_WORLD_PANORAMA),
        }
        # What glows must cast no shadow, so paths never meet it.
        self._lit = _load(
            [light, *(_shape(_placed(one), bsdf(one.material)) for one, _ in parts if not one.material.glows)]
        )
        # In one mesh, a triangle's number tells its part.
        self._solid = _load(
            [_shape(Mesh.merged(_placed(part) for part, _ in parts), mi.load_dict({"type": "diffuse"}))]
        )
        self._part_of = np.repeat(np.arange(len(parts)), [len(part.mesh.faces) for part, _ in parts])
        self._materials = [part.material for part, _ in parts]
        self._labels = np.array([label for _, label in parts] + [0], np.uint8)
        return self

    def __exit__(self, *_: object) -> None:
        del self._lit, self._solid

    def render(self, T_world_camera: Array) -> tuple[Array, Array, Array]:
        """Colour, depth in metres (zero for none) and the instance image of one view."""
        depth, parts, uv, normals = self._first_hits(T_world_camera)
        albedo = self._sky_seen(T_world_camera)
        for part in np.unique(parts[parts >= 0]):
            albedo[parts == part] = _colours(self._materials[part].albedo, uv[parts == part])
        paths = {"type": "path", "max_depth": _BOUNCES + 1, "hide_emitters": True}
        traced = self._trace(self._lit, T_world_camera, paths, {"type": "multijitter", "sample_count": self._samples})
        # A pixel on an outline holds light from both sides of it.
        inner = cv2.morphologyEx(parts.astype(np.float32), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) == 0
        # The glossier the surface, the smaller the highlights that must survive.
        gloss = np.array([1.8 / max(material.roughness, 0.2) for material in self._materials])[parts, None]
        guide = np.dstack([gloss * normals, 40 * np.log(depth + 1e-3), 3 * parts])
        passes = 3 - (self._samples >= 16) - (self._samples >= 64)
        lit = denoised(np.nan_to_num(traced).clip(0, 8), albedo, guide, np.where(inner, 1, 0.01), passes)
        glows = np.array([material.glows for material in self._materials] + [True])[parts]
        linear = cv2.GaussianBlur(np.where(glows[..., None], albedo, lit).clip(0, 1), (3, 3), _LENS_BLUR)
        srgb = np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
        return np.rint(255 * srgb).astype(np.uint8), depth, self._labels[parts]

    def _first_hits(self, T_world_camera: Array) -> tuple[Array, Array, Array, Array]:
        """Depth, the part's number (-1 for none), uv and the normal, from one ray through each pixel's centre."""
        integrator = {"type": "aov", "aovs": "range:depth,triangle:prim_index,point:position,uv:uv,normal:sh_normal"}
        centres = {"type": "stratified", "sample_count": 1, "jitter": False}
        found = self._trace(self._solid, T_world_camera, integrator, centres)
        hit, depth = found[..., 0] > 0, (found[..., 2:5] - T_world_camera[:3, 3]) @ T_world_camera[:3, 2]
        parts = np.where(hit, self._part_of[np.rint(found[..., 1]).astype(int)], -1)
        return np.where(hit, depth, 0).astype(np.float32), parts, found[..., 5:7], found[..., 7:]

    def _trace(self, world: Any, T_world_camera: Array, integrator: dict[str, Any], sampler: dict[str, Any]) -> Array:
        camera = self._scene.camera
        width, height = rendered_size(camera)
        sensor = {
            "type": "perspective",
            "fov": float(np.degrees(2 * np.arctan(width / 2 / camera.fx))),
            "near_clip": 0.02,
            "to_world": mi.ScalarTransform4f(T_world_camera @ _T_OPTICAL_MITSUBA),
            "sampler": sampler,
            "film": {"type": "hdrfilm", "width": width, "height": height, "f": {"type": "box"}},
        }
        image = mi.render(world, sensor=mi.load_dict(sensor), integrator=mi.load_dict(integrator))
        return np.array(image)[: camera.height, : camera.width]

    def _sky_seen(self, T_world_camera: Array) -> Array:
        camera, (rows, columns) = self._scene.camera, self._sky.shape[:2]
        u, v = np.meshgrid(np.arange(camera.width), np.arange(camera.height))
        rays = np.dstack([u, v, np.ones_like(u)]) @ (T_world_camera[:3, :3] @ np.linalg.inv(camera.K)).T
        x, y, z = np.moveaxis(unit(rays).astype(np.float32), -1, 0)
        column, row = np.arctan2(y, x) * (columns / 2 / np.pi) - 0.5, np.arccos(z.clip(-1, 1)) * ((rows - 1) / np.pi)
        return cv2.remap(self._sky, column, row, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)


def _with_lamps(sky: Array, scene: Scene) -> Array:
    """Lamps as small discs in the sky: one light to sample gives less noise than several, and soft shadows."""
    rows, columns = _SKY
    turn, fall = np.meshgrid((np.arange(columns) + 0.5) * 2 * np.pi / columns, np.linspace(0, np.pi, rows))
    directions = np.dstack([np.cos(turn) * np.sin(fall), np.sin(turn) * np.sin(fall), np.cos(fall)])
    solid_angles = np.sin(fall) * 2 * np.pi**2 / (columns * (rows - 1))
    total = cv2.resize(sky, (columns, rows), interpolation=cv2.INTER_AREA)
    for light in scene.lights:
        disc = directions @ -unit(light.direction) > np.cos(_LAMP_RADIUS)
        total[disc] += np.pi * light.colour / solid_angles[disc].sum()
    return total


def _load(objects: list[Any]) -> Any:
    return mi.load_dict({"type": "scene", **{f"object{index}": one for index, one in enumerate(objects)}})


def _placed(part: Part) -> Mesh:
    return part.mesh.transformed(part.T_world_part)


def _colours(texture: Array, uv: Array) -> Array:
    """Linear colours (n, 3) of an sRGB texture that repeats."""
    at = (uv * texture.shape[1::-1] - 0.5).T[::-1]
    srgb = np.stack([ndimage.map_coordinates(texture[..., i], at, float, 1, "grid-wrap") for i in range(3)], -1) / 255
    return np.where(srgb < 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)


def _shape(mesh: Mesh, bsdf: Any) -> Any:
    properties = mi.Properties()
    properties["bsdf"] = bsdf
    shape = mi.Mesh("part", len(mesh.vertices), len(mesh.faces), properties, True, True)
    buffers = mi.traverse(shape)
    buffers["faces"] = mesh.faces.astype(np.uint32).ravel()
    buffers["vertex_positions"] = mesh.vertices.astype(np.float32).ravel()
    buffers["vertex_texcoords"] = mesh.uv.astype(np.float32).ravel()
    buffers.update()
    # New positions make Mitsuba work out normals of its own, so ours go in afterwards.
    buffers["vertex_normals"] = smooth_normals(mesh).astype(np.float32).ravel()
    buffers.update()
    return shape


def _bsdf(material: Material) -> Any:
    albedo = {"type": "bitmap", "bitmap": mi.Bitmap(material.albedo.copy())}
    bsdf: dict[str, Any] = {"type": "diffuse", "reflectance": albedo}
    if material.roughness < _MATTE:
        bsdf = {"type": "principled", "base_color": albedo, "roughness": float(material.roughness)}
        bsdf["main_specular_sampling_rate"] = 0.3
    if material.normal_map is not None:
        # Our green points up the image, and Mitsuba's along v.
        normals = (material.normal_map / 255 * (1, -1, 1) + (0, 1, 0)).astype(np.float32)
        bumps = {"type": "bitmap", "bitmap": mi.Bitmap(normals), "raw": True}
        bsdf = {"type": "normalmap", "normalmap": bumps, "bsdf": bsdf}
    return mi.load_dict({"type": "twosided", "bsdf": bsdf})
