"""Planned picks as RViz markers."""

from collections.abc import Sequence

from geometry_msgs.msg import Point
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from franka_arm.kinematics import flange_pose
from fruit_ros.messages import to_poses, to_vector
from harvest_planner.nodes.senses import BASE
from harvest_planner.picks import Pick
from harvest_planner.tool import Tool

_GRIPPER = ColorRGBA(r=0.2, g=0.7, b=1.0, a=0.6)
_PATHS = {"approach": ColorRGBA(r=0.2, g=0.9, b=0.3, a=1.0), "retreat": ColorRGBA(r=1.0, g=0.6, b=0.1, a=1.0)}


def to_pick_markers(tool: Tool, picks: Sequence[Pick]) -> MarkerArray:
    """The open gripper at each grasp, and the tool's way there and on to the basket. They replace all earlier ones."""
    header = Header(frame_id=BASE)
    markers = [Marker(header=header, action=Marker.DELETEALL)]
    for pick in picks:
        boxes = [box.moved(pick.grasp.T_base_tool) for box in tool.boxes(pick.grasp.opening)]
        for box, pose in zip(boxes, to_poses([box.T_base_box for box in boxes]), strict=True):
            shape = {"type": Marker.CUBE, "pose": pose, "scale": to_vector(box.size), "color": _GRIPPER}
            markers.append(Marker(header=header, ns="grasp", id=len(markers), **shape))
        for name, colour in _PATHS.items():
            places = (flange_pose(getattr(pick, name)) @ tool.T_flange_tool)[:, :3, 3]
            line = Marker(header=header, ns=name, id=len(markers), type=Marker.LINE_STRIP, color=colour)
            line.points, line.scale.x = [Point(x=x, y=y, z=z) for x, y, z in places.tolist()], 0.003
            markers.append(line)
    return MarkerArray(markers=markers)
