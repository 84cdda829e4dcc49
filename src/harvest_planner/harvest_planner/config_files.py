"""The harvester's own YAML files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from franka_arm.entries import known, numbers
from fruit_core.errors import InputError, blame

FORMAT_VERSION = 1
_MOST_BYTES = 100_000


@contextmanager
def reading(path: Path | str, *keys: str) -> Iterator[dict[str, Any]]:
    """The file's entries, which must be among `keys`. Whatever is wrong with them is blamed on the file."""
    with blame(path):
        with Path(path).open("rb") as file:
            text = file.read(_MOST_BYTES + 1)
        if len(text) > _MOST_BYTES:
            raise InputError("larger than 100 kB")
        try:
            entry = yaml.safe_load(text)
        except (yaml.YAMLError, RecursionError) as error:
            raise InputError(f"not YAML: {' '.join(str(error).split())}") from error
        known(entry, "format_version", *keys)
        if numbers(entry, "format_version", (), FORMAT_VERSION, within=(1, np.inf)) > FORMAT_VERSION:
            raise InputError(f"format version {entry['format_version']} needs a newer fruitpose")
        yield entry
