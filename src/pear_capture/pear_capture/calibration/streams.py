"""Pairs an arm's stream of poses with a camera's, whose clock may differ by any amount.

However the camera is mounted, it turns by the same angle as the flange between any two moments. The clocks' offset is
the one at which those angles agree best.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.signal import correlate, correlation_lags
from scipy.spatial.transform import Rotation, Slerp

from fruit_core.arrays import Array
from fruit_core.errors import InputError
from fruit_core.transforms import rigid

_GRID, _SPAN, _LONGEST_GAP, _LONGEST = 0.02, 0.4, 0.25, 7200
_LEAST_AGREEMENT = 0.6
_STILL = np.radians(0.5)


@dataclass(frozen=True)
class Stream:
    times: Array
    poses: Array

    @property
    def dense(self) -> bool:
        """Otherwise its poses are separate stops, between which nothing can be interpolated."""
        return bool(np.median(np.diff(self.times)) < _LONGEST_GAP)

    def at(self, times: Array) -> Array:
        times = times.clip(self.times[0], self.times[-1])
        turns = Slerp(self.times, Rotation.from_matrix(self.poses[:, :3, :3]))(times)
        positions = [np.interp(times, self.times, column) for column in self.poses[:, :3, 3].T]
        return rigid(turns.as_matrix(), np.transpose(positions))

    def covers(self, times: Array) -> Array:
        after = np.searchsorted(self.times, times).clip(1, len(self.times) - 1)
        close = self.times[after] - self.times[after - 1] < _LONGEST_GAP
        return close & (times >= self.times[0]) & (times <= self.times[-1])

    def turning(self) -> Array:
        """The angle turned in the `_SPAN` that follows each step of `_GRID` from the start."""
        turns, steps = self.at(np.arange(self.times[0], self.times[-1], _GRID))[:, :3, :3], round(_SPAN / _GRID)
        return np.arccos(((np.einsum("nij,nij->n", turns[:-steps], turns[steps:]) - 1) / 2).clip(-1, 1))


def pair(arm: Stream, camera: Stream) -> tuple[Array, Array, float | None]:
    """Poses of each at the same moments, and the seconds by which the camera's clock is ahead, if that was sought."""
    if np.array_equal(arm.times, camera.times) or not arm.dense:
        if len(arm.times) != len(camera.times):
            raise InputError(f"hold {len(arm.times)} and {len(camera.times)} poses, which can't be paired row by row")
        return arm.poses, camera.poses, None
    lead = _lead(arm, camera) if camera.dense else None
    times = camera.times - (lead or 0)
    if not (shared := arm.covers(times)).any():
        raise InputError("have no time in common")
    return arm.at(times[shared]), camera.poses[shared], lead


def _lead(arm: Stream, camera: Stream) -> float:
    if not all(5 * _SPAN < np.ptp(stream.times) < _LONGEST for stream in (arm, camera)):
        raise InputError(f"streams must last from {5 * _SPAN:g} to {_LONGEST} s")
    ours, theirs = arm.turning(), camera.turning()
    if ours.max() < _STILL:
        # Nothing to align by; such motion is refused later, with advice.
        return float(camera.times[0] - arm.times[0])

    def sums(a: Array, b: Array) -> Array:
        return correlate(b, a, method="fft")

    # Pearson's correlation over the part that overlaps, at every lag.
    one, other = np.ones_like(ours), np.ones_like(theirs)
    count, mine, yours = sums(one, other), sums(ours, other), sums(one, theirs)
    spreads = (sums(ours**2, other) - mine**2 / count) * (sums(one, theirs**2) - yours**2 / count)
    agreement = (sums(ours, theirs) - mine * yours / count) / np.sqrt(spreads.clip(1e-12))
    agreement[count < min(len(ours), len(theirs)) / 2] = -1
    if agreement.max() < _LEAST_AGREEMENT:
        raise InputError("don't show the same turning at any offset of their clocks; record both during one motion")
    lags = correlation_lags(len(theirs), len(ours)) * _GRID
    rough = camera.times[0] - arm.times[0] + lags[agreement.argmax()]
    starts = camera.times[0] + np.arange(len(theirs)) * _GRID
    arm_starts = arm.times[0] + np.arange(len(ours)) * _GRID
    shared = arm.covers(starts - rough) & arm.covers(starts - rough + _SPAN)
    shared &= camera.covers(starts) & camera.covers(starts + _SPAN)
    if not shared.any():
        raise InputError(f"one has gaps of over {_LONGEST_GAP} s throughout, so it can't be aligned with the other")

    def mismatch(change: float) -> float:
        return float(np.abs(np.interp(starts[shared] - rough - change, arm_starts, ours) - theirs[shared]).mean())

    return float(rough + minimize_scalar(mismatch, bounds=(-3 * _GRID, 3 * _GRID), method="bounded").x)
