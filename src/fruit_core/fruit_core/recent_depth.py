"""The depth that belongs to a colour image, in the colour camera's frame. Nodes and bags share this code."""

from collections import deque
from collections.abc import Callable
from typing import Any

from fruit_core.arrays import Array
from fruit_core.buffers import decode_compressed_depth, decode_depth
from fruit_core.camera import Camera
from fruit_core.depth import DepthImage
from fruit_core.errors import InputError
from fruit_core.frame_graph import FrameGraph
from fruit_core.message_fields import seconds

_SAME_MOMENT = 0.025


class RecentDepth:
    """The last `count` depth messages, of which only those that are used get decoded."""

    def __init__(self, count: int, frames: FrameGraph, camera_for: Callable[[Array], Camera | None]) -> None:
        self.messages: deque[Any] = deque(maxlen=count)
        self._frames, self._camera_for = frames, camera_for

    def has(self, stamp: float) -> bool:
        return bool(self.messages) and abs(seconds(self._nearest(stamp).header.stamp) - stamp) <= _SAME_MOMENT

    def take(self, colour_header: Any) -> DepthImage | None:
        """None if there is no depth or no camera for it. Raises InputError if what there is can't be used."""
        if not self.messages:
            return None
        stamp = seconds(colour_header.stamp)
        message = self._nearest(stamp)
        if not self.has(stamp):
            offset = seconds(message.header.stamp) - stamp
            raise InputError(f"stamps are {1000 * offset:+.0f} ms off the colour image's")
        metres = decode_depth(message) if hasattr(message, "encoding") else decode_compressed_depth(message)
        camera = self._camera_for(metres)
        if camera is None:
            return None
        depth, source, target = DepthImage(metres, camera), message.header.frame_id, colour_header.frame_id
        if source == target:
            return depth
        T_colour_depth = self._frames.lookup(target, source, stamp)
        # A camera's two sensors are bolted together, so the newest transform will do where a driver's lags.
        return depth.registered(self._frames.require(target, source) if T_colour_depth is None else T_colour_depth)

    def _nearest(self, stamp: float) -> Any:
        return min(reversed(self.messages), key=lambda message: abs(seconds(message.header.stamp) - stamp))
