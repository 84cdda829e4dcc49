"""How far a real arm's camera is from where its kinematics say."""

import numpy as np
from scipy.spatial.transform import Rotation

from fruit_core.arrays import Array
from fruit_core.transforms import rigid

_RMS = np.repeat([0.001, np.radians(0.2)], 3) / np.sqrt(3)
_WAVES, _RADIANS = 64, 0.03


def pose_error(q: Array, seed: int = 0) -> Array:
    """`T_nominal_true`, 1 mm and 0.2° RMS. It is the same on a revisit, and unrelated a few degrees away."""
    rng = np.random.default_rng(seed)
    phases = rng.normal(0, 1 / _RADIANS, (6, _WAVES, 7)) @ q + rng.uniform(0, 2 * np.pi, (6, _WAVES))
    error = _RMS * np.sqrt(2 / _WAVES) * np.cos(phases).sum(1)
    return rigid(Rotation.from_rotvec(error[3:]).as_matrix(), error[:3])
