"""Posed views to label: a recording's two passes, or a plain folder of images."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from tqdm import tqdm

from fruit_core.errors import InputError
from fruit_core.photo_shots import PhotoShots
from fruit_core.shots import Shot
from pear_capture.recording import ISOLATED, OCCLUDED, Recording

FEWEST_VIEWS, MOST_VIEWS = 5, 5000

Views = Mapping[int, Callable[[], Shot]]
"""What reads each view, by its image id. Pixels are read anew each time, so memory holds only crops."""


@dataclass(frozen=True)
class Source:
    name: str
    isolated: Views
    occluded: Views = field(default_factory=dict)
    simulated: bool = False
    category: str | None = None

    def __post_init__(self) -> None:
        if not FEWEST_VIEWS <= len(self.isolated) <= MOST_VIEWS:
            raise InputError(f"{self.name}: has {len(self.isolated)} views; {FEWEST_VIEWS} to {MOST_VIEWS} are needed")

    @classmethod
    def recorded(cls, recording: Recording) -> "Source":
        passes = (
            {index: partial(recording.shot, part, index) for index in recording.stored(part)}
            for part in (ISOLATED, OCCLUDED)
        )
        return cls(str(recording.folder), next(passes), next(passes), recording.simulated, recording.category)

    @classmethod
    def photographed(cls, folder: str, names: Sequence[str], photos: PhotoShots) -> "Source":
        """An image's id is its stem, if all are distinct numbers, and else its place in order of name."""
        stems = [Path(name).stem for name in names]
        numbers = [int(stem) for stem in stems if stem.isdecimal() and int(stem) < 10**6]
        ids = numbers if len(set(numbers)) == len(names) else range(len(names))
        pairs = sorted(zip(ids, names, strict=True))
        return cls(folder, {number: partial(photos.read, name) for number, name in pairs})


def shots(views: Views, doing: str) -> Iterator[tuple[int, Shot]]:
    for number, read in tqdm(views.items(), doing, unit="view", leave=False, disable=None):
        yield number, read()
