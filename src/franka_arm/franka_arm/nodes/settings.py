"""The arm node's parameters, and the arm that they describe."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from rclpy.node import Node

from franka_arm.arm import Arm
from franka_arm.driver import Driver
from franka_arm.franky_driver import FrankyDriver, FrankyHand
from franka_arm.planning import Search, roboplan_search
from franka_arm.timing import Dynamics
from franka_arm.workcell import Workcell
from fruit_core.errors import InputError, blame
from fruit_core.files import read_versioned
from fruit_core.pose_files import as_rigid
from fruit_ros.parameters import parameter


@dataclass(frozen=True)
class Settings:
    robot_ip: str = parameter("", "The real robot's address. Left empty, the arm is arm_simulator's")
    workcell: str = parameter("", "The workcell file, in place of the capture rig's default")
    calibration: str = parameter("", "A hand-eye calibration, whose mount replaces the workcell's")
    planner: str = parameter("roboplan", "What finds a way around obstacles", choices=("roboplan", "moveit"))
    driver: str = parameter("franky", "What moves the arm", choices=("franky", "trajectory"))
    dynamics: float = parameter(0.1, "The share of the joints' limits that a real arm may use", (0.01, 1))
    tool_speed: float = parameter(0.25, "The most m/s at a real arm's tool", (0.005, 1.7))
    sim_dynamics: float = parameter(1.0, "As dynamics, for the simulated arm", (0.01, 1))
    sim_tool_speed: float = parameter(1.7, "As tool_speed, for the simulated arm", (0.005, 1.7))
    hand: bool = parameter(True, "Whether to drive a Franka Hand")
    realtime: bool = parameter(True, "Refuse to drive a real arm without a real-time kernel")
    collision_torque: float = parameter(20.0, "The joint torque in Nm at which the robot's reflex stops it", (1, 100))
    collision_force: float = parameter(20.0, "The force in N at which the robot's reflex stops it", (1, 100))
    client_timeout: float = parameter(0.5, "Seconds without a heartbeat after which a real arm stops", (0.2, 5))
    sim_client_timeout: float = parameter(10.0, "As client_timeout, for the simulated arm", (2, 600))
    trajectory_action: str = parameter(
        "joint_trajectory_controller/follow_joint_trajectory", "With driver:=trajectory, the controller's action"
    )
    joint_prefix: str = parameter("panda_", "With driver:=trajectory, what comes before joint1 to joint7")

    @property
    def simulated(self) -> bool:
        return not self.robot_ip


def read_workcell(settings: Settings) -> Workcell:
    workcell = Workcell.read(settings.workcell)
    if settings.calibration:
        calibration = read_versioned(Path(settings.calibration), 1)
        with blame(settings.calibration):
            if calibration["simulated"] and not settings.simulated:
                raise InputError("is from the simulator, and robot_ip names a real arm")
            workcell = replace(workcell, T_flange_camera=as_rigid(np.array(calibration["T_flange_camera"], float)))
    # The simulator is an FR3 that stands in for either robot.
    return replace(workcell, robot="any") if settings.simulated else workcell


def choose_search(settings: Settings, workcell: Workcell) -> Search:
    if settings.planner == "roboplan":
        return roboplan_search
    from franka_arm.nodes.moveit_search import MoveItSearch

    return MoveItSearch(workcell)


def build_arm(node: Node, settings: Settings, workcell: Workcell, search: Search, address: str) -> Arm:
    driver: Driver
    if settings.driver == "trajectory":
        from franka_arm.nodes.trajectory_driver import TrajectoryDriver

        driver = TrajectoryDriver(node.get_namespace(), settings.trajectory_action, settings.joint_prefix, workcell)
    else:
        realtime, thresholds = (
            settings.realtime and not settings.simulated,
            (settings.collision_torque, settings.collision_force),
        )
        driver = FrankyDriver(address, workcell, realtime, thresholds, settings.simulated)
    real, simulated = (
        Dynamics(settings.dynamics, settings.tool_speed),
        Dynamics(settings.sim_dynamics, settings.sim_tool_speed),
    )
    hand = FrankyHand(address) if settings.hand else None
    return Arm(driver, hand, workcell, simulated if settings.simulated else real, settings.simulated, search)
