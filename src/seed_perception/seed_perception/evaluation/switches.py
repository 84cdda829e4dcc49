"""How often a headline fruit changes its id, counted in two ways."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fruit_core.arrays import Array
from fruit_core.bop import Frame
from fruit_core.fruit import LabelledFruit
from seed_perception.detector import Detection
from seed_perception.evaluation.outcomes import Outcome
from seed_perception.tracking.association import best_pairs
from seed_perception.tracking.track import Track

_RANGE_WEIGHT = 0.1


class _Tally:
    def __init__(self) -> None:
        self.last: dict[tuple[int, int], int] = {}
        self.switches = 0

    def note(self, frame: Frame, fruit: LabelledFruit, now: int) -> None:
        self.switches += self.last.get((frame.scene_id, fruit.instance), now) != now
        self.last[frame.scene_id, fruit.instance] = now

    @property
    def rate(self) -> float | None:
        return 100 * self.switches / len(self.last) if self.last else None


class Switches:
    def __init__(self) -> None:
        self._tracks, self._boxes = _Tally(), _Tally()

    def note_tracks(self, frame: Frame, tracks: Sequence[Track], ranged: bool) -> None:
        """As CLEAR MOT counts: a fruit keeps its last track for as long as that track's centre lies inside it."""
        table, ids = np.zeros((len(frame.fruits), len(tracks))), np.array([track.id for track in tracks])
        for row, fruit in enumerate(frame.fruits):
            table[row] = nearness(fruit, frame, tracks, fruit.size.max() / 2, not ranged)
            table[row] += 2 * (table[row] > 0) * (ids == self._tracks.last.get((frame.scene_id, fruit.instance), -1))
        for row, column in best_pairs(table):
            if frame.fruits[row].headline:
                self._tracks.note(frame, frame.fruits[row], tracks[column].id)

    def note_boxes(self, frame: Frame, outcomes: Sequence[Outcome], ids: dict[Detection, int]) -> None:
        """By the id of the detection on each label. One box around two fruit counts here, though no track moves."""
        for each in outcomes:
            if each.found and each.label and each.label.fruit:
                self._boxes.note(frame, each.label.fruit, ids[each.found])

    def figures(self) -> dict[str, Any]:
        return {
            "followed_fruit": len(self._tracks.last),
            "id_switches": self._tracks.switches,
            "id_switches_per_100_fruit": self._tracks.rate,
            "box_id_switches_per_100_fruit": self._boxes.rate,
        }


def nearness(fruit: LabelledFruit, frame: Frame, tracks: Sequence[Track], reach: float, unranged: bool) -> Array:
    """Of each track, from 1 at the fruit's centre to 0 at `reach`. If `unranged`, a miss along the ray counts less."""
    centre = frame.T_world_camera[:3] @ fruit.T_camera_fruit[:, 3]
    miss = np.reshape([track.T_world_fruit[:3, 3] for track in tracks], (-1, 3)) - centre
    if unranged:
        ray = centre - frame.T_world_camera[:3, 3]
        miss -= (1 - _RANGE_WEIGHT) * np.outer(miss @ ray, ray) / (ray @ ray)
    return (1 - np.linalg.norm(miss, axis=1) / reach).clip(0)
