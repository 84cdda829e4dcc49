"""Tracks and their meshes, from the topics that any subscriber reads."""

from collections.abc import Callable
from itertools import count
from types import SimpleNamespace

import numpy as np
import viser
from fruit_interfaces.msg import Fruit, FruitArray, FruitMesh, FruitMeshArray
from visualization_msgs.msg import Marker

from fruit_core.errors import InputError
from fruit_ros import topics
from fruit_ros.markers import to_track_markers
from fruit_ros.messages import to_matrix
from fruit_ros.viewer.marker_layers import MarkerLayers
from fruit_ros.viewer.sketch import to_bytes, wxyz
from fruit_ros.viewer.stage import Stage


class FruitLayers:
    def __init__(self, stage: Stage, complain: Callable[[str, str], None]) -> None:
        self.tracks = FruitArray()
        self._stage, self._complain, self._changed = stage, complain, False
        self._markers = MarkerLayers(stage, topics.TRACKS, complain)
        self._meshes: dict[int, FruitMesh] = {}
        self._drawn: dict[tuple[str, int, int], viser.MeshHandle] = {}

    def take_tracks(self, message: FruitArray) -> None:
        self.tracks, self._changed = message, True

    def take_meshes(self, message: FruitMeshArray) -> None:
        self._meshes, self._changed = {entry.id: entry for entry in message.meshes if entry.mesh.triangles}, True

    def draw(self) -> None:
        if not (self._changed and self.tracks.header.frame_id):
            return
        self._changed, tracks = False, []
        for fruit in self.tracks.fruits:
            try:
                tracks.append(_as_track(fruit))
            except InputError as error:
                self._complain(topics.TRACKS, f"fruit {fruit.id} is left out: {error}")
        markers = to_track_markers(self.tracks.header, tracks).markers
        # A fruit is an ellipsoid until its mesh comes.
        meshed = {marker.id: marker for marker in markers if marker.ns == "body" and marker.id in self._meshes}
        self._markers.update(marker for marker in markers if not (marker.ns == "body" and marker.id in meshed))
        self._markers.draw()
        self._draw_meshes(meshed)
        self._stage.status.value = f"{len(tracks)} fruit, {sum(track.ripeness >= 0.5 for track in tracks)} ripe"

    def _draw_meshes(self, bodies: dict[int, Marker]) -> None:
        anchor = self._stage.anchor(topics.TRACKS, "mesh", self.tracks.header.frame_id)
        wanted = {(anchor.frame, id, self._meshes[id].shape_revision): body for id, body in bodies.items()}
        for key in self._drawn.keys() - wanted.keys():
            self._drawn.pop(key).remove()
        # viser remembers every name that it has seen, so names are used again.
        taken = {node.name for node in self._drawn.values()}
        free = (name for number in count() if (name := f"{anchor.node.name}/{number}") not in taken)
        for key, body in wanted.items():
            if key not in self._drawn:
                mesh = self._meshes[body.id].mesh
                vertices = np.reshape([(point.x, point.y, point.z) for point in mesh.vertices], (-1, 3))
                faces = np.array([face.vertex_indices for face in mesh.triangles])
                self._drawn[key] = self._stage.scene.add_mesh_simple(next(free), vertices, faces)
            node, T = self._drawn[key], to_matrix(body.pose)
            node.wxyz, node.position = wxyz(T), T[:3, 3]
            node.color = tuple(to_bytes(np.array([body.color.r, body.color.g, body.color.b])).tolist())
        anchor.places = np.reshape([node.position for node in self._drawn.values()], (-1, 3))


def _as_track(fruit: Fruit) -> SimpleNamespace:
    size, stem_point = (np.array([vector.x, vector.y, vector.z]) for vector in (fruit.size, fruit.stem_point))
    if not np.isfinite([*size, *stem_point, *fruit.pose.covariance, fruit.ripeness]).all():
        raise InputError("it holds NaN or infinity")
    return SimpleNamespace(
        id=fruit.id,
        ripeness=fruit.ripeness,
        size=size,
        stem_point=stem_point,
        T_world_fruit=to_matrix(fruit.pose.pose),
        covariance=np.reshape(fruit.pose.covariance, (6, 6)),
    )
