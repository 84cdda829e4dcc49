"""A recording on disk: the same views of one object, first isolated and then occluded.

    recording.json              format version, `simulated`, the plan, and a simulated run's scene
    isolated/ and occluded/     rgb/N.png, depth/N.png (millimetres), poses/N.txt, and views/N.json
    truth/                      a simulated object's mesh and true pose

A view exists once its views/N.json does, which is written last and holds the other files' checksums.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fruit_core.arrays import Array
from fruit_core.camera import Camera
from fruit_core.depth import DepthImage
from fruit_core.depth_files import read_depth
from fruit_core.errors import InputError, blame
from fruit_core.files import read_json, read_versioned
from fruit_core.images import read_rgb
from fruit_core.shots import Shot

FORMAT_VERSION = 1
MANIFEST, EXPOSURE, CAMERA_INFO = "recording.json", "exposure.json", "camera_info.yaml"
PASSES = ISOLATED, OCCLUDED = ("isolated", "occluded")
MOST_VIEWS = 5000
_SUFFIXES = {"rgb": ".png", "depth": ".png", "poses": ".txt", "views": ".json"}


@dataclass(frozen=True)
class StoredView:
    index: int
    """Its place in the plan. The same index in both passes is the same joint position."""
    T_base_camera: Array
    """From the measured joints and the calibration."""
    joints: Array
    camera: Camera
    depth_camera: Camera | None
    stamp: float
    seconds: float
    """Wall time spent on storing the view before, moving here, settling and taking the frame."""
    sha256: dict[str, str]


@dataclass(frozen=True)
class Recording:
    folder: Path
    simulated: bool
    views: int
    """How many each pass has when it is complete."""
    centre: Array
    """The point in the base frame that every view faces."""
    manifest: dict[str, Any]

    @classmethod
    def open(cls, folder: str | Path) -> "Recording":
        folder = Path(folder)
        if not cls.is_at(folder):
            raise InputError(f"{folder}: is not a recording; it has no {MANIFEST}")
        manifest = read_versioned(folder / MANIFEST, FORMAT_VERSION)
        with blame(folder / MANIFEST):
            plan = manifest["plan"]
            if not 0 < len(plan["views"]) <= MOST_VIEWS:
                raise InputError(f"a plan has 1 to {MOST_VIEWS} views, not {len(plan['views'])}")
            centre = np.array(plan["centre"], float).reshape(3)
            return cls(folder, bool(manifest["simulated"]), len(plan["views"]), centre, manifest)

    @staticmethod
    def is_at(folder: Path) -> bool:
        return (folder / MANIFEST).is_file()

    @property
    def category(self) -> str | None:
        return self.manifest.get("category") or None

    @property
    def truth_folder(self) -> Path:
        return self.folder / "truth"

    @property
    def exposure(self) -> dict[str, int] | None:
        """What a real camera was held at."""
        return read_json(self.folder / EXPOSURE) if (self.folder / EXPOSURE).exists() else None

    def path(self, part: str, kind: str, index: int) -> Path:
        """A view's file. `part` is a pass, and `kind` is rgb, depth, poses or views."""
        if part not in PASSES:
            raise InputError(f"the pass must be {' or '.join(PASSES)}, not {part!r}")
        return self.folder / part / kind / f"{index:06d}{_SUFFIXES[kind]}"

    def stored(self, part: str) -> list[int]:
        return [index for index in range(self.views) if self.path(part, "views", index).exists()]

    def missing(self, part: str) -> list[int]:
        return sorted(set(range(self.views)).difference(self.stored(part)))

    def view(self, part: str, index: int) -> StoredView:
        """All but the pixels."""
        path = self.path(part, "views", index)
        entry = read_json(path)
        with blame(path):
            T_base_camera = np.array(entry["T_base_camera"], float).reshape(4, 4)
            joints = np.array(entry["joints"], float).reshape(7)
            if not (np.isfinite(T_base_camera).all() and np.isfinite(joints).all()):
                raise InputError("holds numbers that are not finite")
            cameras = _camera(entry["camera"]), entry["depth_camera"] and _camera(entry["depth_camera"])
            times = float(entry["stamp"]), float(entry["seconds"])
            return StoredView(index, T_base_camera, joints, *cameras, *times, dict(entry["sha256"]))

    def shot(self, part: str, index: int) -> Shot:
        """The world is the robot's base frame."""
        view = self.view(part, index)
        for kind, expected in view.sha256.items():
            with blame(self.path(part, "views", index)):
                path = self.path(part, kind, index)
            with blame(path):
                if checksum(path.read_bytes()) != expected:
                    raise InputError("is damaged: it differs from what was recorded")
        image, depth = self.path(part, "rgb", index), None
        if view.depth_camera:
            metres = read_depth(self.path(part, "depth", index))
            with blame(self.path(part, "views", index)):
                depth = DepthImage(metres, view.depth_camera)
        return Shot(str(image), read_rgb(image), view.camera, depth, view.T_base_camera, index, view.stamp)

    def shots(self, part: str) -> Iterator[Shot]:
        """The stored views of a pass, read one at a time."""
        return (self.shot(part, index) for index in self.stored(part))

    def seconds(self, *parts: str) -> float:
        """The wall time that these passes (or both) took, without start-up and waiting for a person."""
        return sum(self.view(part, index).seconds for part in parts or PASSES for index in self.stored(part))


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _camera(entry: dict[str, Any]) -> Camera:
    return Camera(**{**entry, "distortion": tuple(entry["distortion"])})
