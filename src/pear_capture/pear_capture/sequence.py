"""The paired capture: every view of the object alone, a pause for the occluders, and the same views again."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Protocol, TypeVar

import numpy as np
from tqdm import tqdm

from franka_arm.kinematics import flange_pose
from fruit_core.arrays import Array
from fruit_core.camera import Camera
from fruit_core.errors import InputError
from fruit_core.shots import Shot
from pear_capture.plan import Plan
from pear_capture.recording import CAMERA_INFO, ISOLATED, OCCLUDED, PASSES
from pear_capture.recording_writer import RecordingWriter
from pear_capture.stillness import VIEWS_TO_AGREE, drift, has_moved

Result = TypeVar("Result")
_STILL_RADIANS = 5e-4
_ATTEMPTS = 3


class ArmStopped(InputError):
    """A reflex, a lost link or a stop, after which the arm waits for a person."""


class NoWay(InputError):
    """The arm's planner found no path, and nothing moved."""


class Rig(Protocol):
    def begin(self, request: str) -> None:
        """Return when the arm may start to move. A real one needs a person to confirm anew."""

    def move(self, joints: Array) -> Array:
        """The measured joints, once the arm has settled there."""

    def take(self) -> tuple[Shot, Array]:
        """A frame exposed since then, and the joints as measured after it."""

    def lock_exposure(self, values: Mapping[str, int] | None) -> Mapping[str, int] | None: ...

    def place_occluders(self, request: str) -> None:
        """Hold the arm still until they are in place."""

    def wait_for_person(self, request: str) -> None: ...


class Listener(Protocol):
    def info(self, message: str) -> object: ...

    def warning(self, message: str) -> object: ...


class Sequence:
    """Records whichever views the recording lacks, so a first run and a resumed one are the same."""

    def __init__(
        self, rig: Rig, plan: Plan, writer: RecordingWriter, log: Listener, on_view: Callable[[], object] = lambda: None
    ) -> None:
        self._rig, self._plan, self._writer, self._log, self._on_view = rig, plan, writer, log, on_view
        self._recording = writer.recording
        self._stops = np.vstack([plan.park, plan.joints, plan.park])
        self._missing = {part: self._recording.missing(part) for part in PASSES}
        self._left = sum(map(len, self._missing.values()))
        self._seconds: list[float] = []
        self._drifts: list[float] = []
        self._is_exposure_locked = self._has_warned = False

    def run(self) -> None:
        if not self._left:
            return
        if stored := len(PASSES) * self._recording.views - self._left:
            self._log.info(f"resuming after {stored} stored views")
        was_occluded = not self._missing[ISOLATED] and bool(self._recording.stored(OCCLUDED))
        scene = "the object has not been moved" if stored else "the object lies at the centre"
        scene += ", with no occluders" if self._missing[ISOLATED] else ""
        self._rig.begin(f"the arm is about to move: see that {scene}, and stand clear")
        self._record(ISOLATED)
        if self._missing[OCCLUDED]:
            self._park()
            task = "see that the occluders are as they were" if was_occluded else "place the occluders"
            self._rig.place_occluders(f"the arm is parked: {task}, without touching the object, and stand clear")
            self._record(OCCLUDED)
        self._warn_if_moved()
        self._park()

    def _record(self, part: str) -> None:
        storing = 0.0
        for index in self._missing[part]:
            shot, joints, began = self._despite_stops(self._view, index + 1)
            taken = time.monotonic()
            self._refuse_another_camera(shot.camera)
            self._seconds.append(taken - began + storing)
            self._writer.add(part, index, shot, joints, self._seconds[-1])
            if part == OCCLUDED:
                self._compare(index, shot)
            storing = time.monotonic() - taken
            self._left -= 1
            left = tqdm.format_interval(self._left * float(np.mean(self._seconds[1:] or self._seconds)))
            self._log.info(f"{part} {index + 1}/{self._recording.views}, {left} left")
            self._on_view()

    def _view(self, stop: int) -> tuple[Shot, Array, float]:
        began = time.monotonic()
        for _ in range(_ATTEMPTS):
            settled = self._go(stop)
            self._lock_exposure()
            shot, joints = self._rig.take()
            if np.abs(joints - settled).max() < _STILL_RADIANS:
                return replace(shot, T_world_camera=flange_pose(joints) @ self._plan.T_flange_camera), joints, began
        raise ArmStopped("the arm keeps moving while the frame is taken")

    def _lock_exposure(self) -> None:
        """At the first view, so that the camera meters the object."""
        if not self._is_exposure_locked:
            earlier = self._recording.exposure
            if (values := self._rig.lock_exposure(earlier)) and not earlier:
                self._writer.keep_exposure(values)
            self._is_exposure_locked = True

    def _refuse_another_camera(self, camera: Camera) -> None:
        path = self._recording.folder / CAMERA_INFO
        if path.exists() and (first := Camera.from_yaml(path)) != camera:
            sizes = f"{first.width}x{first.height} then, {camera.width}x{camera.height} now"
            raise InputError(f"{path}: the camera's intrinsics have changed since the first view ({sizes})")

    def _park(self) -> None:
        self._despite_stops(self._go, len(self._stops) - 1)

    def _go(self, stop: int) -> Array:
        """Directly, or else by way of the tour, as a resumed run may have to for a view in a tight spot."""
        for entry in range(stop, -1, -1):
            with suppress(NoWay):
                joints = self._rig.move(self._stops[entry])
                break
        else:
            raise NoWay("the arm finds no path to any view; guide it into the open by hand")
        for goal in self._stops[entry + 1 : stop + 1]:
            joints = self._rig.move(goal)
        return joints

    def _despite_stops(self, step: Callable[[int], Result], stop: int) -> Result:
        while True:
            try:
                return step(stop)
            except ArmStopped as cause:
                self._rig.wait_for_person(f"the arm stopped ({cause}): see that it and the object are unharmed")

    def _compare(self, index: int, shot: Shot) -> None:
        # A damaged earlier view is for `check` to report, and no reason to stop the arm halfway.
        with suppress(InputError):
            if (metres := drift(self._recording.shot(ISOLATED, index), shot, self._plan.centre)) is not None:
                self._drifts.append(metres)
        if len(self._drifts) >= VIEWS_TO_AGREE:
            self._warn_if_moved()

    def _warn_if_moved(self) -> None:
        if not self._has_warned and has_moved(self._drifts):
            self._has_warned = True
            self._log.warning(
                "the object has moved since the isolated pass, so its labels will not fit the occluded one"
            )
