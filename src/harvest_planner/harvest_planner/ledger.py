"""What has been tried for each ripe fruit, and which to work on next."""

from dataclasses import dataclass, field

import numpy as np

from fruit_core.arrays import Array
from harvest_planner.fruits import Fruit, is_same
from harvest_planner.row import UP, Row

_CLUSTER, _BESIDE_THE_REGION = 0.08, 0.08
_MOST_IN_THE_WAY = 0.05


@dataclass(eq=False)
class Entry:
    fruit: Fruit
    outcome: str = "not tried"
    attempts: int = 0
    looks: list[Array] = field(default_factory=list)
    """The directions from which it has had a look of its own."""
    waiting: bool = False
    """It can't be picked as things stand."""
    hopeless: bool = False
    """Nor would seeing more change that."""
    done: bool = False
    verified: bool = False


class Ledger:
    def __init__(self, row: Row, ripe_from: float) -> None:
        self._row, self._ripe_from = row, ripe_from
        self.entries: list[Entry] = []
        self._current: list[Entry] = []

    def update(self, fruits: list[Fruit]) -> None:
        self._current = []
        for fruit in fruits:
            known = (each for each in self.entries if each.outcome != "picked" and each not in self._current)
            entry = next((each for each in known if each.fruit.id == fruit.id or is_same(each.fruit, fruit)), None)
            wanted = fruit.ripeness >= self._ripe_from and self._row.region.distance(fruit.centre) < _BESIDE_THE_REGION
            if wanted and not entry:
                self.entries.append(entry := Entry(fruit))
            if entry:
                entry.fruit = fruit
                if wanted:
                    self._current.append(entry)
                elif not entry.done:
                    entry.outcome = "not ripe on a closer look"
        for entry in self.entries:
            if not entry.done and not any(entry.fruit is fruit for fruit in fruits):
                entry.outcome = "no longer tracked"

    @property
    def open(self) -> list[Entry]:
        return [entry for entry in self._current if not entry.done]

    @property
    def picked(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.outcome == "picked"]

    def next(self, tool: Array) -> Entry | None:
        """Fruit that no other ripe fruit is in front of or under comes first, and of that the nearest to the `tool`."""
        ready = [entry for entry in self.open if not entry.waiting]
        centres = np.reshape([entry.fruit.centre for entry in ready], (-1, 3))
        offsets = centres[:, None] - centres
        behind = (offsets @ (self._row.facing + 0.5 * UP) > 0) & (np.linalg.norm(offsets, axis=-1) < _MOST_IN_THE_WAY)
        return ready[int((behind.sum(1) + np.linalg.norm(centres - tool, axis=1)).argmin())] if ready else None

    def wake(self, near: Array | None = None) -> None:
        """Give waiting fruit another chance: that around a place which has just been cleared, or else all with hope."""
        for entry in self.entries:
            if not entry.hopeless if near is None else np.linalg.norm(entry.fruit.centre - near) < _CLUSTER:
                entry.waiting = entry.hopeless = False
