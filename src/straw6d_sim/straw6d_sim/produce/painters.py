"""The skin of each category. `place`, from 0 to 1, runs through its cultivars and stages of ripeness."""

from collections.abc import Callable

import numpy as np

from fruit_core.arrays import Array
from straw6d_sim.painting import between
from straw6d_sim.produce.canvas import Canvas

_RUSSET = ((112, 76, 36), (150, 112, 52), (142, 124, 60))
_DARK = ((26, 20, 14), (58, 40, 24))
_Finish = tuple[float, float]
"""Ripeness and roughness."""


def _stage(canvas: Canvas, place: float, *colours: tuple[int, int, int]) -> Array:
    stops = np.linspace(0, 1, len(colours))
    colour = [np.interp(place, stops, channel) for channel in zip(*colours, strict=True)]
    return colour * canvas.rng.normal(1, 0.025, 3) * canvas.rng.uniform(0.84, 1.02)


def _blemishes(c: Canvas, colour: Array) -> None:
    rng = c.rng
    c.shade(rng.uniform(0.01, 0.04) * c.noise(14) + rng.uniform(0.008, 0.03) * c.noise(1.5))
    if rng.random() < 0.5:
        c.coat(colour, c.spots(500, rng.uniform(0.5, 1.6), rng.uniform(0.004, 0.04)) * rng.uniform(0.4, 0.9))
    if rng.random() < 0.25:
        c.coat(colour, (c.noise(14) + 0.3 * c.noise(4) - 1.9).clip(0, 1) * rng.uniform(0.3, 0.9))


def _apple(c: Canvas, place: float) -> _Finish:
    rng = c.rng
    yellowness = place / 0.32 if place < 0.32 else rng.uniform(0.35, 1)
    ground = _stage(c, yellowness, (112, 156, 40), (150, 182, 56), (186, 194, 74), (216, 200, 84), (232, 198, 104))
    c.coat(ground)
    c.coat(ground * (1.14, 1.04, 1.1), 0.4 + 0.3 * c.noise(30))
    cover = np.interp(place, (0.32, 0.55, 0.8, 1), (0.15, 0.7, 1.15, 1.9)) if place > 0.32 else rng.uniform(-0.7, -0.1)
    streaks = 0.55 * c.grain(7, 46) + 0.6 * c.grain(14, 120) + 0.3 * c.grain(40, 150)
    blush = cover + rng.uniform(0.2, 0.6) * c.side() + 0.14 * c.noise(30) + rng.uniform(0.02, 0.1) * c.noise(1.5)
    striped = rng.uniform(0.08, 0.26) if place > 0.32 and rng.random() < 0.65 else 0.03
    # The hollows at both ends are shaded on the tree, and keep the ground colour longest.
    blush += striped * streaks - rng.uniform(0.2, 1.7) * c.near_stem(rng.uniform(12, 25), 0.18)
    blush -= rng.uniform(0, 0.9) * c.near_tip(rng.uniform(9, 22), 0.15)
    red = between(rng, (204, 76, 44), (190, 48, 36), (192, 58, 66), (160, 34, 34), (150, 56, 44))
    c.coat(between(rng, (226, 140, 66), (222, 116, 84)), blush * 1.3)
    c.coat(red, blush * 1.4 - 0.4)
    c.coat(between(rng, (140, 24, 26), (78, 16, 24)), (blush - 1) * 0.8)
    pale = place > 0.32 or (place < 0.18 and rng.random() < 0.8)
    lenticel = between(rng, (226, 190, 130), (216, 226, 170)) if pale else between(rng, *_RUSSET)
    c.coat(lenticel, c.spots(int(rng.choice([500, 1500])), rng.uniform(0.3, 0.55)) * rng.uniform(0.25, 0.8))
    if rng.random() < 0.3:
        # Wax bloom, or a net of russet.
        veil = 0.5 + 0.3 * c.noise(30) + 0.2 * c.noise(4) + 0.25 * c.noise(1.5)
        c.coat(between(rng, (190, 170, 180), (170, 136, 76)), rng.uniform(0.1, 0.4) * veil)
    _blemishes(c, between(rng, *_RUSSET))
    c.height += 0.05 * c.noise(14) + 0.006 * c.noise(1.5)
    return max(c.share_of(blush), 0.75 * yellowness if place < 0.32 else 0.5), rng.uniform(0.22, 0.56)


def _pome_ends(c: Canvas, hollow: float) -> None:
    """Russet around the stem, and the puckered basin with the dried calyx in it."""
    rng = c.rng
    c.coat(between(rng, *_RUSSET, (124, 136, 48)), c.near_stem(hollow * rng.uniform(0.5, 1.6), 0.28) * 1.2)
    c.coat(between(rng, *_DARK), c.near_stem(hollow * rng.uniform(0.25, 0.65), 0.1) * rng.uniform(0.6, 1.1))
    c.coat(between(rng, *_RUSSET, (130, 140, 60)), c.near_tip(rng.uniform(4, 10), 0.2) * rng.uniform(0.3, 1))
    c.coat(between(rng, *_DARK), c.near_tip(rng.uniform(2.6, 4.8), 0.25) * 1.7)
    puckers = np.cos(5 * c.chart.turn) + 0.7 * c.grain(3, 14)
    c.height += rng.uniform(0.1, 0.6) * puckers * c.near_tip(14) * (1 - c.near_tip(4))


def _pear(c: Canvas, place: float) -> _Finish:
    rng = c.rng
    ripeness = min(place / 0.62, 1) ** 1.4 if place < 0.62 else rng.uniform(0.5, 1)
    ground = _stage(c, ripeness, (112, 146, 56), (150, 170, 60), (186, 186, 66), (216, 194, 70), (226, 190, 88))
    c.coat(ground)
    c.coat(ground * (1.15, 1.04, 0.95), 0.4 + 0.3 * c.noise(30))
    if place > 0.86 or rng.random() < 0.3:
        cover = rng.uniform(0.5, 1.5) if place > 0.86 else rng.uniform(-0.2, 0.3)
        blush = cover + 0.65 * c.side() + 0.12 * c.noise(14) + 0.1 * c.noise(1.5)
        c.coat(between(rng, (204, 92, 48), (176, 52, 40), (128, 40, 36)), blush)
    russet = between(rng, (126, 88, 42), (160, 112, 50), (186, 130, 54), (150, 126, 66))
    cover = rng.uniform(0.6, 1.4) if 0.62 < place < 0.86 else rng.choice([-1.2, -0.6, -0.2, 0.1])
    patches = 0.25 * c.noise(30) + 0.16 * c.noise(4) + 0.22 * c.noise(1.5)
    ends = rng.uniform(0, 1.4) * c.near_tip(rng.uniform(14, 45)) + rng.uniform(0, 1.2) * c.near_stem(20)
    c.coat(russet, (cover + patches + ends).clip(0, 0.92))
    freckle = between(rng, (96, 116, 40), *_RUSSET) if cover < 0.6 else between(rng, (206, 176, 116), (120, 84, 44))
    c.coat(freckle, c.spots(int(rng.choice([1500, 4000])), rng.uniform(0.3, 0.5)) * rng.uniform(0.3, 0.85))
    _blemishes(c, russet * 0.6)
    c.height += 0.16 * c.noise(14) + 0.015 * c.noise(1.5)
    return ripeness, rng.uniform(0.34, 0.55) + 0.15 * (cover > 0.6)


def _avocado(c: Canvas, place: float) -> _Finish:
    rng = c.rng
    smooth = place < 0.3 and rng.random() < 0.65
    stages = (84, 128, 40), (64, 98, 34), (58, 72, 32), (54, 46, 34), (44, 32, 32), (30, 26, 26)
    c.coat(_stage(c, place, *stages))
    c.coat(_stage(c, place + rng.choice([-0.25, 0.3]), *stages), 0.4 + 0.35 * c.noise(30) + 0.2 * c.noise(4))
    bumps = 0.6 * c.pebbles(int(rng.choice([1500, 4000]))) + 0.6 * c.noise(4)
    c.shade(bumps * (0.02 if smooth else rng.uniform(-0.1, 0.12)))
    c.coat(
        between(rng, (160, 176, 80), (132, 116, 66)), c.spots(4000, 0.4, 0.6) * rng.uniform(0.1, 0.7) * (1.2 - place)
    )
    _blemishes(c, between(rng, (100, 72, 44), (40, 30, 22)))
    c.height += bumps * (0.04 if smooth else rng.uniform(0.12, 0.3)) + 0.15 * c.noise(14)
    return place, rng.uniform(0.26, 0.52)


def _avocado_ends(c: Canvas) -> None:
    c.coat(between(c.rng, *_DARK), c.near_stem(7))
    c.coat(between(c.rng, (150, 126, 70), (92, 66, 40)), 2 * c.near_stem(3.5))
    c.coat(between(c.rng, *_RUSSET), 0.7 * c.near_tip(2))


def _banana(c: Canvas, place: float) -> _Finish:
    rng = c.rng
    ripeness = min(place / 0.4, 1)
    yellow = between(rng, (226, 200, 62), (240, 208, 72), (236, 190, 48), (238, 214, 110))
    green = between(rng, (104, 150, 44), (148, 178, 58))
    ridges = np.exp(-((np.cos(2.5 * c.chart.turn) / 0.16) ** 2))
    ends = c.near_tip(rng.uniform(14, 40)) + c.near_stem(rng.uniform(20, 50))
    c.coat(yellow)
    c.coat(green, 1.15 * (1 - ripeness) + (ends + 0.2 * ridges) * max(1.1 - 1.3 * place, 0) + 0.05 * c.noise(30))
    age, brown = max(place - 0.62, 0) / 0.38, between(rng, (122, 76, 32), (70, 42, 22))
    c.coat((206, 156, 52), age * (0.35 + 0.2 * c.noise(30)))
    c.shade(0.014 * c.grain(5, 60) - rng.uniform(0, 0.07) * ridges)
    c.coat(brown, ridges * (0.35 * c.grain(16, 12) + 0.15 * c.noise(1.5) + rng.uniform(-0.45, 0.15) + 0.4 * age))
    c.coat(brown, (c.grain(14, 22) + 0.35 * c.noise(1.5) - rng.uniform(1.7, 2.8) + 0.7 * age).clip(0, 0.8))
    if age > 0.2:
        freckles = c.spots(1500, 0.3 + 0.65 * age, age) + c.spots(4000, 0.4, age)
        c.coat(brown, freckles * (0.7 + 0.3 * c.noise(30)))
    _blemishes(c, brown)
    c.height += rng.uniform(0.1, 0.5) * ridges
    return ripeness, rng.uniform(0.4, 0.62)


def _banana_ends(c: Canvas) -> None:
    c.coat(between(c.rng, *_DARK), 2 * c.near_tip(c.rng.uniform(5.5, 11), 0.1))
    c.coat(between(c.rng, *_DARK), 2 * c.near_stem(c.rng.uniform(4, 8), 0.12))


def _carrot(c: Canvas, place: float) -> _Finish:
    rng = c.rng
    colour = _stage(c, place, (238, 160, 66), (240, 132, 44), (234, 112, 28), (226, 98, 30), (212, 88, 36))
    c.coat(colour)
    rings = 0.6 * c.grain(120, 5) + 0.5 * c.grain(50, 4)
    c.shade(rng.uniform(0.015, 0.05) * rings)
    scars = (c.grain(130, 6) + 0.25 * c.noise(1.5) - rng.uniform(1.2, 1.9)).clip(0, 1)
    c.coat(between(rng, (246, 200, 150), (240, 170, 110), (120, 74, 40)), 1.2 * scars)
    c.coat((244, 190, 150), rng.uniform(0, 0.2) * (1 + c.noise(14) + 0.6 * c.noise(1.5)))
    if rng.random() < 0.2:
        c.coat((104, 76, 50), 0.2 + 0.15 * c.noise(14) + 0.14 * c.noise(1.5) - 0.15 * rings)
    _blemishes(c, np.array([130, 70, 30]))
    c.height += rng.uniform(0.04, 0.14) * rings - 0.25 * scars + 0.15 * c.grain(18, 4)
    return 0.6 + 0.4 * place, rng.uniform(0.42, 0.75)


def _carrot_ends(c: Canvas) -> None:
    rng = c.rng
    c.coat(between(rng, (120, 124, 44), (120, 74, 40)), rng.uniform(0, 0.9) * c.near_stem(rng.uniform(10, 26), 0.1))
    c.coat(between(rng, (46, 40, 22), (104, 100, 44)), 2 * c.near_stem(rng.uniform(4.5, 7.5), 0.08))
    c.coat((150, 92, 48), rng.random() * c.near_tip(6))


def _lemon(c: Canvas, place: float) -> _Finish:
    rng = c.rng
    ripeness = min(0.2 + place / 0.17, 1)
    yellow = between(rng, (236, 218, 70), (244, 212, 40), (242, 196, 32), (240, 208, 90))
    c.coat(yellow)
    greener = 1.1 * (1 - ripeness) + rng.uniform(0, 0.5) * (1 - place) * (c.near_tip(14) + c.near_stem(14))
    c.coat(between(rng, (96, 140, 36), (146, 172, 44)), greener * (1 + 0.3 * c.noise(30)))
    pits = c.spots(4000, rng.uniform(0.4, 0.7))
    c.coat(yellow * (0.9, 0.84, 0.5), pits * rng.uniform(0.15, 0.6))
    _blemishes(c, between(rng, *_RUSSET))
    c.height += rng.uniform(0.03, 0.1) * (c.noise(4) - 1.6 * pits) + 0.12 * c.noise(14)
    c.height += 0.35 * c.grain(3, 20) * (c.near_stem(14) + c.near_tip(12))
    return ripeness, rng.uniform(0.28, 0.5)


def _lemon_ends(c: Canvas) -> None:
    c.coat(between(c.rng, *_RUSSET), 1.5 * c.near_tip(c.rng.uniform(0.8, 2)))
    c.coat(between(c.rng, (110, 130, 50), *_RUSSET), 2 * c.near_stem(c.rng.uniform(2, 3.6), 0.15))


def _long_pepper(c: Canvas, place: float) -> _Finish:
    rng = c.rng
    c.coat(between(rng, (34, 78, 26), (66, 122, 34), (132, 172, 56), (190, 204, 100)))
    red = between(rng, (214, 40, 22), (186, 20, 18), (140, 14, 18))
    ripe = between(rng, (242, 196, 28), (240, 126, 18)) if 0.36 < place < 0.56 else red
    turned = np.interp(place, (0.24, 0.26, 0.36, 0.38), (-3, 0, 1, 4)) + 0.5 * c.side() + 0.3 * c.grain(4, 9)
    c.coat((110, 70, 22), 2 * turned)
    c.coat(ripe, 2 * turned - 0.6)
    c.shade(0.03 * c.grain(4, 16) + 0.02 * c.noise(14))
    c.height += rng.uniform(0.1, 0.55) * c.grain(6, 11) + rng.uniform(0.05, 0.5) * c.grain(26, 4) * c.near_stem(70)
    return c.share_of(turned), rng.uniform(0.14, 0.3)


def _pumpkin(c: Canvas, place: float) -> _Finish:
    rng = c.rng
    green, pale = place < 0.16, 0.16 <= place < 0.3
    orange = between(rng, (238, 156, 40), (234, 122, 22), (222, 94, 20), (208, 134, 68))
    colour = between(rng, (34, 56, 34), (70, 96, 52), (124, 142, 124)) if green else orange
    colour = between(rng, (236, 230, 206), (228, 200, 140), (220, 170, 110)) if pale else colour
    c.coat(colour)
    grooves = (1 - abs(np.cos(6 * c.chart.turn))) ** 3
    striped = rng.random() < (0.7 if green else 0.12)
    fleck = between(rng, (206, 196, 120), (226, 150, 50)) if green else between(rng, (238, 200, 120), (70, 90, 40))
    c.coat(fleck, (0.4 * c.noise(4) + 0.2 * c.noise(14) + grooves - 0.3) * (0.8 if striped else 0.06))
    c.shade(0.025 * c.grain(5, 90) - rng.uniform(0.04, 0.28) * grooves)
    c.coat((236, 200, 130), c.spots(4000, 0.6, 0.6) * rng.uniform(0, 0.45))
    _blemishes(c, between(rng, *_RUSSET))
    c.height += rng.uniform(0.08, 0.35) * c.grain(4, 60) - rng.uniform(0, 1.2) * grooves + 0.05 * c.noise(4)
    return (2 * place if green else 0.6 if pale else 0.75 + place / 4), rng.uniform(0.3, 0.6)


def _pumpkin_ends(c: Canvas) -> None:
    c.coat(between(c.rng, (84, 92, 44), *_RUSSET), c.near_stem(c.rng.uniform(10, 22), 0.2))
    c.coat(between(c.rng, (170, 140, 90), *_RUSSET), 2 * c.near_tip(c.rng.uniform(5, 11), 0.08))


PAINTERS: dict[str, tuple[Callable[[Canvas, float], _Finish], Callable[[Canvas], None], float]] = {
    "apple": (_apple, lambda c: _pome_ends(c, 14), 0.16),
    "avocado": (_avocado, _avocado_ends, 0.14),
    "banana": (_banana, _banana_ends, 0.16),
    "carrot": (_carrot, _carrot_ends, 0),
    "lemon": (_lemon, _lemon_ends, 0.08),
    "long_pepper": (_long_pepper, lambda c: c.coat((60, 92, 32), 2 * c.near_stem(9, 0.08)), 0.02),
    "pear": (_pear, lambda c: _pome_ends(c, 6), 0.14),
    "pumpkin": (_pumpkin, _pumpkin_ends, 0.04),
}
"""For each category: its skin, the marks at its two ends, and how often it wears a sticker."""
