"""TF without ROS: a tree of frames, with the recent history of each link that moves."""

from bisect import bisect_left
from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from fruit_core.arrays import Array
from fruit_core.errors import InputError
from fruit_core.message_fields import pose_numbers, seconds
from fruit_core.transforms import from_quaternion, quaternion_xyzw

TF_WAIT = 1.0
"""Seconds that an image is kept for the transform at its stamp."""
_HISTORY, _MOST_SAMPLES = 10.0, 5000
# Over a longer gap the path is anyone's guess, and a stamp further back than this is a bag that starts again.
_LONGEST_GAP = 1.1
_SAME_STAMP = 1e-4


class MissingTransform(InputError):
    """TF can't say where a frame was. The text gives the cause."""


@dataclass
class _Link:
    parent: str
    static: bool
    samples: deque[tuple[float, ...]]
    """Stamp, position and quaternion, oldest first. Plain tuples, since thousands arrive for each one that is read."""


class FrameGraph:
    def __init__(self) -> None:
        self._links: dict[str, _Link] = {}

    def set(self, parent: str, child: str, T_parent_child: Array, stamp: float | None = None) -> None:
        """With no stamp, the link holds at all times."""
        self._add(parent, child, (*T_parent_child[:3, 3], *quaternion_xyzw(T_parent_child)), stamp)

    def learn(self, message: Any, static: bool) -> list[str]:
        """Take in the links of a TFMessage, and return what is wrong with any that were left out."""
        faults = []
        for link in message.transforms:
            try:
                stamp = None if static else seconds(link.header.stamp)
                self._add(link.header.frame_id, link.child_frame_id, pose_numbers(link.transform), stamp)
            except InputError as error:
                faults.append(f"{link.child_frame_id}: {error}")
        return faults

    def lookup(self, target: str, source: str, stamp: float | None = None) -> Array | None:
        """As `require`, but None where that raises."""
        try:
            return self.require(target, source, stamp)
        except MissingTransform:
            return None

    def require(self, target: str, source: str, stamp: float | None = None) -> Array:
        """`T_target_source` at `stamp`, interpolated and never extrapolated. With no stamp, from the newest links."""
        above_target, above_source = self._ancestors(target), self._ancestors(source)
        common = next((frame for frame in above_source if frame in above_target), None)
        if common is None:
            reach = f", only to {above_source[-1]!r}" if above_source[1:] else ""
            raise MissingTransform(f"TF has no transform from {source!r} to {target!r}{reach}")
        T_common_target, T_common_source = (
            self._chain(frames[: frames.index(common)], stamp) for frames in (above_target, above_source)
        )
        return np.linalg.inv(T_common_target) @ T_common_source

    def joins(self, target: str, source: str) -> bool:
        return not {*self._ancestors(target)}.isdisjoint(self._ancestors(source))

    def _add(self, parent: str, child: str, pose: tuple[float, ...], stamp: float | None) -> None:
        parent, child = parent.removeprefix("/"), child.removeprefix("/")
        link, sample = self._links.get(child), (stamp or 0.0, *pose)
        if (
            stamp is None
            or not link
            or link.static
            or link.parent != parent
            or stamp < link.samples[-1][0] - _LONGEST_GAP
        ):
            self._links[child] = _Link(parent, stamp is None, deque([sample]))
            return
        samples = link.samples
        index = len(samples) if stamp > samples[-1][0] else bisect_left(samples, (stamp,))
        if index < len(samples) and samples[index][0] == stamp:
            del samples[index]
        samples.insert(index, sample)
        while len(samples) > _MOST_SAMPLES or samples[0][0] < samples[-1][0] - _HISTORY:
            samples.popleft()

    def _ancestors(self, frame: str) -> list[str]:
        found = [frame.removeprefix("/")]
        while (link := self._links.get(found[-1])) and link.parent not in found:
            found.append(link.parent)
        return found

    def _chain(self, children: list[str], stamp: float | None) -> Array:
        T_top_first = np.eye(4)
        for child in children:
            pose = self._pose_at(child, stamp)
            T_top_first = from_quaternion(pose[3:], pose[:3]) @ T_top_first
        return T_top_first

    def _pose_at(self, child: str, stamp: float | None) -> Array:
        link = self._links[child]
        samples, name = link.samples, f"TF from {child!r} to {link.parent!r}"
        if link.static or stamp is None:
            return np.array(samples[-1][1:])
        index = bisect_left(samples, (stamp - _SAME_STAMP,))
        if index == len(samples):
            raise MissingTransform(f"{name} ends {stamp - samples[-1][0]:.3f} s before the image's stamp")
        after = np.array(samples[index])
        if after[0] <= stamp + _SAME_STAMP:
            return after[1:]
        if index == 0:
            raise MissingTransform(f"{name} begins {after[0] - stamp:.3f} s after the image's stamp")
        before = np.array(samples[index - 1])
        if (gap := after[0] - before[0]) > _LONGEST_GAP:
            raise MissingTransform(f"{name} has a gap of {gap:.1f} s around the image's stamp")
        share = (stamp - before[0]) / gap
        turn = Slerp([0, 1], Rotation.from_quat([before[4:], after[4:]]))(share)
        return np.r_[before[1:4] + share * (after[1:4] - before[1:4]), turn.as_quat()]
