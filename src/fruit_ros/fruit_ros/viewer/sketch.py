"""RViz markers as a few batches of shapes, which a browser draws far quicker than one node a marker."""

from collections import defaultdict
from functools import cache

import numpy as np
import trimesh
from viser import SceneApi
from visualization_msgs.msg import Marker

from fruit_core.arrays import Array
from fruit_core.errors import InputError
from fruit_core.transforms import apply, frame_along, quaternion_xyzw, rigid
from fruit_ros.messages import to_matrix

_SOLIDS = {Marker.CUBE: "cube", Marker.SPHERE: "sphere", Marker.CYLINDER: "cylinder"}
_SOLID_LISTS = {Marker.CUBE_LIST: "cube", Marker.SPHERE_LIST: "sphere", Marker.POINTS: "cube"}
_HEAD_SHARE = 0.23


class Sketch:
    """Markers that share a frame."""

    def __init__(self) -> None:
        self.places: list[Array] = []
        """Points (n, 3) that a view of it should hold."""
        self._solids: dict[tuple[str, bool], list[tuple[Array, ...]]] = defaultdict(list)
        self._lines: dict[float, list[tuple[Array, Array]]] = defaultdict(list)
        self._surfaces: list[tuple[Array, Array]] = []
        self._labels: list[tuple[str, Array]] = []

    def add(self, marker: Marker) -> None:
        """Raises InputError for a marker that can't be drawn."""
        T, scale = to_matrix(marker.pose), np.array([marker.scale.x, marker.scale.y, marker.scale.z])
        points = apply(T, np.reshape([(point.x, point.y, point.z) for point in marker.points], (-1, 3)))
        colours = marker.colors if len(marker.colors) == len(points) > 0 else [marker.color] * max(len(points), 1)
        rgba = np.array([(colour.r, colour.g, colour.b, colour.a) for colour in colours]).clip(0, 1)
        if not all(np.isfinite(values).all() for values in (scale, points, rgba)):
            raise InputError("it holds NaN or infinity")
        if marker.type in _SOLIDS:
            self._solid(_SOLIDS[marker.type], T[None], scale, rgba[:1])
        elif marker.type in _SOLID_LISTS:
            size = scale[0] if marker.type == Marker.POINTS else scale
            self._solid(_SOLID_LISTS[marker.type], rigid(T[:3, :3], points), size, rgba[: len(points)])
        elif marker.type == Marker.ARROW and len(points) >= 2:
            self._arrow(points[0], points[1], scale[0], scale[1], scale[2], rgba[:1])
        elif marker.type == Marker.ARROW:
            self._arrow(T[:3, 3], T[:3, 3] + scale[0] * T[:3, 0], scale[1], 2 * scale[1], 0, rgba[:1])
        elif marker.type in (Marker.LINE_LIST, Marker.LINE_STRIP):
            ends = np.arange(len(points) - 1)[:: 2 if marker.type == Marker.LINE_LIST else 1, None] + (0, 1)
            self._lines[scale[0]].append((points[ends], rgba[ends, :3]))
        elif marker.type == Marker.TRIANGLE_LIST:
            points = apply(T, apply(np.linalg.inv(T), points[: len(points) // 3 * 3]) * scale)
            self._surfaces += [(points, rgba.mean(0))] * bool(len(points))
        elif marker.type == Marker.TEXT_VIEW_FACING:
            self._labels.append((marker.text, T[:3, 3]))
        else:
            raise InputError(f"markers of type {marker.type} are not drawn")
        self.places.append(points if len(points) else T[None, :3, 3])

    def draw(self, scene: SceneApi, parent: str) -> set[str]:
        """Returns the scene nodes' names. The same ones recur, so that a new sketch replaces the last."""
        nodes: list = []
        for (shape, opaque), parts in self._solids.items():
            T, sizes, rgba = map(np.concatenate, zip(*parts, strict=True))
            mesh = _unit_solid(shape)
            nodes.append(
                scene.add_batched_meshes_simple(
                    f"{parent}/{shape}s{'' if opaque else '-clear'}",
                    mesh.vertices,
                    mesh.faces,
                    wxyz(T),
                    T[:, :3, 3],
                    batched_scales=sizes,
                    batched_colors=to_bytes(rgba[:, :3]),
                    batched_opacities=None if opaque else rgba[:, 3],
                    flat_shading=shape == "cube",
                    lod="off",
                )
            )
        for number, (width, lines) in enumerate(self._lines.items()):
            points, rgb = map(np.concatenate, zip(*lines, strict=True))
            nodes.append(scene.add_line_segments(f"{parent}/lines{number}", points, to_bytes(rgb), thickness=width))
        for number, (points, rgba) in enumerate(self._surfaces):
            faces, look = np.arange(len(points)).reshape(-1, 3), {"color": to_bytes(rgba[:3]), "opacity": rgba[3]}
            nodes.append(scene.add_mesh_simple(f"{parent}/surface{number}", points, faces, side="double", **look))
        for number, (text, place) in enumerate(self._labels):
            nodes.append(scene.add_label(f"{parent}/label{number}", text, position=place, anchor="bottom-center"))
        return {node.name for node in nodes}

    def _solid(self, shape: str, T: Array, size: Array, rgba: Array) -> None:
        if len(T):
            self._solids[shape, bool(rgba[:, 3].min() == 1)].append((T, np.broadcast_to(size, (len(T), 3)), rgba))

    def _arrow(self, tail: Array, tip: Array, shaft: float, head: float, head_length: float, rgba: Array) -> None:
        if length := float(np.linalg.norm(tip - tail)):
            turn, head_length = frame_along(tip - tail, (0, 1, 0)), min(head_length or _HEAD_SHARE * length, length)
            neck = tip - head_length * turn[:, 2]
            self._solid("cylinder", rigid(turn, [(tail + neck) / 2]), np.r_[shaft, shaft, length - head_length], rgba)
            self._solid("cone", rigid(turn, [neck]), np.r_[head, head, head_length], rgba)


def wxyz(T: Array) -> Array:
    return np.roll(quaternion_xyzw(T), 1, axis=-1)


def to_bytes(rgb: Array) -> Array:
    return np.rint(255 * rgb).astype(np.uint8)


@cache
def _unit_solid(shape: str) -> trimesh.Trimesh:
    return {
        "cube": trimesh.creation.box,
        "sphere": lambda: trimesh.creation.icosphere(2, 0.5),
        "cylinder": lambda: trimesh.creation.cylinder(0.5, 1, 16),
        "cone": lambda: trimesh.creation.cone(0.5, 1, 16),
    }[shape]()
