"""Camera poses on disk: each file is one `T_world_camera`, as four lines of text."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from fruit_core.arrays import Array
from fruit_core.errors import InputError, blame
from fruit_core.files import MAX_SETTINGS_BYTES, read_limited
from fruit_core.transforms import rigid

POSE_SUFFIXES = (".txt", ".csv", ".tsv", ".pose", "")
POSE_UNITS = {"m": 1.0, "mm": 0.001}
# Allows for a rotation that was rounded to two decimals.
_ROUNDING = 0.02
_FAR, _MOST_BYTES = 50.0, 100_000


def read_poses(paths: Sequence[Path], unit: str | None = None) -> Array:
    """(n, 4, 4) in metres. With no `unit`, poses that could well be in millimetres are refused."""
    poses = np.array([_read_pose(path) for path in paths])
    positions = poses[:, :3, 3]
    distances, steps = np.linalg.norm(positions, axis=1), np.linalg.norm(np.diff(positions, axis=0), axis=1)
    # A world whose origin is far off, as a map's is, shows by steps that would be under a millimetre.
    if not unit and distances.max() > _FAR and not (len(steps) and 0.01 < np.median(steps) < 1):
        raise InputError(
            f"{paths[distances.argmax()]}: the camera is {distances.max():.0f} from the origin, which looks like "
            "millimetres; pass --pose-unit mm, or --pose-unit m if it is metres"
        )
    positions *= POSE_UNITS[unit or "m"]
    return poses


def _read_pose(path: Path) -> Array:
    with blame(path):
        if path.stat().st_size > _MOST_BYTES:
            raise InputError("is too large to be one pose")
        content = read_limited(path, MAX_SETTINGS_BYTES)
        lines = content.decode(json.detect_encoding(content)).splitlines()
        rows = [row for number, line in enumerate(lines, 1) if (row := line_numbers(line, number))]
        if (counts := [len(row) for row in rows]) not in ([4] * 4, [4] * 3, [16], [12]):
            raise InputError(f"needs four lines of four numbers, not {sum(counts)} numbers on {len(rows)} lines")
        return as_rigid(np.reshape(rows, (-1, 4)))


def line_numbers(line: str, number: int) -> list[float]:
    text = re.sub(r'[][;"]', " ", line.partition("#")[0])
    words = [word for part in text.split() if (word := part.strip(","))]
    # A comma that does not part the row's four numbers is a decimal one.
    words = [word.replace(",", ".") for word in words] if len(words) == 4 else text.replace(",", " ").split()
    with blame(f"line {number}"):
        return [float(word) for word in words]


def as_rigid(matrix: Array) -> Array:
    rotation = matrix[:3, :3]
    if not np.isfinite(matrix).all():
        raise InputError("holds numbers that are not finite")
    if len(matrix) == 4 and not np.allclose(matrix[3], [0, 0, 0, 1], atol=1e-4):
        transposed = np.allclose(matrix[:, 3], [0, 0, 0, 1], atol=1e-4)
        raise InputError("its last line is not 0 0 0 1" + ("; the matrix looks transposed" if transposed else ""))
    scales = np.linalg.svd(rotation, compute_uv=False)
    if abs(scales - 1).max() > _ROUNDING:
        raise InputError(f"is not rigid: its rotation scales lengths by {scales[-1]:.3g} to {scales[0]:.3g}")
    if np.linalg.det(rotation) < 0:
        raise InputError("is not rigid: its rotation mirrors, as one from a left-handed frame does")
    return rigid(Rotation.from_matrix(rotation).as_matrix(), matrix[:3, 3])
