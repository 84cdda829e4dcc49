"""The kinds of fruit. Their order gives the network's channels and BOP's `obj_id` (from 1)."""

from dataclasses import dataclass

from fruit_core.errors import InputError

RIPE_FROM = 0.5


@dataclass(frozen=True)
class Category:
    name: str
    mean_size: tuple[float, float, float]
    """Metres along the fruit's x, y and z."""
    axisymmetric: bool


CATEGORIES = (
    Category("strawberry", (0.024, 0.024, 0.030), True),
    Category("apple", (0.076, 0.076, 0.070), True),
    Category("avocado", (0.066, 0.066, 0.100), True),
    Category("banana", (0.070, 0.036, 0.180), False),
    Category("carrot", (0.032, 0.032, 0.170), True),
    Category("lemon", (0.058, 0.058, 0.080), True),
    Category("long_pepper", (0.055, 0.042, 0.170), False),
    Category("pear", (0.066, 0.066, 0.098), True),
    Category("pumpkin", (0.150, 0.150, 0.115), True),
)
CATEGORY_NAMES = tuple(category.name for category in CATEGORIES)


def category_index(name: str) -> int:
    if name not in CATEGORY_NAMES:
        raise InputError(f"unknown category {name!r}; choose from {', '.join(CATEGORY_NAMES)}")
    return CATEGORY_NAMES.index(name)
