"""From samples to a calibration with its residuals on held-out poses, or to a refusal with advice."""

from dataclasses import replace

import numpy as np

from fruit_core.arrays import Array
from fruit_core.errors import InputError
from pear_capture.calibration.file import LONGEST_MOUNT, Calibration
from pear_capture.calibration.samples import Samples
from pear_capture.calibration.solver import Solution, solve, twists

MAX_RESIDUAL = 0.01
_FOLDS = 5
_SURE, _SCALE_WARNED, _SCALE_REFUSED = 4, 0.003, 0.02
_LEAST_SPREAD, _DOUBT_WARNED = 0.03, 0.002


def calibrate(samples: Samples, max_residual: float = MAX_RESIDUAL) -> Calibration:
    """`max_residual` bounds the median distance, in metres, by which held-out poses misplace the board."""
    if objection := samples.objection():
        raise InputError(objection)
    solution = solve(samples)
    if objection := samples[solution.inliers].objection():
        raise InputError(f"without the {(~solution.inliers).sum()} poses that disagree with the rest, {objection}")
    (distances, angles), scatter = _held_out(samples, solution)
    scale, scale_error = _board_scale(samples, solution)
    misprint = (
        f"by the arm's motion the board is {scale or 1:.1%} of the size given; measure its squares and pass "
        "--square, and check the camera's focal length"
    )
    if np.median(distances) > max_residual:
        turned = replace(samples, T_camera_board=np.linalg.inv(samples.T_camera_board))
        advice = "check that the board and the camera's mount can't move, or raise --max-residual"
        if np.median(solve(turned).misses(turned)[0]) < np.median(distances) / 3:
            advice = "they agree if the camera's poses are inverted, so add or drop --board-in-camera"
        elif _SCALE_REFUSED < scale_error < 0.5:
            advice = misprint
        raise InputError(f"the poses disagree: held-out ones miss by {1000 * np.median(distances):.1f} mm; {advice}")
    if scale_error > _SCALE_REFUSED:
        raise InputError(misprint)
    if (length := np.linalg.norm(solution.T_flange_camera[:3, 3])) > LONGEST_MOUNT:
        raise InputError(f"the camera comes out {length:.3g} m from the flange; poses must be in metres")

    # The fit's own deviations take errors to be independent. The folds' scatter shows when they are not.
    doubt = np.linalg.norm(np.reshape([solution.deviations[:6], scatter], (2, 2, 3)), axis=2).max(axis=0)
    warnings = [misprint] * bool(scale_error > _SCALE_WARNED)
    if doubt[0] > _DOUBT_WARNED:
        warnings.append(f"the position is only sure to {1000 * doubt[0]:.1f} mm; take more poses, with wider tilts")
    report = {
        "poses": len(samples),
        "outliers": int((~solution.inliers).sum()),
        "least_swing_deg": float(np.degrees(samples.swings()[0][0])),
        "held_out_mm": _summary(1000 * distances),
        "held_out_deg": _summary(np.degrees(angles)),
        "deviation_mm": float(1000 * doubt[0]),
        "deviation_deg": float(np.degrees(doubt[1])),
        "board_scale": scale,
        "T_base_board": solution.T_base_board.tolist(),
        "warnings": warnings,
    }
    return Calibration(solution.T_flange_camera, samples.simulated, report)


def _board_scale(samples: Samples, solution: Solution) -> tuple[float | None, float]:
    """The board's true size over its given one, and how far from 1 that is beyond doubt."""
    # With the board always at one place before the camera, its size trades against the camera's position.
    if np.linalg.norm(samples.T_camera_board[solution.inliers, :3, 3].std(axis=0)) < _LEAST_SPREAD:
        return None, 0.0
    fit = solve(samples, solution, free_scale=True)
    error = abs(fit.board_scale - 1)
    return fit.board_scale, error if error > _SURE * fit.deviations[12] else 0.0


def _held_out(samples: Samples, solution: Solution) -> tuple[Array, Array]:
    """Each sample's miss (2, n) by a fit without it, and the jackknife's standard deviations (6) of the mount.

    Folds are runs of samples, since neighbours are alike.
    """
    everyone = np.arange(len(samples))
    folds = np.array_split(everyone, _FOLDS)
    fits = [solve(samples[np.delete(everyone, fold)], solution) for fold in folds]
    misses = np.hstack([fit.misses(samples[fold]) for fit, fold in zip(fits, folds, strict=True)])
    mounts = twists(np.linalg.inv(solution.T_flange_camera) @ [fit.T_flange_camera for fit in fits])
    return misses, np.sqrt((_FOLDS - 1) * mounts.var(axis=0))


def _summary(values: Array) -> dict[str, float]:
    return {"median": float(np.median(values)), "worst": float(values.max())}
