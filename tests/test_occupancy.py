"""What the planner makes of depth: free space, leaves and posts, and stems."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from fruit_core.depth import DepthImage
from fruit_core.transforms import look_at, unit
from harvest_planner.hazards import REACH, Hazards
from harvest_planner.occupancy import point_tree, resampled
from harvest_planner.surroundings import Surroundings
from staged_row import SHORT_ROW, beads, berry, depth_of, tracked

TARGET = berry((0.68, 0, 0.74))
POST = (0.7, 0.09, 0.45), (0.7, 0.09, 1.05)
LEAF, MISSED = np.array([0.65, -0.06, 0.76]), np.array([0.68, 0.045, 0.7])
NEIGHBOUR = berry((0.72, 0.03, 0.72), 0)
STEM = np.array([(0.72, 0.03, 0.737), (0.715, 0.025, 0.76), (0.7, 0, 0.8), (0.7, 0, 0.84)])
TURNS = np.radians([(-45, 0), (-25, 25), (-10, -20), (0, 0), (15, 30), (25, -15), (45, 5), (35, -30)])
VIEWS = [
    look_at(TARGET.centre - 0.36 * unit([np.cos(yaw), np.sin(yaw), np.tan(pitch)]), TARGET.centre)
    for yaw, pitch in TURNS
]


@pytest.fixture(scope="module")
def world():
    balls = [(TARGET.centre, 0.013), (NEIGHBOUR.centre, 0.013), (MISSED, 0.008)]
    balls += beads(*POST, 0.008) + beads((0.62, -0.26, 0.46), (0.62, -0.05, 0.67), 0.008)
    balls += [ball for start, end in pairwise(STEM) for ball in beads(start, end, 0.0012)]
    world, rng = Surroundings(SHORT_ROW), np.random.default_rng(0)
    for view in VIEWS:
        depth = depth_of(view, balls, [(LEAF, np.array([1.0, 0, 0]), 0.025), ((0.8, 0, 0.75), np.eye(3)[0], 0.3)], rng)
        world.update([tracked(TARGET), tracked(NEIGHBOUR, 2)], depth, view)
    return world


def test_only_the_aisle_and_what_was_seen_through_are_free(world):
    aisle, seen, behind_the_wall, out_of_view = (0.3, 0, 0.7), (0.58, 0, 0.74), (0.85, 0, 0.75), (0.6, 0, 0.2)
    points = np.array([aisle, seen, behind_the_wall, out_of_view, (3, 0, 0.7)])
    assert world.is_clear(points, np.full(5, 0.01)).tolist() == [True, True, False, False, False]
    assert Surroundings(SHORT_ROW).is_clear(points, np.full(5, 0.01)).tolist() == [True] + [False] * 4


@pytest.mark.parametrize("nothing", [0, np.nan])
def test_pixels_with_no_reading_free_nothing(nothing):
    world, depth = Surroundings(SHORT_ROW), depth_of(VIEWS[3])
    depth.metres[:, : depth.camera.width // 2] = nothing
    world.update([], depth, VIEWS[3])
    assert world.coarse.is_blocked(np.array([(0.65, 0.08, 0.74), (0.65, -0.08, 0.74)])).tolist() == [True, False]


def test_a_thin_post_survives_every_view(world):
    along = np.linspace((0.7, 0.09, 0.6), (0.7, 0.09, 0.9), 60)
    assert not world.is_clear(along, np.full(60, 0.008)).any()


def test_a_leaf_may_be_brushed_but_no_post_brace_or_missed_berry(world):
    hazards = Hazards(world, tracked(TARGET))
    assert hazards.clearance(LEAF[None])[0] == REACH and hazards.brushed(LEAF[None])[0] > 0
    assert not world.is_clear(LEAF[None], np.array([0.01]))[0], "the arm on its way keeps off leaves"
    fronts = np.array([(0.7, 0.09, 0.75), (0.62, -0.08, 0.64), MISSED]) - (0.008, 0, 0)
    assert (hazards.clearance(fronts) < 0.004).all()
    assert hazards.clearance(TARGET.centre[None] - (0.014, 0, 0))[0] == REACH, "the target is no hazard to itself"


def test_a_stem_that_bends_away_is_traced_through_its_smeared_readings(world):
    fruit, bend = tracked(NEIGHBOUR, 2), np.linspace(STEM[1], STEM[2], 5)
    assert point_tree(world.stems.of(fruit)).query(bend)[0].max() < 0.006
    assert world.stems.chance_at(bend).mean() > 0.4 > 0.1 > world.stems.chance_at(bend + (0, -0.04, -0.03)).mean()


def test_a_track_whose_place_is_seen_empty_is_dropped():
    world = Surroundings(SHORT_ROW)
    world.update([tracked(TARGET), tracked(NEIGHBOUR, 2)], depth_of(VIEWS[3], [(TARGET.centre, 0.013)]), VIEWS[3])
    assert [fruit.id for fruit in world.fruits] == [1]
    assert (world.shows(tracked(TARGET)), world.shows(tracked(NEIGHBOUR))) == (True, False)


def test_distorted_depth_is_straightened():
    camera = replace(depth_of(VIEWS[0]).camera, distortion=(-0.1, 0, 0, 0, 0))
    metres, point = np.zeros((camera.height, camera.width), np.float32), np.array([[0.6, 0.3, 1]])
    x, y = np.rint(camera.project(point)[0]).astype(int)
    metres[y - 1 : y + 2, x - 1 : x + 2] = 1
    assert np.allclose(resampled(DepthImage(metres, camera)).points().mean(0), point[0], atol=0.005)
