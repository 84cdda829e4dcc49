"""From each image's fruit to tracks in a fixed frame."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress, count

import numpy as np

from fruit_core.arrays import Array
from fruit_core.camera import Camera
from fruit_core.depth import DepthImage
from fruit_core.errors import InputError
from fruit_core.meshes import Mesh
from fruit_core.transforms import apply, unit
from seed_perception.detection import Detection
from seed_perception.detector import Detector
from seed_perception.tracking.absence import note_missing, note_newcomers
from seed_perception.tracking.association import associate, merge_doubles
from seed_perception.tracking.followed import Followed
from seed_perception.tracking.fusion import fuse, in_world, reconciled
from seed_perception.tracking.track import Track

CALIBRATION_DOUBT = 0.0005
POSE_DOUBT = 0.001, np.radians(0.2)
"""Metres and radians."""
_LONGEST_FRAME = 0.5
"""Seconds. An unordered view counts as this long."""
_BEYOND_THE_IMAGE = 0.15
_MOVED_AFTER, _EARLIER_VIEWS = 3, 4


class Tracker:
    """Follows the fruit that `detector` finds, and fits each to its views together.

    Both doubts are standard deviations on each axis. `pose_doubt` (metres, radians) is the error of the camera's pose
    that differs from place to place, and so averages out. `calibration_doubt` (metres) is the error that doesn't.
    With `tentative`, tracks that have had more misses than hits are listed too: a robot must keep clear of them.
    """

    def __init__(
        self,
        detector: Detector,
        *,
        calibration_doubt: float = CALIBRATION_DOUBT,
        pose_doubt: tuple[float, float] = POSE_DOUBT,
        tentative: bool = False,
    ) -> None:
        for name, doubts in (("calibration_doubt", [calibration_doubt]), ("pose_doubt", pose_doubt)):
            if not all(0 <= doubt < np.inf for doubt in doubts):
                raise InputError(f"{name} must be finite and not negative, not {', '.join(map(str, doubts))}")
        self._detector, self._calibration_doubt, self._pose_doubt = detector, calibration_doubt, pose_doubt
        self._tentative = tentative
        self._new_ids, self._images = count(1), count()
        self.clear()

    def clear(self) -> None:
        """Forget every fruit. Ids are never used again."""
        self.tracks: list[Track] = []
        self.ids: list[int] = []
        """The track of each fruit in the last update."""
        self._followed: list[Followed] = []
        self._positions = np.empty((0, 3))
        self._stamp: float | None = None
        self._earlier: deque[Array] = deque(maxlen=_EARLIER_VIEWS)

    def mesh(self, track: Track) -> Mesh:
        """The track's surface, in the fruit frame."""
        return self._detector.categories[track.category].mesh(track.lattice, track.size, track.fine_lattice)

    def update(
        self,
        fruits: Sequence[Detection],
        camera: Camera,
        T_world_camera: Array,
        stamp: float | None = None,
        depth: DepthImage | None = None,
    ) -> list[Track]:
        """Take in one image's fruit, and return every track, oldest first. `camera` must have that image's size.

        With no `stamp` (seconds), views are of one still scene, in any order. A stamp that jumps back clears the
        tracker. `depth`, as given to `detect`, tells fruit that is gone from fruit that is hidden.
        """
        T_world_camera = np.array(T_world_camera, float)
        if T_world_camera.shape != (4, 4) or not np.isfinite(T_world_camera).all():
            raise InputError("T_world_camera must be a 4x4 matrix of finite numbers")
        seconds, T_camera_world = self._advance(stamp), np.linalg.inv(T_world_camera)
        near = self._in_view(camera, T_camera_world)
        nearby = [self._followed[index] for index in near]
        matched, moved = {}, set()
        for index, followed, surprising in associate(fruits, nearby, T_camera_world, self._pose_doubt):
            matched[index] = followed
            followed.surprises = (followed.surprises + 1) * (surprising and stamp is not None)
            if followed.surprises >= _MOVED_AFTER:
                moved.add(index)
        known = len(self._followed)
        changed = self._take_in(fruits, matched, moved, camera, T_world_camera)
        self._refit(changed, camera)
        for followed in matched.values():
            followed.track = replace(followed.track, ripeness=followed.ripeness, score=followed.score)
        found = set(matched.values())
        note_missing([each for each in nearby if each not in found], fruits, camera, T_world_camera, depth, seconds)
        note_newcomers(self._followed[known:], camera, self._earlier)
        self._earlier.append(T_camera_world)
        nearby += self._followed[known:]
        heirs = merge_doubles(changed, nearby)
        self.ids = [heirs.get(matched[index], matched[index]).id for index in range(len(fruits))]
        self._file(np.r_[near, known : len(self._followed)], nearby)
        return self.tracks

    def _advance(self, stamp: float | None) -> float:
        """How many seconds this frame stands for."""
        if stamp is None:
            return _LONGEST_FRAME
        if self._stamp is not None and stamp < self._stamp:
            self.clear()
        before, self._stamp = self._stamp, stamp
        return 0.0 if before is None else min(stamp - before, _LONGEST_FRAME)

    def _in_view(self, camera: Camera, T_camera_world: Array) -> Array:
        """Only these tracks cost time. A cone, since a lens's distortion means nothing far outside its image."""
        corners = np.array([(0, 0), (1, 0), (0, 1), (1, 1)], float) * (camera.width, camera.height)
        widest = np.arccos(unit(camera.rays(corners))[:, 2].min()) + _BEYOND_THE_IMAGE
        return np.flatnonzero(unit(apply(T_camera_world, self._positions))[:, 2] > max(np.cos(widest), 0.05))

    def _take_in(
        self,
        fruits: Sequence[Detection],
        matched: dict[int, Followed],
        moved: set[int],
        camera: Camera,
        T_world_camera: Array,
    ) -> list[Followed]:
        """Keep the sightings that add something, and return their tracks. New ones are added to `matched`."""
        eye = T_world_camera[:3, 3]
        for index, followed in matched.items():
            followed.hit(fruits[index])
        useful = [
            index
            for index, fruit in enumerate(fruits)
            if index not in matched or index in moved or matched[index].place_for(fruit, eye)
        ]
        if not useful:
            return []
        chosen = [fruits[index] for index in useful]
        image = next(self._images)
        evidence = in_world(chosen, camera, T_world_camera, image, self._pose_doubt, self._detector.categories)
        for index, fruit, (body, sighting) in zip(useful, chosen, evidence, strict=True):
            if index not in matched:
                matched[index] = Followed(next(self._new_ids), body)
                matched[index].hit(fruit)
                self._followed.append(matched[index])
            followed = matched[index]
            if index in moved:
                followed.start_over(body)
            if place := followed.place_for(fruit, eye):
                followed.keep(*place, reconciled(followed, body, sighting))
        return [matched[index] for index in useful]

    def _refit(self, changed: Sequence[Followed], camera: Camera) -> None:
        if not changed:
            return
        fit = fuse(changed, self._detector.categories, self._detector.shape, video=self._stamp is not None)
        shapes, covariances = fit.shapes, fit.covariance
        stems = apply(shapes.T_frame_fruit, shapes.stem[:, None])[:, 0]
        for number, each in enumerate(changed):
            # A guessed focal length is wrong in the same way in every view.
            guessed = camera.focal_doubt * each.sightings[-1].centre[0, 2]
            each.covariance = fit.position_and_size[number] + np.diag([guessed**2] * 3 + [0])
            covariances[number, :3, :3] += (self._calibration_doubt**2 + guessed**2) * np.eye(3)
            each.track = Track(
                each.id,
                each.body.category[0].name,
                each.ripeness,
                each.score,
                each.shape.T_frame_fruit[0],
                each.shape.size[0],
                covariances[number].copy(),
                each.shape.lattice[0],
                stems[number].copy(),
                each.shape_revision(),
                each.shape.fine_lattice[0],
            )

    def _file(self, indices: Array, touched: Sequence[Followed]) -> None:
        """Bring the lists up to date, after a frame that changed only those at `indices`."""
        self._positions = np.vstack([self._positions, np.empty((len(self._followed) - len(self._positions), 3))])
        self._positions[indices] = np.reshape([each.body.position for each in touched], (-1, 3))
        kept = np.ones(len(self._followed), bool)
        kept[indices] = [not each.lost for each in touched]
        if not kept.all():
            self._followed, self._positions = list(compress(self._followed, kept)), self._positions[kept]
        self.tracks = [each.track for each in self._followed if each.reported or self._tentative]
