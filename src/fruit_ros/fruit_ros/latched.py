"""A topic for costly messages that seldom change."""

from collections.abc import Callable
from typing import Any

from rclpy.event_handler import PublisherEventCallbacks
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy, QoSProfile

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class OnChange:
    """Makes a message only for a subscriber who lacks it, whether that subscriber asks for latching or not."""

    def __init__(self, node: Node, kind: type, topic: str) -> None:
        self._node, self._kind, self._topic = node, kind, topic
        self._sent: object = None
        self._newcomer = False
        self._publisher = self._advertise()

    def offer(self, state: object, make: Callable[[], Any]) -> None:
        """`state` is equal for equal messages, and cheap to have."""
        changed = state != self._sent
        if self._publisher.get_subscription_count():
            if changed or self._newcomer:
                self._publisher.publish(make())
                self._sent, self._newcomer = state, False
        elif changed and self._sent is not None:
            # The only way to withdraw the latched message, which would mislead the next subscriber.
            self._node.destroy_publisher(self._publisher)
            self._publisher, self._sent = self._advertise(), None

    def _advertise(self) -> Publisher:
        events = PublisherEventCallbacks(matched=self._matched)
        return self._node.create_publisher(self._kind, self._topic, LATCHED, event_callbacks=events)

    def _matched(self, status: Any) -> None:
        self._newcomer |= status.total_count_change > 0
