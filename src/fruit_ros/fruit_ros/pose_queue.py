"""Work that waits for the camera's pose at its image's stamp."""

import time
from collections import deque
from collections.abc import Callable

from rclpy.node import Node
from std_msgs.msg import Header

from fruit_core.arrays import Array
from fruit_core.frame_graph import TF_WAIT, MissingTransform
from fruit_core.message_fields import seconds
from fruit_ros.frame_input import FrameInput
from fruit_ros.health import Health
from fruit_ros.topics import TF

_RETRY_PERIOD, _MOST_WAITING = 0.02, 32


class PoseQueue:
    """Calls each piece of work with `T_fixed_camera`, in order. Work whose pose never comes is dropped and reported."""

    def __init__(self, node: Node, health: Health, frames: FrameInput, fixed_frame: str) -> None:
        self._health, self._frames, self._fixed_frame = health, frames, fixed_frame
        self._waiting: deque[tuple[float, Header, Callable[[Array], None]]] = deque()
        self._retry = node.create_timer(_RETRY_PERIOD, self._serve, autostart=False)
        frames.follow_moving_frames()

    def add(self, header: Header, work: Callable[[Array], None]) -> None:
        self._waiting.append((time.monotonic() + TF_WAIT, header, work))
        self._serve()

    def clear(self) -> None:
        self._waiting.clear()

    def _serve(self) -> None:
        self._frames.read()
        while self._waiting:
            deadline, header, work = self._waiting[0]
            try:
                T_fixed_camera = self._pose(header)
            except MissingTransform as error:
                if time.monotonic() < deadline and len(self._waiting) <= _MOST_WAITING and not self._overtaken():
                    break
                self._waiting.popleft()
                self._report(header, error)
            else:
                self._waiting.popleft()
                work(T_fixed_camera)
        if self._waiting:
            self._retry.reset()
        else:
            self._retry.cancel()

    def _pose(self, header: Header) -> Array:
        return self._frames.graph.require(self._fixed_frame, header.frame_id, seconds(header.stamp))

    def _overtaken(self) -> bool:
        """Whether TF has reached the newest image, and so will never cover the oldest."""
        newest = self._waiting[-1][1]
        return self._frames.graph.lookup(self._fixed_frame, newest.frame_id, seconds(newest.stamp)) is not None

    def _report(self, header: Header, error: MissingTransform) -> None:
        self._health.untracked += 1
        advice = ""
        if not self._frames.graph.joins(self._fixed_frame, header.frame_id):
            advice = f" (if the camera never moves, set fixed_frame to {header.frame_id!r})"
        self._health.problem(TF, f"{error}, so tracks are not updated{advice}")
