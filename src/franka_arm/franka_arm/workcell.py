"""What surrounds the arm and what it carries."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from scipy.spatial.transform import Rotation

from franka_arm.entries import known, numbers
from franka_arm.gripper import FRANKA_HAND, Gripper
from franka_arm.kinematics import T_FLANGE_HAND
from franka_arm.limits import ROBOTS, Limits
from franka_arm.shapes import Box, Shape, Sphere, as_entry, read_box, read_shape
from fruit_core.arrays import Array
from fruit_core.errors import InputError, blame
from fruit_core.transforms import rigid

FORMAT_VERSION = 1
DEFAULT_MOUNT = T_FLANGE_HAND @ rigid([[0, -1, 0], [1, 0, 0], [0, 0, 1]], [0.06, 0, 0.05])
"""`T_flange_camera` beside the hand, looking along the fingers, with the image's top away from them."""

_JOINT_MARGIN = 0.05
_MOST_SHAPES, _MOST_BYTES = 500, 1_000_000


@dataclass(frozen=True, eq=False)
class Workcell:
    """The defaults are the capture rig's: a table level with the base, and the object 0.8 m in front."""

    robot: str = "any"
    clearance: float = 0.01
    cable_limit: tuple[float, ...] = (-2.85, 2.85)
    """The range of joint 7."""
    work_volume: Box = field(default=Box.at("work_volume", [2.2, 2.2, 1.6], [0.2, 0, 0.6]))
    obstacles: tuple[Shape, ...] = (Box.at("table", [2.4, 2.4, 0.05], [0.2, 0, -0.025]),)
    keep_out: tuple[Shape, ...] = (Sphere("object", 0.2, np.array([0.8, 0, 0])),)
    T_flange_camera: Array = field(default_factory=DEFAULT_MOUNT.copy)
    camera_body: Box = field(default=Box.at("camera", [0.115, 0.04, 0.065], [0, 0, -0.0325]))
    """In the optical frame."""
    camera_mass: float = 0.35
    gripper: Gripper = FRANKA_HAND

    @classmethod
    def read(cls, path: Path | str | None) -> "Workcell":
        """The default cell if no file is named."""
        if not path:
            return cls()
        with blame(path), Path(path).open("rb") as file:
            return cls.from_yaml(file.read(_MOST_BYTES + 1))

    @classmethod
    def from_yaml(cls, text: str | bytes) -> "Workcell":
        if len(text) > _MOST_BYTES:
            raise InputError("a workcell file is at most 1 MB")
        try:
            entry = yaml.safe_load(text)
        except (yaml.YAMLError, RecursionError) as error:
            raise InputError(f"not YAML: {' '.join(str(error).split())}") from error
        keys = ("robot", "clearance", "cable_limit", "work_volume", "obstacles", "keep_out", "camera", "gripper")
        known(entry, "format_version", *keys)
        if numbers(entry, "format_version", (), FORMAT_VERSION, within=(1, np.inf)) > FORMAT_VERSION:
            raise InputError(f"format version {entry['format_version']} needs a newer fruitpose")
        if (robot := entry.get("robot", cls.robot)) not in list(ROBOTS):
            raise InputError(f"robot must be one of {', '.join(ROBOTS)}")
        cable_limit = tuple(numbers(entry, "cable_limit", (2,), cls.cable_limit, within=(-3.15, 3.15)).tolist())
        if cable_limit[0] >= cable_limit[1]:
            raise InputError("cable_limit must give the lower angle first")
        with blame("gripper"):
            gripper = Gripper.from_dict(entry.get("gripper", {}))
        with blame("camera"):
            camera = _read_camera(entry.get("camera", {}))
        return cls(
            robot,
            float(numbers(entry, "clearance", (), cls.clearance, within=(0.004, 0.2))),
            cable_limit,
            read_box(entry["work_volume"], "work_volume") if "work_volume" in entry else cls.work_volume,
            _read_shapes(entry, "obstacles", cls.obstacles),
            _read_shapes(entry, "keep_out", cls.keep_out),
            *camera,
            gripper,
        )

    def as_yaml(self) -> str:
        camera = {"size": self.camera_body.size, "centre": self.camera_body.centre, "mass": self.camera_mass}
        camera["T_flange_camera"] = self.T_flange_camera
        entry = {
            "format_version": FORMAT_VERSION,
            "robot": self.robot,
            "clearance": float(self.clearance),
            "cable_limit": np.asarray(self.cable_limit).tolist(),
            "work_volume": as_entry(self.work_volume),
            "obstacles": [as_entry(shape) for shape in self.obstacles],
            "keep_out": [as_entry(shape) for shape in self.keep_out],
            "camera": {key: np.asarray(value).tolist() for key, value in camera.items()},
            "gripper": self.gripper.as_dict(),
        }
        return yaml.safe_dump(entry, default_flow_style=None, sort_keys=False, allow_unicode=True)

    @cached_property
    def limits(self) -> Limits:
        """The robot's, less a margin, and within the cable limit."""
        robot = ROBOTS[self.robot]
        lower, upper = robot.lower + _JOINT_MARGIN, robot.upper - _JOINT_MARGIN
        lower[6], upper[6] = max(lower[6], self.cable_limit[0]), min(upper[6], self.cable_limit[1])
        return replace(robot, lower=lower, upper=upper)

    @property
    def corridor(self) -> float:
        """Metres that the arm may stray from its path before it is stopped."""
        return self.clearance / 2

    def tool(self, opening: float | None = None) -> list[Box]:
        """The gripper's boxes and the camera's, in the flange frame."""
        hand = [box.moved(T_FLANGE_HAND) for box in self.gripper.boxes(opening)]
        return [*hand, self.camera_body.moved(self.T_flange_camera)]

    def payload(self) -> tuple[float, Array, Array]:
        """The camera's mass, centre and 3x3 inertia in the flange frame, as a uniform box."""
        body = self.camera_body.moved(self.T_flange_camera)
        turn, moments = body.T_base_box[:3, :3], self.camera_mass / 12 * ((body.size**2).sum() - body.size**2)
        return self.camera_mass, body.centre, turn @ np.diag(moments) @ turn.T


def _read_shapes(entry: dict[str, Any], key: str, default: tuple[Shape, ...]) -> tuple[Shape, ...]:
    if key not in entry:
        return default
    if not isinstance(entry[key], list) or len(entry[key]) > _MOST_SHAPES:
        raise InputError(f"{key} must be a list of at most {_MOST_SHAPES} shapes, or [] for none")
    return tuple(read_shape(shape, f"{key} {number}") for number, shape in enumerate(entry[key], 1))


def _read_camera(entry: Any) -> tuple[Array, Box, float]:
    known(entry, "T_flange_camera", "size", "centre", "mass")
    mount = numbers(entry, "T_flange_camera", (4, 4), DEFAULT_MOUNT, within=(-1.001, 1.001))
    turn = mount[:3, :3]
    if np.linalg.det(turn) < 0 or np.abs(turn @ turn.T - np.eye(3)).max() > 0.01 or any(mount[3] != [0, 0, 0, 1]):
        raise InputError("T_flange_camera is not a rotation and a translation")
    size = numbers(entry, "size", (3,), Workcell.camera_body.size, within=(1e-4, 0.5))
    centre = numbers(entry, "centre", (3,), [0, 0, -size[2] / 2], within=(-0.5, 0.5))
    mass = float(numbers(entry, "mass", (), Workcell.camera_mass, within=(0, 2.2)))
    return rigid(Rotation.from_matrix(turn).as_matrix(), mount[:3, 3]), Box.at("camera", size, centre), mass
