"""Fits fruit to the depth image that was taken with their colour image."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from fruit_core.arrays import Array
from fruit_core.camera import Camera
from fruit_core.categories import Category
from fruit_core.depth import DepthImage
from seed_perception.detection import Detection
from seed_perception.fit.bodies import Bodies, Surfaces
from seed_perception.fit.residuals import Posed
from seed_perception.fit.shape_space import MODES
from seed_perception.fit.sightings import Sightings, sight
from seed_perception.fit.solver import FROM_AFAR, Freedom, solve
from seed_perception.fit.tables import row, rows

_FEWEST_PATCHES = 2
_PLAUSIBLE_SCALE = 2.5
_SAME_SURFACE = 1.2
"""In radii."""
_LEAST_AGREEING, _MOST_BEHIND = 0.4, 0.2


def as_read(fruits: Sequence[Detection], categories: Mapping[str, Category]) -> Bodies:
    """Where the networks put fruit, in the camera's frame."""
    poses = np.array([fruit.T_camera_fruit for fruit in fruits])
    return Bodies(
        np.array([categories[fruit.category] for fruit in fruits]),
        poses[:, :3, :3],
        poses[:, :3, 3],
        np.array([fruit.size for fruit in fruits], float),
        np.array([fruit.lattice for fruit in fruits], float),
        np.zeros((len(fruits), MODES)),
    )


def fit_to_depth(
    fruits: Sequence[Detection], camera: Camera, depth: DepthImage, categories: Mapping[str, Category], freedom: Freedom
) -> list[Detection]:
    """Fruit whose depth is missing, implausible or ambiguous stays as it is."""
    bodies, seen = as_read(fruits, categories), sight(fruits, camera, depth)
    surfaces = Surfaces(bodies)
    scale, on_fruit = _scales(surfaces, bodies, seen)
    kept, fitted = np.flatnonzero(on_fruit.any(1)), list(fruits)
    if not len(kept):
        return fitted
    bodies = bodies._replace(position=bodies.position * scale, size=bodies.size * scale)
    seen = seen._replace(centre=seen.centre * scale, point_doubt=np.where(on_fruit, seen.point_doubt, np.inf))
    if len(kept) < len(fruits):
        bodies, seen = rows(bodies, kept), rows(seen, kept)
        surfaces = Surfaces(bodies)
    fit = solve(surfaces, bodies, seen, np.arange(len(kept)), FROM_AFAR, freedom)
    # Depth along z holds whatever the focal length is, but the direction doesn't.
    sideways = camera.focal_doubt * fit.bodies.position[:, :2]
    fit.covariance[:, :2, :2] += sideways[:, :, None] * sideways[:, None]
    seen = seen._replace(centre=fit.centres)
    for number, index in enumerate(kept.tolist()):
        fitted[index] = replace(
            fruits[index],
            T_camera_fruit=fit.shapes.T_frame_fruit[number],
            size=fit.shapes.size[number],
            lattice=fit.shapes.lattice[number],
            fine_lattice=fit.shapes.fine_lattice[number],
            covariance=fit.covariance[number],
            evidence=(row(fit.bodies, number), row(seen, number)),
        )
    return fitted


def _scales(surfaces: Surfaces, bodies: Bodies, seen: Sightings) -> tuple[Array, Array]:
    """The factor (n, 1) on distance and size that most patches vote for, and which patches lie on the fruit."""
    posed, valid = Posed(surfaces, bodies, seen, np.arange(len(seen.centre)), seen.read_rotation), seen.point_doubt < 1
    expected = np.take_along_axis(posed.points[:, 2], posed.behind_points(depth_weight=0), axis=1)
    votes = np.log(seen.points[..., 2].clip(1e-3) / expected.clip(1e-3))
    # A long fruit that is read at the wrong slope spreads its votes.
    reach = _SAME_SURFACE * posed.radius + 0.3 * bodies.size.max(1, keepdims=True) * seen.tilt_doubt[:, None].clip(0, 1)
    reach = (reach / seen.centre[:, 2:]).astype(np.float32)
    nearness = (1 - np.square((votes[:, None] - votes[..., None]) / reach[..., None])).clip(0)
    support = (nearness @ valid[..., None].astype(np.float32))[..., 0] * valid * (abs(votes) < np.log(_PLAUSIBLE_SCALE))
    winner = np.take_along_axis(votes, support.argmax(1)[:, None], axis=1)
    agreeing, total = valid & (abs(votes - winner) < reach), valid.sum(1)
    # If much of the mask lies further back, the winner may be a leaf in front of the fruit.
    behind = valid & (votes > winner + 2 * reach) & (support > 0)
    enough = agreeing.sum(1) >= np.maximum(_LEAST_AGREEING * total, _FEWEST_PATCHES)
    clear = enough & support.any(1) & (behind.sum(1) <= _MOST_BEHIND * total)
    scale = np.exp((votes * agreeing).sum(1) / agreeing.sum(1).clip(1))
    return scale[:, None], valid & clear[:, None] & (abs(votes - winner) < 2 * reach)
