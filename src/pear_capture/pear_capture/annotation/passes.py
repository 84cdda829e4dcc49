"""From the target's rough pose to a pose in every frame: jointly for the isolated pass, and carried to the occluded."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.special import expit

from fruit_core.arrays import Array
from pear_capture.annotation.consensus import NoConsensus, Vote, misfits, strongest, vote
from pear_capture.annotation.crops import Crops
from pear_capture.annotation.evidence import Evidence, placed
from pear_capture.annotation.objective import CLOSE, FULL, NEAR, Objective, Settings
from pear_capture.annotation.solver import Solution, State, solve, twists_between
from pear_capture.annotation.sources import Views, shots
from pear_capture.annotation.target import Target

_FEWEST_INLIERS, _LEAST_LABELLED, _TYPICAL_SUPPORT = 3, 0.5, 0.65
_LEAST_VISIBLE = 0.25
_SAME_PLACE = 0.0005, np.radians(0.1)
_ADVICE = "check that the mesh is this fruit's, and its unit, the intrinsics and the camera poses"
_BEHIND_LEAVES = CLOSE._replace(terms=("edge", "depth", "colour"), reach=3.0)


@dataclass(frozen=True)
class Pass:
    """A row for each frame."""

    ids: list[int]
    crops: Crops
    T_view_before: Array
    """The scan's pose before the optimisation. NaN where there was none."""
    T_view_scan: Array
    residuals: dict[str, Array]
    vote: Vote
    labelled: Array

    @property
    def T_camera_scan(self) -> Array:
        return self.crops.T_camera_view @ self.T_view_scan


def isolated_pass(evidence: Evidence, target: Target, settings: Settings) -> tuple[Pass, Solution]:
    """The solution is over the labelled frames alone."""
    scan, ids = target.scan, list(evidence.views)
    crops, state = evidence.at_pose(scan, target.T_world_scan, target.palette, ids)
    state = solve(Objective(scan, crops, NEAR, settings), state, 2, frames_only=True).state
    every = solve(Objective(scan, crops, CLOSE, settings), state, 3, learn_noise=True)

    fitting = np.array([not objection for objection in misfits(_first(every))])
    agreeing = strongest(crops.T_world_view @ every.state.T_view_scan[0], fitting)
    verdict = vote(every, crops)
    kept = verdict.accepted
    _require_consensus(verdict, agreeing)
    final = solve(Objective(scan, crops[kept], FULL, settings), every.state.in_views(kept), 3, learn_noise=True)

    poses, residuals = every.state.T_view_scan[0].copy(), {}
    poses[kept] = final.state.T_view_scan[0]
    for name, values in _first(final).items():
        residuals[name] = _first(every).get(name, np.full(len(ids), np.nan)).copy()
        residuals[name][kept] = values
    whole = replace(
        every,
        state=replace(final.state, T_view_scan=poses[None]),
        evaluation=every.evaluation._replace(residuals={name: values[None] for name, values in residuals.items()}),
    )
    verdict = vote(whole, crops)
    _require_consensus(verdict, verdict.inliers)
    # Another fruit of the same kind scrapes past each frame's own test.
    if (support := np.median(residuals["edge"][verdict.accepted])) < _TYPICAL_SUPPORT:
        raise NoConsensus(f"no consensus: only {support:.0%} of the outline lies on the images' edges; {_ADVICE}")
    before = np.linalg.inv(crops.T_camera_view) @ [_first_pose(evidence, target, number) for number in ids]
    return Pass(ids, crops, before, poses, residuals, verdict, verdict.accepted), final


def occluded_pass(
    evidence: Evidence, views: Views, target: Target, isolated: Pass, consensus: State, settings: Settings
) -> Pass:
    """Every frame gets the consensus through its camera's pose, corrected by its image where enough fruit shows."""
    scan, T_world_scan = target.scan, consensus.T_world_scan[0]
    window = evidence.window(scan, T_world_scan[:3, 3])
    crops = Crops.joined([window.cut(shot) for _, shot in shots(views, "cutting")])
    state, outlines = placed(scan, T_world_scan, crops, target.palette)
    for row, outline in enumerate(outlines):
        odds = cv2.GaussianBlur(target.palette.odds(crops.rgb[row], outline == 0), (0, 0), 1)
        crops.mask[row] = expit(odds) * cv2.dilate(outline, np.ones((5, 5), np.uint8))
    state = replace(state, shared=consensus.shared, noise_share=consensus.noise_share)
    solution = solve(Objective(scan, crops, _BEHIND_LEAVES, settings), state, 4, frames_only=True)

    shows = np.minimum(crops.mask, outlines).sum((1, 2)) / np.maximum(np.sum(outlines, (1, 2)), 1)
    verdict = vote(solution, crops)
    objections = ["too little of the fruit shows" if share < _LEAST_VISIBLE else text
                  for share, text in zip(shows, verdict.objections, strict=True)]  # fmt: skip
    verdict = replace(verdict, objections=objections, inliers=verdict.inliers & (shows >= _LEAST_VISIBLE))
    carried = crops.T_view_world @ T_world_scan
    poses = np.where(
        verdict.accepted[:, None, None],
        solution.state.T_view_scan[0],
        _revisited(crops, list(views), isolated, carried),
    )
    return Pass(list(views), crops, carried, poses, _first(solution), verdict, np.ones(len(crops), bool))


def _revisited(crops: Crops, ids: list[int], isolated: Pass, carried: Array) -> Array:
    """An arm that is back where it was has the same error, which the isolated frame has measured."""
    rows, poses = {number: row for row, number in enumerate(isolated.ids) if isolated.labelled[row]}, carried.copy()
    for place, number in enumerate(ids):
        if (row := rows.get(number)) is not None:
            then, now = (
                each.T_world_view[at] @ each.T_camera_view[at].T for each, at in ((isolated.crops, row), (crops, place))
            )
            if (np.linalg.norm(twists_between(then, now).reshape(2, 3), axis=1) < _SAME_PLACE).all():
                poses[place] = (
                    np.linalg.inv(crops.T_world_view[place])
                    @ isolated.crops.T_world_view[row]
                    @ isolated.T_view_scan[row]
                )
    return poses


def _require_consensus(verdict: Vote, inliers: Array) -> None:
    faults = [text for text in verdict.objections if text]
    if inliers.sum() < _FEWEST_INLIERS or verdict.accepted.mean() < _LEAST_LABELLED:
        commonest = f" (most often, {max(sorted(set(faults)), key=faults.count)})" if faults else ""
        raise NoConsensus(
            f"no consensus: {verdict.accepted.sum()} of {len(inliers)} frames fit{commonest}, and {inliers.sum()} "
            f"agree within 5 mm and 1°; {_ADVICE}"
        )


def _first_pose(evidence: Evidence, target: Target, number: int) -> Array:
    """`T_camera_scan` as another tool or our perception gave it."""
    if given := evidence.given.poses.get(number):
        return given[0] @ np.linalg.inv(target.scan.T_scan_file)
    fruit = evidence.survey.looks[number].sighting(target.T_world_scan[:3, 3], target.scan.extents.max() / 2)
    return fruit.T_camera_fruit @ np.linalg.inv(target.body.T_scan_fruit) if fruit else np.full((4, 4), np.nan)


def _first(solution: Solution) -> dict[str, Array]:
    return {name: values[0] for name, values in solution.evaluation.residuals.items()}
