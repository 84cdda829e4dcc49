"""All that the harvester knows of the outside: an arm, its senses, and someone to tell."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from fruit_core.arrays import Array
from fruit_core.depth import DepthImage
from fruit_core.errors import InputError
from harvest_planner.fruits import Fruit
from harvest_planner.picks import Pick


class Stopped(InputError):
    """The harvest can't go on: it was cancelled, perception is stale, or the arm refused."""


@dataclass(frozen=True, eq=False)
class Sight:
    fruits: list[Fruit]
    depth: DepthImage | None
    T_base_camera: Array


class Robot(Protocol):
    """Any of these may raise Stopped."""

    def joints(self) -> Array: ...

    def opening(self) -> float: ...

    def follow(self, path: Array, speeds: Array, progress: Callable[[float], None] | None = None) -> float:
        """Return once at rest, with the seconds it took. `speeds` limit the tool on the way to each waypoint."""

    def grip(self, width: float, force: float = 0.0) -> tuple[bool, float]:
        """Whether it holds something, and the seconds it took. With no `force` the fingers only move."""

    def look(self) -> Sight:
        """From a frame that was exposed after this call began."""

    def check_perception(self) -> None:
        """Return once new tracks have come, which need not be of any use."""


class Listener:
    def phase(self, name: str, fruit_id: int, picked: int, remaining: int) -> None:
        pass

    def planned(self, picks: list[Pick]) -> None:
        pass
