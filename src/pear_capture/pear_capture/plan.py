"""A capture plan: joint positions in the order they are visited, and where the arm parks."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from franka_arm.kinematics import flange_pose
from fruit_core.arrays import Array
from fruit_core.errors import InputError, blame
from fruit_core.files import read_versioned
from pear_capture.recording import MOST_VIEWS
from pear_capture.viewpoints import Viewpoint

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class PlannedView:
    wanted: Viewpoint
    viewpoint: Viewpoint
    """Elsewhere on the same sphere if the arm can't reach the one wanted."""
    joints: Array | None
    """None if it can reach no other place on that sphere either."""

    @property
    def moved(self) -> bool:
        return self.viewpoint != self.wanted


@dataclass(frozen=True, eq=False)
class Plan:
    centre: Array
    T_flange_camera: Array
    park: Array
    views: tuple[PlannedView, ...]
    simulated: bool = False
    """Whether the mount comes from a simulated calibration, which no real arm may act on."""
    workcell: str = ""
    """The name of the file that it was planned in, so that no run forgets that file's obstacles."""

    @property
    def joints(self) -> Array:
        return np.reshape([view.joints for view in self.views if view.joints is not None], (-1, 7))

    @property
    def camera_poses(self) -> Array:
        return flange_pose(self.joints) @ self.T_flange_camera

    @property
    def rolls(self) -> Array:
        """Radians about the optical axis, from the upright view."""
        heights = self.camera_poses[:, 2]
        return np.arctan2(-heights[:, 0], -heights[:, 1])

    def as_dict(self) -> dict[str, Any]:
        views = [
            {
                "T_base_camera": None if view.joints is None else flange_pose(view.joints) @ self.T_flange_camera,
                "joints": view.joints,
                "reachable": view.joints is not None,
                "moved": view.moved,
                "viewpoint": asdict(view.viewpoint),
                "wanted": asdict(view.wanted),
            }
            for view in self.views
        ]
        return {"format_version": FORMAT_VERSION, **vars(self), "views": views}

    @classmethod
    def read(cls, path: Path) -> "Plan":
        content = read_versioned(path, FORMAT_VERSION)
        with blame(path):
            return cls.from_dict(content)

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> "Plan":
        """Refuses a plan with a view that has no joints."""
        if not 0 < len(content["views"]) <= MOST_VIEWS:
            raise InputError(f"a plan has 1 to {MOST_VIEWS} views, not {len(content['views'])}")
        views = []
        for number, entry in enumerate(content["views"], 1):
            with blame(f"view {number}"):
                if not entry["reachable"]:
                    raise InputError("is out of reach")
                wanted, viewpoint = Viewpoint(**entry["wanted"]), Viewpoint(**entry["viewpoint"])
                views.append(PlannedView(wanted, viewpoint, _numbers(entry, "joints", 7)))
        arrays = (
            _numbers(content, "centre", 3),
            _numbers(content, "T_flange_camera", 4, 4),
            _numbers(content, "park", 7),
        )
        return cls(*arrays, tuple(views), bool(content["simulated"]), str(content.get("workcell", "")))


def _numbers(entry: dict[str, Any], key: str, *shape: int) -> Array:
    values = np.array(entry[key], float)
    if values.shape != shape or not np.isfinite(values).all():
        raise InputError(f"{key} must be {'x'.join(map(str, shape))} finite numbers")
    return values
