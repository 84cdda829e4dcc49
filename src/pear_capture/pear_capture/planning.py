"""From viewpoints and a workcell to a plan."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from franka_arm.collision import CollisionModel
from franka_arm.kinematics import HOME, flange_pose
from franka_arm.paths import is_clear
from franka_arm.planning import Planner
from franka_arm.shapes import Sphere
from franka_arm.timing import Dynamics, straight_durations
from franka_arm.workcell import Workcell
from fruit_core.arrays import Array
from fruit_core.errors import InputError, blame
from pear_capture.aiming import Aiming
from pear_capture.plan import Plan, PlannedView
from pear_capture.tour import best_choices, short_tour
from pear_capture.viewpoints import CENTRE, Viewpoint

_DISTINCT = math.radians(5)
_OBJECT_RADIUS = 0.05
# An arm that comes to rest a little off its goal must still be free to leave.
_SPARE_METRES, _SPARE_RADIANS = 0.002, 0.005
_PARK_DISTANCE = 0.45
_MOST_CHOICES = 250
_POLISH_RADIANS = np.geomspace(0.25, 0.02, 10)
_UNBLOCKING_RADIANS, _DETOUR_SECONDS = (0.2, 0.5, 0.3), 5.0


def make_plan(workcell: Workcell, wanted: Sequence[Viewpoint], centre: ArrayLike = CENTRE) -> Plan:
    """Views that can be reached nowhere on their sphere come last, without joints."""
    centre = np.array(centre, float)
    model = guarded(replace(workcell, clearance=workcell.clearance + _SPARE_METRES), centre)
    lower, upper = model.limits.lower + _SPARE_RADIANS, model.limits.upper - _SPARE_RADIANS
    model.limits = replace(model.limits, lower=lower, upper=upper)
    aiming = Aiming(model, centre)
    placed = _place(aiming, wanted, centre)
    park = _park(model, centre, [solutions for _, solutions in placed.values()])
    indices, views = list(placed), []
    if placed:
        order, stops = _tour(aiming, model, [park[None], *(solutions for _, solutions in placed.values())])
        for place, joints in zip(order[1:], stops[1:], strict=True):
            views.append(PlannedView(wanted[indices[place - 1]], placed[indices[place - 1]][0], joints))
    views += [PlannedView(view, view, None) for index, view in enumerate(wanted) if index not in placed]
    return Plan(centre, workcell.T_flange_camera, park, tuple(views))


def protects(workcell: Workcell, centre: Array) -> bool:
    """Whether a keep-out volume holds an object that lies at `centre`."""
    above = centre + [0, 0, _OBJECT_RADIUS]
    return any(shape.distance(above[None])[0] <= -0.99 * _OBJECT_RADIUS for shape in workcell.keep_out)


def guarded(workcell: Workcell, centre: Array) -> CollisionModel:
    """The workcell's model, with the default keep-out volume around the object if it has none there."""
    default = Workcell.keep_out[0]
    assert isinstance(default, Sphere)
    return CollisionModel(workcell, extra=[] if protects(workcell, centre) else [replace(default, centre=centre)])


def tour_paths(plan: Plan, model: CollisionModel) -> list[Array]:
    """The path to each view and back to the park, as the embedded planner finds them."""
    planner, paths = Planner(model), []
    for number, (start, goal) in enumerate(pairwise([plan.park, *plan.joints, plan.park]), 1):
        with blame(f"move {number} of the tour"):
            paths.append(planner.plan(start, goal))
    return paths


def _place(aiming: Aiming, wanted: Sequence[Viewpoint], centre: Array) -> dict[int, tuple[Viewpoint, Array]]:
    """By index, where each view is taken from and all the joint positions for it."""
    found = {index: (view, aiming.solutions(view.position(centre))) for index, view in enumerate(wanted)}
    placed = {index: entry for index, entry in found.items() if len(entry[1])}
    full = set()
    for index, view in enumerate(wanted):
        if index in placed or view.radius in full:
            continue
        taken = [other for other, _ in placed.values() if other.radius == view.radius]
        for nearby in view.neighbours():
            is_distinct = all(nearby.angle_to(other) >= _DISTINCT for other in taken)
            if is_distinct and len(solutions := aiming.solutions(nearby.position(centre))):
                placed[index] = nearby, solutions
                break
        else:
            full.add(view.radius)
    return dict(sorted(placed.items()))


def _park(model: CollisionModel, centre: Array, solutions: Sequence[Array]) -> Array:
    """The home position, turned aside if need be, where a person can reach the object; else the furthest view."""
    turns = np.radians([0, 30, -30, 60, -60, 90, -90, 120, -120])
    options = np.vstack([HOME + np.outer(turns, np.eye(7)[0]), *(rows[:1] for rows in solutions)])
    if not len(options := options[model.is_free(options)]):
        raise InputError(f"the workcell leaves the arm nowhere to park: at home, {model.objection(HOME)}")
    distances = np.linalg.norm(flange_pose(options)[:, :3, 3] - centre, axis=1)
    return options[np.minimum(distances, _PARK_DISTANCE).argmax()]


def _tour(aiming: Aiming, model: CollisionModel, sets: Sequence[Array]) -> tuple[list[int], Array]:
    """Searches on a grid of solutions with a quick cost, then slides each stop along its free directions."""
    dynamics, rng = Dynamics(), np.random.default_rng(0)
    rates = dynamics.factor * model.limits.velocity

    def with_features(q: Array) -> Array:
        q = rng.permutation(q)[:_MOST_CHOICES]
        return np.c_[q, q / rates, flange_pose(q)[:, :3, 3] / dynamics.tool_speed]

    def cruise(a: Array, b: Array) -> Array:
        return np.maximum(cdist(a[:, 7:14], b[:, 7:14], "chebyshev"), cdist(a[:, 14:], b[:, 14:]))

    order, stops = short_tour([with_features(q) for q in sets], cruise)
    stops = stops[:, :7]

    def seconds(a: Array, b: Array) -> Array:
        return straight_durations(a[:, None], b, dynamics, model.limits)

    def with_detours(a: Array, b: Array) -> Array:
        if len(a) == len(b) == 1:
            return np.zeros((1, 1))
        between = a[:, None, None] + np.linspace(0, 1, 11)[1:-1, None] * (b - a[:, None])[:, :, None]
        return seconds(a, b) + _DETOUR_SECONDS * ~model.is_free(between).all(-1)

    for radians in _POLISH_RADIANS:
        stops = best_choices([stops[:1], *aiming.variations(stops[1:], radians, 20, rng)], seconds)
    # Where the straight way is blocked, its ends are moved to open it if they can.
    for radians in _UNBLOCKING_RADIANS:
        blocked = np.array([not is_clear(leg, model.is_free) for leg in np.stack([stops, np.roll(stops, -1, 0)], 1)])
        if not len(ends := np.flatnonzero((blocked | np.roll(blocked, 1))[1:]) + 1):
            break
        choices = dict(zip(ends.tolist(), aiming.variations(stops[ends], radians, 16, rng), strict=True))
        stops = best_choices([choices.get(place, stop[None]) for place, stop in enumerate(stops)], with_detours)
    return order, stops
