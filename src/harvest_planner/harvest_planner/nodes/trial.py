"""Runs harvest.launch.py's nodes for one scene, on a ROS domain of their own, and records what happens."""

import subprocess
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import rclpy
from fruit_interfaces.action import Harvest
from rclpy.action import ActionClient
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import Image
from std_msgs.msg import Int32MultiArray
from trajectory_msgs.msg import JointTrajectory

from franka_arm.nodes.names import TRUE_JOINT_STATES, TRUE_PATH_QOS
from fruit_core.arrays import Array
from fruit_core.buffers import decode_colour
from fruit_core.errors import InputError
from fruit_core.images import resize
from fruit_core.message_fields import seconds
from fruit_ros import topics
from fruit_ros.graphs import started
from fruit_ros.isolation import isolated
from fruit_ros.latched import LATCHED
from harvest_planner.nodes.judge_node import config_file as config_file
from harvest_planner.nodes.judge_node import to_rows
from harvest_planner.trial.animation import VIEW_SIZE
from harvest_planner.trial.scenes import Harvested

_PATIENCE = 300.0
"""Seconds with no sign of life."""
_QUIET = 0.5


def harvest(arguments: dict[str, object], max_fruit: int, log: Path) -> Harvested:
    with ExitStack() as stack:
        stack.enter_context(isolated())
        output = {"stdout": stack.enter_context(log.open("w")), "stderr": subprocess.STDOUT}
        processes = stack.enter_context(
            started("harvest_planner", "harvest", arguments | {"autostart": False}, **output)
        )
        rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
        stack.callback(rclpy.shutdown)
        return _Observer(processes, log, stack).harvest(max_fruit)


class _Observer:
    def __init__(self, processes: Mapping[str, subprocess.Popen[bytes]], log: Path, stack: ExitStack) -> None:
        self._processes, self._log = processes, log
        self._node, self._executor = rclpy.create_node("trial"), SingleThreadedExecutor()
        stack.callback(self._node.destroy_node)
        self._executor.add_node(self._node)
        self._rows: list[Array] = [np.empty((0, 9))]
        self._clock: list[tuple[float, float]] = [(0, 0)]
        """Wall times with their simulator times."""
        self._views: list[tuple[float, Array]] = []
        self._judge_ready: list[Int32MultiArray] = []
        self._heard, self._shown = time.monotonic(), -1
        self._node.create_subscription(JointTrajectory, TRUE_JOINT_STATES, self._keep_rows, TRUE_PATH_QOS)
        self._node.create_subscription(Image, topics.OVERLAY, self._keep_view, 2)
        self._node.create_subscription(Int32MultiArray, topics.PICKED, self._judge_ready.append, LATCHED)
        self._client = ActionClient(self._node, Harvest, "harvest")
        stack.callback(self._client.destroy)

    def harvest(self, max_fruit: int) -> Harvested:
        self._wait("the judge", lambda: bool(self._judge_ready))
        self._wait("the simulated arm", lambda: self._node.count_publishers(TRUE_JOINT_STATES) > 0)
        self._wait("the planner", self._client.server_is_ready)
        sent = self._client.send_goal_async(Harvest.Goal(max_fruit=max_fruit), self._show_progress)
        self._wait("the planner", sent.done)
        if not sent.result().accepted:
            raise InputError(f"the planner refused to harvest; see {self._log}")
        answer = sent.result().get_result_async()
        self._wait("the harvest", answer.done)
        self._note_life()
        self._wait("the end of the path", lambda: time.monotonic() > self._heard + _QUIET)
        views = [(max(then for wall, then in self._clock if wall <= stamp), view) for stamp, view in self._views]
        return Harvested(np.concatenate(self._rows), views, _account(answer.result().result))

    def _wait(self, what: str, done: Callable[[], bool]) -> None:
        while not done():
            for name, process in self._processes.items():
                if process.poll() is not None:
                    last_words = self._log.read_text(errors="replace").strip().rpartition("\n")[2]
                    raise InputError(f"the node {name} stopped; {self._log} ends: {last_words}")
            if time.monotonic() > self._heard + _PATIENCE:
                raise InputError(f"waited {_PATIENCE:.0f} s for {what}; see {self._log}")
            self._executor.spin_once(timeout_sec=0.2)

    def _show_progress(self, message: Any) -> None:
        self._note_life()
        picked, remaining = message.feedback.picked, message.feedback.remaining
        if picked != self._shown:
            print(
                f"  the planner has picked {picked}, and sees {remaining} more" if picked else "  scanning", flush=True
            )
            self._shown = picked

    def _note_life(self) -> None:
        self._heard = time.monotonic()

    def _keep_rows(self, batch: JointTrajectory) -> None:
        if batch.points:
            self._rows.append(to_rows(batch))
            self._clock.append((seconds(batch.header.stamp), self._rows[-1][-1, 0]))
            self._note_life()

    def _keep_view(self, image: Image) -> None:
        self._views.append((seconds(image.header.stamp), resize(decode_colour(image), *VIEW_SIZE)))


def _account(result: Harvest.Result) -> dict[str, Any]:
    return {name: getattr(result, name) for name in ("success", "message", "picked", "looks")} | {
        "planning_seconds": result.planning_time,
        "planning_cpu_seconds": result.planning_cpu_time,
        "fruits": [
            {name: getattr(fruit, name) for name in ("id", "ripeness", "attempts", "outcome")}
            | {"position": [fruit.position.x, fruit.position.y, fruit.position.z]}
            for fruit in result.fruits
        ],
    }
