"""A bag's colour images, each with the camera, depth and pose that the node would have given it."""

from collections import Counter, deque
from collections.abc import Iterator
from typing import Any

from fruit_core.arrays import Array
from fruit_core.bag_topics import BagTopics
from fruit_core.bags import Bag
from fruit_core.buffers import decode_image
from fruit_core.camera import Camera
from fruit_core.depth import DepthImage
from fruit_core.errors import InputError, blame
from fruit_core.frame_graph import TF_WAIT, FrameGraph, MissingTransform
from fruit_core.message_fields import seconds, to_camera
from fruit_core.recent_depth import RecentDepth
from fruit_core.shots import Lens, Shot

_MOST_WAITING, _DEPTH_LEAD = 32, 16


class BagShots:
    """Making one checks all that can be checked cheaply. A camera from `lens` replaces the bag's."""

    def __init__(self, bag: Bag, topics: BagTopics, lens: Lens) -> None:
        self._bag, self._topics, self._lens = bag, topics, lens
        self._fixed_frame: str | None = None
        self._faults: Counter[str] = Counter()
        self._first_causes: dict[str, str] = {}
        self._frames = FrameGraph()
        self._depth = RecentDepth(_MOST_WAITING + _DEPTH_LEAD, self._frames, self._depth_camera)
        self._tf, self._tf_static = (
            [topic for topic in bag.types if topic.rpartition("/")[2] == name] for name in ("tf", "tf_static")
        )
        # What is published once may have been recorded after the first images.
        self._infos = {topic: bag.first(topic) for topic in (topics.colour_info, topics.depth_info) if topic}
        for _, _, message in bag.messages(*self._tf_static):
            self._frames.learn(message, static=True)
        self._camera_frame = bag.first(topics.colour).header.frame_id

    def track_in(self, fixed_frame: str) -> None:
        """Give shots their pose in this frame. Raises MissingTransform if the bag never joins it to the camera."""
        links = self._bag.messages(*self._tf)
        while not self._frames.joins(fixed_frame, self._camera_frame) and (entry := next(links, None)):
            self._frames.learn(entry[2], static=False)
        self._frames.require(fixed_frame, self._camera_frame)
        self._fixed_frame = fixed_frame

    def shots(self, every: int = 1) -> Iterator[Shot]:
        found = False
        for index, message in self._images(every):
            try:
                with blame(self._topics.colour):
                    rgb = decode_image(message)
                camera = self._camera(rgb)
            except InputError as error:
                self._note("were dropped", error)
                continue
            found, stamp = True, seconds(message.header.stamp)
            depth, pose = self._take_depth(message.header), self._take_pose(message.header)
            yield Shot(str(self._bag.path), rgb, camera, depth, pose, index, stamp)
        if not found:
            raise InputError(self.faults()[0])

    def faults(self) -> list[str]:
        """A line for each kind of thing that went wrong with some of the images so far."""
        return [
            f"{self._bag.path}: {count} frames {effect}; the first because {self._first_causes[effect]}"
            for effect, count in self._faults.items()
        ]

    def _images(self, every: int) -> Iterator[tuple[int, Any]]:
        """Each image is held until its depth and TF have been read, since they may be recorded after it."""
        topics, count = self._topics, 0
        waiting: deque[tuple[float, int, Any]] = deque()
        moving = self._tf if topics.depth or self._fixed_frame else []
        wanted = topics.colour, topics.depth, *self._infos, *moving, *self._tf_static
        for topic, recorded, message in self._bag.messages(*wanted):
            if topic == topics.colour:
                if count % every == 0:
                    waiting.append((recorded, count, message))
                count += 1
            elif topic == topics.depth:
                self._depth.messages.append(message)
                while len(self._depth.messages) > len(waiting) * every + _DEPTH_LEAD:
                    self._depth.messages.popleft()
            elif topic in self._infos:
                self._infos[topic] = message
            else:
                self._frames.learn(message, static=topic in self._tf_static)
            while waiting and (
                len(waiting) > _MOST_WAITING or recorded > waiting[0][0] + TF_WAIT or self._ready(waiting[0][2].header)
            ):
                yield waiting.popleft()[1:]
        yield from (entry[1:] for entry in waiting)

    def _ready(self, header: Any) -> bool:
        stamp, depths = seconds(header.stamp), self._depth.messages
        # Only a depth image from this moment or later shows that no nearer one is to come.
        if self._topics.depth and not (depths and seconds(depths[-1].header.stamp) >= stamp):
            return False
        return not self._fixed_frame or self._frames.lookup(self._fixed_frame, header.frame_id, stamp) is not None

    def _camera(self, rgb: Array) -> Camera:
        size, topic = (rgb.shape[1], rgb.shape[0]), self._topics.colour_info
        if given := self._lens(*size):
            return given
        with blame(topic):
            return to_camera(self._infos[topic]).resized(*size) if topic else Camera.assumed(*size)

    def _depth_camera(self, metres: Array) -> Camera:
        if self._topics.depth_info:
            return to_camera(self._infos[self._topics.depth_info]).resized(metres.shape[1], metres.shape[0])
        # Depth in the colour camera's own frame is aligned to it, and is often recorded with no camera_info.
        if self._depth.messages[-1].header.frame_id == self._camera_frame:
            return self._camera(metres)
        raise InputError("has no camera_info beside it")

    def _take_depth(self, header: Any) -> DepthImage | None:
        try:
            with blame(self._topics.depth):
                if self._topics.depth and not self._depth.messages:
                    raise InputError("had no images yet")
                return self._depth.take(header)
        except InputError as error:
            self._note("had no depth", error)
            return None

    def _take_pose(self, header: Any) -> Array | None:
        try:
            if self._fixed_frame:
                return self._frames.require(self._fixed_frame, header.frame_id, seconds(header.stamp))
        except MissingTransform as error:
            self._note("were left out of the tracks", error)
        return None

    def _note(self, effect: str, cause: InputError) -> None:
        self._faults[effect] += 1
        self._first_causes.setdefault(effect, str(cause))
