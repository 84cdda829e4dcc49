"""A category's base mesh fitted to a scan: that gives the fruit frame, the size and the 24 lattice numbers."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from fruit_core.arrays import Array
from fruit_core.categories import Category
from fruit_core.lattice import LATTICE_SIZE, shaped
from fruit_core.transforms import apply, frame_along, rigid, turns_about_z, unit
from pear_capture.annotation.scans import Scan, Shell
from pear_capture.annotation.solver import moved

_NUDGE = 1e-4
_DETECTOR_SAY = 0.3
_SURE, _STILL_FITS, _ASTRAY = 0.2, 2.0, np.cos(np.radians(25))
_SHIFT, _TURN, _SIDES = slice(0, 3), slice(3, 6), slice(6, 9)
_ROBUST = 0.03
"""In thicknesses. Points much further off are taken for stem and calyx."""


@dataclass(frozen=True)
class Body:
    category: Category
    T_scan_fruit: Array
    size: Array
    lattice: Array
    misfit: float
    """The typical distance between the two surfaces, in metres."""


def fit_body(scan: Scan, category: Category, stemward: Array | None = None) -> Body:
    """Pose and size from several starts, and then the lattice.

    Shape alone hardly tells the ends of some fruit apart. A scanned stem does, and so may `stemward`: the mean of the
    detector's tip-to-stem directions, in the scan frame.
    """
    points = scan.coarse.flesh.vertices
    hint = scan.stemward + (0 if stemward is None else _DETECTOR_SAY * stemward)

    def rank(body: Body) -> float:
        return float(np.log(body.misfit + 1e-4) - hint @ body.T_scan_fruit[:3, 2])

    axes = np.vstack([(0, 0, 1), np.linalg.eigh(np.cov(points.T))[1].T[::-1][: 3 if category.axisymmetric else 1]])
    axes = axes[np.r_[True, abs(axes[1:, 2]) < 0.95]]
    turns = turns_about_z(1 if category.axisymmetric else 4)
    starts = []
    for rotation in (frame_along(np.vstack([axes, -axes]), (0.1, 1, 0))[:, None] @ turns).reshape(-1, 3, 3):
        starts.append(_refined(_boxing(points, category, rotation), scan.coarse.flesh, 4, warp=False))
    rivals = sorted(starts, key=rank)[:3]
    rivals = [_refined(body, scan.coarse.flesh, 6, warp=False) for body in rivals]
    best = min(rivals, key=rank)
    held: tuple[slice, ...] = ()
    if category.axisymmetric and np.linalg.norm(hint) > _SURE and unit(hint) @ best.T_scan_fruit[:3, 2] < _ASTRAY:
        # A fruit much rounder than its base mesh fits that at any angle.
        along = _refined(
            _boxing(points, category, frame_along(hint, (0.1, 1, 0))), scan.coarse.flesh, 6, False, (_TURN,)
        )
        best, held = (along, (_TURN,)) if along.misfit < _STILL_FITS * best.misfit else (best, ())
    best = _refined(best, scan.fine.flesh, 6, True, held)
    return _refined(_in_its_box(best, scan.fine), scan.fine.flesh, 3, True, (_SHIFT, _TURN, _SIDES))


def _boxing(points: Array, category: Category, rotation: Array) -> Body:
    low, high = np.quantile(points @ rotation, [0.01, 0.99], axis=0)
    return Body(category, rigid(rotation, rotation @ (low + high) / 2), high - low, np.zeros(LATTICE_SIZE), 0)


def _in_its_box(body: Body, shell: Shell) -> Body:
    """Each side goes to where the scan ends, unless that is on a stem or calyx."""
    points = apply(np.linalg.inv(body.T_scan_fruit), shell.vertices)
    low, high = (
        np.where(shell.fleshy[ends], points[ends, range(3)], side * body.size / 2)
        for ends, side in ((points.argmin(0), -1), (points.argmax(0), 1))
    )
    return replace(body, T_scan_fruit=body.T_scan_fruit @ rigid(np.eye(3), (low + high) / 2), size=high - low)


def _refined(body: Body, shell: Shell, steps: int, warp: bool, held: tuple[slice, ...] = ()) -> Body:
    """Iterative closest points, both ways, with distances along the scan's normals."""
    category, tree, scale = body.category, KDTree(shell.vertices), _ROBUST * float(body.size.min())
    # Of a twist, log sides and the lattice.
    doubts = np.r_[[0.02] * 3, [0.5] * 3, [0.3] * 3, [category.lattice_bound / 2] * LATTICE_SIZE * warp]
    for part in held:
        doubts[part] = 1e-7

    def surface(changes: Array) -> Array:
        lattice = body.lattice + (changes[:, 9:] if warp else np.zeros((len(changes), 1)))
        sides = body.size * np.exp(changes[:, 6:9])
        base = category.base.vertices
        points = shaped(base, lattice, sides) if warp else base * sides[:, None]
        return apply(moved(body.T_scan_fruit, changes[:, :6]), points)

    change = np.zeros(len(doubts))
    for _ in range(steps):
        step, misfit = _step(surface, change, doubts, shell, tree, scale, category, body.lattice)
        change = change + step
    lattice = body.lattice + (change[9:] if warp else 0)
    size = body.size * np.exp(change[6:9])
    # Stretching a fruit far out of its proportions should not pass for a fit.
    odd = 0 if warp else np.log(size / category.mean_size).std()
    return Body(category, moved(body.T_scan_fruit, change[:6]), size, lattice, misfit * (1 + odd))


def _step(
    surface: Callable[[Array], Array],
    change: Array,
    doubts: Array,
    shell: Shell,
    tree: KDTree,
    scale: float,
    category: Category,
    lattice: Array,
) -> tuple[Array, float]:
    points, *nudged = surface(change + np.vstack([0 * change, _NUDGE * np.diag(doubts)]))
    slopes = (np.array(nudged) - points) / _NUDGE
    some = np.arange(0, len(shell.vertices), len(shell.vertices) // 600 + 1)
    own = np.r_[np.arange(len(points)), KDTree(points).query(shell.vertices[some])[1]]
    theirs = np.r_[tree.query(points)[1], some]
    normals = shell.normals[theirs]
    gaps = ((shell.vertices[theirs] - points[own]) * normals).sum(1)
    # The base mesh's vertices crowd at its poles.
    a, b, c = points[category.base.faces.T]
    areas = np.bincount(category.base.faces.ravel(), np.linalg.norm(np.cross(b - a, c - a), axis=1).repeat(3))
    shares = np.r_[np.pad(areas, (0, len(points) - len(areas))) / areas.sum(), np.full(len(some), 1 / len(some))] / 2
    weights = 400 * shares / (scale**2 + gaps**2)
    J = np.einsum("kni,ni->kn", slopes[:, own], normals)
    prior = (change + np.r_[np.zeros(9), lattice][: len(change)]) / doubts * (np.arange(len(change)) >= 9)
    step = np.linalg.solve(J * weights @ J.T + np.eye(len(J)), J * weights @ gaps - prior)
    return step * doubts, float(shares @ np.minimum(abs(gaps), 4 * scale))
