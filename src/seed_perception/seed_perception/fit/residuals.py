"""How far bodies are from what their sightings show, linearised and weighted for least squares.

The unknowns, in the fruit's own frame, are its shift (3), turn (3), log sides (3) and shape.
"""

from typing import NamedTuple

import numpy as np

from fruit_core.arrays import Array
from seed_perception.fit.bodies import Bodies, Surfaces
from seed_perception.fit.shape_space import MODES, SURFACE_POINTS
from seed_perception.fit.sightings import Sightings

SHIFT, TURN, SIDES, SHAPE = slice(0, 3), slice(3, 6), slice(6, 9), slice(9, None)
UNKNOWNS = 9 + MODES
_OUTLINE_MISFIT, _DEPTH_MISFIT = 0.025, 0.04
"""What the modes can't express. These and the next are in radii."""
_SAMPLING_GAP, _REACH, _CLEAR_BEHIND = 0.01, 1.1, 0.1
_DEPTH_IN_MATCHING = 0.35
_OUTLIER, _MAYBE_HIDDEN_OUTLIER, _HIDDEN_OUTLIER, _READING_OUTLIER = 3.0, 1.0, 0.3, 2.5
"""In standard deviations."""
_MAYBE_HIDDEN_SLACK = 0.3
_SIDE_DOUBTS, _SPIN_DOUBTS = 1.5, 1.5
"""Standard deviations, over the mean errors that the network expects."""


class Rows(NamedTuple):
    """Each is divided by its standard deviation."""

    jacobian: Array
    """(sightings, rows, UNKNOWNS)."""
    residual: Array


class Posed:
    """Each sighting's body, as its view would see it. `owner` has the body of each sighting."""

    def __init__(self, surfaces: Surfaces, bodies: Bodies, seen: Sightings, owner: Array, rotation: Array) -> None:
        self._modes, self._seen, self._owner = surfaces.space.modes, seen, owner
        self._rotation, self._stretch = rotation.astype(np.float32), surfaces.stretch(bodies)[owner]
        self._unit, self._normals = surfaces.unit_points(bodies), surfaces.space.normals
        self._centre = seen.centre.astype(np.float32)
        self.radius = (bodies.size.min(1) / 2).astype(np.float32)[owner, None]
        self._slenderness = (bodies.size.max(1) / bodies.size.min(1)).astype(np.float32)[owner, None]
        unit = self._unit[owner, :SURFACE_POINTS].swapaxes(1, 2)
        self.points = (self._rotation * self._stretch[:, None]) @ unit + self._centre[..., None]
        """(sightings, 3, SURFACE_POINTS)."""
        # Matching is done in radii across the image, for which single precision is enough.
        self._zoom = (self._centre[:, 2:] / self.radius)[..., None]
        self._flat = self.points[:, :2] / self.points[:, 2:].clip(1e-3) * self._zoom

    def outline_rows(self, slack: float) -> Rows:
        """`slack` is how far off the body may still be, in half lengths."""
        seen, zoom = self._seen, self._zoom[..., 0]
        # The point nearest to somewhere well outside the mask is on the body's own outline.
        index = _nearest(seen.outline * self._zoom + _REACH * seen.outline_normals, self._flat)
        point = self._gathered(index)
        depth = point[..., 2].clip(1e-3)
        reach = np.einsum("sqi,sqi->sq", seen.outline_normals, point[..., :2]) / depth
        residual = reach - np.einsum("sqi,sqi->sq", seen.outline_normals, seen.outline)
        # The longer a body is, the further apart its points are, and the outermost falls short of its outline.
        residual += _SAMPLING_GAP * (self._slenderness - 1) / zoom
        doubt = np.hypot(seen.outline_doubt, _OUTLINE_MISFIT / zoom)
        # An outline that falls short of the body may be the edge of something in front, unless depth says it's bare.
        bare = seen.beyond > depth + _CLEAR_BEHIND * self.radius
        hidden = ~bare & (seen.dented | ((seen.beyond > 0) & (seen.beyond < depth)))
        off = slack * self._slenderness / zoom
        limit = _OUTLIER * np.hypot(doubt, off)
        short = np.where(
            hidden, _HIDDEN_OUTLIER * doubt, _MAYBE_HIDDEN_OUTLIER * np.hypot(doubt, _MAYBE_HIDDEN_SLACK * off)
        )
        limit = np.where((residual > 0) & ~bare, short, limit)
        weight = 1 / (doubt * (1 + np.square(residual / limit)))
        gradient = np.dstack([seen.outline_normals, -reach]) * (weight / depth)[..., None]
        return Rows(self._jacobian(index, gradient), residual * weight)

    def depth_rows(self, slack: float) -> Rows:
        seen, index = self._seen, self.behind_points()
        normals = self._normals[self._owner[:, None], index] @ (self._rotation / self._stretch[:, None]).swapaxes(1, 2)
        normals /= np.sqrt(np.einsum("sqi,sqi->sq", normals, normals))[..., None]
        residual = np.einsum("sqi,sqi->sq", normals, self._gathered(index) - seen.points)
        # Noise is along the ray, so it moves a point less from a surface that slopes.
        doubt = np.hypot(seen.point_doubt * abs(normals[..., 2]).clip(0.5), _DEPTH_MISFIT * self.radius)
        weight = 1 / (
            doubt * (1 + np.square(residual / (_OUTLIER * np.hypot(doubt, slack * self._slenderness * self.radius))))
        )
        return Rows(self._jacobian(index, normals * weight[..., None]), residual * weight)

    def behind_points(self, depth_weight: float = _DEPTH_IN_MATCHING) -> Array:
        """For each measured point, the index of the point on the body's near side that it shows."""
        points, far = self._seen.points, self._centre[:, 2:]
        toward = (self._centre[:, None] @ self._rotation) / self._stretch[:, None]
        averted = (self._normals[self._owner] @ toward.swapaxes(1, 2))[..., 0] > 0
        scale = depth_weight / self.radius
        flat = points[..., :2] / points[..., 2:].clip(1e-3) * self._zoom
        targets = np.concatenate([self._flat, ((self.points[:, 2] - far) * scale)[:, None]], axis=1)
        return _nearest(np.dstack([flat, (points[..., 2] - far) * scale]), targets, averted)

    def _gathered(self, index: Array) -> Array:
        return self.points[np.arange(len(index))[:, None], :, index]

    def _jacobian(self, index: Array, gradient: Array) -> Array:
        """Of residuals that change by `gradient` as the points `index` move in the view."""
        index = index + self._owner[:, None] * self._unit.shape[1]
        point = self._unit.reshape(-1, 3).take(index, axis=0) * self._stretch[:, None]
        modes = self._modes.reshape(-1, 3, MODES).take(index, axis=0)
        gradient = gradient @ self._rotation
        by_shape = np.einsum("sqi,sqik->sqk", gradient * self._stretch[:, None], modes)
        return np.concatenate([gradient, np.cross(point, gradient), gradient * point, by_shape], axis=-1)


def reading_rows(seen: Sightings, rotation: Array, size: Array, axisymmetric: Array, share: Array) -> Rows:
    """The network's centre, rotation and apparent sides. They allow for hidden parts, which a mask can't.

    `share` discounts each reading, since the network is likely to make the same mistake in another view.
    """
    count, depth = len(size), seen.centre[:, 2:]
    jacobian, flat = np.zeros((count, 8, UNKNOWNS)), seen.centre[:, :2] / depth
    jacobian[:, :2, SHIFT] = (rotation[:, :2] - flat[..., None] * rotation[:, 2:]) / depth[..., None]
    jacobian[:, 2:5, TURN] = jacobian[:, 5:, SIDES] = np.eye(3)
    jacobian[:, 5:, SHIFT] = -rotation[:, 2:] / depth[..., None]
    turn = turn_between(rotation, seen.read_rotation, axisymmetric)
    read_depth = seen.read_position[:, 2:]
    apparent = np.log(size / depth * read_depth / seen.read_size)
    residual = np.hstack([flat - seen.read_position[:, :2] / read_depth, -turn, apparent])
    sideways, tilt = seen.sideways_doubt[:, None], seen.tilt_doubt[:, None]
    doubt = np.hstack([sideways, sideways, tilt, tilt, _SPIN_DOUBTS * tilt, _SIDE_DOUBTS * seen.side_doubts])
    squares = np.square(residual / doubt)
    # Both parts of a wrong centre are wrong, as are both of a wrong axis.
    squares[:, :4] = (squares[:, :4:2] + squares[:, 1:4:2]).repeat(2, axis=1)
    weight = np.sqrt(share[:, None] / (1 + squares / _READING_OUTLIER**2)) / doubt
    return Rows(jacobian * weight[..., None], residual * weight)


def turn_between(start: Array, end: Array, axisymmetric: Array) -> Array:
    """(..., 3) radians about the axes of `start`: the least tilt to the axis of `end`, and any spin that matters."""
    relative = start.swapaxes(-1, -2) @ end
    x, y, z = (relative[..., row, 2] for row in range(3))
    sine = np.hypot(x, y) + 1e-12
    spin = np.arctan2(relative[..., 1, 0] - relative[..., 0, 1], relative[..., 0, 0] + relative[..., 1, 1])
    per_sine = np.arctan2(sine, z) / sine
    return np.stack([-y * per_sine, (x + 1e-12) * per_sine, np.where(axisymmetric, 0, spin)], axis=-1)


def _nearest(queries: Array, targets: Array, barred: Array | float = 0) -> Array:
    """Among targets (s, d, m), for queries (s, q, d). One product does it: |t|² - 2 q·t ranks as |q - t| does."""
    squares = np.einsum("sdm,sdm->sm", targets, targets) + np.float32(100) * barred
    left = np.dstack([-2 * queries, np.ones(queries.shape[:2], np.float32)])
    return (left @ np.concatenate([targets, squares[:, None]], axis=1)).argmin(-1)
