"""PEAR's vote among the frames' poses, and the reasons for which a frame gets no label."""

from dataclasses import dataclass

import numpy as np

from fruit_core.arrays import Array
from fruit_core.errors import InputError
from pear_capture.annotation.crops import Crops
from pear_capture.annotation.solver import Solution, surprise, twists_between

WITHIN = 0.005, np.radians(1)
_MOST_CANDIDATES = 200
_LEAST_SUPPORT, _LEAST_DICE, _MOST_DEPTH_ERROR = 0.5, 0.7, 0.008
_MOST_SURPRISE = 25.0


class NoConsensus(InputError):
    pass


@dataclass(frozen=True)
class Vote:
    """A row for each frame."""

    inliers: Array
    objections: list[str]
    """Empty for a frame that is labelled."""
    gaps: Array
    """(n, 2): metres and radians from the consensus."""

    @property
    def accepted(self) -> Array:
        return np.array([not objection for objection in self.objections])


def misfits(residuals: dict[str, Array]) -> list[str]:
    """Why the scan doesn't explain each frame, if it doesn't."""
    tests = (
        (
            ~(residuals.get("dice", np.ones_like(residuals["edge"])) >= _LEAST_DICE),
            "the scan doesn't cover the fruit's mask",
        ),
        (~(residuals["edge"] >= _LEAST_SUPPORT), "the scan's outline is off the image's edges"),
        (residuals["depth"] > _MOST_DEPTH_ERROR, "the scan's surface is off the depth"),
    )
    return [next((text for failed, text in tests if failed[row]), "") for row in range(len(residuals["edge"]))]


def strongest(T_world_scan: Array, eligible: Array) -> Array:
    """The largest set of frames within 5 mm and 1° of one frame's pose. Only so many stand, so time is linear."""
    rows = np.flatnonzero(eligible)
    sets = (
        _agree(_gaps(T_world_scan[row], T_world_scan)) & eligible for row in rows[:: len(rows) // _MOST_CANDIDATES + 1]
    )
    return max(sets, key=np.count_nonzero, default=eligible)


def vote(solution: Solution, crops: Crops) -> Vote:
    """About the solution's shared pose.

    A camera whose pose is off by 0.2° sees the fruit 2 mm aside, so a tenth of sound frames fall outside 5 mm. Those
    keep their label if it fits their image, and the error of a camera's pose can account for the gap.
    """
    gaps = _gaps(solution.state.T_world_scan[0], crops.T_world_view @ solution.state.T_view_scan[0])
    objections = misfits({name: values[0] for name, values in solution.evaluation.residuals.items()})
    astray = ~_agree(gaps) & (surprise(solution.state, crops)[0] > _MOST_SURPRISE)
    for row in np.flatnonzero(astray):
        objections[row] = objections[row] or "its pose is too far from the consensus"
    for row in np.flatnonzero((crops.depth < 0).mean((1, 2)) > 0.6):
        objections[row] = "the fruit is outside the image"
    return Vote(_agree(gaps) & [not objection for objection in objections], objections, gaps)


def _gaps(T_from: Array, T_to: Array) -> Array:
    return np.linalg.norm(twists_between(T_from, T_to).reshape(-1, 2, 3), axis=-1)


def _agree(gaps: Array) -> Array:
    return np.asarray((gaps <= WITHIN).all(1))
