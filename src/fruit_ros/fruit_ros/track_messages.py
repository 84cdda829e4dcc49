"""Tracked fruit as `fruit_interfaces` messages."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from fruit_interfaces.msg import Fruit, FruitArray, FruitMesh
from geometry_msgs.msg import Point
from shape_msgs.msg import MeshTriangle
from std_msgs.msg import Header

from fruit_core.meshes import Mesh
from fruit_ros.messages import to_poses, to_vector

Track: TypeAlias = Any
"""`seed_perception.Track`, which lies a layer above this one."""


def to_fruit_array(header: Header, tracks: Sequence[Track]) -> FruitArray:
    fruits = []
    for track, pose in zip(tracks, to_poses([track.T_world_fruit for track in tracks]), strict=True):
        fruit = Fruit(
            id=int(track.id),
            category=track.category,
            ripeness=float(track.ripeness),
            score=float(track.score),
            size=to_vector(track.size),
            lattice=track.lattice.ravel().tolist(),
            shape_revision=int(track.shape_revision),
        )
        fruit.pose.pose, fruit.pose.covariance = pose, track.covariance.astype(float).ravel()
        fruit.stem_point.x, fruit.stem_point.y, fruit.stem_point.z = track.stem_point.tolist()
        fruits.append(fruit)
    return FruitArray(header=header, fruits=fruits)


def to_fruit_mesh(track: Track, mesh: Mesh) -> FruitMesh:
    """With seams and poles welded, since collision checkers want a closed surface."""
    _, first, welded = np.unique(np.rint(mesh.vertices * 1e7).astype(int), True, True, axis=0)
    # Numbered in order of first use, so that all fruit of a category have the same faces.
    faces = first.argsort().argsort()[welded.ravel()][mesh.faces]
    faces = faces[(faces != np.roll(faces, 1, axis=1)).all(1)]
    message = FruitMesh(id=int(track.id), shape_revision=int(track.shape_revision))
    message.mesh.vertices = [Point(x=x, y=y, z=z) for x, y, z in mesh.vertices[np.sort(first)].tolist()]
    message.mesh.triangles = _triangles(faces.astype(np.uint32).tobytes())
    return message


@lru_cache(32)
def _triangles(faces: bytes) -> list[MeshTriangle]:
    return [MeshTriangle(vertex_indices=face) for face in np.frombuffer(faces, np.uint32).reshape(-1, 3)]
