"""Stems, which are too thin for depth to place.

A depth camera blends a stem with what lies behind it, so one frame only shows that something is somewhere on a stretch
of a ray. Each fruit's stem is taken to be one of the few curves, from its stem point and along its axis, that run
best through those stretches.
"""

import cv2
import numpy as np
from scipy.spatial import cKDTree

from fruit_core.arrays import Array
from fruit_core.depth import DepthImage
from fruit_core.transforms import unit
from harvest_planner.fruits import Fruit
from harvest_planner.occupancy import NO_READING, Voxels, point_tree
from harvest_planner.row import UP

_VOXEL = 0.004
_WIDEST = 7
"""Pixels, with the blur on both sides."""
_STANDS_OUT, _BLEND, _NOISE = 0.01, 4.0, 0.004
"""A stem's reading is this much nearer than its background, and may show only a quarter of the true difference."""
_VOTE, _EVIDENCE_RANGE, _RULED_OUT = 0.1, (-1, 1), -0.25
_CHANCE_RANGE = -0.1, 0.6
_RISE, _SPREAD, _RISES, _BEND = 0.06, 0.027, (0.012, 0.115), 0.4
"""Metres from a fruit up to its truss's fork, and the share of the way for which a stem keeps its heading."""
_STALK = np.linspace(0.004, 0.03, 7)[:, None]
"""The truss's stalk goes on from the fork."""
_FAMILIES, _CHILDREN, _MUTATIONS, _KEPT = 20, 20, (0.45, 0.28, 0.15), 6
_TRUST = 500
"""What a metre of evidence weighs against a curve's oddness."""
_FRAMES_BETWEEN_TRACES = 4
_SHARES = np.linspace(0, 1, 16)[:, None]
_BEZIER = np.hstack([3 * _SHARES * (1 - _SHARES) ** 2, 3 * _SHARES**2 * (1 - _SHARES), _SHARES**3])


class Stems:
    def __init__(self, corners: Array) -> None:
        centres = np.mgrid[tuple(slice(low, high, _VOXEL) for low, high in corners.T)]
        (self._origin, self._end), self._voxels = corners, Voxels(centres.reshape(3, -1))
        self._votes = np.zeros(centres.shape[1:], np.int16)
        self._frames = 0
        self._tree: cKDTree | None = None
        self._traced: dict[int, tuple[int, Array]] = {}

    def add(self, depth: DepthImage, T_base_camera: Array) -> None:
        metres, small = depth.metres, np.ones((3, 3))
        background = cv2.morphologyEx(metres, cv2.MORPH_CLOSE, np.ones((_WIDEST, _WIDEST)))
        nearest = cv2.erode(np.where(metres > 0, metres, NO_READING), small)
        thin = (metres > 0) & (background - metres > _STANDS_OUT)
        start = cv2.erode(np.where(thin, background - _BLEND * (background - metres), NO_READING), small)
        z, pixels = self._voxels.seen_by(depth.camera, T_base_camera)
        end = np.pad(np.where(nearest < NO_READING, nearest, 0), 1).take(pixels)
        vote = (z > np.pad(start - _NOISE, 1).take(pixels)) & (z < end + _NOISE)
        self._votes.ravel()[:] += vote.view(np.int8) - (~vote & (z < end - _NOISE))
        self._frames += 1

    def chance_at(self, points: Array) -> Array:
        """From 0 to 1: how well the frames agree that something thin is there, be it a stem, a leaf stalk or a wire."""
        inside = ((points >= self._origin) & (points <= self._end)).all(-1)
        return inside * np.interp(self._evidence_at(points), _CHANCE_RANGE, (0, 1))

    @property
    def tree(self) -> cKDTree:
        """Of all that have been traced."""
        if self._tree is None:
            self._tree = point_tree(np.array([curves[:, ::2] for _, curves in self._traced.values()]))
        return self._tree

    def of(self, fruit: Fruit) -> Array:
        """Points (n, 3) on the curves that its stem most likely follows, but for those that frames have seen past."""
        return (curves := self.curves(fruit))[self._evidence_at(curves) > _RULED_OUT]

    def curves(self, fruit: Fruit) -> Array:
        """(n, m, 3), the likeliest first."""
        frame, curves = self._traced.get(fruit.id, (-_FRAMES_BETWEEN_TRACES, fruit.stem_point[None, None]))
        moved = np.linalg.norm(curves[0, 0] - fruit.stem_point) > _VOXEL / 2
        if moved or self._frames >= frame + _FRAMES_BETWEEN_TRACES:
            self._traced[fruit.id] = self._frames, (curves := self._trace(fruit))
            self._tree = None
        return curves

    def _trace(self, fruit: Fruit) -> Array:
        """The best of each of several families, so that the curves lie apart where the frames can't decide."""

        def scored(draws: Array) -> tuple[Array, Array]:
            curves, lengths = _curves(fruit, draws)
            stem, stalk = np.split(self._evidence_at(curves), [len(_SHARES)], axis=1)
            support = stem[:, 2:].mean(1) * lengths + stalk.mean(1) * _STALK[-1]
            return curves, _TRUST * support - (draws**2).sum(1) / 2

        rng = np.random.default_rng(0)
        draws = rng.standard_normal((_FAMILIES * _CHILDREN, 9))
        best = np.argsort(-scored(draws)[1] - 0.35 * (draws**2).sum(1))[:_FAMILIES]
        for mutation in _MUTATIONS:
            changes = mutation * rng.standard_normal(draws.shape) * (np.arange(len(draws)) % _CHILDREN > 0)[:, None]
            curves, scores = scored(draws := np.repeat(draws[best], _CHILDREN, axis=0) + changes)
            best = scores.reshape(_FAMILIES, -1).argmax(1) + np.arange(_FAMILIES) * _CHILDREN
        return curves[best[np.argsort(-scores[best])[:_KEPT]]]

    def _evidence_at(self, points: Array) -> Array:
        index = tuple(np.moveaxis((points - self._origin) / _VOXEL + 0.5, -1, 0).astype(np.int32))
        votes = self._votes.take(np.ravel_multi_index(index, self._votes.shape, "clip"))
        return (_VOTE * votes).clip(*_EVIDENCE_RANGE)


def _curves(fruit: Fruit, draws: Array) -> tuple[Array, Array]:
    """Curves (n, m, 3) that leave along the fruit's axis and end upright, from nine draws each; and their spans."""
    leaving = unit(fruit.axis + draws[:, :3] * (1.5 * fruit.tilt_doubt + 0.04))
    fork, arriving = draws[:, 3:6] * _SPREAD + _RISE * UP, unit(UP + 0.3 * draws[:, 6:])
    fork[:, 2] = fork[:, 2].clip(*_RISES)
    span = np.linalg.norm(fork, axis=1, keepdims=True)
    stem = _BEZIER @ np.stack([_BEND * span * leaving, fork - _BEND * span * arriving, fork], axis=1)
    return fruit.stem_point + np.hstack([stem, fork[:, None] + _STALK * unit(arriving + UP)[:, None]]), span[:, 0]
