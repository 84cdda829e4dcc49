"""The recorder: one process that makes or resumes one recording, and then ends."""

import signal
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from threading import Thread
from typing import NoReturn

from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node

from franka_arm.nodes.client import ArmClient
from fruit_core.errors import InputError
from fruit_ros.parameters import declare, parameter
from fruit_ros.spinning import spin
from pear_capture.nodes.frames import FrameSource
from pear_capture.nodes.plan_markers import PlanMarkers
from pear_capture.nodes.rig import START_UP, RosRig
from pear_capture.preparing import Preparation, Request
from pear_capture.recording_writer import writing
from pear_capture.sequence import Sequence
from pear_capture.viewpoints import MOST_PLANNED

_SIGNALS = signal.SIGINT, signal.SIGTERM
_REAL_WAIT = 30.0


@dataclass(frozen=True)
class Settings:
    output: str = parameter("", "The recording's folder, new or to resume; empty for recording-DATE-TIME")
    robot_ip: str = parameter("", "Empty for the simulated rig")
    camera: str = parameter("", "orbbec or external, which need robot_ip")
    workcell: str = parameter("", "The file that the arm node has")
    calibration: str = parameter("", "The file that pear-capture calibrate wrote")
    plan: str = parameter("", "A file from pear-capture plan --json; empty to plan at the start")
    views: int = parameter(0, "In each pass; 0 for the plan's, or 90", within=(0, MOST_PLANNED))
    centre: str = parameter("", "Where the object lies, as x,y,z; empty for the plan's, or 0.8,0,0")
    category: str = parameter("", "What the object is")
    seed: int = parameter(0, "The simulated scene's", within=(0, 2**63))
    attended: bool = parameter(False, "The simulated rig waits for confirmation too")


def record(node: Node, stack: ExitStack, settings: Settings, folder: Path) -> None:
    log, simulated = node.get_logger(), not settings.robot_ip
    if simulated and settings.camera:
        raise InputError(f"camera:={settings.camera} needs robot_ip:=, since a simulated arm can't carry a real camera")
    preparation = Preparation(Request.from_options(folder, simulated, settings))
    rig_name = "the SIMULATED rig (no robot_ip was given)" if simulated else f"the robot at {settings.robot_ip}"
    log.info(f"recording to {folder} with {rig_name}")
    _spin_beside(node, stack)
    arm = stack.enter_context(ArmClient(simulated, node.get_namespace(), START_UP if simulated else _REAL_WAIT))
    plan, manifest = preparation.finish(arm.workcell())
    log.info(f"{len(plan.views)} views in each pass, {sum(view.moved for view in plan.views)} moved to be in reach")
    rig = RosRig(node, arm, stack.enter_context(FrameSource(node)), settings.attended)
    writer = stack.enter_context(writing(folder, manifest))
    if simulated:
        writer.keep_truth(rig.truth_folder())
    markers = PlanMarkers(node, plan, writer.recording)
    Sequence(rig, plan, writer, log, markers.publish).run()
    log.info(f"{folder} is complete" + ", and marked simulated" * simulated)


def _spin_beside(node: Node, stack: ExitStack) -> None:
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    thread = Thread(target=executor.spin, daemon=True)
    thread.start()
    stack.callback(thread.join)
    stack.callback(executor.shutdown)


def _interrupt(*_: object) -> NoReturn:
    """Once only, so that a second Ctrl-C can't cut short the stopping of the arm."""
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def _run(node: Node, stack: ExitStack) -> NoReturn:
    settings = declare(node, Settings)
    folder = Path(settings.output or time.strftime("recording-%Y%m%d-%H%M%S")).expanduser()
    try:
        for number in _SIGNALS:
            signal.signal(number, _interrupt)
        record(node, stack, settings, folder)
    except KeyboardInterrupt:
        raise InputError(f"stopped; to resume, start again with output:={folder}") from None
    finally:
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_IGN)
    raise SystemExit(0)


def main() -> int:
    return spin("recorder", _run)
