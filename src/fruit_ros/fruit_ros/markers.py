"""Fruit as RViz markers: a body coloured by ripeness, and an arrow toward the stem."""

from collections.abc import Sequence

from geometry_msgs.msg import Point, Vector3
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from fruit_core.fruit import Fruit
from fruit_ros.messages import to_poses, to_vector


def to_markers(header: Header, fruits: Sequence[Fruit]) -> MarkerArray:
    markers = [Marker(header=header, action=Marker.DELETEALL)]
    for index, (fruit, pose) in enumerate(
        zip(fruits, to_poses([fruit.T_camera_fruit for fruit in fruits]), strict=True)
    ):
        shared = {"header": header, "id": index, "pose": pose}
        skin = ColorRGBA(r=0.6 + 0.3 * fruit.ripeness, g=0.8 - 0.7 * fruit.ripeness, b=0.15, a=0.9)
        markers.append(Marker(ns="body", type=Marker.SPHERE, scale=to_vector(fruit.size), color=skin, **shared))
        arrow = {"points": [Point(), Point(z=float(fruit.size[2]))], "scale": Vector3(x=0.002, y=0.005)}
        markers.append(Marker(ns="stem", type=Marker.ARROW, color=ColorRGBA(g=0.6, a=1.0), **arrow, **shared))
    return MarkerArray(markers=markers)
