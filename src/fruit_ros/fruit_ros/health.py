"""A node's rate, latency, drops and problems, on /diagnostics and in throttled log lines."""

import time
from collections import deque
from statistics import median

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

_PERIOD, _WINDOW, _PROBLEM_LASTS, _LOG_EVERY = 1.0, 5.0, 2.0, 10.0


class Health:
    def __init__(self, node: Node, **facts: str) -> None:
        self._node, self._facts = node, facts
        self._problems: dict[str, tuple[float, str]] = {}
        self._logged: dict[str, float] = {}
        self._frames: deque[tuple[float, float, float]] = deque(maxlen=1000)
        self.dropped = self.skipped = self.untracked = 0
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        node.create_timer(_PERIOD, self._publish)

    def problem(self, topic: str, cause: str) -> None:
        """Report what is wrong with a topic. It clears by itself unless reported again."""
        now, text = time.monotonic(), f"{self._node.resolve_topic_name(topic)}: {cause}"
        self._problems[topic] = now, text
        if now - self._logged.get(topic, -_LOG_EVERY) >= _LOG_EVERY:
            self._logged[topic] = now
            self._node.get_logger().warning(text)

    def frame_done(self, work: float, latency: float) -> None:
        """Seconds spent on a frame, and seconds since its stamp."""
        self._frames.append((time.monotonic(), work, latency))

    def _publish(self) -> None:
        now = time.monotonic()
        problems = [text for seen, text in self._problems.values() if now - seen < _PROBLEM_LASTS]
        recent = [frame for frame in self._frames if now - frame[0] < _WINDOW]
        values = {
            **self._facts,
            "rate_hz": "0",
            "dropped_frames": str(self.dropped),
            "skipped_frames": str(self.skipped),
            "untracked_frames": str(self.untracked),
        }
        if recent:
            times, work, latency = zip(*recent, strict=True)
            values["rate_hz"] = f"{(len(times) - 1) / max(times[-1] - times[0], 1e-9):.1f}"
            values |= {"processing_ms": f"{1000 * median(work):.1f}", "latency_ms": f"{1000 * median(latency):.1f}"}
        status = DiagnosticStatus(
            level=DiagnosticStatus.OK if not problems else DiagnosticStatus.WARN if recent else DiagnosticStatus.ERROR,
            name=self._node.get_fully_qualified_name(),
            hardware_id="camera",
            message="; ".join(problems) or "ok",
            values=[KeyValue(key=key, value=value) for key, value in values.items()],
        )
        report = DiagnosticArray(status=[status])
        report.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(report)
