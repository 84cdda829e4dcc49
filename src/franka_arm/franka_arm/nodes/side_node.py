"""A node with a thread of its own, so that other threads can wait for what it hears."""

import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future
from threading import Condition, Thread
from typing import Any, TypeVar

import rclpy
from rclpy.executors import SingleThreadedExecutor

from franka_arm.driver import ArmError

Found = TypeVar("Found")

_LOOK_SECONDS = 0.1


class SideNode:
    def __init__(self, purpose: str, namespace: str, timeout: float) -> None:
        self.name, self._timeout = f"{purpose}_{uuid.uuid4().hex[:8]}", timeout
        # Global arguments would give this node the name of the one that it serves.
        self.node = rclpy.create_node(
            self.name, namespace=namespace, use_global_arguments=False, start_parameter_services=False
        )
        self._news, self._closing = Condition(), False
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self.node)
        self._thread = Thread(target=self._spin, daemon=True)
        self._thread.start()

    def close(self) -> None:
        if not self._closing:
            self._closing = True
            self._executor.wake()
            self._thread.join()
            self._executor.shutdown()
            self.node.destroy_node()

    def notify(self, *_: object) -> None:
        """Have those who wait look again."""
        with self._news:
            self._news.notify_all()

    def wait(self, find: Callable[[], Found], seconds: float) -> Found:
        """What `find` gives once that is true, or when time is up. It is asked at least ten times a second."""
        deadline = time.monotonic() + seconds
        with self._news:
            while not (found := find()) and (left := deadline - time.monotonic()) > 0:
                self._news.wait(min(left, _LOOK_SECONDS))
        return found

    def until(self, find: Callable[[], Found], complaint: str) -> Found:
        if not (found := self.wait(find, self._timeout)):
            raise ArmError("link_lost", f"{complaint} (waited {self._timeout:g} s)")
        return found

    def ask(self, send: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """Make one of rclpy's asynchronous calls on the node's own thread.

        An action client notes a request only after sending it, so from another thread a quick answer is dropped.
        """
        answer: Future[Any] = Future()
        answer.add_done_callback(self.notify)
        self._executor.create_task(
            lambda: send(*arguments).add_done_callback(lambda sent: answer.set_result(sent.result()))
        )
        return answer

    def result(self, answer: Future[Any], complaint: str) -> Any:
        self.until(answer.done, complaint)
        return answer.result()

    def _spin(self) -> None:
        while not self._closing and rclpy.ok():
            self._executor.spin_once(timeout_sec=0.5)
