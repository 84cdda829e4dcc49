"""Saved poses: two CSV files of `t, x, y, z, qx, qy, qz, qw`, in seconds and metres."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fruit_core.arrays import Array
from fruit_core.errors import InputError, blame
from fruit_core.files import replacing
from fruit_core.transforms import from_quaternion, quaternion_xyzw
from pear_capture.calibration.samples import Samples
from pear_capture.calibration.streams import Stream, pair

FILES = "base_from_hand.csv", "target_from_camera.csv"
FORMAT_VERSION = 1
_COLUMNS = "t, x, y, z, qx, qy, qz, qw"
_MOST_BYTES, _MOST_SAMPLES, _FURTHEST = 100_000_000, 300, 20.0


def write_poses(folder: Path, samples: Samples) -> None:
    """The time column counts the poses."""
    heading = f"format_version: {FORMAT_VERSION}\nsimulated: {json.dumps(samples.simulated)}\n{_COLUMNS}"
    for name, poses in zip(FILES, (samples.T_base_flange, np.linalg.inv(samples.T_camera_board)), strict=True):
        with replacing(folder / name) as scratch:
            rows = np.c_[np.arange(len(poses)), poses[:, :3, 3], quaternion_xyzw(poses)]
            np.savetxt(scratch, rows, "%.12g", ", ", header=heading)


def read_poses(paths: Sequence[Path], board_in_camera: bool = False) -> tuple[Samples, float | None]:
    """From a folder, or the arm's file and the camera's. With them, for streams, the camera clock's lead in seconds."""
    arm_file, camera_file = [paths[0] / name for name in FILES] if len(paths) == 1 else paths
    (arm, simulated), (camera, also) = _read(arm_file), _read(camera_file)
    if not board_in_camera:
        camera = Stream(camera.times, np.linalg.inv(camera.poses))
    with blame(f"{arm_file} and {camera_file.name}"):
        T_base_flange, T_camera_board, lead = pair(arm, camera)
    samples = Samples(T_base_flange, T_camera_board, simulated or also)
    return samples[np.arange(0, len(samples), len(samples) // _MOST_SAMPLES + 1)], lead


def _read(path: Path) -> tuple[Stream, bool]:
    with blame(path):
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(f"is over {_MOST_BYTES // 10**6} MB; a minute of motion is enough")
        content = path.read_bytes()
        text = content.decode(json.detect_encoding(content))
        if (version := re.search(r"^# format_version: (\d+)", text, re.M)) and int(version[1]) > FORMAT_VERSION:
            raise InputError(f"format version {version[1]} needs a newer fruitpose")
        rows = _rows(text)
        times, first = np.unique(rows[:, 0] if rows.shape[1] == 8 else np.arange(len(rows)), return_index=True)
        positions, turns = rows[first, -7:-4], rows[first, -4:]
        if len(times) < 2:
            raise InputError("all its poses have the same time")
        if times[-1] > 1e11:
            raise InputError(f"has a time of {times[-1]:g}; times must be in seconds")
        if (furthest := abs(positions).max()) > _FURTHEST:
            raise InputError(f"has a position of {furthest:g}; positions must be in metres")
        if abs(np.linalg.norm(turns, axis=1) - 1).max() > 0.02:
            raise InputError(f"its last four columns are not unit quaternions; rows must be {_COLUMNS}")
        stream = Stream(times, from_quaternion(turns, positions))
        return stream, bool(re.search(r"^# simulated: true", text, re.M))


def _rows(text: str) -> Array:
    rows: list[list[float]] = []
    for number, line in enumerate(text.splitlines(), 1):
        line = line.partition("#")[0].replace('"', "")
        # Spreadsheets that part columns with semicolons write decimal commas.
        words = (line.replace(",", ".").replace(";", " ") if ";" in line else line.replace(",", " ")).split()
        with blame(f"line {number}"):
            if not rows and words and all(word[0].isalpha() or word[0] == "%" for word in words):
                if not words[-1].lower().endswith("w"):
                    raise InputError(f"the columns must be {_COLUMNS}, with w last")
            elif words:
                rows.append([float(word) for word in words])
                if len(words) not in (7, 8) or len(words) != len(rows[0]) or not np.isfinite(rows[-1]).all():
                    raise InputError(f"every row must be the finite numbers {_COLUMNS}, with or without t")
    if len(rows) < 2:
        raise InputError(f"holds {len(rows)} poses")
    return np.array(rows)
