"""Writing results so that an interrupted run loses nothing, and reading our own versioned files."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from fruit_core.errors import InputError, blame

MAX_TEXT_BYTES, MAX_SETTINGS_BYTES = 10**9, 10**7
"""For tables of labels, and for files that describe one thing, such as a camera or a pose."""


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a scratch path that becomes `path` only if the block succeeds."""
    if path.exists() and not path.is_file():
        # A pipe or device, such as /dev/stdout, is written to and never replaced.
        yield path
        return
    path = path.resolve()
    scratch = path.with_name(f".{path.stem}.partial{path.suffix}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_json(path: Path, content: object, indent: int | None = 1) -> None:
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(content, indent=indent, default=lambda value: np.asarray(value).tolist()) + "\n")


def read_limited(path: Path, most_bytes: int = MAX_TEXT_BYTES) -> bytes:
    if path.stat().st_size > most_bytes:
        raise InputError(f"is over the limit of {most_bytes // 10**6} MB")
    return path.read_bytes()


def read_json(path: Path) -> Any:
    with blame(path):
        return json.loads(read_limited(path))


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    content = read_json(path)
    with blame(path):
        if content["format_version"] > newest:
            raise InputError(f"format version {content['format_version']} needs a newer fruitpose")
    return content


def claim_folder(folder: Path, overwrite: bool = False) -> None:
    """Create an output folder, refusing one that holds anything."""
    if not overwrite and folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder}: not empty; name a new folder")
    folder.mkdir(parents=True, exist_ok=True)


def claim_file(path: Path, overwrite: bool = False) -> None:
    """Make way for an output file, refusing to replace one that holds anything."""
    if path.is_dir():
        raise InputError(f"{path}: is a folder; name a file")
    if not overwrite and path.exists() and path.stat().st_size:
        raise InputError(f"{path}: exists; name a new file or pass --overwrite")
    path.parent.mkdir(parents=True, exist_ok=True)


def claim_resumable(record: Path, settings: dict[str, Any]) -> None:
    """Start a run in `record`'s folder, or join the one there if it had the same settings."""
    settings = json.loads(json.dumps(settings))
    if not record.exists():
        claim_folder(record.parent)
        write_json(record, settings)
    earlier = read_json(record)
    if changed := [key for key in settings if earlier.get(key) != settings[key]]:
        raise InputError(f"{record.parent}: was started with another {', '.join(changed)}; name a new folder")
