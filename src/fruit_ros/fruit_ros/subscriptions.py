"""A subscription that takes on its publishers' quality of service."""

import time
from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription

_SILENCE = 2.0


class Follower:
    """Keeps only the newest `queue` messages. It subscribes, and keeps up with changes, when `follow` is called.

    A reliable subscription hears nothing from a best-effort publisher, and a best-effort one loses large images
    that a reliable publisher would have sent again. So no fixed choice suits every camera driver.
    """

    def __init__(self, node: Node, kind: type, topic: str, callback: Callable[[Any], None], queue: int = 1) -> None:
        self.topic = topic
        self.missed = 0
        """Messages that a newer one replaced, or that were lost on the way."""
        self._heard, self._number = time.monotonic(), None
        self._node, self._kind, self._callback, self._queue = node, kind, callback, queue
        self._subscription: Subscription | None = None
        self._policies: tuple[bool, bool] | None = None

    @property
    def silent(self) -> bool:
        return time.monotonic() - self._heard > _SILENCE

    def follow(self, wanted: bool = True) -> bool:
        """Subscribe if `wanted`, and return whether the topic has a publisher."""
        publishers = self._node.get_publishers_info_by_topic(self._node.resolve_topic_name(self.topic))
        offers = [publisher.qos_profile for publisher in publishers]
        reliable = bool(offers) and all(offer.reliability == ReliabilityPolicy.RELIABLE for offer in offers)
        latched = reliable and all(offer.durability == DurabilityPolicy.TRANSIENT_LOCAL for offer in offers)
        if (policies := (reliable, latched) if wanted else None) != self._policies:
            self._policies = policies
            if self._subscription:
                self._node.destroy_subscription(self._subscription)
            hear: Callable[..., None] = self._hear
            qos = QoSProfile(
                depth=self._queue,
                reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
                durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
            )
            self._subscription = self._node.create_subscription(self._kind, self.topic, hear, qos) if wanted else None
        return bool(offers)

    def _hear(self, message: Any, info: dict[str, Any]) -> None:
        number = info["publication_sequence_number"]
        if number and self._number:
            self.missed += max(0, number - self._number - 1)
        self._heard, self._number = time.monotonic(), number
        self._callback(message)
