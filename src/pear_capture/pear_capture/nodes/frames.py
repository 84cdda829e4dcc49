"""Single fresh RGB-D frames, from our Orbbec node, Orbbec's own driver or the simulated camera."""

import time
from collections.abc import Callable, Mapping
from typing import Any, Self

from fruit_interfaces.srv import LockExposure
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import Bool
from std_srvs.srv import SetBool

from fruit_core.arrays import Array
from fruit_core.errors import InputError
from fruit_core.message_fields import seconds
from fruit_core.shots import Shot
from fruit_ros.camera_input import CameraFrame, CameraInput
from fruit_ros.frame_input import FrameInput
from fruit_ros.health import Health
from fruit_ros.topics import COLOUR, COMPRESSED, DEPTH

CAMERA_FRAME = "camera_color_optical_frame"
SIMULATED, LOCK_EXPOSURE = "camera/simulated", "camera/lock_exposure"
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_DRIVER_SWITCHES = "camera/set_color_auto_exposure", "camera/set_auto_white_balance"
# A real camera's stamp may be that of the frame's arrival, and a frame takes time to expose.
_STAMP_DOUBT = 0.2
_DISCOVERY, _METERING, _SERVICE_WAIT, _FIRST_REMINDER = 2.0, 1.5, 30.0, 2.0


class _Problems(Health):
    """Keeps quiet, since silence between shots is no fault, and remembers the causes for a time-out's message."""

    def __init__(self) -> None:
        self.causes: dict[str, str] = {}
        self.dropped = 0

    def problem(self, topic: str, cause: str) -> None:
        self.causes[topic] = cause.removesuffix(", so distances come from RGB alone")

    def frame_done(self, work: float, latency: float) -> None:
        pass


class FrameSource:
    """Its calls block, and spin a node of its own meanwhile. Use it from one thread at a time."""

    def __init__(self, node: Node, use_depth: bool = True, name: str = "frames") -> None:
        name = f"{node.get_name()}_{name}"
        self._node = Node(
            name,
            namespace=node.get_namespace(),
            context=node.context,
            cli_args=["--ros-args", "-r", f"__node:={name}"],
            start_parameter_services=False,
        )
        self._executor = SingleThreadedExecutor(context=node.context)
        self._executor.add_node(self._node)
        self._use_depth, self._problems, self._exposure_changed = use_depth, _Problems(), 0.0
        self._said: list[Any] = []
        self._frame: CameraFrame | None = None
        self._node.create_subscription(Bool, SIMULATED, self._said.append, LATCHED)
        self._lock = self._node.create_client(LockExposure, LOCK_EXPOSURE)
        self._switches = [self._node.create_client(SetBool, name) for name in _DRIVER_SWITCHES]
        self._tf = FrameInput(self._node, self._problems)
        CameraInput(self._node, self._problems, self._tf, lambda frame: setattr(self, "_frame", frame), use_depth)
        self.frame_id = CAMERA_FRAME
        """Of the latest shot."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._executor.shutdown()
        self._node.destroy_node()

    @property
    def simulated(self) -> bool:
        """Known after `wait`."""
        return any(message.data for message in self._said)

    def wait(self, timeout: float = 60, check: Callable[[], object] = lambda: None) -> None:
        """Until there is a camera. `check` is called meanwhile, and may raise to give up."""
        if not self._spin_until(lambda: self._offered(COLOUR) or self._offered(COMPRESSED), timeout, check):
            raise InputError(f"{self._node.resolve_topic_name(COLOUR)}: no camera publishes it")
        # Orbbec's driver never says whether it is simulated.
        self._spin_until(lambda: self._said, _DISCOVERY)
        if self._offered(SIMULATED) and not self._spin_until(lambda: self._said, timeout, check):
            raise InputError(f"{self._node.resolve_topic_name(SIMULATED)}: has a publisher but no message")

    def shot(self, after: float, timeout: float = 30, prompt: Callable[[], object] | None = None) -> Shot:
        """The first frame exposed after the wall time `after`. `prompt` asks for one, again if none comes."""
        deadline, patience, refusal = time.monotonic() + timeout, _FIRST_REMINDER, ""
        self._problems.causes.clear()
        wanted = True
        while (left := deadline - time.monotonic()) > 0:
            if prompt and wanted:
                prompt()
            self._frame = None
            if not (frame := self._spin_until(lambda: self._frame, min(patience, left))):
                wanted, patience = True, 2 * patience
            elif refusal := self._mistimed(seconds(frame.header.stamp), after):
                wanted = False
            elif wanted := self._use_depth and frame.depth is None:
                refusal = f"{DEPTH}: {self._problems.causes.get(DEPTH, 'none came with the colour image')}"
            else:
                self.frame_id = frame.header.frame_id
                return Shot(COLOUR, frame.rgb, frame.camera, frame.depth, stamp=seconds(frame.header.stamp))
        causes = "; ".join(f"{topic}: {cause}" for topic, cause in self._problems.causes.items())
        raise InputError(f"no fresh frame in {timeout:g} s: {refusal or causes or f'{COLOUR}: no images'}")

    def transform(
        self,
        target: str,
        source: str,
        timeout: float = 30,
        moving: bool = False,
        check: Callable[[], object] = lambda: None,
    ) -> Array:
        """The newest `T_target_source`, from /tf_static, and with `moving` from /tf too."""
        if moving:
            self._tf.follow_moving_frames()
        self._spin_until(lambda: self._tf.graph.joins(target, source), timeout, check)
        return self._tf.graph.require(target, source)

    def lock_exposure(self, values: Mapping[str, int] | None = None) -> dict[str, int] | None:
        """Hold exposure, gain and white balance at the values that an earlier call gave, or else as metered now.

        Gives None for a camera that can't tell its values.
        """
        if self.simulated:
            return None
        clients = [self._lock, *self._switches]
        self._spin_until(lambda: any(client.service_is_ready() for client in clients), 5 * _DISCOVERY)
        if not values:
            self.unlock_exposure()
            time.sleep(_METERING)
        held = None
        if self._lock.service_is_ready():
            answer = self._call(self._lock, LockExposure.Request(lock=True, **(values or {})))
            held = {name: getattr(answer, name) for name in ("exposure", "gain", "white_balance")}
        else:
            state = "may differ between runs" if self._hold_driver() else "is not locked"
            self._node.get_logger().warning(f"no {LOCK_EXPOSURE} service, so exposure {state}; set it in the driver")
        self._exposure_changed = time.time()
        return held

    def unlock_exposure(self) -> None:
        """Orbbec's driver is left as it is, since its user may have fixed the exposure."""
        if self._lock.service_is_ready():
            self._call(self._lock, LockExposure.Request(lock=False))

    def _hold_driver(self) -> bool:
        if not self._spin_until(lambda: all(client.service_is_ready() for client in self._switches), _DISCOVERY):
            return False
        return all(self._call(client, SetBool.Request(data=False)) for client in self._switches)

    def _mistimed(self, stamp: float, after: float) -> str:
        earliest = after if self.simulated else max(after, self._exposure_changed + _STAMP_DOUBT) + _STAMP_DOUBT
        if (ahead := stamp - time.time()) > _STAMP_DOUBT / 2:
            return (
                f"{COLOUR}: stamps are {ahead:.1f} s ahead of this machine's clock, so an old frame could pass for new"
            )
        if stamp < earliest:
            return f"{COLOUR}: the newest is stamped {time.time() - stamp:.1f} s ago; stamps must be wall time"
        return ""

    def _offered(self, topic: str) -> bool:
        return bool(self._node.count_publishers(self._node.resolve_topic_name(topic)))

    def _call(self, client: Any, request: Any) -> Any:
        future = client.call_async(request)
        if not self._spin_until(future.done, _SERVICE_WAIT):
            raise InputError(f"{client.srv_name}: no answer")
        if not future.result().success:
            raise InputError(f"{client.srv_name}: {future.result().message}")
        return future.result()

    def _spin_until(self, found: Callable[[], Any], timeout: float, check: Callable[[], object] = lambda: None) -> Any:
        deadline = time.monotonic() + timeout
        while not (result := found()) and time.monotonic() < deadline:
            check()
            self._executor.spin_once(timeout_sec=0.1)
        return result
