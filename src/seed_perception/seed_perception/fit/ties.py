"""How each sighting's own centre is tied to its fruit's position, through a camera pose that is a little wrong."""

import numpy as np

from fruit_core.arrays import Array
from seed_perception.fit.sightings import Sightings

_MOST_IMAGES, _FEWEST_SHARING = 8, 2
_SLIP_METRES, _SLIP_SIZES = 0.0002, 0.005
_OUTLIER = 2.5


class Ties:
    """centre = where the given pose puts the fruit + `lever` @ pose errors + a slip of the sighting's own.

    An image that shows several of the fruit has six unknown errors of unit variance, as in bundle adjustment. To bound
    the cost, only a few images do. The pose errors of the others count as slip.
    """

    def __init__(self, seen: Sightings) -> None:
        images, counts = np.unique(seen.image, return_counts=True)
        shared = images[np.argsort(-counts, kind="stable")[: min(_MOST_IMAGES, (counts >= _FEWEST_SHARING).sum())]]
        member = seen.image[:, None] == shared
        R_view_frame = seen.T_frame_view[:, :3, :3].swapaxes(1, 2)
        turned = np.cross(R_view_frame, seen.centre[..., None], axis=1)
        lever = np.dstack([R_view_frame, turned]) * seen.pose_doubt.repeat(3, axis=1)[:, None]
        self.lever: Array = (member[:, None, :, None] * lever[:, :, None]).reshape(len(lever), 3, -1)
        slip = _SLIP_METRES**2 + np.square(_SLIP_SIZES * seen.read_size.mean(1, keepdims=True))
        self._variance = slip + np.square(lever).sum(2) * ~member.any(1, keepdims=True)

    def weights(self, slip: Array) -> Array:
        """Of each slip's parts (n, 3) in its view. A sighting that has slipped far probably shows another fruit."""
        return 1 / self._variance / np.maximum((slip**2 / self._variance).sum(1, keepdims=True) / _OUTLIER**2, 1)
