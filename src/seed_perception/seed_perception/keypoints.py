"""Straw6D's nine keypoints, the centre and eight corners of a fruit's box: from a pose, and back by PnP."""

import numpy as np

from fruit_core.arrays import Array
from fruit_core.camera import Camera
from fruit_core.lattice import CORNERS, MIRRORED_CORNERS
from fruit_core.transforms import frame_along, rigid, turns_about_z

TURNS = 12
KEYPOINTS = np.vstack([np.zeros(3), CORNERS])
MIRRORED = np.r_[0, 1 + MIRRORED_CORNERS]
"""The keypoints' order in a mirrored image. Every category is its own mirror image across xz."""
_PERSPECTIVE_PASSES = 3


def facing(rotation: Array, position: Array) -> Array:
    """`rotation` spun about its z until x points as near the camera as it can: our choice where spin can't be seen."""
    axis = rotation[..., 2]
    return frame_along(axis, np.cross(position, axis))


def project_turns(camera: Camera, T_camera_fruit: Array, size: Array, axisymmetric: Array) -> Array:
    """Pixels (n, 12, 9, 2) of each fruit's keypoints for every turn that looks the same, the facing one first."""
    rotation, position = T_camera_fruit[:, :3, :3], T_camera_fruit[:, :3, 3]
    turned = facing(rotation, position)[:, None] @ turns_about_z(TURNS)
    rotations = np.where(axisymmetric[:, None, None, None], turned, rotation[:, None])
    points = (KEYPOINTS * size[:, None])[:, None] @ rotations.swapaxes(-1, -2) + position[:, None, None]
    return camera.project(points)


def solve_poses(rays: Array, size: Array) -> Array:
    """PnP for n boxes at once: `T_camera_fruit` (n, 4, 4) from keypoint rays (n, 9, 3). NaN where they are degenerate.

    This is POSIT in a camera turned toward each fruit. Distance comes from the ratio of the corners' spreads,
    which unlike least squares is not biased when the corners disagree about the rotation.
    """
    R_camera_view = frame_along(rays[:, 0], (0, 1, 0))
    seen = rays[:, 1:] @ R_camera_view
    corners = CORNERS * size[:, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        flat = seen[..., :2] / seen[..., 2:]
        relative_depth = np.zeros((len(rays), 8, 1))
        for _ in range(_PERSPECTIVE_PASSES):
            scaled = flat * (1 + relative_depth)
            scaled -= scaled.mean(1, keepdims=True)
            # The box's second moments are diagonal, so the affine fit is a product.
            u, _, vt = np.linalg.svd(
                np.nan_to_num(scaled.swapaxes(1, 2) @ CORNERS / size[:, None]), full_matrices=False
            )
            rows = u @ vt
            R_view_fruit = np.concatenate([rows, np.cross(rows[:, :1], rows[:, 1:])], axis=1)
            turned = corners @ R_view_fruit.swapaxes(1, 2)
            distance = np.sqrt((turned[..., :2] ** 2).sum((1, 2)) / (scaled**2).sum((1, 2)))
            relative_depth = turned[..., 2:] / distance[:, None, None]
    # A box can't hold the camera, and one under a ten-thousandth of a radian across is a point.
    reach = np.linalg.norm(size, axis=1) / 2
    distance = np.where((distance > reach) & (distance < 1e4 * reach), distance, np.nan)
    return rigid(R_camera_view @ R_view_fruit, R_camera_view[..., 2] * distance[:, None])
