"""What a training run is asked to do, and the data that it reads."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from fruit_core import bop
from fruit_core.catalogue import read_catalogue
from fruit_core.categories import CATEGORIES, Category
from fruit_core.errors import InputError
from fruit_core.photo_sets import PhotoSet, read_fruitless, read_photo_set
from seed_perception.training.session import Budget

REHEARSAL = tuple(sorted(Path(__file__).with_name("rehearsal").iterdir()))
"""A few rendered frames, which keep each category in practice while fine-tuning on boxes."""


@dataclass(frozen=True)
class Plan:
    steps: int
    preset: str | None = None
    """Train the detector from the start, as this preset."""
    init: Path | None = None
    """The model that gives whatever isn't trained from the start."""
    synthetic: tuple[Path, ...] = ()
    photos: tuple[Path, ...] = ()
    classes: tuple[str, ...] = ()
    backgrounds: tuple[Path, ...] = ()
    batch_size: int = 16
    seed: int = 0
    crop_preset: str | None = None
    """Train a crop network from the start, as this preset."""
    only: str | None = None
    """`detector` or `crops`."""
    minutes: float = math.inf
    rate: float = 1.0
    """Times the preset's learning rate."""
    crop_batch_size: int = 64
    teacher: Path | None = None
    """A model whose crop network labels the stem axes of `photos`."""

    @property
    def budget(self) -> Budget:
        return Budget(self.steps, 60 * self.minutes)

    @property
    def fine_tuning(self) -> bool:
        return not self.synthetic

    @cached_property
    def catalogue(self) -> tuple[Category, ...]:
        """The longest list of categories among the model and the data sets, of which the others must be starts."""
        lists = {folder: read_catalogue(folder) for folder in filter(None, (self.init, self.teacher, *self.synthetic))}
        longest = max(lists.values(), key=len, default=CATEGORIES)
        for folder, categories in lists.items():
            if any(ours.name != theirs.name for ours, theirs in zip(longest, categories, strict=False)):
                own = ", ".join(category.name for category in longest[len(CATEGORIES) :])
                raise InputError(f"{folder}: its own categories aren't {own} in that order; generate them together")
        return longest

    @cached_property
    def scenes(self) -> list[list[Path]]:
        return [bop.scene_folders(root) for root in self.synthetic or REHEARSAL]

    @cached_property
    def photo_sets(self) -> list[PhotoSet]:
        return [read_photo_set(path, self.classes, [one.name for one in self.catalogue]) for path in self.photos]

    @cached_property
    def fruitless(self) -> list[PhotoSet]:
        return [read_fruitless(path) for path in self.backgrounds]
