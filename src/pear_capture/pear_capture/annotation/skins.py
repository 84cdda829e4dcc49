"""A scan's colours as a solid texture, which suits any level of detail and needs no texture coordinates."""

import numpy as np
from scipy.ndimage import gaussian_filter
from torch import Tensor
from torch.nn.functional import grid_sample

from fruit_core.arrays import Array

_MOST_TEXELS, _MOST_VOXELS = 30_000, 3_000_000
_BORDER = 3


class Skin:
    """From the colours (n, 3), 0 to 255, of points spread over a surface of `area` square metres."""

    def __init__(self, points: Array, colours: Array, area: float) -> None:
        self._points, self._colours = points, colours / 255
        self._finest = max((area / _MOST_TEXELS) ** 0.5, (np.ptp(points, axis=0).prod() / _MOST_VOXELS) ** (1 / 3))
        self._volumes: dict[int, tuple[Tensor, Tensor, Tensor]] = {}

    def at(self, points: Tensor, pixel: float) -> Tensor:
        """Colours (n, 3), 0 to 1, as a camera whose pixels are `pixel` metres wide on the surface would see them."""
        level = max(round(2 * np.log2(0.85 * pixel / self._finest)), 0)
        if level not in self._volumes:
            volume, middle, half = (points.new_tensor(each) for each in self._volume(self._finest * 2 ** (level / 2)))
            self._volumes[level] = volume, middle, half
        volume, middle, half = self._volumes[level]
        sums = grid_sample(volume, ((points - middle) / half).view(1, 1, 1, -1, 3), align_corners=False)[0, :, 0, 0]
        return ((sums[:3] + 1e-6 * points.new_tensor(self._colours[:100].mean(0))[:, None]) / (sums[3] + 1e-6)).T

    def _volume(self, voxel: float) -> tuple[Array, Array, Array]:
        """Sums of colour and of weight (1, 4, z, y, x), with the volume's middle and half its sides."""
        low = self._points.min(0) - _BORDER * voxel
        cells = ((self._points - low) / voxel).astype(int)
        shape = cells.max(0) + 1 + _BORDER
        flat = np.ravel_multi_index(tuple(cells.T[::-1]), shape[::-1])
        layers = [np.bincount(flat, layer, shape.prod()).astype(np.float32) for layer in (*self._colours.T, None)]
        volume = gaussian_filter(np.reshape(layers, (4, *shape[::-1])), (0, 0.6, 0.6, 0.6))
        return volume[None], low + shape * voxel / 2, shape * voxel / 2
