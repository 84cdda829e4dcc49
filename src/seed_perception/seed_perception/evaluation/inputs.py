"""The kinds of input that figures are from, and the faults that a simulated one is given."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from fruit_core.arrays import Array
from fruit_core.bop import Frame
from fruit_core.depth import DepthImage
from fruit_core.depth_files import read_depth
from fruit_core.depth_sensor import sensed
from fruit_core.errors import InputError, blame
from fruit_core.images import read_rgb
from fruit_core.transforms import rigid

INPUTS = {"rgb": "RGB", "rgbd": "RGB-D", "views": "posed RGB views", "rgbd-views": "posed RGB-D views"}
_POSE_MILLIMETRES, _POSE_DEGREES = 1.0, 0.2
_PIXEL_NOISE = 2.0


@dataclass(frozen=True)
class Input:
    kind: str = "rgb"
    still: int | None = None
    """The frames that each view is held for."""
    fps: float | None = None
    """With neither, views have no stamps."""
    pose_noise: float = 1.0
    """A share of the usual."""

    @property
    def depth(self) -> bool:
        return self.kind.startswith("rgbd")

    @property
    def views(self) -> bool:
        return self.kind.endswith("views")

    @property
    def tracked(self) -> bool:
        return self.views or bool(self.still)

    @property
    def name(self) -> str:
        return INPUTS[self.kind] + (f", still for {self.still} frames" if self.still else "")

    @property
    def noise(self) -> str:
        """What a simulated data set gets, in words."""
        pose = f"{self.pose_noise * _POSE_MILLIMETRES:.2g} mm and {self.pose_noise * _POSE_DEGREES:.2g}°"
        faults = {
            "2 mm of depth noise, with holes and smeared edges": self.depth,
            f"camera poses off by {pose} on each axis": self.tracked,
        }
        return "; ".join(fault for fault, added in faults.items() if added)


class Rig:
    """What a camera would give for a frame. Its faults are seeded by the frame, so that every run has the same."""

    def __init__(self, frame: Frame, given: Input, simulated: bool) -> None:
        self._frame, self._given, self._simulated = frame, given, simulated
        self._rng = np.random.default_rng([frame.scene_id, frame.image_id])
        turn, shift = self._rng.normal(size=(2, 3)) * given.pose_noise * simulated
        error = rigid(
            Rotation.from_rotvec(np.radians(_POSE_DEGREES) * turn).as_matrix(), _POSE_MILLIMETRES / 1e3 * shift
        )
        self.T_world_camera: Array = frame.T_world_camera @ error
        self._rgb, self._depth = read_rgb(frame.image), self._read_depth() if given.depth else None

    def expose(self) -> tuple[Array, DepthImage | None]:
        """Each call has new noise, but for the pose's: a camera that stands still is wrong in one way."""
        rgb, depth = self._rgb, self._depth
        if self._given.still:
            rgb = (rgb + _PIXEL_NOISE * self._rng.standard_normal(rgb.shape, np.float32)).round().clip(0, 255)
        if depth and self._simulated:
            depth = DepthImage(sensed(self._rng, depth.metres), depth.camera)
        return rgb.astype(np.uint8, copy=False), depth

    def _read_depth(self) -> DepthImage:
        frame = self._frame
        if not (frame.depth_file and frame.depth_file.exists()):
            raise InputError(f"{frame.image}: has no depth image, which --input {self._given.kind} needs")
        metres = read_depth(frame.depth_file, frame.depth_unit)
        with blame(frame.depth_file):
            return DepthImage(metres, frame.camera.resized(*metres.shape[::-1]))
