"""The judge of a simulated harvest: it follows the true path, and tells the simulated camera which fruit is gone."""

import json
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from ament_index_python import get_package_share_path
from rclpy.node import Node
from std_msgs.msg import Int32MultiArray, String
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory

from franka_arm.nodes.names import TRUE_JOINT_STATES, TRUE_PATH_QOS
from franka_arm.workcell import Workcell
from fruit_core.arrays import Array
from fruit_core.message_fields import seconds
from fruit_core.row_truth import RowTruth
from fruit_ros import topics
from fruit_ros.latched import LATCHED
from fruit_ros.parameters import declare, parameter
from fruit_ros.spinning import spin
from harvest_planner.judge import Judge
from harvest_planner.tool import Tool


@dataclass(frozen=True)
class Settings:
    workcell: str = parameter("", "The workcell file; empty for harvest_workcell.yaml")
    gripper: str = parameter("", "How the gripper picks; empty for harvest_gripper.yaml")


def config_file(name: str) -> Path:
    return get_package_share_path("harvest_planner") / "config" / name


def to_rows(batch: JointTrajectory) -> Array:
    """Simulator time, seven joints and the gap between the fingers."""
    return np.reshape([[seconds(point.time_from_start), *point.positions] for point in batch.points], (-1, 9))


class JudgeNode:
    def __init__(self, node: Node, _: ExitStack) -> None:
        self._node, settings = node, declare(node, Settings)
        self._workcell = Workcell.read(settings.workcell or config_file("harvest_workcell.yaml"))
        self._tool = Tool.read(settings.gripper or config_file("harvest_gripper.yaml"), self._workcell.gripper)
        self._judge: Judge | None = None
        self._waiting: list[Array] = []
        node.create_subscription(String, topics.TRUTH_FOLDER, self._read_truth, LATCHED)
        node.create_subscription(JointTrajectory, TRUE_JOINT_STATES, self._watch, TRUE_PATH_QOS)
        self._picked = node.create_publisher(Int32MultiArray, topics.PICKED, LATCHED)
        node.create_service(Trigger, "sim/verdict", self._sum_up)

    def _read_truth(self, message: String) -> None:
        self._judge = Judge(RowTruth.read(Path(message.data)), self._workcell, self._tool)
        self._picked.publish(Int32MultiArray())

    def _watch(self, batch: JointTrajectory) -> None:
        self._waiting.append(to_rows(batch))
        if not self._judge:
            return
        rows, before = np.concatenate(self._waiting), len(self._judge.gone)
        self._waiting.clear()
        self._judge.watch(rows[:, 0], rows[:, 1:8], rows[:, 8])
        if newly_gone := self._judge.gone[before:]:
            self._picked.publish(Int32MultiArray(data=self._judge.gone))
        for index in newly_gone:
            self._node.get_logger().info(
                f"fruit {index} came off, of ripeness {self._judge.truth.fruits[index].ripeness:.2f}"
            )

    def _sum_up(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        response.success = self._judge is not None
        response.message = json.dumps(self._judge.summary()) if self._judge else f"nothing on {topics.TRUTH_FOLDER} yet"
        return response


def main() -> int:
    return spin("judge", JudgeNode)
