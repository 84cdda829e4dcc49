"""What decides a data set's content."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fruit_core.categories import CATEGORIES, Category
from fruit_core.own_category import OwnMesh
from straw6d_sim.produce.own_fruit import own_fruit


@dataclass(frozen=True)
class Recipe:
    """Scene n of a recipe is always the same."""

    seed: int = 0
    preset: str = "varied"
    layout: str | None = None
    """One of the preset's layouts, or None for its own mix."""
    views: int = 80
    backgrounds: tuple[Path, ...] = ()
    categories: tuple[str, ...] = ()
    """Those that produce scenes hold. Empty means all. Users' own are always there."""
    hdri: tuple[Path, ...] = ()
    textures: tuple[Path, ...] = ()
    """Users' UV maps, each in a folder named for its category."""
    meshes: tuple[OwnMesh, ...] = ()
    """Users' own categories."""
    distance: float | None = None
    """Metres to the fruit of a produce test scene, if not the usual."""
    scans: tuple[Path, ...] = ()

    def catalogue(self) -> tuple[Category, ...]:
        """The categories in the order of their `obj_id`."""
        return (*CATEGORIES, *(own_fruit(own).category for own in self.meshes))

    def settings(self) -> dict[str, Any]:
        """For the manifest. An option that isn't used is null, which is also how a manifest older than it reads."""
        return {
            "seed": self.seed,
            "preset": self.preset,
            "layout": self.layout,
            "views": self.views,
            "backgrounds": [path.name for path in self.backgrounds],
            "categories": sorted(self.categories) or None,
            "hdri": [path.name for path in self.hdri] or None,
            "textures": [f"{path.parent.name}/{path.name}" for path in self.textures] or None,
            "meshes": [[own.name, _digest(own.path), own.unit, own.axis, own.symmetry] for own in self.meshes] or None,
            "distance": self.distance,
            "scans": [path.name for path in self.scans] or None,
        }


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
