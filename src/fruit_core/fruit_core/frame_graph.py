"""A tree of frames that keeps the latest transform from each child to its parent."""

import numpy as np

from fruit_core.arrays import Array


class FrameGraph:
    def __init__(self) -> None:
        self._parents: dict[str, tuple[str, Array]] = {}

    def set(self, parent: str, child: str, T_parent_child: Array) -> None:
        self._parents[child] = parent, T_parent_child

    def lookup(self, target: str, source: str) -> Array | None:
        """`T_target_source`, or None if nothing joins the two."""
        above_target = self._ancestors(target)
        for frame, T_frame_source in self._ancestors(source).items():
            if frame in above_target:
                return np.linalg.inv(above_target[frame]) @ T_frame_source
        return None

    def _ancestors(self, frame: str) -> dict[str, Array]:
        found = {frame: np.eye(4)}
        while frame in self._parents and self._parents[frame][0] not in found:
            parent, T_parent_frame = self._parents[frame]
            found[parent], frame = T_parent_frame @ found[frame], parent
        return found
