"""A recording's progress for RViz: an arrow for each view, and a line through them in order."""

import numpy as np
from geometry_msgs.msg import Point, Vector3
from rclpy.node import Node
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from fruit_core.transforms import apply
from pear_capture.nodes.frames import LATCHED
from pear_capture.plan import Plan
from pear_capture.recording import PASSES, Recording

_GREY, _BLUE, _GREEN = (
    ColorRGBA(r=r, g=g, b=b, a=1.0) for r, g, b in [(0.6, 0.6, 0.6), (0.1, 0.5, 1.0), (0.1, 0.8, 0.2)]
)
_ARROW = np.array([[0, 0, 0], [0, 0, 0.04]])


class PlanMarkers:
    """A view is grey, then blue after one pass, and green after both."""

    def __init__(self, node: Node, plan: Plan, recording: Recording) -> None:
        self._recording = recording
        self._arrows = [
            [Point(x=x, y=y, z=z) for x, y, z in ends] for ends in apply(plan.camera_poses, _ARROW).tolist()
        ]
        self._publisher = node.create_publisher(MarkerArray, "capture/markers", LATCHED)
        self.publish()

    def publish(self) -> None:
        stored = [index for part in PASSES for index in self._recording.stored(part)]
        header, stops = Header(frame_id="base"), [ends[0] for ends in self._arrows]
        tour = Marker(
            header=header, ns="tour", type=Marker.LINE_STRIP, points=stops, color=_GREY, scale=Vector3(x=0.001)
        )
        shared = {"header": header, "ns": "views", "type": Marker.ARROW, "scale": Vector3(x=0.004, y=0.01, z=0.012)}
        views = [
            Marker(id=index, points=ends, color=(_GREY, _BLUE, _GREEN)[stored.count(index)], **shared)
            for index, ends in enumerate(self._arrows)
        ]
        self._publisher.publish(MarkerArray(markers=[tour, *views]))
