"""All that one image tells about one fruit, small enough for a track to keep."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fruit_core.arrays import Array
from fruit_core.camera import Camera
from fruit_core.depth import DepthImage, readings
from fruit_core.transforms import rigid
from seed_perception.crops import Views
from seed_perception.detection import Detection
from seed_perception.estimates import MASK_SIDE
from seed_perception.fit.masks import PATCH_SIDE, PATCHES, Outline, box_masks, dents, outline, patches

DEPTH_NOISE = 0.002
_OUTLINE_BLURS, _OUTLINE_PIXELS = 0.35, 0.3
_IMAGE_MARGIN, _BEYOND_PIXELS = 1.5, 2.0
_STEEPEST_PATCH = 1.0
"""The spread of a patch's depths over its side, beyond which it holds an edge or flying pixels."""


class Sightings(NamedTuple):
    """A row for each. All is in the frame of the crop's virtual camera, and directions are points at z = 1."""

    T_frame_view: Array
    image: Array
    """A number that sightings share if they share the errors of a camera's pose."""
    pose_doubt: Array
    """(n, 2): of the camera's pose, in metres and radians on each axis."""
    centre: Array
    """Where this view would put the fitted fruit. At first, where the network does."""
    outline: Array
    outline_normals: Array
    outline_doubt: Array
    """Infinite in rows that only fill the array, as is `point_doubt`."""
    dented: Array
    """Which points of the outline lie in a hollow of it, as a leaf's edge does."""
    beyond: Array
    """The depth just outside each point of the outline, or zero."""
    points: Array
    point_doubt: Array
    read_position: Array
    """This and the rest are the networks' reading."""
    read_rotation: Array
    read_size: Array
    read_lattice: Array
    sideways_doubt: Array
    """Radians, as is `tilt_doubt`."""
    tilt_doubt: Array
    side_doubts: Array

    @property
    def has_depth(self) -> Array:
        return np.isfinite(self.point_doubt.min(1))


def sight(fruits: Sequence[Detection], camera: Camera, depth: DepthImage | None = None) -> Sightings:
    """Of fruit found in RGB, in the camera's frame."""
    box, pose, size, lattice, covariance, side_doubts = (
        np.array([getattr(fruit, name) for fruit in fruits], float)
        for name in ("box_xyxy", "T_camera_fruit", "size", "lattice", "covariance", "side_doubts")
    )
    views, count = Views.aimed(camera, box), len(fruits)
    span, masked = views.span[:, None], np.array([fruit.mask.size > 0 for fruit in fruits])
    masks = np.array([fruit.mask if fruit.mask.size else np.zeros((MASK_SIDE,) * 2) for fruit in fruits], np.float32)
    edge = outline(masks)
    pixels = camera.project(views.rays(edge.points))
    # Where the image cuts a fruit off, the mask's edge isn't the fruit's.
    framed = ((pixels > _IMAGE_MARGIN) & (pixels < np.array([camera.width, camera.height]) - 1 - _IMAGE_MARGIN)).all(-1)
    outline_doubt = np.where(framed, np.hypot(_OUTLINE_BLURS * edge.blur * span, _OUTLINE_PIXELS / camera.fx), np.inf)
    if depth:
        masks[~masked] = box_masks(views.placement[~masked, 2:] / span[~masked])
        beyond, (points, point_doubt) = _beyond(views, edge, depth), _points(views, masks, depth)
    else:
        beyond, points = np.zeros_like(edge.blur), np.zeros((count, PATCHES, 3))
        point_doubt = np.full((count, PATCHES), np.inf)
    R_view_camera = views.R_camera_view.swapaxes(1, 2)
    position = (R_view_camera @ pose[:, :3, 3:])[..., 0]
    sideways, tilt = np.sqrt(np.linalg.eigvalsh([covariance[:, :3, :3], covariance[:, 3:, 3:]])[..., 0].clip(1e-12))
    return Sightings(
        T_frame_view=rigid(views.R_camera_view, np.zeros((count, 3))),
        image=np.arange(count),
        pose_doubt=np.zeros((count, 2)),
        centre=position.copy(),
        outline=(edge.points * span[..., None]).astype(np.float32),
        outline_normals=edge.normals.astype(np.float32),
        outline_doubt=outline_doubt.astype(np.float32),
        dented=dents(edge, size.min(1) / 2 / position[:, 2] / views.span),
        beyond=beyond.astype(np.float32),
        points=points.astype(np.float32),
        point_doubt=point_doubt.astype(np.float32),
        read_position=position,
        read_rotation=R_view_camera @ pose[:, :3, :3],
        read_size=size,
        read_lattice=lattice,
        sideways_doubt=sideways / position[:, 2],
        tilt_doubt=tilt,
        side_doubts=side_doubts,
    )


def _beyond(views: Views, edge: Outline, depth: DepthImage) -> Array:
    step = 1 / MASK_SIDE + _BEYOND_PIXELS / (depth.camera.fx * views.span[:, None, None])
    rays = views.rays(edge.points + step * edge.normals)
    return depth.at(rays) / rays[..., 2]


def _points(views: Views, masks: Array, depth: DepthImage) -> tuple[Array, Array]:
    depths = readings(views.cut(depth.metres, depth.camera, MASK_SIDE))
    found = patches(masks, depths, 1 / (depth.camera.fx * views.span))
    z = found.depth / views.rays(found.places)[..., 2]
    points = np.dstack([found.places * views.span[:, None, None], np.ones_like(z)]) * z[..., None]
    side = PATCH_SIDE / MASK_SIDE * views.span[:, None] * z
    smooth = (found.pixels > 0) & (found.spread < 2 * DEPTH_NOISE + _STEEPEST_PATCH * side)
    return points, np.where(smooth, DEPTH_NOISE / np.sqrt(found.pixels.clip(1e-6)), np.inf)
