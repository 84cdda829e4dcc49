"""What decides a data set's content."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fruit_core.categories import CATEGORIES, Category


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
    """Those that produce scenes hold. Empty means all."""
    hdri: tuple[Path, ...] = ()
    textures: tuple[Path, ...] = ()
    """Users' UV maps, each in a folder named for its category."""

    def catalogue(self) -> tuple[Category, ...]:
        """The categories in the order of their `obj_id`."""
        return CATEGORIES

    def chosen_categories(self) -> list[Category]:
        return [one for one in CATEGORIES if not self.categories or one.name in self.categories]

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
        }
