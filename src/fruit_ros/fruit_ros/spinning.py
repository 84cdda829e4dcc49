"""The life of a node's process."""

import signal
import sys
from collections.abc import Callable
from contextlib import ExitStack

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from fruit_core.errors import InputError


def spin(name: str, set_up: Callable[[Node, ExitStack], object], *expected: type[Exception]) -> int:
    """Run a node until SIGINT or SIGTERM, and give its exit status. `set_up` leaves its clean-up on the stack."""
    expected += (InputError, OSError)
    stopping: list[int] = []
    # A signal only sets a flag, so no callback or clean-up is cut short, even by a second Ctrl-C.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: stopping.append(number))
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    try:
        with ExitStack() as stack:
            stack.callback(rclpy.shutdown)
            node, executor = Node(name), SingleThreadedExecutor()
            stack.callback(node.destroy_node)
            set_up(node, stack)
            executor.add_node(node)
            while not stopping:
                executor.spin_once(timeout_sec=0.2)
    except expected as error:
        print(f"{name}: {error}", file=sys.stderr)
        return 1
    return 0
