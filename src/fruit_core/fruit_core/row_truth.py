"""What is really in a simulated harvest row: the simulator writes it and the judge reads it. All in the base frame."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from fruit_core.arrays import Array
from fruit_core.categories import CATEGORIES
from fruit_core.errors import blame
from fruit_core.files import read_versioned, write_json
from fruit_core.meshes import Mesh

_FILE, _FORMAT = "row.json", 1
RIPE, UNRIPE = 0.8, 0.5
"""A harvester must pick from the first ripeness, and must not pick under the second."""


@dataclass(frozen=True, eq=False)
class TrueFruit:
    T_base_fruit: Array
    ripeness: float
    size: Array
    lattice: Array

    @cached_property
    def mesh(self) -> Mesh:
        """The strawberry's body as it is rendered, in the fruit frame."""
        return CATEGORIES[0].mesh(self.lattice, self.size)

    @property
    def centre(self) -> Array:
        return self.T_base_fruit[:3, 3]

    @property
    def axis(self) -> Array:
        return self.T_base_fruit[:3, 2]


@dataclass(frozen=True, eq=False)
class Rod:
    """A stem or a post."""

    path: Array
    radius: float
    bears: tuple[int, ...] = ()
    """The fruit that hang by it."""

    def points(self, spacing: float) -> Array:
        """Evenly along it from end to end, at most `spacing` apart."""
        along = np.r_[0, np.linalg.norm(np.diff(self.path, axis=0), axis=1).cumsum()]
        places = np.linspace(0, along[-1], int(along[-1] / spacing) + 2)
        return np.stack([np.interp(places, along, axis) for axis in self.path.T], axis=-1)


@dataclass(frozen=True, eq=False)
class RowTruth:
    fruits: list[TrueFruit]
    stems: list[Rod]
    posts: list[Rod]
    gutter: Array
    """The lowest and highest corners of a box."""
    leaves: Array
    """Each leaf's centre, for pictures."""

    def write(self, folder: Path) -> None:
        write_json(folder / _FILE, {"format_version": _FORMAT} | asdict(self), indent=None)

    @classmethod
    def read(cls, folder: Path) -> "RowTruth":
        content = read_versioned(folder / _FILE, _FORMAT)
        with blame(folder / _FILE):
            fruits = [
                TrueFruit(
                    np.array(one["T_base_fruit"]), one["ripeness"], np.array(one["size"]), np.array(one["lattice"])
                )
                for one in content["fruits"]
            ]
            stems, posts = (
                [Rod(np.array(one["path"]), one["radius"], tuple(one["bears"])) for one in content[kind]]
                for kind in ("stems", "posts")
            )
            return cls(fruits, stems, posts, np.array(content["gutter"]), np.reshape(content["leaves"], (-1, 3)))
