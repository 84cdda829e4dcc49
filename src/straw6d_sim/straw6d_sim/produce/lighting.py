"""Random light: an environment, from a user's panorama or painted, and a few lamps."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from fruit_core.arrays import Array
from fruit_core.errors import InputError, blame
from fruit_core.transforms import unit
from straw6d_sim.painting import noise
from straw6d_sim.scene import Light

_BRIGHTEST = 30
"""Times the mean. A brighter sun would only add noise to a render, and a lamp stands in for it."""


def find_panoramas(folder: Path) -> tuple[Path, ...]:
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    found = sorted(path for path in folder.rglob("[!.]*") if path.suffix.lower() == ".hdr")
    if not found:
        raise InputError(f"{folder}: holds no .hdr panoramas")
    for path in found:
        _read_panorama(path)
    return tuple(found)


def light_scene(rng: Generator, panoramas: Sequence[Path], facing: Array) -> tuple[list[Light], Array, Array]:
    """Lamps, ambient light and the environment, exposed for a white surface that looks toward `facing`."""
    if panoramas and rng.random() < 0.75:
        sky = _read_panorama(panoramas[int(rng.integers(len(panoramas)))])
        sky = np.roll(sky, rng.integers(sky.shape[1]), axis=1)
    else:
        sky = _painted_sky(rng)
    small = cv2.resize(sky, (32, 16), interpolation=cv2.INTER_AREA)
    directions, areas = _directions(16, 32)
    weights = (directions @ facing).clip(0) * areas + 0.15 * areas
    received = np.tensordot(weights / weights.sum(), small, 2) + 1e-6
    exposure, direct = 0.98 * rng.lognormal(0, 0.22), rng.uniform(0.08, 0.65)
    warmth = 1 + rng.normal(0.02, 0.07) * np.array([1, 0, -1.4])
    # A camera's white balance takes out most of a cast.
    balance = (received.mean() / received) ** rng.uniform(0.65, 1) / received.mean()
    gain = balance * warmth * exposure * (1 - direct)
    lights = []
    for number, share in enumerate(rng.dirichlet([4, 1.5, 1][: rng.integers(1, 4)])):
        source = unit(facing + rng.normal((0, 0, 0.4), 0.6))
        source = unit([*source[:2], max(source[2], 0.25)])
        colour = share * direct * exposure / max(source @ facing, 0.75) * warmth * rng.normal(1, 0.03, 3)
        lights.append(Light(-source, colour, number == 0))
    # Gazebo takes ambient light as an irradiance.
    return lights, np.pi * received * gain, cv2.transform(sky, np.diag(gain))


def _directions(rows: int, columns: int) -> tuple[Array, Array]:
    """Of a panorama's pixels, with their relative solid angles."""
    tilt, turn = np.meshgrid((np.arange(rows) + 0.5) / rows, (np.arange(columns) + 0.5) * 2 / columns, indexing="ij")
    tilt, turn = np.pi * tilt, np.pi * turn
    return np.stack([np.sin(tilt) * np.cos(turn), np.sin(tilt) * np.sin(turn), np.cos(tilt)], axis=-1), np.sin(tilt)


def _painted_sky(rng: Generator) -> Array:
    """Blotchy walls, lighter above, with windows and lamps."""
    shape = (128, 256)
    tone = np.linspace(1, rng.uniform(0.25, 0.9), shape[0])[:, None] * np.exp(0.35 * noise(rng, shape, (5, 10)))
    sky = (tone[..., None] * np.exp(0.08 * np.dstack([noise(rng, shape, 6) for _ in range(3)]))).astype(np.float32)
    for row, column, height, width in rng.integers((4, 0, 3, 4), (56, 240, 20, 30), (rng.integers(1, 7), 4)):
        sky[row : row + height, column : column + width] = rng.uniform(3, 20) * rng.normal(1, 0.05, 3)
    return cv2.GaussianBlur(sky, (3, 3), 0)


@lru_cache(32)
def _read_panorama(path: Path) -> Array:
    with blame(path, cv2.error):
        image = cv2.imdecode(np.frombuffer(path.read_bytes(), np.uint8), cv2.IMREAD_UNCHANGED)
        if image is None or image.dtype != np.float32 or not image.mean() > 0:
            raise InputError("is not a Radiance HDR panorama with light in it")
    # Panoramas turn clockwise, and the scene's environment the other way.
    sky = cv2.resize(image, (512, 256), interpolation=cv2.INTER_AREA)[:, ::-1, ::-1]
    for _ in range(2):
        sky = np.minimum(sky / sky.mean(), _BRIGHTEST)
    return np.ascontiguousarray(sky)
