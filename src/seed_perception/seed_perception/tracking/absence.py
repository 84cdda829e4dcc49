"""Why a track that lies in view wasn't detected: it is hidden, or overlooked, or gone."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from fruit_core.arrays import Array
from fruit_core.camera import Camera
from fruit_core.depth import DepthImage
from fruit_core.transforms import apply, unit
from seed_perception.detection import Detection
from seed_perception.fit.tables import joined
from seed_perception.tracking.followed import Followed

_SEEN_THROUGH_FRAMES = 3
_UNSEEN_SECONDS = 5.0
_LEAST_PIXELS, _FEWEST_PROBES = 12, 3
_DEPTH_MARGIN, _FACING = 0.006, -0.4
_THROUGH_SHARE, _HIDDEN_SHARE = 0.75, 0.3


def note_newcomers(new: Sequence[Followed], camera: Camera, earlier: Sequence[Array]) -> None:
    """Count against new tracks the `earlier` views, each a `T_camera_world`, that had their place in the image."""
    if new and earlier:
        centres = apply(np.array(earlier), np.concatenate([each.body.position for each in new]))
        for followed, frames in zip(new, _framed(camera, centres)[1].sum(0), strict=True):
            followed.miss(frames)


def note_missing(
    missing: Sequence[Followed],
    fruits: Sequence[Detection],
    camera: Camera,
    T_world_camera: Array,
    depth: DepthImage | None,
    seconds: float,
) -> None:
    """Count the evidence against those that this frame, which stands for `seconds`, should have shown."""
    if not missing:
        return
    shapes = joined([each.shape for each in missing])
    poses = np.linalg.inv(T_world_camera) @ shapes.T_frame_fruit
    probes = apply(poses, shapes.probes)
    facing = (shapes.probe_normals @ poses[:, :3, :3].swapaxes(1, 2) * unit(probes)).sum(-1) < _FACING
    pixels, framed = _framed(camera, probes)

    def share(of: ArrayLike, among: Array = facing) -> Array:
        return np.logical_and(of, among).sum(1) / among.sum(1).clip(1)

    clear = (share(framed) == 1) & (shapes.size.min(1) * camera.fx > _LEAST_PIXELS * poses[:, 2, 3])
    boxes = np.array([fruit.box_xyxy for fruit in fruits]).reshape(-1, 1, 1, 4)
    covered = share(((pixels > boxes[..., :2]) & (pixels < boxes[..., 2:])).all(-1).any(0)) > _HIDDEN_SHARE
    judged = through = hidden = np.zeros(len(missing), bool)
    if depth:
        doubt = np.sqrt([np.trace(each.covariance[:3, :3]) for each in missing])
        measured, margin = depth.at(_ahead(probes)), _DEPTH_MARGIN + 2 * doubt[:, None]
        valid, behind = facing & (measured > 0), measured - probes[..., 2]
        judged = (valid.sum(1) >= _FEWEST_PROBES) & (2 * doubt < shapes.size.min(1))
        through = judged & (share(behind > margin, valid) >= _THROUGH_SHARE)
        hidden = share(behind < -margin, valid) > _HIDDEN_SHARE
    for number in np.flatnonzero(clear & ~hidden).tolist():
        followed = missing[number]
        followed.miss()
        if through[number]:
            followed.absence += 1 / _SEEN_THROUGH_FRAMES
        elif not (judged[number] or covered[number]) and followed.was_seen_from(T_world_camera[:3, 3]):
            # Without depth, a leaf may hide it from any new place, and may blow across it for a while.
            followed.absence += seconds / _UNSEEN_SECONDS


def _framed(camera: Camera, points: Array) -> tuple[Array, Array]:
    """The pixels of points (..., 3), and which are in the image."""
    pixels = camera.project(_ahead(points))
    return pixels, ((pixels >= 0) & (pixels < (camera.width, camera.height))).all(-1) & (points[..., 2] > 0)


def _ahead(points: Array) -> Array:
    return points.clip((-np.inf, -np.inf, 1e-3))
