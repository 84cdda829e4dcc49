"""Stems, which are too thin for depth to place.

A depth camera blends a stem with what lies behind it, so one frame only shows that something is somewhere on a stretch
of a ray. Each fruit's stem is taken to be one of the few curves, from its stem point and along its axis, that run
best through those stretches.
"""

import cv2
import numpy as np

from fruit_core.arrays import Array
from fruit_core.depth import DepthImage
from fruit_core.transforms import unit
from harvest_planner.fruits import Fruit
from harvest_planner.occupancy import NO_READING, Voxels
from harvest_planner.row import UP

_VOXEL = 0.004
_WIDEST = 7
"""Pixels, with the blur on both sides."""
_STANDS_OUT, _BLEND, _NOISE = 0.01, 3.0, 0.004
"""A stem's reading is this much nearer than its background, and may show only a third of the true difference."""
_VOTE, _PASS, _EVIDENCE_RANGE, _LIKELY = 0.1, 0.15, (-0.5, 0.6), 0.25
_RISE, _SPREAD, _BEND = 0.055, np.array([0.024, 0.024, 0.02]), 0.4
"""Where a stem ends above its fruit and how that varies, in metres, and the share of the way that it keeps a heading."""
_CURVES, _PARENTS, _ROUNDS, _KEPT, _TRUST = 300, 15, 3, 6, 50
_FRAMES_BETWEEN_TRACES = 4
_SHARES = np.linspace(0, 1, 20)[:, None]
_BEZIER = np.hstack([3 * _SHARES * (1 - _SHARES) ** 2, 3 * _SHARES**2 * (1 - _SHARES), _SHARES**3])


class Stems:
    def __init__(self, corners: Array) -> None:
        centres = np.mgrid[tuple(slice(low, high, _VOXEL) for low, high in corners.T)]
        self._origin, self._voxels = corners[0], Voxels(centres.reshape(3, -1))
        self._evidence = np.zeros(centres.shape[1:], np.float32)
        self._frames = 0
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
        self._evidence.ravel()[:] += np.float32(_VOTE) * vote - np.float32(_PASS) * (~vote & (z < end - _NOISE))
        self._frames += 1

    def likely_at(self, points: Array) -> Array:
        """Where something thin may be, be it a stem, a leaf stalk or a wire."""
        return self._evidence_at(points) > _LIKELY

    def of(self, fruit: Fruit) -> Array:
        """Points (n, 3) on the curves that its stem most likely follows."""
        frame, points = self._traced.get(fruit.id, (-_FRAMES_BETWEEN_TRACES, fruit.stem_point[None]))
        if self._frames >= frame + _FRAMES_BETWEEN_TRACES or np.linalg.norm(points[0] - fruit.stem_point) > _VOXEL / 2:
            self._traced[fruit.id] = self._frames, (points := self._trace(fruit))
        return points

    def _trace(self, fruit: Fruit) -> Array:
        rng = np.random.default_rng(0)
        draws, children = rng.standard_normal((_CURVES, 9)), _CURVES // _PARENTS
        for round_ in range(_ROUNDS):
            curves = _curves(fruit, draws)
            order = np.argsort((draws**2).sum(1) / 4 - _TRUST * self._evidence_at(curves[:, 2:]).mean(1))
            if round_ < _ROUNDS - 1:
                changes = 0.35 * rng.standard_normal((_CURVES, 9)) * (np.arange(_CURVES) % children > 0)[:, None]
                draws = np.repeat(draws[order[:_PARENTS]], children, axis=0) + changes
        return curves[order[:_KEPT]].reshape(-1, 3)

    def _evidence_at(self, points: Array) -> Array:
        index = np.moveaxis((points - self._origin) / _VOXEL + 0.5, -1, 0).astype(np.int32)
        return self._evidence.take(np.ravel_multi_index(index, self._evidence.shape, "clip")).clip(*_EVIDENCE_RANGE)


def _curves(fruit: Fruit, draws: Array) -> Array:
    """Cubic curves (n, m, 3) that leave along the fruit's axis and end upright, each from nine standard normals."""
    leaving = unit(fruit.axis + draws[:, :3] * (1.5 * fruit.tilt_doubt + 0.04))
    end = np.maximum(draws[:, 3:6] * _SPREAD + _RISE * UP, [-np.inf, -np.inf, _RISE / 5])
    bend = _BEND * np.linalg.norm(end, axis=1, keepdims=True)
    return fruit.stem_point + _BEZIER @ np.stack([bend * leaving, end - bend * unit(UP + 0.3 * draws[:, 6:]), end], 1)
