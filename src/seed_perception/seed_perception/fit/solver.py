"""Gauss-Newton steps for many fruit at once, each over all its sightings."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from fruit_core.arrays import Array
from seed_perception.fit.bodies import Bodies, Shapes, Surfaces
from seed_perception.fit.residuals import SHAPE, SHIFT, SIDES, TURN, UNKNOWNS, Posed, reading_rows
from seed_perception.fit.sightings import Sightings

Freedom = Literal["deformed", "stretched", "scaled"]
"""What may be done to a base mesh: anything, a scale for each side, or one scale."""
FROM_AFAR, FROM_NEARBY = (0.2, 0.1, 0.04, 0.0), (0.12, 0.04, 0.0)
"""The slack of each step, in radii. Outliers can only be told once the fit is close."""
_FLATNESS, _RIGID = 0.06, 1e-3
_SHARED_ERROR = 0.5
_POSE_OUTLIER = 3.0
_LONGEST_TURN, _LARGEST_GROWTH = 0.5, 0.4


class Fit(NamedTuple):
    bodies: Bodies
    shapes: Shapes
    centres: Array
    """Each sighting's new `centre`."""
    covariance: Array
    """(n, 7, 7) over position, rotation and log size, in the frame of the sightings."""


def solve(
    surfaces: Surfaces, bodies: Bodies, seen: Sightings, owner: Array, slacks: Sequence[float], freedom: Freedom
) -> Fit:
    """`owner` has each sighting's body, in rising order.

    An error in a camera's pose shifts all of a sighting together. So each sighting has a centre of its own, tied to
    the body's by `pose_doubt`, and is eliminated from the equations by a Schur complement.
    """
    counts = np.bincount(owner)
    starts, axisymmetric, any_depth = counts.cumsum() - counts, bodies.axisymmetric, seen.has_depth.any()
    share = counts[owner] ** -_SHARED_ERROR
    R_view_frame, eye = seen.T_frame_view[:, :3, :3].swapaxes(1, 2), seen.T_frame_view[:, :3, 3]
    prior, usual = _priors(bodies, np.add.reduceat(np.log(seen.read_size).mean(1), starts) / counts, freedom)
    pose_weight = seen.pose_doubt**-2
    for step_number, slack in enumerate(slacks):
        rotation = R_view_frame @ bodies.rotation[owner]
        posed = Posed(surfaces, bodies, seen, owner, rotation)
        parts = [
            reading_rows(seen, rotation, bodies.size[owner], axisymmetric[owner], share),
            posed.outline_rows(slack),
        ]
        if any_depth:
            parts.append(posed.depth_rows(slack))
        jacobian, residual = (np.concatenate(each, axis=1) for each in zip(*parts, strict=True))
        hessian, gradient = jacobian.swapaxes(1, 2) @ jacobian, (residual[:, None] @ jacobian)[:, 0]

        shift = seen.centre - _times(R_view_frame, bodies.position[owner] - eye)
        if step_number:
            # A view far from the others probably shows another fruit.
            squares = np.square(shift / seen.pose_doubt).sum(1, keepdims=True)
            pose_weight = seen.pose_doubt**-2 / np.maximum(squares / _POSE_OUTLIER**2, 1)
        coupling = hessian[..., SHIFT]
        gradient -= _times(coupling, _times(rotation.swapaxes(1, 2), shift))
        own = np.linalg.inv(coupling[:, SHIFT] + rotation.swapaxes(1, 2) @ (pose_weight[..., None] * rotation))
        gain = coupling @ own
        information = prior + np.add.reduceat(hessian - gain @ coupling.swapaxes(1, 2), starts)
        state = np.hstack([np.zeros((len(counts), 6)), np.log(bodies.size), bodies.shape])
        slope = _times(prior, state - usual) + np.add.reduceat(gradient - _times(gain, gradient[:, SHIFT]), starts)
        step = -np.linalg.solve(information, slope[..., None])[..., 0]

        shift = -_times(rotation @ own, gradient[:, SHIFT] + _times(coupling.swapaxes(1, 2), step[owner]))
        before, bodies = bodies, _stepped(bodies, step)
        centre = _times(R_view_frame, bodies.position[owner] - eye) + shift
        centre[:, 2] = centre[:, 2].clip(seen.centre[:, 2] / 2)
        seen = seen._replace(centre=centre)
    return Fit(bodies, surfaces.shapes(bodies), seen.centre, _covariance(information, before.rotation))


def _priors(bodies: Bodies, log_size: Array, freedom: Freedom) -> tuple[Array, Array]:
    """The information matrix and mean of what is known before any view. Size counts once, however many there are."""
    prior, usual = np.zeros((len(log_size), UNKNOWNS, UNKNOWNS)), np.zeros((len(log_size), UNKNOWNS))
    spread = np.array([category.size_spread for category in bodies.category])
    proportions = np.log([category.mean_size for category in bodies.category])
    usual[:, SIDES] = proportions + (log_size - proportions.mean(1))[:, None]
    prior[:, SIDES, SIDES] = (3 * spread[:, None, None]) ** -2
    prior[bodies.axisymmetric, SIDES, SIDES] += np.outer((1, -1, 0), (1, -1, 0)) / _FLATNESS**2
    # A round fruit keeps the spin that it has.
    prior[bodies.axisymmetric, 5, 5] = _RIGID**-2
    prior[:, SHAPE, SHAPE] = np.eye(bodies.shape.shape[1]) / (1 if freedom == "deformed" else _RIGID**2)
    if freedom == "scaled":
        prior[:, SIDES, SIDES] += (np.eye(3) - 1 / 3) / _RIGID**2
    return prior, usual


def _stepped(bodies: Bodies, step: Array) -> Bodies:
    return bodies._replace(
        position=bodies.position + _times(bodies.rotation, step[:, SHIFT]),
        rotation=bodies.rotation @ Rotation.from_rotvec(step[:, TURN].clip(-_LONGEST_TURN, _LONGEST_TURN)).as_matrix(),
        size=bodies.size * np.exp(step[:, SIDES].clip(-_LARGEST_GROWTH, _LARGEST_GROWTH)),
        shape=bodies.shape + step[:, SHAPE],
    )


def _covariance(information: Array, rotation: Array) -> Array:
    wanted = np.zeros((len(rotation), 7, UNKNOWNS))
    wanted[:, SHIFT, SHIFT] = wanted[:, TURN, TURN] = rotation
    wanted[:, 6, SIDES] = 1 / 3
    return wanted @ np.linalg.solve(information, wanted.swapaxes(1, 2))


def _times(matrices: Array, vectors: Array) -> Array:
    return (matrices @ vectors[..., None])[..., 0]
