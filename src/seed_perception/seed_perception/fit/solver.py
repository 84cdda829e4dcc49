"""Gauss-Newton steps for many fruit at once, each over all its sightings."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from fruit_core.arrays import Array
from seed_perception.fit.bodies import Bodies, Shapes, Surfaces
from seed_perception.fit.residuals import SHAPE, SHIFT, SIDES, TURN, UNKNOWNS, Posed, reading_rows
from seed_perception.fit.sightings import Sightings
from seed_perception.fit.ties import Ties
from seed_perception.uncertainty import fitted_covariances

Freedom = Literal["deformed", "stretched", "scaled"]
"""What may be done to a base mesh: anything, a scale for each side, or one scale."""
FROM_AFAR, FROM_NEARBY = (0.15, 0.05, 0.0), (0.1, 0.0)
"""The slack of each step, in half lengths. Outliers can only be told once the fit is close."""
_FLATNESS, _RIGID = 0.06, 1e-3
_SHARED_ERROR = 0.5
_LONGEST_TURN, _LARGEST_GROWTH = 0.5, 0.4
_POSITION_AND_SIZE = [0, 1, 2, 6]


class Fit(NamedTuple):
    bodies: Bodies
    shapes: Shapes
    centres: Array
    """Each sighting's new `centre`."""
    covariance: Array
    """(n, 6, 6) in ROS order, in the frame of the sightings."""
    position_and_size: Array
    """(n, 4, 4): the fit's own covariance of position and log size."""


def solve(
    surfaces: Surfaces, bodies: Bodies, seen: Sightings, owner: Array, slacks: Sequence[float], freedom: Freedom
) -> Fit:
    """`owner` has each sighting's body, in rising order.

    An error in a camera's pose shifts all of a sighting together, and must not pass for shape. So each sighting has a
    centre of its own, which `Ties` holds to the body's. Schur complements eliminate those, and then the bodies.
    """
    counts = np.bincount(owner)
    starts, axisymmetric, any_depth = counts.cumsum() - counts, bodies.axisymmetric[owner], seen.has_depth.any()
    share = counts[owner] ** -_SHARED_ERROR
    R_view_frame, eye = seen.T_frame_view[:, :3, :3].swapaxes(1, 2), seen.T_frame_view[:, :3, 3]
    prior, usual = _priors(bodies, np.add.reduceat(np.log(seen.read_size).mean(1), starts) / counts, freedom)
    ties, slip = Ties(seen), np.zeros_like(seen.centre)
    for slack in slacks:
        rotation = R_view_frame @ bodies.rotation[owner]
        posed, R_fruit_view = Posed(surfaces, bodies, seen, owner, rotation), rotation.swapaxes(1, 2)
        parts = [reading_rows(seen, rotation, bodies.size[owner], axisymmetric, share), posed.outline_rows(slack)]
        if any_depth:
            parts.append(posed.depth_rows(slack))
        jacobian, residual = (np.concatenate(each, axis=1) for each in zip(*parts, strict=True))
        hessian, gradient = jacobian.swapaxes(1, 2) @ jacobian, (residual[:, None] @ jacobian)[:, 0]

        # Residuals were taken at each sighting's own centre, and steps start from the body's.
        offset = seen.centre - _times(R_view_frame, bodies.position[owner] - eye)
        gradient -= _times(hessian[..., SHIFT], _times(R_fruit_view, offset))
        looseness = np.linalg.inv(hessian[:, SHIFT, SHIFT] + R_fruit_view @ (ties.weights(slip)[..., None] * rotation))
        gain, lever = hessian[..., SHIFT] @ looseness, R_fruit_view @ ties.lever
        state = np.hstack([np.zeros((len(counts), 6)), np.log(bodies.size), bodies.shape])
        tied = hessian - gain @ hessian[:, SHIFT], gradient - _times(gain, gradient[:, SHIFT])
        step, pose_errors, covariance = _step(*tied, lever, starts, prior, _times(prior, state - usual))

        motion = step[owner]
        motion[:, SHIFT] += lever @ pose_errors
        slip = -_times(rotation @ looseness, gradient[:, SHIFT] + _times(hessian[:, SHIFT], motion))
        before, bodies = bodies, _stepped(bodies, step)
        centre = _times(R_view_frame, bodies.position[owner] - eye) + ties.lever @ pose_errors + slip
        centre[:, 2] = centre[:, 2].clip(seen.centre[:, 2] / 2)
        seen = seen._replace(centre=centre)
    shapes, formal = surfaces.shapes(bodies), _in_frame(covariance, before.rotation)
    tilt = np.minimum.reduceat(seen.tilt_doubt, starts)
    covariance = fitted_covariances(formal, shapes.T_frame_fruit, shapes.size, tilt, bodies.axisymmetric)
    return Fit(bodies, shapes, seen.centre, covariance, formal[:, _POSITION_AND_SIZE][..., _POSITION_AND_SIZE])


def _step(
    hessian: Array, gradient: Array, lever: Array, starts: Array, prior: Array, prior_gradient: Array
) -> tuple[Array, Array, Array]:
    """Each body's step, the cameras' pose errors, and each body's covariance, from the equations of the sightings."""
    by_pose = hessian[..., SHIFT] @ lever
    coupling, slope = np.add.reduceat(by_pose, starts), prior_gradient + np.add.reduceat(gradient, starts)
    alone = np.linalg.inv(prior + np.add.reduceat(hessian, starts))
    follows, both = alone @ coupling, ((0, 1), (0, 1))
    information = np.tensordot(lever, by_pose[:, SHIFT], both) - np.tensordot(coupling, follows, both)
    pose_covariance = np.linalg.inv(np.eye(len(information)) + information)
    errors = pose_covariance @ (np.tensordot(follows, slope, both) - np.tensordot(lever, gradient[:, SHIFT], both))
    return -_times(alone, slope) - follows @ errors, errors, alone + follows @ pose_covariance @ follows.swapaxes(1, 2)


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


def _in_frame(covariance: Array, rotation: Array) -> Array:
    """Over position, rotation and log size."""
    wanted = np.zeros((len(rotation), 7, UNKNOWNS))
    wanted[:, SHIFT, SHIFT] = wanted[:, TURN, TURN] = rotation
    wanted[:, 6, SIDES] = 1 / 3
    return wanted @ covariance @ wanted.swapaxes(1, 2)


def _times(matrices: Array, vectors: Array) -> Array:
    return (matrices @ vectors[..., None])[..., 0]
