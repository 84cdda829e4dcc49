"""Whole UV maps from small photos of skin."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from fruit_core.arrays import Array
from straw6d_sim.produce.canvas import Canvas
from straw6d_sim.produce.painters import PAINTERS
from straw6d_sim.produce.wardrobe import VARIANTS, painted_skin
from straw6d_sim.skins import Skin

_SIDE = 128
_SPAN = 0.6
"""How much of a fruit's width a swatch is taken to show."""


def skin_from_swatch(rng: Generator, seed: int, name: str, swatch: Array) -> Skin:
    """Its relief, gloss and ripeness are those of the painted skin nearest in colour."""
    canvas = Canvas(rng, name)
    chart, patch = canvas.chart, _levelled(cv2.resize(swatch, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA))
    span = _SPAN * 2 * float(chart.radius.max())
    # A carrot's grain runs around it, and every other fruit's from end to end.
    grain = _grain_angle(patch) + np.pi / 2 * (name == "carrot")
    total, weights = np.zeros((*chart.shape, 3), np.float32), np.full((*chart.shape, 1), 1e-20, np.float32)
    for row in np.linspace(0, len(chart.v) - 1, round(chart.from_tip[-1, 0] / (0.55 * span)) + 1).astype(int):
        count = round(2 * np.pi * chart.radius[row, 0] / (0.55 * span)) + 2
        for turn in (np.arange(count) + rng.random()) * 2 * np.pi / count:
            across = ((chart.turn - turn + np.pi) % (2 * np.pi) - np.pi) * chart.radius / span
            places = across + 1j * (chart.from_tip - chart.from_tip[row]) / span
            weight = np.exp(-((abs(places) / 0.3) ** 3)).astype(np.float32)[..., None]
            places = places * np.exp(1j * grain) * rng.choice([-1, 1]) + complex(*rng.uniform(0.35, 0.65, 2))
            x, y = (_SIDE * axis.astype(np.float32) for axis in (places.real, places.imag))
            total += weight * cv2.remap(patch, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
            weights += weight
    painted = (painted_skin(seed, name, variant) for variant in range(VARIANTS))
    like = min(painted, key=lambda skin: float(np.linalg.norm(_hue(skin.albedo) - _hue(patch))))
    # The photo's exposure is unknown, so its brightness is only half believed.
    canvas.coat_with(total / weights * np.sqrt(like.albedo.mean() / (patch.mean() + 1)))
    if name in PAINTERS:
        PAINTERS[name][1](canvas)
    return replace(like, albedo=canvas.finish(like.ripeness, like.roughness).albedo)


def _hue(image: Array) -> Array:
    colour = np.array(cv2.mean(image)[:3])
    return colour / (colour.sum() + 60)


def _levelled(swatch: Array) -> Array:
    """Without the broad shading of the photo, which the renderer adds anew."""
    brightness = cv2.GaussianBlur(swatch.max(2).astype(np.float32) + 1, (0, 0), _SIDE / 10)
    return (swatch * (np.quantile(brightness, 0.8) / brightness)[..., None]).astype(np.float32)


def _grain_angle(patch: Array) -> float:
    """The direction in which the swatch changes fastest, which is across its streaks."""
    down, across = np.gradient(cv2.GaussianBlur(patch[..., 1], (0, 0), 1.5))
    return float(np.angle(((across + 1j * down) ** 2).sum()) / 2)
