"""A JSON report whose frames wait on disk, so that a recording of any length takes the same memory."""

import json
import shutil
from pathlib import Path
from typing import IO, Any

import numpy as np

from fruit_core.files import replacing


class FrameReport:
    def __init__(self, spool: IO[str]) -> None:
        self._spool, self._separator = spool, ""

    def add(self, frame: dict[str, Any]) -> None:
        self._spool.write(f"{self._separator}\n{_encode(frame)}")
        self._separator = ","

    def save(self, path: Path, **entries: object) -> None:
        """`frames`, one a line, and then `entries`."""
        self._spool.seek(0)
        with replacing(path) as scratch, scratch.open("w") as file:
            file.write('{"frames": [')
            shutil.copyfileobj(self._spool, file)
            file.write("\n]" + "".join(f',\n"{key}": {_encode(value)}' for key, value in entries.items()) + "}\n")


def _encode(content: object) -> str:
    return json.dumps(content, default=lambda value: np.asarray(value).tolist())
