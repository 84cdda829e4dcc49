"""Painting a UV map in millimetres of skin, so that marks keep their size at the poles and meet across the seam."""

import string
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.spatial import cKDTree

from fruit_core.arrays import Array
from fruit_core.base_meshes import PROFILES, smooth_profile
from fruit_core.categories import CATEGORIES, category_index
from straw6d_sim.painting import to_bytes
from straw6d_sim.skins import Skin

_VOLUME = 64
_VOXELS_A_BLOB = 4


class Chart:
    """Where each texel of a category's UV map lies on a typical fruit, straightened."""

    def __init__(self, name: str) -> None:
        category = CATEGORIES[category_index(name)]
        width, length = 1000 * np.array(category.mean_size[1:])
        self.shape = (352, 192) if length > 2 * width else (224, 320)
        ring_v = np.unique(category.base.uv[:, 1])
        self.v = np.linspace(0, 1, self.shape[0], dtype=np.float32)[:, None]
        self.turn = ((np.arange(self.shape[1], dtype=np.float32) + 0.5) * (2 * np.pi / self.shape[1]))[None]
        profile = smooth_profile(PROFILES[name], len(ring_v)) * (width, length)
        self.radius, z = (np.interp(self.v, ring_v, axis).astype(np.float32) for axis in profile.T)
        steps = np.hypot(np.diff(self.radius, axis=0, prepend=self.radius[:1]), np.diff(z, axis=0, prepend=z[:1]))
        self.from_tip = steps.cumsum(0)
        self.from_stem = self.from_tip[-1] - self.from_tip
        self.area = (self.radius * steps)[:, 0] / (self.radius * steps).sum()
        self.points = np.stack(np.broadcast_arrays(self.radius * np.cos(self.turn), self.radius * np.sin(self.turn), z))
        self.field, self.cells = cache(self._field), cache(self._cells)

    def _field(self, millimetres: float) -> Array:
        """Two layers of solid noise, cut by the surface."""
        places = self.points * (_VOXELS_A_BLOB / millimetres)
        return np.array([ndimage.map_coordinates(_volume(), places + at, order=1, mode="grid-wrap") for at in (5, 37)])

    def _cells(self, count: int) -> tuple[Array, Array]:
        """Each texel's distance to the nearest of `count` scattered points, and that point's number."""
        rng = np.random.default_rng(count)
        rows = np.searchsorted(self.area.cumsum(), rng.uniform(0, 0.9999, count))
        seeds = self.points[:, rows, rng.integers(self.shape[1], size=count)].T
        gap, nearest = cKDTree(seeds).query(np.moveaxis(self.points, 0, -1))
        return gap.astype(np.float32), nearest.astype(np.int16)


chart = cache(Chart)


@cache
def _volume() -> Array:
    white = np.random.default_rng(0).standard_normal((_VOLUME,) * 3, dtype=np.float32)
    smooth = ndimage.gaussian_filter(white, 0.4 * _VOXELS_A_BLOB, mode="wrap")
    return smooth / smooth.std()


class Canvas:
    """One skin being painted. Fields are (rows, columns) arrays, or broadcast to that."""

    def __init__(self, rng: Generator, name: str) -> None:
        self.rng, self.chart = rng, chart(name)
        self._planes = np.zeros((3, *self.chart.shape), np.float32)
        self.height = np.zeros(self.chart.shape, np.float32)
        """Relief in millimetres."""

    def coat(self, colour: ArrayLike, share: ArrayLike = 1) -> None:
        over = np.asarray(colour, np.float32)[:, None, None]
        self._planes += (over - self._planes) * np.asarray(share, np.float32).clip(0, 1)

    def coat_with(self, image: Array) -> None:
        rows, columns = self.chart.shape
        self._planes[:] = np.moveaxis(cv2.resize(image, (columns, rows), interpolation=cv2.INTER_AREA), -1, 0)

    def shade(self, change: Array) -> None:
        self._planes *= 1 + change

    def noise(self, millimetres: float) -> Array:
        """Blobs of about that size and of unit spread, different at each call."""
        first, second = (self._turned(layer) for layer in self.chart.field(millimetres))
        angle = self.rng.uniform(0, 2 * np.pi)
        return first * float(np.cos(angle)) + second * float(np.sin(angle))

    def grain(self, along: int, around: int) -> Array:
        """Noise that follows the map: streaks from tip to stem if `around` is the larger count, otherwise rings."""
        rows, columns = self.chart.shape
        coarse = np.tile(self.rng.standard_normal((along, around), dtype=np.float32), 3)
        return cv2.resize(coarse, (3 * columns, rows), interpolation=cv2.INTER_CUBIC)[:, columns : 2 * columns]

    def spots(self, count: int, radius: float, share: float = 1) -> Array:
        """1 on `share` of `count` dots of about `radius` millimetres, and 0 between them."""
        gap, nearest = self.chart.cells(count)
        radii = radius * self.rng.lognormal(0, 0.35, count) * (self.rng.random(count) < share)
        return self._turned((1.6 - 1.2 * gap / (radii + 1e-4).astype(np.float32)[nearest]).clip(0, 1))

    def pebbles(self, count: int) -> Array:
        """Domes that touch, of unit spread."""
        gap = self.chart.cells(count)[0]
        return self._turned((gap.mean() - gap) / gap.std())

    def side(self) -> Array:
        """From 1 on a random cheek to -1 on the other."""
        chart = self.chart
        return np.cos(chart.turn - self.rng.uniform(0, 2 * np.pi)) * (chart.radius / chart.radius.max())

    def near_tip(self, millimetres: float, ragged: float = 0) -> Array:
        return self._near(self.chart.from_tip, millimetres, ragged)

    def near_stem(self, millimetres: float, ragged: float = 0) -> Array:
        return self._near(self.chart.from_stem, millimetres, ragged)

    def share_of(self, field: Array) -> float:
        return float(np.broadcast_to(field, self.chart.shape).clip(0, 1).mean(1) @ self.chart.area)

    def sticker(self) -> None:
        rng, chart = self.rng, self.chart
        inks = [
            (245, 245, 240),
            (245, 245, 240),
            (25, 50, 150),
            (205, 30, 45),
            (245, 215, 40),
            (30, 120, 60),
            (20,) * 3,
        ]
        paper, ink, print_ = (inks[index] for index in rng.permutation(len(inks))[:3])
        label, outline = np.full((48, 48, 3), paper, np.uint8), np.zeros((48, 48), np.float32)
        cv2.ellipse(label, (24, int(rng.integers(8, 26))), rng.integers(7, 20, 2).tolist(), 0, 0, 360, ink, -1)
        for y in (22, 36):
            cv2.putText(label, "".join(rng.choice(list(string.ascii_letters), 4)), (7, y), 0, 0.45, print_, 2)
        cv2.circle(outline, (24, 24), int(rng.choice([23, 23, 28])), (1,), -1)
        row = int(np.searchsorted(chart.area.cumsum(), rng.uniform(0.3, 0.7)))
        texel = np.array([2 * np.pi * chart.radius[row, 0], chart.from_tip[-1, 0]]) / chart.shape[::-1]
        columns, rows = (rng.uniform(13, 24, 2) / texel).astype(int)
        left = int(rng.integers(chart.shape[1] - columns))
        window = np.s_[row - rows // 2 : row - rows // 2 + rows, left : left + columns]
        colours, cover = (cv2.resize(one, (columns, rows), interpolation=cv2.INTER_AREA) for one in (label, outline))
        self._planes[:, *window] += (np.moveaxis(colours, -1, 0) - self._planes[:, *window]) * cover
        self.height[window] *= 1 - cover

    def finish(self, ripeness: float, roughness: float) -> Skin:
        chart = self.chart
        down = np.asarray(np.gradient(self.height, axis=0)) * float(chart.shape[0] / chart.from_tip[-1, 0])
        spacing = np.maximum(chart.radius, 3) * (2 * np.pi / chart.shape[1])
        across = (np.roll(self.height, -1, 1) - np.roll(self.height, 1, 1)) / (2 * spacing)
        scale = 127.5 / np.sqrt(1 + down**2 + across**2)
        normals = cv2.merge([to_bytes(127.5 + axis * scale) for axis in (-across, down, 1)])
        albedo = cv2.merge(list(to_bytes(self._planes)))
        return Skin(albedo, normals, round(float(np.clip(ripeness, 0, 1)), 3), roughness=roughness)

    def _turned(self, field: Array) -> Array:
        return np.roll(field, self.rng.integers(field.shape[1]), 1)

    def _near(self, distance: Array, millimetres: float, ragged: float) -> Array:
        if ragged:
            distance = distance * np.exp(ragged * (0.7 * self.grain(4, 11) + 0.7 * self.grain(8, 48)))
        return np.exp(-(np.minimum(distance / millimetres, 4) ** 2.5))
