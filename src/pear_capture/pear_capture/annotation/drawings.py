"""Meshes drawn into crops and into whole images, for masks, labels and the report."""

import numpy as np
import torch

from fruit_core.arrays import Array
from fruit_core.camera import Camera
from fruit_core.meshes import Mesh
from fruit_core.transforms import apply
from pear_capture.annotation.crops import Crops
from pear_capture.annotation.renderer import rasterise

_NEAREST = 0.02


def depth_of(mesh: Mesh, T_camera_mesh: Array, camera: Camera) -> tuple[Array, tuple[slice, slice], Array]:
    """The mesh's depth in a window of a pinhole's image, zero off it; that window; and the box around all of it."""
    points = apply(T_camera_mesh, mesh.vertices)
    if points[:, 2].min() < _NEAREST:
        return np.zeros((0, 0), np.float32), np.s_[:0, :0], np.zeros(4)
    pixels = camera.project(points)
    box, size = np.r_[pixels.min(0), pixels.max(0)], (camera.width, camera.height)
    room = 0.25 * (box[2:] - box[:2]).min() + 4
    (left, top), (right, bottom) = (corner.clip(0, size).astype(int) for corner in (box[:2] - room, box[2:] + room))
    depth = np.zeros((bottom - top, right - left), np.float32)
    if depth.size:
        z, faces = torch.tensor(points[:, 2]).float(), torch.tensor(np.ascontiguousarray(mesh.faces)).long()
        covered, face, shares = rasterise(
            torch.tensor(pixels - (left, top))[None].float(), z[None], faces, *depth.shape
        )
        depth.flat[covered.numpy()] = (z[faces[face]] * shares).sum(1).numpy()
    return depth, np.s_[top:bottom, left:right], box + 0.5


def silhouette(mesh: Mesh, T_view_mesh: Array, crops: Crops, row: int, side: int = 0) -> Array:
    """As a uint8 mask of one crop."""
    side = side or crops.side
    depth, window, _ = depth_of(mesh, T_view_mesh, Camera.centred(side, side, side / 2 / crops.half_span[row]))
    mask = np.zeros((side, side), np.uint8)
    mask[window] = np.uint8(255) * (depth > 0)
    return mask
