"""The camera's mount X and the board's place Y, such that T_base_flange · X · T_camera_board = Y in every sample.

Each sample gives the camera's pose twice, by the arm and by the board. Their difference has three sources, each with
a known shape and an unknown size: the arm's position, the arm's rotation, and the corners in the image. The sizes are
fitted along with X and Y, under a Student's t likelihood so that a few bad samples do no harm.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.optimize import least_squares, minimize
from scipy.spatial.transform import Rotation

from fruit_core.arrays import Array
from fruit_core.transforms import apply, rigid
from pear_capture.calibration.samples import Samples

# Any board's pose errors have about the shape of this one's.
_CORNERS = np.array([[x, y, 0.0] for x in (-0.07, 0.07) for y in (-0.07, 0.07)])
_ROUNDS, _TAIL = 3, 8
# Sound samples need three steps. Those that contradict each other would go on for hundreds.
_LIMITS = {"max_nfev": 6, "ftol": 1e-5}
_NOISE_RANGE = np.log([1e-6, 1.0])
# Squared standard deviations, summed over six residuals.
_OUTLIER = 60


@dataclass(frozen=True)
class Solution:
    T_flange_camera: Array
    T_base_board: Array
    board_scale: float
    """The board's true size over the size that its poses were measured with."""
    deviations: Array
    """Standard deviations: the mount's position (3) and rotation (3), the board's, then the scale if it was free."""
    noise: Array
    """Standard deviations of the three sources."""
    inliers: Array

    def misses(self, samples: Samples) -> tuple[Array, Array]:
        """Metres and radians from the board's place to where each sample puts it."""
        seen = samples.T_base_flange @ self.T_flange_camera @ samples.T_camera_board
        return separation(self.T_base_board, seen)


def separation(T_a: Array, T_b: Array) -> tuple[Array, Array]:
    """Metres and radians between poses (..., 4, 4)."""
    change = twists(np.linalg.inv(T_a) @ T_b)
    return np.linalg.norm(change[..., :3], axis=-1), np.linalg.norm(change[..., 3:], axis=-1)


def twists(T: Array) -> Array:
    """Translations and rotation vectors (..., 6)."""
    return np.concatenate([T[..., :3, 3], Rotation.from_matrix(T[..., :3, :3]).as_rotvec()], axis=-1)


def from_twists(twist: Array) -> Array:
    return rigid(Rotation.from_rotvec(twist[..., 3:]).as_matrix(), twist[..., :3])


def solve(samples: Samples, like: Solution | None = None, free_scale: bool = False) -> Solution:
    """`like` gives a start and the sizes of the noise, which are then kept."""
    X, Y = (like.T_flange_camera, like.T_base_board) if like else _closed_form(samples)
    shapes, step = _noise_shapes(samples), np.zeros(12 + free_scale)
    T_board_camera, T_flange_base = np.linalg.inv(samples.T_camera_board), np.linalg.inv(samples.T_base_flange)

    def differences(step: Array) -> Array:
        by_board = T_board_camera.copy()
        by_board[:, :3, 3] *= 1 + step[12:].sum()
        mount, board = X @ from_twists(step[:6]), Y @ from_twists(step[6:12])
        return twists(np.linalg.inv(mount) @ T_flange_base @ board @ by_board)

    noise = like.noise if like else np.full(3, 1e-3)
    for _ in range(_ROUNDS):
        noise = noise if like else _fit_noise(differences(step), shapes, noise)
        whiten = _whitening(shapes, noise)
        weights = (_TAIL + 6) / (_TAIL + _squares(whiten, differences(step)))
        weighed = whiten * np.sqrt(weights)[:, None, None]
        fit = least_squares(lambda step, W: (W @ differences(step)[..., None]).ravel(), step, args=[weighed], **_LIMITS)
        step = fit.x
    deviations = np.sqrt(np.diag(np.linalg.pinv(fit.jac.T @ fit.jac)))
    inliers = _squares(whiten, differences(step)) < _OUTLIER
    scale = 1 + float(step[12:].sum())
    return Solution(X @ from_twists(step[:6]), Y @ from_twists(step[6:12]), scale, deviations, noise, inliers)


def _closed_form(samples: Samples) -> tuple[Array, Array]:
    """Rotations from the null space of R_flange R_X R_board = R_Y, then translations by linear least squares."""
    A, B = samples.T_base_flange, samples.T_camera_board
    left, _, right = np.linalg.svd(np.einsum("nij,nkl->iljk", A[:, :3, :3], B[:, :3, :3]).reshape(9, 9))
    R_X, R_Y = (_nearest_rotation(vector.reshape(3, 3)) for vector in (right[0], left[:, 0]))
    system = np.concatenate([A[:, :3, :3], np.broadcast_to(-np.eye(3), (len(A), 3, 3))], axis=2)
    known = apply(A, (B[:, :3, 3] @ R_X.T)[:, None])
    shifts = np.linalg.lstsq(system.reshape(-1, 6), -known.ravel(), rcond=None)[0]
    return rigid(R_X, shifts[:3]), rigid(R_Y, shifts[3:])


def _nearest_rotation(matrix: Array) -> Array:
    left, _, right = np.linalg.svd(matrix)
    return left @ right * np.linalg.det(left @ right)


def _noise_shapes(samples: Samples) -> Array:
    """Covariances (3, n, 6, 6) of the camera's pose in its own frame, for a unit of each source."""
    shapes = np.zeros((3, len(samples), 6, 6))
    shapes[0], shapes[1] = np.diag([1, 1, 1, 0, 0, 0]), np.diag([0, 0, 0, 1, 1, 1])
    for index, corners in enumerate(apply(samples.T_camera_board, _CORNERS)):
        slopes = cv2.projectPoints(corners, np.zeros(3), np.zeros(3), np.eye(3), None)[1][:, [3, 4, 5, 0, 1, 2]]
        shapes[2, index] = np.linalg.pinv(slopes.T @ slopes)
    return shapes


def _whitening(shapes: Array, noise: Array) -> Array:
    return np.linalg.inv(np.linalg.cholesky(np.tensordot(noise**2, shapes, 1)))


def _squares(whiten: Array, differences: Array) -> Array:
    return np.square(whiten @ differences[..., None]).sum(axis=(1, 2))


def _fit_noise(differences: Array, shapes: Array, start: Array) -> Array:
    def surprise(logs: Array) -> float:
        whiten = _whitening(shapes, np.exp(logs))
        spread = -np.log(np.diagonal(whiten, axis1=1, axis2=2)).sum(axis=1)
        return float(np.mean(spread + (_TAIL + 6) / 2 * np.log1p(_squares(whiten, differences) / _TAIL)))

    # A source that an earlier round found absent must be able to come back.
    return np.exp(minimize(surprise, np.log(np.maximum(start, start.max() / 10)), bounds=[_NOISE_RANGE] * 3).x)
