"""Foods of no category of ours, and hands: what a detector must learn to pass over."""

import zlib
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.random import Generator

from fruit_core.base_meshes import lathe, lobes, smooth_profile
from fruit_core.meshes import Mesh
from fruit_core.transforms import rigid
from straw6d_sim.painting import between
from straw6d_sim.produce.canvas import Canvas
from straw6d_sim.produce.items import Item
from straw6d_sim.produce.solids import aimed, ball, rod
from straw6d_sim.scene import Material, Part

_ROUND = [(0, 0), (0.25, 0.06), (0.43, 0.24), (0.5, 0.5), (0.43, 0.76), (0.25, 0.94), (0, 1)]
_DIMPLED = [(0, 0), (0.26, 0.05), (0.44, 0.23), (0.5, 0.52), (0.43, 0.82), (0.24, 0.99), (0, 0.96)]
_OBLONG = [(0, 0), (0.3, 0.05), (0.46, 0.22), (0.5, 0.5), (0.46, 0.78), (0.3, 0.95), (0, 1)]
_EGG = [(0, 0), (0.28, 0.06), (0.45, 0.22), (0.5, 0.45), (0.41, 0.73), (0.22, 0.94), (0, 1)]
_LONG = [(0, 0), (0.3, 0.015), (0.46, 0.08), (0.5, 0.3), (0.5, 0.7), (0.46, 0.92), (0.3, 0.985), (0, 1)]
_BULB = [(0, 0), (0.24, 0.04), (0.44, 0.18), (0.5, 0.38), (0.42, 0.6), (0.2, 0.77), (0.06, 0.87), (0, 1)]
_Colour = tuple[int, int, int]
_VARIANTS = 6


@dataclass(frozen=True)
class _Food:
    profile: list[tuple[float, float]] | list[tuple[int, int] | tuple[float, float]]
    millimetres: tuple[float, float]
    """Width and length."""
    colours: tuple[_Colour, ...]
    roughness: float
    marks: str = ""
    top: _Colour | None = None
    """The colour at its stem end."""
    lumps: float = 0.01
    cluster: int = 1


_FOODS = {
    "orange": _Food(_ROUND, (76, 73), ((244, 150, 20), (238, 112, 14)), 0.4, "pits", (110, 116, 50)),
    "mandarin": _Food(_DIMPLED, (58, 46), ((244, 138, 18), (234, 100, 14)), 0.33, "pits", (90, 110, 44)),
    "tomato": _Food(_DIMPLED, (66, 54), ((226, 76, 32), (204, 32, 22), (176, 24, 20)), 0.17, "star", (60, 96, 36)),
    "cherry tomato": _Food(_ROUND, (27, 28), ((230, 84, 26), (190, 26, 20)), 0.17, "star", (60, 96, 36), cluster=5),
    "green grapes": _Food(_ROUND, (18, 23), ((150, 176, 70), (196, 200, 104)), 0.33, cluster=26),
    "dark grapes": _Food(_ROUND, (18, 22), ((150, 56, 66), (84, 34, 60), (36, 30, 52)), 0.4, "bloom", cluster=26),
    "potato": _Food(_OBLONG, (54, 80), ((214, 182, 116), (166, 124, 76), (170, 98, 84)), 0.8, "eyes", lumps=0.06),
    "kiwi": _Food(_OBLONG, (50, 66), ((136, 108, 60), (104, 80, 46)), 0.9, "fuzz", (70, 54, 34)),
    "egg": _Food(_EGG, (44, 58), ((242, 238, 228), (224, 178, 134), (190, 126, 82)), 0.6, lumps=0),
    "radish": _Food(_BULB, (29, 38), ((216, 44, 72), (176, 24, 56)), 0.45, "root", cluster=4),
    "raspberry": _Food(_EGG, (20, 22), ((214, 50, 72), (164, 22, 52), (36, 22, 36)), 0.4, "drupes", cluster=7),
    "blueberry": _Food(_DIMPLED, (15, 12), ((70, 84, 128), (36, 40, 70)), 0.6, "bloom", (20, 20, 30), cluster=14),
    "cucumber": _Food(_LONG, (42, 210), ((30, 62, 28), (64, 108, 42)), 0.36, "stripes", lumps=0.03),
    "onion": _Food(_BULB, (70, 80), ((214, 160, 84), (180, 108, 52), (112, 36, 62)), 0.36, "stripes", (140, 104, 64)),
    "garlic": _Food(_BULB, (52, 52), ((238, 232, 218), (214, 196, 190)), 0.6, "stripes", lumps=0.05),
    "plum": _Food(_DIMPLED, (48, 50), ((96, 28, 54), (44, 30, 66)), 0.4, "bloom"),
    "aubergine": _Food(_EGG, (76, 180), ((52, 24, 56), (26, 16, 32)), 0.18, "star", (84, 112, 56), 0.03),
    "sausage": _Food(_LONG, (26, 140), ((196, 122, 96), (140, 68, 48)), 0.42, "bloom"),
    "roll": _Food(_OBLONG, (62, 120), ((220, 176, 110), (170, 108, 54)), 0.85, "bloom", lumps=0.05),
    "ball": _Food(_ROUND, (66, 66), ((204, 222, 60), (230, 200, 30), (210, 40, 36), (40, 90, 190)), 0.7, lumps=0),
}
FOODS = tuple(_FOODS)


def lookalike(rng: Generator, seed: int, name: str, variant: int) -> Item:
    food = _FOODS[name]
    width, length = np.array(food.millimetres) / 1000 * rng.lognormal(0, 0.12) * rng.lognormal(0, 0.05, 2)
    rings, sides = (8, 9) if food.cluster > 5 else (17, 20)
    turn, along = np.linspace(0, 2 * np.pi, sides + 1), np.linspace(0, 1, rings)[:, None]
    waves = [np.cos(k * turn + rng.uniform(0, 7)) * np.cos(rng.uniform(3, 9) * along + k) for k in range(4)]
    bend = rng.uniform(0, 0.8) * (length > 3 * width)
    mesh = lathe(smooth_profile(food.profile, rings), lobes(sides) + food.lumps * sum(waves), width / length, bend)
    mesh = replace(mesh, vertices=mesh.vertices * length)
    if food.cluster > 1:
        # Packed like a bunch: a sunflower's spiral, with every third one on top.
        number = np.arange(rng.integers(food.cluster // 2, food.cluster + 1))
        reach, heading = 0.58 * length * np.sqrt(number), 2.4 * number
        places = np.c_[1.2 * reach * np.cos(heading), 0.85 * reach * np.sin(heading), 0 * reach]
        places[:, 2] = 0.7 * width * (number % 3 == 0) * (food.cluster > 20)
        mesh = Mesh.merged(aimed(mesh, place, *rng.normal(size=(2, 3))) for place in places)
    return Item(scenery=[Part(mesh, _material(seed, name, variant % _VARIANTS))], upright=float(food.cluster > 1))


def hand(rng: Generator) -> Item:
    """Palm down, with the wrist at the origin and the fingers along +x."""
    finger = rng.uniform(0.008, 0.0105) * np.array([1.15, 1.05, 1.08, 1, 1, 0.95, 0.9, 0.8, 0.5])
    curl, splay = rng.uniform(0.1, 1.5), rng.uniform(0.02, 0.2)
    meshes = [
        ball((0.056, 0.045, 0.017)).transformed(rigid(np.eye(3), (0.05, 0, 0))),
        aimed(rod([0.024, 0.027, 0.036], 0.2, sides=10), (0.02, 0, 0), (-1, 0, 0.3), (0, 1, 0)),
        aimed(rod(1.2 * finger, 0.075, 0.5, 8), (0.03, 0.028, 0), (0.7, 0.8, -0.2), (0, 1, 0)),
    ]
    for place, length in zip((-1.5, -0.5, 0.5, 1.5), (0.072, 0.09, 0.098, 0.088), strict=True):
        meshes.append(aimed(rod(finger, length, curl, 8), (0.08, 0.02 * place, 0), (1, splay * place, 0), (0, 1, 0)))
    tone = between(rng, (238, 196, 172), (216, 156, 124), (168, 112, 78), (96, 62, 44))
    skin = (tone * rng.normal(1, 0.025, (16, 16, 1))).clip(0, 255).astype(np.uint8)
    return Item(scenery=[Part(Mesh.merged(meshes), Material(skin, 0.55))], upright=1)


@lru_cache(len(_FOODS) * _VARIANTS)
def _material(seed: int, name: str, variant: int) -> Material:
    rng, food = np.random.default_rng([seed, zlib.crc32(name.encode()), variant]), _FOODS[name]
    c = Canvas(rng, "lemon")
    colour = between(rng, *food.colours)
    c.coat(colour)
    c.coat(between(rng, *food.colours), 0.15 + 0.15 * c.noise(30))
    c.shade(0.02 * c.noise(14))
    match food.marks:
        case "pits":
            c.height += 0.04 * c.noise(4) - 0.1 * c.spots(4000, 0.5)
        case "bloom":
            c.coat((190, 190, 205), 0.1 + 0.08 * c.noise(14) + 0.03 * c.noise(4))
        case "eyes":
            c.shade(0.05 * c.noise(4) + 0.05 * c.noise(1.5))
            c.coat(colour * 0.5, c.spots(500, 1, 0.08) + 0.4 * c.spots(4000, 0.4, 0.4))
        case "fuzz":
            c.shade(0.12 * c.noise(1.5))
        case "stripes":
            c.shade(0.1 * c.grain(3, 50) + 0.04 * c.noise(1.5))
            c.height += 0.15 * c.grain(4, 40)
        case "drupes":
            drupes = c.pebbles(90)
            c.shade(0.16 * drupes)
            c.height += 1.6 * drupes
        case "root":
            c.coat((240, 230, 224), 1.5 * c.near_stem(rng.uniform(14, 30), 0.1))
    if food.top:
        points = np.cos(2.5 * c.chart.turn) ** 8 * rng.choice([0, 18]) * (food.marks == "star")
        c.coat(food.top, 4 + points - c.chart.from_stem)
    skin = c.finish(0, food.roughness)
    return Material(skin.albedo[::2, ::2].copy(), food.roughness, skin.normal_map)
