"""What the tracker remembers of one fruit: a few sightings from distinct places, and the body fitted to them."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from math import dist

import numpy as np

from fruit_core.arrays import Array
from seed_perception.detection import Detection
from seed_perception.fit.bodies import Bodies, Shapes
from seed_perception.fit.sightings import Sightings
from seed_perception.tracking.track import Track

MOST_VIEWS = 6
_SAME_PLACE, _NEW_PLACE = 0.03, 0.15
"""How far the camera has moved, over the fruit's distance. Less is enough for a track that has few views."""
_REFRESH_HITS = 10
_CLEARER, _NO_WORSE = 0.75, 1.25
_WITHOUT_DEPTH = 3.0
_MOST_MISSES = 150
_EVEN_SCORE, _MISS, _CONFIRMED, _LEAST_CREDIT = 0.35, 0.16, 1.5, -0.4
"""A hit adds its score less the first to a track's credit, and a miss takes the second."""
_LONGEST_MEAN = 30
_NOTICEABLE = 0.015
"""Of a fruit's thickness."""


@dataclass(frozen=True)
class Viewpoint:
    eye: Array
    """Where the camera first was. It outlasts a refresh, or a slow camera would drag it along."""
    vagueness: float
    category: str
    hits: int


@dataclass(eq=False)
class Followed:
    id: int
    body: Bodies
    sightings: list[Sightings] = field(default_factory=list)
    viewpoints: list[Viewpoint] = field(default_factory=list)
    votes: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    ripeness: float = 0.0
    score: float = 0.0
    hits: int = 0
    misses: int = 0
    credit: float = 0.0
    """Evidence that it is a fruit at all."""
    absence: float = 0.0
    """Evidence since the last hit that it is gone. At 1 it is."""
    surprises: int = 0
    """Hits in a row that weren't where it is thought to be."""
    covariance: Array = field(init=False)
    """4x4 over position and log size."""
    shape: Shapes = field(init=False)
    track: Track = field(init=False)
    _revision: int = 0
    _revised_probes: Array | None = None

    @property
    def category(self) -> str:
        return max(self.votes, key=self.votes.__getitem__)

    @property
    def reported(self) -> bool:
        return self.credit >= 0

    @property
    def confirmed(self) -> bool:
        return self.credit >= _CONFIRMED

    @property
    def lost(self) -> bool:
        return self.absence >= 1 or self.misses > _MOST_MISSES

    def hit(self, fruit: Detection) -> None:
        self.hits, self.misses, self.absence = self.hits + 1, 0, 0.0
        self.credit += max(fruit.score - _EVEN_SCORE, _MISS / 2)
        self.votes[fruit.category] += fruit.score
        # Fruit ripens, so old frames fade.
        share = 1 / min(self.hits, _LONGEST_MEAN)
        self.ripeness += share * (fruit.ripeness - self.ripeness)
        self.score += share * (fruit.score - self.score)

    def miss(self, frames: int = 1) -> None:
        """Count frames that should have shown it. A confirmed fruit may be behind leaves for ever."""
        if not self.confirmed:
            self.credit, self.misses = max(self.credit - _MISS * frames, _LEAST_CREDIT), self.misses + frames

    def place_for(self, fruit: Detection, eye: Array) -> tuple[int, Viewpoint] | None:
        """Where to keep a sighting of `fruit` from `eye`, or None if it would add nothing.

        Frames from one place share their errors. So each place has one sighting, and waiting there gains nothing.
        """
        vagueness = float(fruit.side_doubts.mean()) * (1 if fruit.evidence else _WITHOUT_DEPTH)
        new = Viewpoint(eye, vagueness, fruit.category, self.hits)
        gaps = self._gaps(eye)
        if gaps.min(initial=np.inf) > np.interp(len(gaps), (0, MOST_VIEWS), (_SAME_PLACE, _NEW_PLACE)):
            return len(gaps), new
        place = int(gaps.argmin())
        old = self.viewpoints[place]
        if vagueness < _CLEARER * old.vagueness or old.category != self.category == new.category:
            return place, new
        if (
            gaps[place] < _SAME_PLACE
            and self.hits >= old.hits + _REFRESH_HITS
            and vagueness < _NO_WORSE * old.vagueness
        ):
            return place, Viewpoint(old.eye, min(vagueness, old.vagueness), fruit.category, self.hits)
        return None

    def keep(self, place: int, viewpoint: Viewpoint, sighting: Sightings) -> None:
        self.viewpoints[place : place + 1], self.sightings[place : place + 1] = [viewpoint], [sighting]
        if len(self.viewpoints) > MOST_VIEWS:
            worth = [np.sort(self._gaps(each.eye))[1] / each.vagueness for each in self.viewpoints[:-1]]
            least = int(np.argmin(worth))
            del self.viewpoints[least], self.sightings[least]

    def was_seen_from(self, eye: Array) -> bool:
        return bool(self._gaps(eye).min() <= _NEW_PLACE)

    def start_over(self, body: Bodies) -> None:
        """For a fruit that has moved: its old views no longer show it."""
        self.body = body._replace(rotation=self.body.rotation)
        self.sightings, self.viewpoints, self.surprises = [], [], 0

    def absorb(self, other: "Followed") -> None:
        """Take the place of a track of the same fruit. The one with more credit has the better views."""
        if other.credit > self.credit:
            self.body, self.shape, self.covariance, self.votes = other.body, other.shape, other.covariance, other.votes
            self.sightings, self.viewpoints, self.hits = other.sightings, other.viewpoints, other.hits
            self.credit, self.ripeness, self.score = other.credit, other.ripeness, other.score
            self.track = replace(other.track, id=self.id, shape_revision=self.shape_revision())
        self.misses, self.absence, other.absence = 0, 0, 1

    def shape_revision(self) -> int:
        probes, before = self.shape.probes[0], self._revised_probes
        if before is None or np.linalg.norm(probes - before, axis=1).mean() > _NOTICEABLE * self.shape.size.min():
            self._revision, self._revised_probes = self._revision + 1, probes
        return self._revision

    def _gaps(self, eye: Array) -> Array:
        here = eye.tolist()
        return np.array([dist(each.eye, here) for each in self.viewpoints]) / dist(self.body.position[0], here)
