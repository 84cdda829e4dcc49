"""The ways in which a category's shape may differ from what the network read, as a few modes of the fine lattice."""

from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from fruit_core.arrays import Array
from fruit_core.base_meshes import PROFILES
from fruit_core.categories import Category
from fruit_core.lattice import corner_weights, fine_weights, fit_lattice
from fruit_core.transforms import unit

MODES = 20
SURFACE_POINTS = 256
_CANDIDATES, _BOUNDING_POINTS_A_SIDE = 1200, 12
# Standard deviations: of the local radius, of the thickness, and of the length beyond that thickness.
_SWELL, _LUMPS, _BEND = 0.06, 0.014, 0.014
_CURVED_BEND, _CURVED_FLATNESS = 2.5, 0.1


class ShapeSpace(NamedTuple):
    """In the unit box. Each mode's coefficient has unit variance."""

    points: Array
    """`SURFACE_POINTS` spread evenly, then vertices that may bound the box, and last the stem's."""
    normals: Array
    corner_weights: Array
    modes: Array
    """(points, 3, MODES)."""
    lattice_modes: Array
    """(24, MODES): the nearest that the standard lattice comes to each."""
    fine_modes: Array
    """(128, 3, MODES)."""


@lru_cache(64)
def shape_space(category: Category) -> ShapeSpace:
    rng, size, vertices = np.random.default_rng(0), np.array(category.mean_size), category.base.vertices
    samples, normals = _surface_samples(rng, category)
    spread = _spread_out(samples * size)
    sides = np.repeat(np.vstack([np.eye(3), -np.eye(3)]), _BOUNDING_POINTS_A_SIDE, axis=0)
    sides += rng.normal(0, 0.25, sides.shape) * (np.arange(len(sides)) % _BOUNDING_POINTS_A_SIDE > 0)[:, None]
    points = np.vstack([samples[spread], vertices[(vertices @ sides.T).argmax(0)], vertices[_stem_vertex(category)]])

    fields = _without_motion(samples * size, _variations(samples, category))
    # Sliding along the surface changes nothing that can be seen, so the modes are ranked by how far they move it.
    outward = np.einsum("pi,pij->pj", unit(normals / size), fields)
    fields = fields @ np.linalg.eigh(outward.T @ outward)[1][:, : -MODES - 1 : -1] / size[:, None]
    weights = fine_weights(samples)
    fine = np.linalg.solve(weights.T @ weights + 1e-5 * np.eye(weights.shape[1]), weights.T)
    fine = np.tensordot(fine, fields, 1)
    lattices = fit_lattice(samples, samples + fields.transpose(2, 0, 1)).T
    on_points = points, normals[spread], corner_weights(points), np.tensordot(fine_weights(points), fine, 1)
    return ShapeSpace(*(each.astype(np.float32) for each in (*on_points, lattices, fine)))


def _surface_samples(rng: np.random.Generator, category: Category) -> tuple[Array, Array]:
    """Points by area at the mean size, and their normals in the unit box."""
    base = category.base
    a, b, c = (base.vertices * category.mean_size)[base.faces.T]
    areas = np.linalg.norm(np.cross(b - a, c - a), axis=1).cumsum()
    faces = base.faces[areas.searchsorted((np.arange(_CANDIDATES) + 0.5) / _CANDIDATES * areas[-1])]
    shares = rng.dirichlet(np.ones(3), (_CANDIDATES, 1))
    return (shares @ base.vertices[faces])[:, 0], unit((shares @ base.vertex_normals()[faces])[:, 0])


def _spread_out(points: Array) -> list[int]:
    chosen, gaps = [0], np.full(len(points), np.inf)
    while len(chosen) < SURFACE_POINTS:
        gaps = np.minimum(gaps, np.square(points - points[chosen[-1]]) @ np.ones(3))
        chosen.append(int(gaps.argmax()))
    return chosen


def _stem_vertex(category: Category) -> int:
    if category.name in PROFILES:
        return -1
    # A user's mesh has no order. Its stem is amid its highest vertices, or in the hollow that they ring.
    vertices = category.base.vertices
    top = vertices[vertices[:, 2] > 0.45].mean(0)
    return int(np.linalg.norm((vertices - top) * (1, 1, 0.2), axis=1).argmin())


def _variations(points: Array, category: Category) -> Array:
    """Independent displacements (n, 3, many) in metres at the mean size, each one standard deviation large."""
    size, z = np.array(category.mean_size), points[:, 2]
    waves = np.cos(np.pi * np.arange(7)[:, None, None] * (points.T + 0.5))
    powers = np.vander(z, 3)
    from_spine = (points - powers @ np.linalg.lstsq(powers, points, rcond=None)[0]) * size
    fields = [_SWELL / order * waves[order, 2, :, None] * from_spine for order in range(1, 7)]
    bend = _BEND * max(size[2] - size.min(), 0) * np.array([1 if category.axisymmetric else _CURVED_BEND, 1])
    for axis, order in product(range(2), range(2, 5)):
        fields.append(bend[axis] / (order - 1) ** 1.5 * np.outer(waves[order, 2], np.eye(3)[axis]))
    if not category.axisymmetric:
        fields.append(_CURVED_FLATNESS * from_spine * (1, 0, 0))
    for i, j, k in product(range(3), range(3), range(4)):
        if i + j + k:
            wave = _LUMPS * size.min() / (i + j + k) * waves[i, 0] * waves[j, 1] * waves[k, 2]
            fields += [np.outer(wave, axis) for axis in np.eye(3)]
    return np.stack(fields, axis=-1)


def _without_motion(points: Array, fields: Array) -> Array:
    """Less each field's net turn and its shift of the box's centre, so that a shape never changes the pose."""
    centred = points - points.mean(0)
    turns = np.cross(np.eye(3)[:, None], centred).reshape(3, -1).T
    flat = fields.reshape(len(turns), -1)
    fields = (flat - turns @ np.linalg.lstsq(turns, flat, rcond=None)[0]).reshape(fields.shape)
    ends = np.exp(30 * np.stack([points, -points]) / np.ptp(points, axis=0))
    return fields - np.einsum("pi,pij->ij", (ends / ends.sum(1, keepdims=True)).mean(0), fields)
