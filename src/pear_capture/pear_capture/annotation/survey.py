"""A first look at every view with our own perception, and the places where the scanned fruit may lie."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fruit_core.arrays import Array
from fruit_core.camera import Camera
from fruit_core.transforms import apply, unit
from pear_capture.annotation.sources import Views, shots
from seed_perception import Detection, Detector, Track, Tracker

_SIZE_DOUBT, _OFF_CENTRE, _OTHER_CATEGORY = 0.12, 0.2, 4.0
_SEEN_IN, _ALSO_TRIED, _MOST_TRIED = 2, 7.0, 12


@dataclass(frozen=True)
class Look:
    camera: Camera
    T_world_camera: Array
    fruits: list[Detection]
    track_ids: list[int]

    def sighting(self, centre: Array, radius: float) -> Detection | None:
        """What was detected at a place, whatever category it was taken for."""
        point = apply(np.linalg.inv(self.T_world_camera), centre[None])[0]
        best, least = None, 1.0
        for fruit in self.fruits:
            position = fruit.T_camera_fruit[:3, 3]
            aside = np.linalg.norm(unit(position) - unit(point)) * np.linalg.norm(point)
            looks = fruit.size.max() / 2 * np.linalg.norm(point) / np.linalg.norm(position)
            if (gap := np.hypot(aside / (0.6 * radius + 0.008), np.log(looks / radius) / 0.9)) < least:
                best, least = fruit, gap
        return best


@dataclass(frozen=True)
class Place:
    centre: Array
    track: Track | None = None


@dataclass(frozen=True)
class Survey:
    looks: dict[int, Look]
    tracks: list[Track]

    @classmethod
    def of(cls, views: Views, detector: Detector) -> "Survey":
        tracker, looks = Tracker(detector), {}
        for number, shot in shots(views, "detecting"):
            assert shot.T_world_camera is not None
            fruits = detector.detect(shot.rgb, shot.camera, shot.depth)
            tracker.update(fruits, shot.camera, shot.T_world_camera, depth=shot.depth)
            kept = [replace(fruit, evidence=None, mask=fruit.mask.astype(np.float16)) for fruit in fruits]
            looks[number] = Look(shot.camera, shot.T_world_camera, kept, tracker.ids)
        return cls(looks, tracker.tracks)

    @property
    def eyes(self) -> Array:
        return np.array([look.T_world_camera[:3, 3] for look in self.looks.values()])

    @property
    def aim(self) -> Array:
        """The point that the cameras face."""
        return meeting(self.eyes, np.array([look.T_world_camera[:3, 2] for look in self.looks.values()]))

    def places(self, extents: Array | None, category: str | None) -> list[Place]:
        """Tracks that may be a fruit of these sides and this category, the likeliest first."""
        aim, ranked = self.aim, []
        for track in self.tracks:
            centre, radius = track.T_world_fruit[:3, 3], track.size.max() / 2
            seen = [fruit for look in self.looks.values() if (fruit := look.sighting(centre, radius))]
            if len(seen) < _SEEN_IN:
                continue
            unlikely = np.log1p(np.square(np.linalg.norm(centre - aim) / _OFF_CENTRE))
            unlikely -= 2 * np.log(len(seen) / len(self.looks)) + np.log(track.score)
            if category:
                unlikely += _OTHER_CATEGORY * np.mean([fruit.category != category for fruit in seen])
            if extents is not None:
                unlike = np.log(np.sort(extents) / np.sort(track.size)) / _SIZE_DOUBT
                unlikely += unlike @ unlike / 4
            ranked.append((float(unlikely), Place(centre, track)))
        ranked.sort(key=lambda pair: pair[0])
        return _distinct([place for unlikely, place in ranked if unlikely < ranked[0][0] + _ALSO_TRIED])[:_MOST_TRIED]


def meeting(eyes: Array, directions: Array) -> Array:
    """The point nearest to lines (n, 3), some of which may be astray. Parallel ones give a point half a metre on."""
    across = np.eye(3) - unit(directions)[:, :, None] * unit(directions)[:, None]
    guess, weights = (eyes + 0.5 * unit(directions)).mean(0), np.ones(len(eyes))
    for _ in range(8):
        pull = weights[:, None, None] / weights.sum() * across
        point = np.linalg.solve(pull.sum(0) + 1e-6 * np.eye(3), (pull @ eyes[..., None]).sum(0)[:, 0] + 1e-6 * guess)
        misses = np.linalg.norm((across @ (point - eyes)[..., None])[..., 0], axis=1)
        weights = 1 / (0.004**2 + misses**2)
    return point


def _distinct(places: Sequence[Place]) -> list[Place]:
    """One fruit may have a track for each category that it was taken for."""
    kept: list[Place] = []
    for place in places:
        assert place.track
        if all(np.linalg.norm(place.centre - other.centre) > 0.4 * place.track.size.min() for other in kept):
            kept.append(place)
    return kept
