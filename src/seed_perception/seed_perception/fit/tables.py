"""Named tuples of arrays that have a row for each fruit, or for each sighting."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from fruit_core.arrays import Array

Table = TypeVar("Table", bound=tuple)


def rows(table: Table, index: Array | slice | list[int]) -> Table:
    return type(table)(*(column[index] for column in table))


def row(table: Table, number: int) -> Table:
    """A table of one row. It is a copy, so that it doesn't keep the others in memory."""
    return type(table)(*(column[number : number + 1].copy() for column in table))


def joined(tables: Sequence[Table]) -> Table:
    return type(tables[0])(*map(np.concatenate, zip(*tables, strict=True)))
