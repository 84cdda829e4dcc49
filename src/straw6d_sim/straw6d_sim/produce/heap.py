"""Putting things down: each in a pose that it would keep, on the table or on what lies there already."""

import cv2
import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from fruit_core.arrays import Array
from fruit_core.transforms import frame_along, rigid, unit
from straw6d_sim.produce.items import Item
from straw6d_sim.produce.props import Container

_CELL, _CELLS = 0.005, 480
_GAPS = np.ones((5, 5), np.uint8)
_TRIES = 24


def resting_rotation(rng: Generator, item: Item) -> Array:
    """Rolls it from a random start until its centre can sink no further, then turns it any way about the vertical."""
    points = item.points - (item.points.min(0) + item.points.max(0) + 2 * item.points.mean(0)) / 4
    upright = rng.random() < item.upright
    down = np.array([0.0, 0, -1]) if upright else unit(rng.normal(size=3))
    for step in np.geomspace(0.02 if upright else 0.3, 0.004, 4 if upright else 16):
        nearby = unit(np.vstack([down, down + rng.normal(0, step, (12, 3))]))
        down = nearby[(nearby @ points.T).max(1).argmin()]
    return frame_along(-down, rng.normal(size=3)).T


class Heap:
    """A height field of everything put down so far, around the origin. Scattered things keep `gap` metres apart."""

    def __init__(self, rng: Generator, container: Container | None = None, gap: float = 0) -> None:
        self._rng, self._container = rng, container
        self._margin = np.ones((2 * round(gap / _CELL) + 1,) * 2, np.uint8)
        self._heights = np.zeros((_CELLS, _CELLS), np.float32)
        if container:
            cells = min(int(max(container.inside) / _CELL) + 8, _CELLS // 2)
            axis, window = np.arange(-cells, cells) * _CELL, slice(_CELLS // 2 - cells, _CELLS // 2 + cells)
            self._heights[window, window] = container.height_at(axis[:, None], axis[None])

    def scatter(self, item: Item, reach: float, centre: Array | tuple[float, float] = (0, 0)) -> Item | None:
        """At rest on a level spot within `reach` of `centre`, if there is one."""
        rotation = resting_rotation(self._rng, item)
        points = item.points @ rotation.T
        places = centre + reach * self._disc() - points.mean(0)[:2]
        under = self._under(points, places)
        free = np.flatnonzero(under.max(1) < 1e-4)
        return self._put(item, rotation, places[free[0]], -points[:, 2].min()) if len(free) else None

    def pile(self, item: Item) -> Item:
        """In the container, at the lowest place that a few tries find."""
        assert self._container
        rng, inside, tries = self._rng, np.array(self._container.inside), []
        lying = resting_rotation(rng, item)
        # Neighbours hold a round fruit in any pose.
        wedged = item.extent.max() < 1.7 * item.extent.min() and rng.random() < 0.6
        for tilt in (0, 0.2, 0.35):
            turn = Rotation.from_euler("zxy", [rng.uniform(0, 2 * np.pi), *rng.normal(0, tilt, 2)]).as_matrix()
            rotation = frame_along(*rng.normal(size=(2, 3))) if wedged else turn @ lying
            points = item.points[::3] @ rotation.T
            middle, room = points.mean(0), (inside - np.ptp(points[:, :2], axis=0) / 2).clip(0)
            spots = self._disc() if self._container.round else rng.uniform(-1, 1, (_TRIES, 2))
            for step in (0.015, 0.005, 0):
                places = room * spots - middle[:2]
                lifts = (self._under(points, places) - points[:, 2]).max(1)
                best = (lifts + 0.004 * np.linalg.norm(spots, axis=1)).argmin()
                spots = spots[best] + rng.normal(0, step, (12, 2)) * (np.arange(12) > 0)[:, None] / (room + 1e-3)
                spots /= np.linalg.norm(spots, 2 if self._container.round else np.inf, axis=1, keepdims=True).clip(1)
            tries.append((lifts[best] + middle[2], rotation, places[best]))
        _, rotation, place = min(tries, key=lambda one: one[0])
        points = item.points @ rotation.T
        return self._put(item, rotation, place, (self._under(points, place[None]) - points[:, 2]).max())

    def _disc(self) -> Array:
        reach, turn = np.sqrt(self._rng.random(_TRIES)), self._rng.uniform(0, 2 * np.pi, _TRIES)
        return np.c_[reach * np.cos(turn), reach * np.sin(turn)]

    def _under(self, points: Array, places: Array) -> Array:
        return self._heights[_cell(points[:, 0] + places[:, :1]), _cell(points[:, 1] + places[:, 1:])]

    def _put(self, item: Item, rotation: Array, place: Array, lift: float) -> Item:
        item = item.moved(rigid(rotation, [*place, lift]))
        cells = _cell(item.points[:, :2])
        low, high = (cells.min(0) - 5).clip(0), cells.max(0) + 6
        window = self._heights[low[0] : high[0], low[1] : high[1]]
        top = np.zeros_like(window)
        np.maximum.at(top, tuple((cells - low).T), item.points[:, 2].astype(np.float32))
        # Closing fills the cells between vertices.
        np.maximum(window, cv2.dilate(cv2.morphologyEx(top, cv2.MORPH_CLOSE, _GAPS), self._margin), out=window)
        return item


def _cell(metres: Array) -> Array:
    return (metres / _CELL + (_CELLS / 2 + 0.5)).astype(np.intp).clip(0, _CELLS - 1)
