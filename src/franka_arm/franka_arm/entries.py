"""Checked access to the entries of a YAML file that a person wrote."""

from difflib import get_close_matches
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fruit_core.arrays import Array
from fruit_core.errors import InputError


def known(entry: Any, *keys: str) -> None:
    """Refuse anything but a mapping with some of these keys."""
    if not isinstance(entry, dict):
        raise InputError(f"must be a mapping of {', '.join(keys)}")
    for key in entry.keys() - set(keys):
        raise InputError(
            f"unknown key {key}; did you mean {' or '.join(get_close_matches(str(key), keys, 1) or keys)}?"
        )


def numbers(
    entry: dict[str, Any],
    key: str,
    shape: tuple[int, ...],
    default: ArrayLike | None = None,
    within: tuple[float, float] = (-20, 20),
) -> Array:
    """Numbers in metres, radians or kilograms. The range catches millimetres and degrees."""
    given = entry[key] if default is None else entry.get(key, default)
    try:
        values = np.array(given, float) if _has_shape(given, shape) else np.array(np.nan)
    except (TypeError, ValueError):
        values = np.array(np.nan)
    if not ((within[0] <= values) & (values <= within[1])).all():
        count = f"{' by '.join(map(str, shape))} numbers" if shape else "a number"
        raise InputError(f"{key} must be {count} from {within[0]:g} to {within[1]:g}")
    return values


def _has_shape(given: Any, shape: tuple[int, ...]) -> bool:
    if not isinstance(given, list | tuple | np.ndarray):
        return not shape
    return bool(shape) and len(given) == shape[0] and all(_has_shape(item, shape[1:]) for item in given)
