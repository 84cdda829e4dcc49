"""/tf and /tf_static, as a frame graph."""

from typing import Any

from rclpy.callback_groups import CallbackGroup
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.subscription import Subscription
from tf2_msgs.msg import TFMessage

from fruit_core.frame_graph import FrameGraph
from fruit_ros.health import Health
from fruit_ros.topics import TF, TF_STATIC

_QUEUE, _READ_PERIOD = 2000, 0.2


class _NeverRun(CallbackGroup):
    def can_execute(self, entity: Any) -> bool:
        return False


class FrameInput:
    """`graph` is up to date after `read`.

    An executor takes one message from each topic in turn, so between slow images it would fall ever further behind
    an arm's thousand transforms a second. These subscriptions are kept from it, and emptied in one go.
    """

    def __init__(self, node: Node, health: Health) -> None:
        self.graph = FrameGraph()
        self._node, self._health, self._group = node, health, _NeverRun()
        self._subscriptions: dict[str, Subscription] = {}
        self._subscribe(TF_STATIC, DurabilityPolicy.TRANSIENT_LOCAL)
        node.create_timer(_READ_PERIOD, self.read)

    def follow_moving_frames(self) -> None:
        """/tf is costly to read, so it is left alone until this is called."""
        if TF not in self._subscriptions:
            self._subscribe(TF, DurabilityPolicy.VOLATILE)

    def read(self) -> None:
        for topic, subscription in self._subscriptions.items():
            with subscription.handle:
                for _ in range(_QUEUE):
                    if not (taken := subscription.handle.take_message(TFMessage, False)):
                        break
                    for fault in self.graph.learn(taken[0], static=topic == TF_STATIC):
                        self._health.problem(topic, fault)

    def _subscribe(self, topic: str, durability: DurabilityPolicy) -> None:
        qos = QoSProfile(depth=_QUEUE, durability=durability)
        self._subscriptions[topic] = self._node.create_subscription(
            TFMessage, topic, lambda _: None, qos, callback_group=self._group
        )
