"""The collision model as URDF and SRDF, for roboplan, MoveIt and RViz."""

from itertools import combinations
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
from numpy.typing import ArrayLike

from franka_arm.collision import LINK_SPHERES, MAY_MEET, CollisionModel
from franka_arm.kinematics import JOINT_NAMES, LINK_NAMES, ORIGINS
from franka_arm.shapes import Box, Shape, Sphere, roll_pitch_yaw
from fruit_core.arrays import Array
from fruit_core.transforms import rigid

GROUP = "arm"


def urdf(model: CollisionModel, padding: float = 0, with_tool: bool = True) -> str:
    """The arm and its tool, grown by `padding` metres."""
    robot = Element("robot", name="franka")
    for name, shapes in link_shapes(model).items():
        link = SubElement(robot, "link", name=name)
        for shape in shapes if with_tool or name != "flange" else ():
            for purpose in ("visual", "collision"):
                _add_shape(SubElement(link, purpose), padded(shape, padding))
    limits = model.limits
    for index, name in enumerate((*JOINT_NAMES, "flange_joint")):
        joint = SubElement(robot, "joint", name=name, type="revolute" if index < 7 else "fixed")
        SubElement(joint, "parent", link=LINK_NAMES[index])
        SubElement(joint, "child", link=LINK_NAMES[index + 1])
        _add_origin(joint, ORIGINS[index])
        if index < 7:
            SubElement(joint, "axis", xyz="0 0 1")
            lower, upper, velocity = (_text(values[index]) for values in (limits.lower, limits.upper, limits.velocity))
            SubElement(joint, "limit", lower=lower, upper=upper, velocity=velocity, effort="87" if index < 4 else "12")
    return tostring(robot, "unicode")


def srdf() -> str:
    robot = Element("robot", name="franka")
    SubElement(SubElement(robot, "group", name=GROUP), "chain", base_link="base", tip_link="flange")
    for first, second in combinations(LINK_NAMES, 2):
        if second not in MAY_MEET.get(first, ()):
            SubElement(robot, "disable_collisions", link1=first, link2=second, reason="Never")
    return tostring(robot, "unicode")


def link_shapes(model: CollisionModel) -> dict[str, list[Shape]]:
    """Each link's shapes, in its own frame."""
    shapes: dict[str, list[Shape]] = {
        link: [Sphere(link, row[3], row[:3]) for row in rows] for link, rows in LINK_SPHERES.items()
    }
    return shapes | {"flange": list(model.tool)}


def surroundings(model: CollisionModel, padding: float = 0) -> list[Shape]:
    """The obstacles, and six walls around the work volume, grown by `padding` metres."""
    volume, thickness = model.workcell.work_volume, 0.5
    walls = [
        Box.at("wall", np.where(side, thickness, volume.size + 1), side * (volume.size + thickness) / 2)
        for side in np.r_[np.eye(3), -np.eye(3)]
    ]
    return [padded(shape, padding) for shape in (*model.shapes, *(wall.moved(volume.T_base_box) for wall in walls))]


def padded(shape: Shape, padding: float) -> Shape:
    if isinstance(shape, Sphere):
        return Sphere(shape.name, shape.radius + padding, shape.centre)
    return Box(shape.name, np.add(shape.size, 2 * padding), shape.T_base_box)


def pose_of(shape: Shape) -> Array:
    return shape.T_base_box if isinstance(shape, Box) else rigid(np.eye(3), shape.centre)


def _add_shape(parent: Element, shape: Shape) -> None:
    _add_origin(parent, pose_of(shape))
    if isinstance(shape, Sphere):
        SubElement(SubElement(parent, "geometry"), "sphere", radius=_text(shape.radius))
    else:
        SubElement(SubElement(parent, "geometry"), "box", size=_text(shape.size))


def _add_origin(parent: Element, T: Array) -> None:
    SubElement(parent, "origin", xyz=_text(T[:3, 3]), rpy=_text(roll_pitch_yaw(T)))


def _text(values: ArrayLike) -> str:
    return " ".join(f"{value:.12g}" for value in np.ravel(values))
