"""Fruit as RViz markers: a body coloured by ripeness, and an arrow toward the stem."""

from collections.abc import Sequence

import numpy as np
from fruit_interfaces.msg import FruitMesh
from geometry_msgs.msg import Point, Pose, Vector3
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from fruit_core.fruit import Fruit
from fruit_core.transforms import rigid
from fruit_ros.messages import to_poses, to_vector
from fruit_ros.track_messages import Track

_CHI_90_PERCENT = 2.5


def to_markers(header: Header, fruits: Sequence[Fruit]) -> MarkerArray:
    markers = []
    for index, (fruit, pose) in enumerate(
        zip(fruits, to_poses([fruit.T_camera_fruit for fruit in fruits]), strict=True)
    ):
        markers += _body_and_stem(header, index, pose, fruit)
    return _replacing_all(header, markers)


def to_track_markers(header: Header, tracks: Sequence[Track]) -> MarkerArray:
    """Adds each track's id, and the ellipsoid that holds its centre nine times in ten."""
    if not tracks:
        return _replacing_all(header, [])
    placed = np.array([track.T_world_fruit for track in tracks])
    variances, axes = np.linalg.eigh([track.covariance[:3, :3] for track in tracks])
    axes[:, :, 0] *= np.linalg.det(axes)[:, None]
    ellipsoids, widths = to_poses(list(rigid(axes, placed[:, :3, 3]))), 2 * _CHI_90_PERCENT * np.sqrt(abs(variances))
    white, haze = ColorRGBA(r=1.0, g=1.0, b=1.0, a=1.0), ColorRGBA(r=0.3, g=0.6, b=1.0, a=0.3)
    markers = []
    for track, pose, ellipsoid, width in zip(tracks, to_poses(list(placed)), ellipsoids, widths, strict=True):
        shared = {"header": header, "id": int(track.id)}
        label = Marker(ns="id", type=Marker.TEXT_VIEW_FACING, text=str(track.id), color=white, **shared)
        label.pose.position.x, label.pose.position.y, label.pose.position.z = track.stem_point.tolist()
        label.scale.z = 0.015
        doubt = Marker(ns="doubt", type=Marker.SPHERE, pose=ellipsoid, scale=to_vector(width), color=haze, **shared)
        markers += [*_body_and_stem(header, int(track.id), pose, track), label, doubt]
    return _replacing_all(header, markers)


def to_mesh_markers(header: Header, tracks: Sequence[Track], meshes: Sequence[FruitMesh]) -> MarkerArray:
    markers = []
    for track, pose, entry in zip(tracks, to_poses([track.T_world_fruit for track in tracks]), meshes, strict=True):
        marker = Marker(header=header, ns="mesh", id=entry.id, type=Marker.TRIANGLE_LIST, pose=pose)
        marker.scale, marker.color = Vector3(x=1.0, y=1.0, z=1.0), _skin(track.ripeness, 1.0)
        corners, vertices = np.ravel([face.vertex_indices for face in entry.mesh.triangles]), entry.mesh.vertices
        marker.points = [vertices[corner] for corner in corners.tolist()]
        markers.append(marker)
    return _replacing_all(header, markers)


def _body_and_stem(header: Header, number: int, pose: Pose, fruit: Fruit | Track) -> list[Marker]:
    shared = {"header": header, "id": number, "pose": pose}
    arrow = {"points": [Point(), Point(z=float(fruit.size[2]))], "scale": Vector3(x=0.002, y=0.005)}
    return [
        Marker(ns="body", type=Marker.SPHERE, scale=to_vector(fruit.size), color=_skin(fruit.ripeness, 0.9), **shared),
        Marker(ns="stem", type=Marker.ARROW, color=ColorRGBA(g=0.6, a=1.0), **arrow, **shared),
    ]


def _skin(ripeness: float, opacity: float) -> ColorRGBA:
    return ColorRGBA(r=0.6 + 0.3 * float(ripeness), g=0.8 - 0.7 * float(ripeness), b=0.15, a=opacity)


def _replacing_all(header: Header, markers: list[Marker]) -> MarkerArray:
    return MarkerArray(markers=[Marker(header=header, action=Marker.DELETEALL), *markers])
