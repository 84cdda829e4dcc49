"""An arm that already runs under ros2_control, moved through its FollowJointTrajectory action."""

import time
from typing import Any

import numpy as np
from action_msgs.msg import GoalStatus
from control_msgs.action import FollowJointTrajectory
from rclpy.action import ActionClient
from rclpy.duration import Duration
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from franka_arm.driver import ArmError, ArmState
from franka_arm.kinematics import JOINT_NAMES
from franka_arm.limits import FR3, PANDA, ROBOTS
from franka_arm.nodes import names
from franka_arm.nodes.side_node import SideNode
from franka_arm.timing import Dynamics, Trajectory
from franka_arm.workcell import Workcell

_POINT_SECONDS = 0.025
_CONNECT_SECONDS, _STALE_SECONDS, _OVERDUE_SECONDS = 30, 1.0, 10


class TrajectoryDriver:
    """The controller's owner sets the collision thresholds and the payload, and clears the robot's errors."""

    server_version = 0

    def __init__(self, namespace: str, action: str, joint_prefix: str, workcell: Workcell) -> None:
        self._namespace, self._action_name = namespace, action
        self._names = [joint_prefix + name for name in JOINT_NAMES]
        self.limits = workcell.limits.within(PANDA.within(FR3) if workcell.robot == "any" else ROBOTS[workcell.robot])
        self._side: SideNode | None = None
        self._state: ArmState | None = None
        self._handle: Any = None
        self._answer: Any = None

    def connect(self) -> None:
        self.close()
        self._side = side = SideNode("arm_trajectory", self._namespace, _CONNECT_SECONDS)
        side.node.create_subscription(JointState, names.JOINT_STATES, self._on_joints, qos_profile_sensor_data)
        self._action = ActionClient(side.node, FollowJointTrajectory, self._action_name)
        side.until(self._action.server_is_ready, f"nothing serves trajectory_action {self._action_name}")
        side.until(lambda: self._state, f"{names.JOINT_STATES} has no {self._names[0]} to 7; is joint_prefix right?")

    def state(self) -> ArmState:
        now = time.monotonic()
        if not (
            state := self._link.wait(
                lambda: self._state if self._state and self._state.clock >= now else None, _STALE_SECONDS
            )
        ):
            self._cancel()
            raise ArmError("link_lost", f"nothing came on {names.JOINT_STATES} for {_STALE_SECONDS:g} s")
        return state

    def start(self, trajectory: Trajectory, dynamics: Dynamics) -> None:
        even = trajectory.every(_POINT_SECONDS)
        # The controller refuses a last point whose velocity is not exactly zero.
        even.velocities[-1] = 0
        # The controller starts from where the arm is, so the path's first point gets some time too.
        points = [
            JointTrajectoryPoint(positions=q, velocities=dq, time_from_start=Duration(seconds=at + 0.1).to_msg())
            for at, q, dq in zip(even.times.tolist(), even.positions.tolist(), even.velocities.tolist(), strict=True)
        ]
        goal = FollowJointTrajectory.Goal(trajectory=JointTrajectory(joint_names=self._names, points=points))
        handle = self._link.result(
            self._link.ask(self._action.send_goal_async, goal), "the controller did not take the trajectory"
        )
        if not handle.accepted:
            raise ArmError("fault", "the controller rejected the trajectory; is it active?")
        self._handle, self._answer = handle, self._link.ask(handle.get_result_async)
        self._overdue = time.monotonic() + even.duration + _OVERDUE_SECONDS

    def wait(self, seconds: float) -> bool:
        if not self._link.wait(self._answer.done, seconds):
            if time.monotonic() > self._overdue:
                self._cancel()
                raise ArmError("link_lost", "the controller did not finish the trajectory")
            return False
        self._handle, answer = None, self._answer.result()
        if answer.status != GoalStatus.STATUS_SUCCEEDED or answer.result.error_code:
            raise ArmError(
                "fault", f"the controller gave up ({answer.result.error_code}): {answer.result.error_string}"
            )
        return True

    def stop(self) -> None:
        if self._handle:
            self._cancel()
            self._link.until(self._answer.done, "the controller did not stop")

    def recover(self) -> None:
        pass

    def close(self) -> None:
        if self._side:
            self._side.close()
        self._side = self._state = self._handle = None

    @property
    def _link(self) -> SideNode:
        if self._side is None:
            raise ArmError("link_lost", "there is no link to the controller")
        return self._side

    def _cancel(self) -> None:
        if handle := self._handle:
            self._handle = None
            self._link.wait(self._link.ask(handle.cancel_goal_async).done, _STALE_SECONDS)

    def _on_joints(self, message: JointState) -> None:
        if set(self._names) <= set(message.name) and len(message.position) == len(message.name):
            order, now, before = [message.name.index(name) for name in self._names], time.monotonic(), self._state
            joints = np.array(message.position)[order]
            if len(message.velocity) == len(message.name):
                velocities = np.array(message.velocity)[order]
            else:
                velocities = (joints - before.joints) / (now - before.clock) if before else np.zeros(7)
            if np.isfinite([joints, velocities]).all() and (side := self._side):
                self._state = ArmState(joints, velocities, "moving" if self._handle else "idle", now)
                side.notify()
