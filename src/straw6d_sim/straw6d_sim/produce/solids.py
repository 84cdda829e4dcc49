"""Small meshes that stems, leaves and props are built from."""

import numpy as np
from numpy.typing import ArrayLike

from fruit_core.arrays import Array
from fruit_core.base_meshes import lathe
from fruit_core.meshes import Mesh
from fruit_core.transforms import frame_along, rigid


def turned(profile: ArrayLike, sides: int = 20) -> Mesh:
    """A surface of revolution through points (radius, z), which faces out where z rises."""
    return lathe(np.add(profile, (0, 0.5)), np.ones(sides + 1))


def ball(radii: ArrayLike, sides: int = 12) -> Mesh:
    rise = np.linspace(0, np.pi, sides * 2 // 3 + 1)
    sphere = turned(np.c_[np.sin(rise), -np.cos(rise)], sides)
    return Mesh(sphere.vertices * radii, sphere.faces, sphere.uv)


def rod(radii: ArrayLike, length: float, curl: float = 0, sides: int = 6, fluting: float = 0) -> Mesh:
    """A capped rod from the origin along +z, which curls through `curl` radians toward +x."""
    radii = np.r_[0, radii, 0]
    along = np.r_[0, np.linspace(0, 1, len(radii) - 2), 1][:, None]
    turn = np.linspace(0, 2 * np.pi, sides + 1)
    reach = radii[:, None] * (1 + fluting * (-1) ** np.arange(sides + 1))
    angle, bend_radius = (curl or 1e-4) * along, length / (curl or 1e-4)
    inner = bend_radius - reach * np.cos(turn)
    points = np.stack([bend_radius - inner * np.cos(angle), reach * np.sin(turn), inner * np.sin(angle)], axis=-1)
    return Mesh.from_grid(points)


def aimed(mesh: Mesh, origin: ArrayLike, z: ArrayLike, y_hint: ArrayLike) -> Mesh:
    return mesh.transformed(rigid(frame_along(z, y_hint), origin))


def sheet(corner: ArrayLike, across: ArrayLike, up: ArrayLike, tile: float | None = None) -> Mesh:
    """A rectangle, whose texture fills it or repeats every `tile` metres."""
    grid = np.array([[[0.0, 0], [1, 0]], [[0, 1], [1, 1]]])
    edges = np.array([across, up], float)
    return Mesh.from_grid(corner + grid @ edges, grid * (np.linalg.norm(edges, axis=1) / tile if tile else 1))


def block(low: ArrayLike, high: ArrayLike, tile: float | None = None) -> Mesh:
    edges: Array = np.diag(np.subtract(high, low))
    pairs = [(edges[axis - 2], edges[axis - 1]) for axis in range(3)]
    near = [sheet(low, up, across, tile) for across, up in pairs]
    return Mesh.merged(near + [sheet(low + edge, *pair, tile) for edge, pair in zip(edges, pairs, strict=True)])
