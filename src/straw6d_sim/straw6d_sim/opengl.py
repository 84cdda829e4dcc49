"""Renders a scene with OpenGL through EGL: the quick way to large training sets, above all on a GPU.

The environment becomes a few dozen directional lights. Their shadow maps are drawn once for all views of a scene.
"""

from collections import defaultdict
from contextlib import ExitStack
from functools import cache
from typing import Any, Self

import cv2
import moderngl
import numpy as np

from fruit_core.arrays import Array
from fruit_core.base_meshes import lathe, lobes
from fruit_core.errors import InputError
from fruit_core.meshes import Mesh
from fruit_core.transforms import frame_along, rigid, unit
from straw6d_sim import shaders
from straw6d_sim.normals import smooth_normals
from straw6d_sim.scene import Light, Material, Part, Scene

_NEAR, _FAR = 0.02, 20.0
_SKY_LIGHTS, _TILE, _SHADOW_REACH = 18, 512, 2.0
_GAZEBO_AMBIENT = 1 / np.pi
_SRGB8 = 0x8C41
_MAPS = ("albedo_map", "normal_map", "environment", "shadows")
_SKY = Material(np.zeros((1, 1, 3), np.uint8), glows=True)
_SKY_DOME = Part(lathe(_FAR * np.array([(0, 0.75), (0.75, 0), (0, -0.75)]), lobes(4)), _SKY)


class OpenGL:
    """A context manager that holds `scene` on the graphics device."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene

    def __enter__(self) -> Self:
        scene, size = self._scene, (self._scene.camera.width, self._scene.camera.height)
        self._gl, self._programs, self._shadows = _device()
        gl, self._stack = self._gl, ExitStack()
        self._batches = [(material, self._maps(material), arrays) for material, arrays in self._geometry().items()]
        # With no environment it draws as Gazebo does, hard edges included.
        sky, samples = scene.environment, 0 if scene.environment is None else 4
        smooth = gl.renderbuffer(size, samples=samples), gl.depth_renderbuffer(size, samples=samples)
        labels = gl.renderbuffer(size, 2, dtype="f4"), gl.depth_renderbuffer(size)
        self._smooth, self._labels, self._colour = (
            self._own(gl.framebuffer(*map(self._own, buffers))) for buffers in (smooth, labels, [gl.renderbuffer(size)])
        )
        self._texture(np.zeros((1, 1, 3), np.float32) if sky is None else sky.clip(0, 16).astype(np.float32)).use(2)
        self._set(ambient=_GAZEBO_AMBIENT * scene.ambient * (sky is None), direct_count=len(scene.lights))
        self._cast_shadows([*scene.lights, *([] if sky is None else _sky_lights(sky))])
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def render(self, T_world_camera: Array) -> tuple[Array, Array, Array]:
        """Colour, depth in metres (zero for none) and the instance image of one view."""
        camera = self._scene.camera
        T_clip_camera = np.zeros((4, 4))
        # Rows are drawn bottom up, so that they are read top down.
        T_clip_camera[:2, :3] = (camera.K[:2] + [0, 0, 0.5]) * [[2 / camera.width], [2 / camera.height]] - [0, 0, 1]
        T_clip_camera[2:, 2:] = np.array([[(_FAR + _NEAR) / (_FAR - _NEAR), 2 * _FAR * _NEAR / (_NEAR - _FAR)], [1, 0]])
        self._set(T_clip_world=(T_clip_camera @ np.linalg.inv(T_world_camera)).T, eye=T_world_camera[:3, 3])
        self._gl.enable_only(moderngl.DEPTH_TEST | moderngl.CULL_FACE)
        # Depth goes first, so that each pixel is shaded once.
        for target, program in ((self._labels, "labels"), (self._smooth, "depth")):
            target.use()
            target.clear()
            for material, _, arrays in self._batches:
                if material is not _SKY:
                    arrays[program].render()
        for material, maps, arrays in self._batches:
            for place, texture in enumerate(maps):
                texture.use(place)
            self._set(roughness=material.roughness, glows=material.glows, bumpy=len(maps) > 1, sky=material is _SKY)
            arrays["surface"].render()
        self._gl.copy_framebuffer(self._colour, self._smooth)
        shape = (camera.height, camera.width, -1)
        rgba = np.frombuffer(self._colour.read(components=4), np.uint8).reshape(shape)
        depth, labels = cv2.split(np.frombuffer(self._labels.read(components=2, dtype="f4"), np.float32).reshape(shape))
        return cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB), depth, labels.astype(np.uint8)

    def _geometry(self) -> dict[Material, dict[str, Any]]:
        """Each material's parts in one buffer, with a vertex array for each program."""
        parts = [(part, 0) for part in self._scene.scenery]
        for index, fruit in enumerate(self._scene.fruits):
            parts += [(part, 2 * index + label) for label, part in enumerate((fruit.body, fruit.calyx), 1) if part]
        meshes, labels = defaultdict(list), defaultdict(list)
        for part, label in [*parts, (_SKY_DOME, 0)]:
            meshes[part.material].append(part.mesh.transformed(part.T_world_part))
            labels[part.material].append(np.full(len(part.mesh.vertices), label))
        batches = {}
        for material in meshes:
            mesh = Mesh.merged(meshes[material])
            table = np.c_[mesh.vertices, smooth_normals(mesh), mesh.uv, np.concatenate(labels[material])]
            vertices = self._own(self._gl.buffer(table.astype(np.float32).tobytes()))
            faces = self._own(self._gl.buffer(mesh.faces.astype(np.int32).tobytes()))
            layout = [(vertices, "3f 3f 2f 1f", "in_position", "in_normal", "in_uv", "in_label")]
            batches[material] = {
                name: self._own(self._gl.vertex_array(program, layout, faces, skip_errors=True))
                for name, program in self._programs.items()
            }
        return batches

    def _cast_shadows(self, lights: list[Light]) -> None:
        centres = np.array([fruit.T_world_fruit[:3, 3] for fruit in self._scene.fruits])
        middle = centres.mean(0)
        radius = 1.2 * np.linalg.norm(centres - middle, axis=1).max() + 0.2
        R_world_light = frame_along([-light.direction for light in lights], (0, 1, 0))
        self._gl.enable_only(moderngl.DEPTH_TEST)
        self._shadows.use()
        self._shadows.clear()
        for index, (light, rotation) in enumerate(zip(lights, R_world_light, strict=True)):
            row, column = divmod(index, shaders.TILES_ACROSS)
            self._shadows.viewport = (column * _TILE, row * _TILE, _TILE, _TILE)
            scale = np.diag([1 / radius, 1 / radius, -1 / _SHADOW_REACH, 1])
            self._set(T_clip_world=(scale @ np.linalg.inv(rigid(rotation, middle))).T)
            for material, _, arrays in self._batches:
                if light.casts_shadows and not material.glows:
                    arrays["depth"].render()
        self._shadows.depth_attachment.use(3)
        tables: dict[str, Any] = {
            "toward": np.c_[R_world_light[..., 2], [light.casts_shadows for light in lights]],
            "across": R_world_light[..., 0],
            "colours": [light.colour for light in lights],
        }
        self._set(
            **{name: np.pad(rows, ((0, shaders.MAX_LIGHTS - len(lights)), (0, 0))) for name, rows in tables.items()}
        )
        self._set(light_count=len(lights), stage=np.r_[middle, radius], texel=2 * radius / _TILE, far=_SHADOW_REACH)

    def _maps(self, material: Material) -> list[Any]:
        maps = [self._texture(material.albedo, _SRGB8)]
        return maps if material.normal_map is None else [*maps, self._texture(material.normal_map)]

    def _texture(self, image: Array, internal_format: int | None = None) -> Any:
        kind = "f1" if image.dtype == np.uint8 else "f4"
        texture = self._gl.texture(image.shape[1::-1], 3, image.tobytes(), dtype=kind, internal_format=internal_format)
        texture.build_mipmaps()
        texture.anisotropy = 4
        return self._own(texture)

    def _set(self, **uniforms: Any) -> None:
        for program in self._programs.values():
            for name, value in uniforms.items():
                if (uniform := program.get(name, None)) is None:
                    continue
                if isinstance(value, np.ndarray):
                    uniform.write(value.astype(np.float32).tobytes())
                else:
                    uniform.value = value

    def _own(self, resource: Any) -> Any:
        self._stack.callback(resource.release)
        return resource


@cache
def _device() -> tuple[Any, dict[str, Any], Any]:
    """The process's one context, its programs and the frame buffer of shadow maps."""
    try:
        gl = moderngl.create_context(330, standalone=True, backend="egl")  # type: ignore[arg-type]
    except Exception as error:  # glcontext raises nothing more specific.
        raise InputError(f"--renderer opengl needs EGL, from Mesa or a GPU's driver: {error}") from error
    gl.front_face, gl.depth_func = "cw", "<="
    sources = {"depth": shaders.DEPTH_ONLY, "labels": shaders.LABELS, "surface": shaders.SURFACE}
    programs: dict[str, Any] = {name: gl.program(shaders.VERTEX, source) for name, source in sources.items()}
    for place, name in enumerate(_MAPS):
        programs["surface"][name] = place
    return gl, programs, gl.framebuffer(depth_attachment=gl.depth_texture((shaders.TILES_ACROSS * _TILE,) * 2))


def _directions(rows: int) -> Array:
    """Those of an environment map's pixels."""
    turn, fall = np.meshgrid(*((np.arange(count) + 0.5) * np.pi / rows for count in (2 * rows, rows)))
    return np.stack([np.cos(turn) * np.sin(fall), np.sin(turn) * np.sin(fall), np.cos(fall)], axis=-1)


def _sky_lights(environment: Array) -> list[Light]:
    """The environment's light gathered by k-means, with more lights where it is bright and overhead."""
    rows = 24
    directions = _directions(rows).reshape(-1, 3)
    radiance = cv2.resize(environment, (2 * rows, rows), interpolation=cv2.INTER_AREA).reshape(-1, 3)
    irradiance = radiance * np.linalg.norm(directions[:, :2], axis=1, keepdims=True) * np.pi / rows**2
    weight = (irradiance.mean(1) + 1e-9) * (1.2 + directions[:, 2])
    centres = directions[np.random.default_rng(0).choice(len(weight), _SKY_LIGHTS, False, weight / weight.sum())]
    for _ in range(5):
        members = (directions @ centres.T).argmax(1) == np.arange(_SKY_LIGHTS)[:, None]
        centres = unit(members * weight @ directions + 1e-9 * centres)
    return [Light(-centre, colour, True) for centre, colour in zip(centres, members @ irradiance, strict=True)]
