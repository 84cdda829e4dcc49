"""Crops cut through a virtual camera aimed at each fruit, so that they look the same whatever the real camera is."""

from typing import NamedTuple

import cv2
import numpy as np

from fruit_core.arrays import Array
from fruit_core.camera import Camera
from fruit_core.transforms import frame_along

OUTSIDE = (114, 114, 114)
"""The colour beyond an image's edges."""
_MIDDLE_AND_EDGES = np.array([(0.5, 0.5), (0, 0.5), (1, 0.5), (0.5, 0), (0.5, 1)])
_TIE_POINTS = 0.25 * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)], np.float32)
_MOST_SHRINKAGE = 1.5


class Views(NamedTuple):
    """A row for each virtual camera."""

    R_camera_view: Array
    span: Array
    """The crop's side at unit distance: the box's diagonal, which hardly changes as a fruit turns in the image."""
    placement: Array
    """SEED's placement vector (n, 4), the box's centre and sides, at unit distance rather than in image widths."""

    @classmethod
    def aimed(cls, camera: Camera, boxes: Array) -> "Views":
        rays = camera.rays(boxes[:, None, :2] + _MIDDLE_AND_EDGES * (boxes[:, None, 2:] - boxes[:, None, :2]) - 0.5)
        R_camera_view = frame_along(rays[:, 0], (0, 1, 0))
        seen = rays[:, 1:] @ R_camera_view
        flat = seen[..., :2] / np.maximum(seen[..., 2:], 0.1)
        sides = np.linalg.norm(flat[:, 1::2] - flat[:, ::2], axis=-1)
        return cls(R_camera_view, np.hypot(*sides.T), np.hstack([rays[:, 0, :2], sides]).astype(np.float32))

    def rays(self, points: Array) -> Array:
        """The camera's rays (n, m, 3) through points (n, m, 2), given in spans from each crop's middle."""
        flat = points * self.span[:, None, None]
        return np.concatenate([flat, np.ones_like(flat[..., :1])], axis=-1) @ self.R_camera_view.swapaxes(1, 2)

    def points(self, rays: Array) -> Array:
        """The inverse of `rays`."""
        seen = rays @ self.R_camera_view
        return seen[..., :2] / seen[..., 2:] / self.span[:, None, None]

    def cut(self, image: Array, camera: Camera, side: int, spans: float = 1) -> Array:
        """Crops (n, side, side, ...) that are `spans` wide. A 2D image holds labels, which aren't blended."""
        labels, levels = image.ndim == 2, [image]
        flags = cv2.WARP_INVERSE_MAP | (cv2.INTER_NEAREST if labels else cv2.INTER_LINEAR)
        crops = np.empty((len(self.span), side, side, *image.shape[2:]), image.dtype)
        inside = _TIE_POINTS * (side / spans) + (side - 1) / 2
        ties = camera.project(self.rays(_TIE_POINTS[None])) + 0.5
        shrinkage = np.linalg.norm(ties[:, 0] - ties[:, 2], axis=-1) / np.linalg.norm(inside[0] - inside[2])
        halvings = np.ceil(np.log2(np.maximum(shrinkage / _MOST_SHRINKAGE, 1))).astype(int) * (not labels)
        for crop, pixels, level in zip(crops, ties, halvings, strict=True):
            while len(levels) <= level:
                levels.append(cv2.resize(levels[-1], [max(1, length // 2) for length in levels[-1].shape[1::-1]]))
            outside = pixels * levels[level].shape[1::-1] / image.shape[1::-1] - 0.5
            homography = cv2.getPerspectiveTransform(inside, outside.astype(np.float32))
            cv2.warpPerspective(
                levels[level], homography, (side, side), crop, flags, borderValue=0 if labels else OUTSIDE
            )
        return crops
