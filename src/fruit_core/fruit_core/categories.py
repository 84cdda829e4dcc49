"""The kinds of fruit. Their order gives the network's channels and BOP's `obj_id` (from 1); users' own follow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fruit_core.arrays import Array
from fruit_core.base_meshes import base_mesh
from fruit_core.errors import InputError
from fruit_core.lattice import finely_shaped, shaped
from fruit_core.meshes import Mesh

RIPE_FROM = 0.5


@dataclass(frozen=True, eq=False)
class Category:
    name: str
    base: Mesh
    """In the fruit frame, filling the unit box."""
    mean_size: tuple[float, float, float]
    """Metres along the fruit's x, y and z."""
    axisymmetric: bool
    """Its turn about z can't be seen. Otherwise it is taken to be its own mirror image across xz."""
    size_spread: float = 0.12
    """The relative standard deviation of its overall size."""
    lattice_bound: float = 0.25
    """No lattice offset is larger, in box sizes."""

    def mesh(self, lattice: Array, size: Array, fine_lattice: Array | None = None) -> Mesh:
        """One fruit's surface in the fruit frame, in metres. A `fine_lattice` takes the place of `lattice`."""
        if fine_lattice is not None:
            return replace(self.base, vertices=finely_shaped(self.base.vertices, fine_lattice, size))
        return replace(self.base, vertices=shaped(self.base.vertices, lattice, size))


CATEGORIES = tuple(
    Category(name, base_mesh(name), size, axisymmetric, spread, bound)
    for name, size, axisymmetric, spread, bound in (
        ("strawberry", (0.024, 0.024, 0.030), True, 0.19, 0.9),
        ("apple", (0.076, 0.076, 0.070), True, 0.10, 0.22),
        ("avocado", (0.066, 0.066, 0.100), True, 0.11, 0.35),
        ("banana", (0.056, 0.035, 0.180), False, 0.11, 0.4),
        ("carrot", (0.032, 0.032, 0.170), True, 0.14, 0.45),
        ("lemon", (0.058, 0.058, 0.080), True, 0.11, 0.25),
        ("long_pepper", (0.048, 0.044, 0.170), False, 0.13, 0.45),
        ("pear", (0.066, 0.066, 0.098), True, 0.10, 0.45),
        ("pumpkin", (0.150, 0.150, 0.115), True, 0.15, 0.25),
    )
)
CATEGORY_NAMES = tuple(category.name for category in CATEGORIES)


def category_index(name: str, names: Sequence[str] = CATEGORY_NAMES) -> int:
    if name not in names:
        raise InputError(f"unknown category {name!r}; choose from {', '.join(names)}")
    return names.index(name)
