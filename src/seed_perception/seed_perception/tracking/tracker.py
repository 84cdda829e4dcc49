"""From each image's fruit to tracks in a fixed frame."""

from collections.abc import Sequence
from itertools import count

import numpy as np

from fruit_core.arrays import Array
from fruit_core.camera import Camera
from fruit_core.depth import DepthImage
from fruit_core.meshes import Mesh
from fruit_core.transforms import apply
from seed_perception.detector import Detection, Detector
from seed_perception.tracking.track import Track

CALIBRATION_DOUBT = 0.001


class Tracker:
    def __init__(self, detector: Detector, *, calibration_doubt: float = CALIBRATION_DOUBT) -> None:
        self._detector, self._floor, self._ids = detector, calibration_doubt**2, count(1)
        self.clear()

    def clear(self) -> None:
        self.tracks: list[Track] = []
        self._stamp = -np.inf

    def mesh(self, track: Track) -> Mesh:
        return self._detector.categories[track.category].mesh(track.lattice, track.size)

    def update(
        self,
        fruits: Sequence[Detection],
        camera: Camera,
        T_world_camera: Array,
        stamp: float | None = None,
        depth: DepthImage | None = None,
    ) -> list[Track]:
        if stamp is not None:
            if stamp < self._stamp:
                self.clear()
            self._stamp = stamp
        free, kept, turn = list(self.tracks), [], np.kron(np.eye(2), T_world_camera[:3, :3])
        for fruit in fruits:
            T, covariance = T_world_camera @ fruit.T_camera_fruit, turn @ fruit.covariance @ turn.T
            covariance[:3, :3] += self._floor * np.eye(3)
            misses = [(each.T_world_fruit - T)[:3, 3] for each in free]
            costs = [
                miss @ np.linalg.solve((each.covariance + covariance)[:3, :3], miss)
                for each, miss in zip(free, misses, strict=True)
            ]
            number = free.pop(int(np.argmin(costs))).id if min(costs, default=np.inf) < 16 else next(self._ids)
            stem = apply(T, self._detector.mesh(fruit).vertices[-1:])[0]
            seen = fruit.category, fruit.ripeness, fruit.score, T, fruit.size, covariance, fruit.lattice
            kept.append(Track(number, *seen, stem, 0))
        self.tracks = sorted(free + kept, key=lambda track: track.id)
        return self.tracks
