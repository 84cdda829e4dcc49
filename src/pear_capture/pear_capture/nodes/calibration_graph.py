"""The processes that `calibrate` and `doctor` start, and a node from which to talk to them."""

import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

import rclpy
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from franka_arm.nodes import names
from franka_arm.nodes.client import ArmClient
from fruit_core.errors import InputError
from fruit_ros.graphs import started

START_UP = 180.0


@contextmanager
def own_node(name: str, namespace: str) -> Iterator[Node]:
    with ExitStack() as stack:
        if not rclpy.ok():
            rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
            stack.callback(rclpy.shutdown)
        try:
            node = Node(name, namespace=namespace, start_parameter_services=False)
        except rclpy.exceptions.InvalidNamespaceException:
            raise InputError(f"--namespace: {namespace!r} is not a ROS name") from None
        stack.callback(node.destroy_node)
        yield node


def is_published(node: Node, topic: str) -> bool:
    return bool(node.count_publishers(node.resolve_topic_name(topic)))


def has_arm(node: Node) -> bool:
    return any(is_published(node, f"{names.prefix(simulated)}/status") for simulated in (False, True))


class Graph:
    """The nodes of capture_calibrate.graph.yaml that these arguments choose. They end with the stack."""

    def __init__(self, stack: ExitStack, given: Mapping[str, object]) -> None:
        self._log = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="pear-capture-")), "log")
        output = stack.enter_context(self._log.open("a"))

        self._processes = stack.enter_context(
            started("pear_capture", "capture_calibrate", given, stdout=output, stderr=output)
        )

    def check(self) -> None:
        """Raise the last words of any node that has ended."""
        for name, process in self._processes.items():
            if process.poll() is not None:
                lines = self._log.read_text(errors="replace").strip().splitlines()
                own = [line for line in lines if line.startswith(f"{name}: ")]
                raise InputError(own[-1] if own else f"{name} ended with status {process.returncode}: {lines[-1:]}")

    def arm(self, node: Node, simulated: bool | None, timeout: float = START_UP) -> ArmClient:
        deadline = time.monotonic() + timeout
        while not has_arm(node):
            self.check()
            if time.monotonic() > deadline:
                raise InputError(f"no arm node is running under {node.get_namespace()}")
            time.sleep(0.1)
        return ArmClient(simulated, node.get_namespace())
