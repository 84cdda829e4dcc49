"""Adds views to a recording so that no kill, power cut or full disk harms the ones before."""

import fcntl
import io
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import yaml

from fruit_core.arrays import Array
from fruit_core.camera import Camera
from fruit_core.depth import readings
from fruit_core.errors import InputError, blame
from fruit_core.files import replacing
from fruit_core.shots import Shot
from pear_capture.recording import CAMERA_INFO, EXPOSURE, FORMAT_VERSION, MANIFEST, Recording, checksum


class RecordingWriter:
    def __init__(self, recording: Recording) -> None:
        self.recording = recording

    def add(self, part: str, index: int, shot: Shot, joints: Array, seconds: float = 0.0) -> None:
        """Store a shot whose `T_world_camera` is in the base frame. It is on the disk when this returns."""
        record = self.recording.path(part, "views", index)
        if record.exists():
            raise InputError(f"{record}: exists, and a stored view is never replaced")
        pose = io.BytesIO()
        np.savetxt(pose, np.asarray(shot.T_world_camera), "%.9f")
        files = {"rgb": _png(cv2.cvtColor(shot.rgb, cv2.COLOR_RGB2BGR)), "poses": pose.getvalue()}
        if shot.depth:
            millimetres = np.rint(1000 * readings(shot.depth.metres))
            files["depth"] = _png(np.where(millimetres < 2**16, millimetres, 0).astype(np.uint16))
        entry = {
            "T_base_camera": shot.T_world_camera,
            "joints": joints,
            "camera": asdict(shot.camera),
            "depth_camera": shot.depth and asdict(shot.depth.camera),
            "stamp": shot.stamp or 0.0,
            "seconds": seconds,
            "sha256": {kind: checksum(content) for kind, content in files.items()},
        }
        if not (info := self.recording.folder / CAMERA_INFO).exists():
            _write_durably(info, _camera_info(shot.camera))
        for kind, content in files.items():
            _write_durably(self.recording.path(part, kind, index), content)
        _write_durably(record, _json(entry))

    def keep_exposure(self, values: Mapping[str, int]) -> None:
        _write_durably(self.recording.folder / EXPOSURE, _json(values))

    def keep_truth(self, source: Path) -> None:
        """Copy the simulator's account of the object. One that differs from the copy kept is another scene."""
        for file in sorted(path for path in source.glob("[!.]*") if path.is_file()):
            kept = self.recording.truth_folder / file.name
            if not kept.exists():
                _write_durably(kept, file.read_bytes())
            elif kept.read_bytes() != file.read_bytes():
                raise InputError(f"{kept}: the simulator now shows another scene; name a new folder")


@contextmanager
def writing(folder: Path, manifest: Mapping[str, Any]) -> Iterator[RecordingWriter]:
    """Start a recording in a new folder, or join the one there if it has this manifest (`simulated`, `plan`, ...)."""
    wanted = json.loads(_json({"format_version": FORMAT_VERSION, **manifest}))
    with blame(folder):
        _make_folder(folder)
    with _opened(folder) as descriptor:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{folder}: another recorder is writing to it") from None
        refuse_occupied(folder)
        if not Recording.is_at(folder):
            _write_durably(folder / MANIFEST, _json(wanted))
        recording = Recording.open(folder)
        if changed := [key for key in wanted if recording.manifest.get(key) != wanted[key]]:
            raise InputError(f"{folder}: was started with another {', '.join(changed)}; name a new folder")
        yield RecordingWriter(recording)


def refuse_occupied(folder: Path) -> None:
    """A recording goes in a new or empty folder. A kill may have left the start of its manifest there."""
    with blame(folder):
        if folder.exists() and not Recording.is_at(folder) and set(os.listdir(folder)) - {".recording.partial.json"}:
            raise InputError("not empty, and not a recording; name a new folder")


def _write_durably(path: Path, content: bytes) -> None:
    with blame(path):
        _make_folder(path.parent)
        with replacing(path) as scratch, scratch.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        _sync(path.parent)


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.absolute().parent)
        folder.mkdir()
        _sync(folder.absolute().parent)


def _sync(folder: Path) -> None:
    """A new name survives a power cut only once its folder is flushed."""
    with _opened(folder) as descriptor:
        os.fsync(descriptor)


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _png(image: Array) -> bytes:
    return cv2.imencode(".png", image)[1].tobytes()


def _json(content: object) -> bytes:
    return (json.dumps(content, default=lambda value: np.asarray(value).tolist()) + "\n").encode()


def _camera_info(camera: Camera) -> bytes:
    info = {
        "image_width": camera.width,
        "image_height": camera.height,
        "camera_matrix": {"rows": 3, "cols": 3, "data": camera.K.ravel().tolist()},
        "distortion_model": camera.distortion_model,
        "distortion_coefficients": {"rows": 1, "cols": len(camera.distortion), "data": list(camera.distortion)},
    }
    return yaml.safe_dump(json.loads(_json(info)), default_flow_style=None, sort_keys=False).encode()
