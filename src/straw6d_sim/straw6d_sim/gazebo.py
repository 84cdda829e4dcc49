"""Renders a scene with Gazebo. The only module that talks to it.

Each scene gets a server of its own, because Gazebo never frees a mesh. The server stays paused and is stepped
once for each view, and images are matched to that step by stamp, so none can lag a camera jump.
"""

import importlib
import os
import shutil
import subprocess
import tempfile
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import numpy as np

from fruit_core.arrays import Array
from fruit_core.errors import InputError
from fruit_core.processes import child_process
from fruit_core.transforms import from_quaternion, quaternion_xyzw, rigid
from straw6d_sim import sdf
from straw6d_sim.scene import Part, Scene

_PATIENCE = 120.0
_OUT_OF_SIGHT = rigid(np.eye(3), (0, 0, -100))
_COLOUR, _DEPTH, _LABELS = "/rgbd/image", "/rgbd/depth_image", "/labels/labels_map"
# Gazebo 10, Ionic and Harmonic name their Python modules differently.
_MODULE_SUFFIXES = (("", ""), ("14", "11"), ("13", "10"))


class GazeboError(RuntimeError):
    """The server died or stopped answering."""


class Gazebo:
    """A context manager around a server that holds `scene`.

    It looks for requests every `poll_period` seconds, and each look costs over a millisecond. Without `labels` it
    draws no instance image, which saves a pass. With `box_camera` it reports its own 3D box of every labelled part.
    """

    def __init__(
        self,
        scene: Scene,
        window: bool = False,
        box_camera: bool = False,
        poll_period: float = sdf.STEP,
        labels: bool = True,
    ) -> None:
        self._poll_period = poll_period
        self._scene, self._window = scene, window
        self._sensors = ["rgbd", *["labels"] * labels, *["boxes"] * box_camera]
        self._names = {part: name for name, part, _ in sdf.named_parts(scene)}
        self._newest: dict[str, Any] = {}
        self._arrived = threading.Condition()
        self._steps = 0

    def __enter__(self) -> Self:
        transport = _gz()[0]
        if self._window and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
            raise InputError("gui: there is no display to open the Gazebo window on")
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="straw6d-")))
            world = sdf.write_world(self._scene, folder, self._window, self._sensors, self._poll_period)
            self._log = folder / "gazebo.log"
            options = transport.NodeOptions()
            options.partition = f"fruitpose-{uuid.uuid4().hex}"
            start = partial(
                child_process,
                env=os.environ | {"GZ_PARTITION": options.partition, "GZ_HOMEDIR": str(folder)},
                stdout=stack.enter_context(self._log.open("w")),
                stderr=subprocess.STDOUT,
                grace=0,
            )
            self.server = stack.enter_context(start(["gz", "sim", "-s", "--headless-rendering", str(world)]))
            if self._window:
                stack.enter_context(start(["gz", "sim", "-g"]))
            self._node = transport.Node(options)
            images = [_COLOUR, _DEPTH, *[_LABELS] * ("labels" in self._sensors)]
            topics = dict.fromkeys(images, _message("image", "Image"))
            if "boxes" in self._sensors:
                topics["/boxes"] = _message("annotated_oriented_3d_box_v", "AnnotatedOriented3DBox_V")
            for topic, kind in topics.items():
                self._newest[topic] = None
                self._node.subscribe(kind, topic, partial(self._receive, topic))
                stack.callback(self._node.unsubscribe, topic)
            self._wait(lambda: f"/world/{sdf.WORLD}/control" in self._node.service_list())
            self._warm_up()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def render(self, T_world_camera: Array) -> tuple[Array, Array, Array]:
        """Colour, depth in metres (zero for none) and the instance image of one view."""
        self._set_pose(sdf.RIG, T_world_camera @ sdf.T_OPTICAL_GAZEBO)
        self.step()
        colour, depth, labels = (self._newest.get(topic) for topic in (_COLOUR, _DEPTH, _LABELS))
        metres = self._pixels(depth, np.float32)[..., 0]
        return (
            np.ascontiguousarray(self._pixels(colour, np.uint8)),
            np.where(np.isfinite(metres), metres, 0),
            self._pixels(labels, np.uint8)[..., 0].copy() if labels else np.zeros(metres.shape, np.uint8),
        )

    def show(self, part: Part, shown: bool) -> None:
        """Put one of the scene's parts in its place, or out of sight, from the next view on."""
        self._set_pose(self._names[part], part.T_world_part if shown else _OUT_OF_SIGHT)

    def step(self, count: int = 1) -> None:
        """Render `count` frames and wait for the last."""
        self._advance(count)
        self._wait(self._is_current)

    def boxes(self) -> dict[int, tuple[Array, Array]]:
        """The box camera's pose and size for each label in the last view, in its frame: y up, -z forward."""
        found = {}
        for entry in self._newest["/boxes"].annotated_box:
            turn, centre, size = entry.box.orientation, entry.box.center, entry.box.boxSize
            T = from_quaternion([turn.x, turn.y, turn.z, turn.w], [centre.x, centre.y, centre.z])
            found[entry.label] = T, np.array([size.x, size.y, size.z])
        return found

    def _set_pose(self, model: str, T: Array) -> None:
        position, orientation = (dict(zip("xyzw", values, strict=False)) for values in (T[:3, 3], quaternion_xyzw(T)))
        pose = _message("pose", "Pose")(name=model, position=position, orientation=orientation)
        self._wait(lambda: self._request("set_pose", pose, wait_ms=2000))

    def _warm_up(self) -> None:
        """Step until every sensor answers: they are created, and find their subscribers, some steps in."""

        def answers() -> bool:
            if not self._is_current():
                self._advance(1)
            return self._arrived.wait_for(self._is_current, 3)

        self._wait(answers)

    def _advance(self, count: int) -> None:
        self._steps += count
        # The reply isn't awaited: a request holds the GIL, so an image that arrives first would block it for good.
        self._request("control", _message("world_control", "WorldControl")(pause=True, multi_step=count), wait_ms=1)

    def _is_current(self) -> bool:
        stamps = [message and message.header.stamp for message in self._newest.values()]
        return all(stamp and round((stamp.sec + stamp.nsec * 1e-9) / sdf.STEP) >= self._steps for stamp in stamps)

    def _receive(self, topic: str, message: Any) -> None:
        with self._arrived:
            self._newest[topic] = message
            self._arrived.notify()

    def _wait(self, done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _PATIENCE
        with self._arrived:
            while not done():
                if self.server.poll() is not None or time.monotonic() > deadline:
                    raise self._failure()
                self._arrived.wait(0.05)

    def _request(self, service: str, request: Any, wait_ms: int) -> bool:
        reply = _message("boolean", "Boolean")
        answered, result = self._node.request(f"/world/{sdf.WORLD}/{service}", request, type(request), reply, wait_ms)
        return answered and result.data

    def _failure(self) -> GazeboError:
        last_words = self._log.read_text(errors="replace").strip().rpartition("\n")[2]
        return GazeboError(f"Gazebo stopped answering. {last_words}")

    def _pixels(self, image: Any, dtype: type) -> Array:
        camera = self._scene.camera
        return np.frombuffer(image.data, dtype).reshape(image.height, image.width, -1)[: camera.height, : camera.width]


@cache
def _gz() -> tuple[ModuleType, str]:
    """Gazebo's transport module and the name of its message package."""
    os.environ.setdefault("GZ_IP", "127.0.0.1")
    for transport, messages in _MODULE_SUFFIXES if shutil.which("gz") else ():
        try:
            return importlib.import_module(f"gz.transport{transport}"), f"gz.msgs{messages}"
        except ModuleNotFoundError:
            continue
    raise InputError("Gazebo or its Python bindings are not installed; start this command with ./run")


def _message(module: str, name: str) -> Any:
    return getattr(importlib.import_module(f"{_gz()[1]}.{module}_pb2"), name)
