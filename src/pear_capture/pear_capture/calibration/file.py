"""The calibration file."""

from dataclasses import asdict, dataclass, field, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np

from fruit_core.arrays import Array
from fruit_core.errors import InputError, blame
from fruit_core.files import read_versioned, write_json
from fruit_core.pose_files import as_rigid

FORMAT_VERSION = 1
LONGEST_MOUNT = 1.0


@dataclass(frozen=True)
class Calibration:
    T_flange_camera: Array
    """Of the colour camera's optical frame."""
    simulated: bool
    report: dict[str, Any] = field(default_factory=dict)
    """How it was made, and its residuals."""

    @classmethod
    def read(cls, path: str | Path, real: bool = False) -> "Calibration":
        """With `real`, for a real arm or camera, one that was made on the simulated rig is refused."""
        content = read_versioned(Path(path), FORMAT_VERSION)
        with blame(path):
            known = [spec.name for spec in fields(cls)]
            for key in sorted(content.keys() - {"format_version", *known}):
                raise InputError(
                    f"unknown key {key}; did you mean {' or '.join(get_close_matches(key, known) or known)}?"
                )
            calibration = cls(_mount(content["T_flange_camera"]), content["simulated"], dict(content.get("report", {})))
            if not isinstance(calibration.simulated, bool):
                raise InputError(f"simulated must be true or false, not {calibration.simulated!r}")
            if real and calibration.simulated:
                raise InputError("was made on the simulated rig; calibrate the real one with pear-capture calibrate")
        return calibration

    def write(self, path: str | Path) -> None:
        write_json(Path(path), self.as_json())

    def as_json(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **asdict(self)}


def _mount(rows: Any) -> Array:
    with blame("T_flange_camera"):
        matrix = np.array(rows, float)
        if matrix.shape != (4, 4):
            raise InputError("must be four rows of four numbers")
        T_flange_camera = as_rigid(matrix)
        if (length := np.linalg.norm(matrix[:3, 3])) > LONGEST_MOUNT:
            raise InputError(f"puts the camera {length:.3g} m from the flange; its unit is metres")
    return T_flange_camera
