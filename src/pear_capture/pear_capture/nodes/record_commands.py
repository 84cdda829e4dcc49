"""The ROS side of `pear-capture record` and `confirm`."""

import json
import os
import re
import signal
import tempfile
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TextIO

import rclpy
from rclpy.signals import SignalHandlerOptions

from franka_arm.nodes.client import ArmClient
from fruit_core.errors import InputError
from fruit_ros.graphs import read_graph, started
from fruit_ros.isolation import isolated

_LOG_FORMAT = {"RCUTILS_CONSOLE_OUTPUT_FORMAT": "{severity}|{name}|{message}", "RCUTILS_COLORIZED_OUTPUT": "0"}
_TALKERS = ("recorder", "viewer")


def run_rig(arguments: Mapping[str, object]) -> None:
    """Run the nodes of capture.launch.py until the recorder is done. If any fails, its last words are the error."""
    with ExitStack() as stack:
        if not arguments.get("robot_ip"):
            stack.enter_context(isolated())
        path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="capture-")), "log")
        output, log = stack.enter_context(path.open("a")), stack.enter_context(path.open(errors="replace"))
        options = {"stdout": output, "stderr": output, "env": os.environ | _LOG_FORMAT}
        processes, others = stack.enter_context(started("pear_capture", "capture", arguments, **options)), []
        # Ctrl-C must stop the arm at once, not when the other nodes have ended.
        stack.callback(processes["recorder"].send_signal, signal.SIGINT)
        while True:
            ended = [name for name, process in processes.items() if process.poll() is not None]
            others += _relay(log)
            if "recorder" in ended and not processes["recorder"].returncode:
                return
            for name in ended:
                own = [line for line in others if line.startswith(f"{name}: ")]
                unexplained = f"{name} ended with status {processes[name].returncode}" + "".join(
                    f" ({line})" for line in others[-1:]
                )
                raise InputError(own[-1].removeprefix("recorder: ") if own else unexplained)
            time.sleep(0.1)


def further_arguments(settings: Sequence[str], taken: Collection[str]) -> dict[str, object]:
    """From NAME=VALUE. A value is text unless it is a number, true or false."""
    known = sorted(
        {name for node in read_graph("pear_capture", "capture") for name in node.arguments}.difference(taken)
    )
    arguments: dict[str, object] = {}
    for setting in settings:
        name, _, text = setting.replace(":=", "=", 1).partition("=")
        if name not in known or not text:
            raise InputError(f"--set {setting}: must be NAME=VALUE with one of {', '.join(known)}")
        arguments[name] = json.loads(text) if re.fullmatch(r"true|false|(0|[1-9]\d*)(\.\d+)?", text) else text
    return arguments


def confirm(namespace: str, simulated: bool | None, timeout: float) -> dict[str, Any]:
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    try:
        with ArmClient(simulated, namespace, timeout) as arm:
            return {"simulated": arm.simulated, "terms": arm.confirm()}
    finally:
        rclpy.shutdown()


def _relay(log: TextIO) -> list[str]:
    """Print progress and warnings, and give back the lines that are not from a logger."""
    others: list[str] = []
    for line in log.read().splitlines():
        match line.split("|", 2):
            case ["INFO", name, message]:
                if name in _TALKERS:
                    print(message, flush=True)
            case ["WARN" | "ERROR" | "FATAL", _, message]:
                # The recorder asks for that itself, when it is time.
                if not message.startswith("waiting for pear-capture confirm"):
                    print(f"warning: {message}", flush=True)
            case _:
                others += filter(None, [line.strip()])
    return others
