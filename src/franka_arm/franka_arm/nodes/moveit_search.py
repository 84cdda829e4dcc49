"""MoveIt's OMPL pipeline as the search for a way around obstacles. Its paths are checked like any others."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from shape_msgs.msg import SolidPrimitive

from franka_arm.collision import MAY_MEET, CollisionModel
from franka_arm.description import GROUP, padded, pose_of, srdf, surroundings, urdf
from franka_arm.kinematics import JOINT_NAMES, LINK_NAMES
from franka_arm.shapes import Box, Shape
from franka_arm.workcell import Workcell
from fruit_core.arrays import Array
from fruit_core.errors import InputError
from fruit_ros.messages import to_poses

try:
    from moveit.core.robot_state import RobotState
    from moveit.planning import MoveItPy
    from moveit_msgs.msg import AttachedCollisionObject, CollisionObject
except ImportError as error:
    raise InputError(f"planner:=moveit needs moveit_py and its OMPL planner ({error})") from None

_ADAPTERS = ("ResolveConstraintFrames", "ValidateWorkspaceBounds", "CheckStartStateBounds", "CheckStartStateCollision")

started: list[Any] = []
"""Destroying a MoveItPy crashes, so it is kept here, and a process that has one leaves by os._exit."""


class MoveItSearch:
    def __init__(self, workcell: Workcell) -> None:
        # The links' padding is fixed once MoveIt has started. Obstacles get whatever more a search asks for.
        self._link_padding = workcell.clearance / 2
        config = {
            "robot_description": urdf(CollisionModel(workcell), self._link_padding, with_tool=False),
            "robot_description_semantic": srdf(),
            "planning_pipelines": {"pipeline_names": ["ompl"]},
            "plan_request_params": {"planning_pipeline": "ompl", "planning_time": 2.0, "planning_attempts": 1},
            "ompl": {
                "planning_plugins": ["ompl_interface/OMPLPlanner"],
                "request_adapters": [f"default_planning_request_adapters/{name}" for name in _ADAPTERS],
                # The path is timed here, not by MoveIt.
                "response_adapters": ["default_planning_response_adapters/ValidateSolution"],
                GROUP: {"longest_valid_segment_fraction": 0.001},
            },
        }
        # Every request has its own start, so MoveIt need not follow the arm.
        unheard = {"joint_states": "arm_moveit/joint_states"}
        self._moveit = MoveItPy(
            node_name="arm_moveit", config_dict=config, provide_planning_service=False, remappings=unheard
        )
        started.append(self._moveit)
        self._component = self._moveit.get_planning_component(GROUP)

    def __call__(self, model: CollisionModel, start: Array, goal: Array, padding: float, seed: int) -> Array | None:
        """OMPL takes no seed, and each call is a new draw."""
        tool = _collision_object("tool", "flange", [padded(box, self._link_padding) for box in model.tool])
        touching = [link for link in LINK_NAMES if "flange" not in MAY_MEET.get(link, ())]
        workcell = _collision_object("workcell", "base", surroundings(model, max(2 * padding - self._link_padding, 0)))
        with self._moveit.get_planning_scene_monitor().read_write() as scene:
            scene.remove_all_collision_objects()
            scene.apply_collision_object(workcell)
            scene.allowed_collision_matrix.set_entry("base", "workcell", True)
            scene.process_attached_collision_object(
                AttachedCollisionObject(link_name="flange", object=tool, touch_links=touching)
            )
            # A request's start state replaces the scene's, so a new RobotState would drop the tool.
            self._component.set_start_state(robot_state=_posed(scene.current_state, start))
        end = RobotState(self._moveit.get_robot_model())
        end.set_to_default_values()
        self._component.set_goal_state(robot_state=_posed(end, goal))
        if not (result := self._component.plan()):
            return None
        found = result.trajectory.get_robot_trajectory_msg().joint_trajectory
        return np.array([point.positions for point in found.points])[
            :, [found.joint_names.index(name) for name in JOINT_NAMES]
        ]


def _posed(state: Any, q: Array) -> Any:
    # Not as an array: Jazzy's moveit_py predates NumPy 2.
    state.joint_positions = dict(zip(JOINT_NAMES, q.tolist(), strict=True))
    state.update()
    return state


def _collision_object(name: str, frame: str, shapes: Sequence[Shape]) -> Any:
    message = CollisionObject(
        id=name, operation=CollisionObject.ADD, primitive_poses=to_poses([pose_of(shape) for shape in shapes])
    )
    message.header.frame_id = frame
    message.primitives = [
        SolidPrimitive(type=SolidPrimitive.BOX, dimensions=shape.size.tolist())
        if isinstance(shape, Box)
        else SolidPrimitive(type=SolidPrimitive.SPHERE, dimensions=[float(shape.radius)])
        for shape in shapes
    ]
    return message
