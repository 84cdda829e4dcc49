"""Grasps from a fruit's axis and mesh, checked by the judge's own measure of how the true fruit sits."""

import numpy as np
import pytest

from fruit_core.errors import InputError
from fruit_core.row_truth import Rod
from harvest_planner.grasp_search import GraspSearch
from harvest_planner.grasps import pull_shares
from harvest_planner.hazards import Hazards
from harvest_planner.judge import rule
from harvest_planner.row import Row
from harvest_planner.surroundings import Surroundings
from harvest_planner.tool import Tool
from staged_row import CONFIG, ROW, SHORT_ROW, TOOL, WORKCELL, berry, tracked

CENTRE = np.array([0.68, 0, 0.76])
CAMERA_BODY = WORKCELL.tool()[-1].moved(np.linalg.inv(TOOL.T_flange_tool))


@pytest.fixture(scope="module")
def best():
    world = Surroundings(SHORT_ROW, use_depth=False)

    def best(fruit, others=(), tool=TOOL):
        world.update([tracked(other, n + 2) for n, other in enumerate(others)], None, np.eye(4))
        return next(
            GraspSearch(tool, CAMERA_BODY, ROW.facing).ranked(fruit, Hazards(world, fruit), 0.002, False, 45), None
        )

    return best


def seat(true, grasp, tool=TOOL):
    return rule.seat(tool, true, np.linalg.inv(grasp.T_base_tool) @ true.T_base_fruit, grasp.opening)


@pytest.mark.parametrize("width, axis", [(0.02, (0.5, 0, 1)), (0.03, (0, 0.7, 1)), (0.045, (-0.3, -0.4, 1))])
def test_it_follows_the_axis_and_closes_to_the_width_less_the_squeeze(best, width, axis):
    true = berry(CENTRE, axis=axis, size=(width, 0.9 * width, 0.04))
    grasp = best(tracked(true))
    sits = seat(true, grasp)
    assert sits.axis_error < np.radians(5) and abs(sits.offset) < 0.0005
    assert sits.width - grasp.width == pytest.approx(min(TOOL.squeeze, sits.width / 10), abs=0.0007)
    assert 0.004 < grasp.opening - sits.width < 0.01, "it opens only as far as needed"


def test_position_alone_misses_the_axis_and_the_width(best):
    true = berry(CENTRE, axis=(0, 0.7, 1), size=(0.034, 0.034, 0.04))
    sits = seat(true, grasp := best(tracked(true).position_alone(np.array([0.026, 0.026, 0.032]))))
    assert sits.axis_error > rule.AXIS_TOLERANCE and grasp.width < rule.LEAST_GAP * sits.width


def test_fruit_wider_than_the_opening_has_no_grasp(best):
    assert best(tracked(berry(CENTRE, size=(0.1, 0.1, 0.1)))) is None


def test_it_comes_from_below_when_the_front_is_blocked_and_not_at_all_when_that_is_too(best):
    front = [
        berry(CENTRE + (-0.04 * np.cos(turn), 0.04 * np.sin(turn), 0)) for turn in np.radians([-100, -50, 0, 50, 100])
    ]
    assert best(tracked(berry(CENTRE))).approach[0] > 0.99
    assert best(tracked(berry(CENTRE)), front).approach[2] > 0.95
    assert best(tracked(berry(CENTRE)), [*front, berry(CENTRE - (0, 0, 0.045), size=(0.045, 0.045, 0.04))]) is None


def test_the_twist_is_done_before_the_stem_would_tear():
    twisted, _ = pull_shares(np.array([0, 1.0]))
    assert twisted[0] == 0 and twisted[1] * TOOL.twist > rule.TWIST and rule.PULL < TOOL.pull < rule.TEAR


@pytest.mark.parametrize("length", [0.022, 0.05])
def test_a_cutter_puts_its_blade_on_the_stem(best, length):
    cutter = Tool.read(CONFIG / "harvest_cutter.yaml", WORKCELL.gripper)
    true = berry(CENTRE, axis=(0.2, 0.3, 1), size=(0.026, 0.026, length))
    grasp = best(fruit := tracked(true), tool=cutter)
    stem = Rod(np.array([fruit.stem_point, fruit.stem_point + 0.02 * true.axis]), 0.001)
    assert rule.stems_at_blade(cutter, [stem], grasp.T_base_tool) == [0] and seat(true, grasp, cutter)
    assert grasp.twist == 0


@pytest.mark.parametrize(
    "text, complaint",
    [
        ("sqeeze: 0.002", "did you mean squeeze"),
        ("squeeze: 2.5", "squeeze must be a number from 0 to 0.02"),
        ("detach: saw", "twist or cut"),
        ("detach: cut", "no entry 'blade'"),
        ("fruit_axes: [[0, 1, 0]]", "y = 0"),
        ("format_version: 2", "newer fruitpose"),
        ("{", "not YAML"),
    ],
)
def test_a_bad_gripper_file_is_named_with_its_fault(tmp_path, text, complaint):
    (path := tmp_path / "pinça.yaml").write_bytes(b"\xef\xbb\xbf" + text.encode() + b"\r\n")
    with pytest.raises(InputError, match=f"pinça.yaml: .*{complaint}"):
        Tool.read(path, WORKCELL.gripper)


@pytest.mark.parametrize(
    "region, complaint",
    [("[[0.4, 0, 0], [0.7, 1, 1]]", "must not reach into"), ("[[0.6, -9, 0], [0.7, 9, 1]]", "at most 2 m long")],
)
def test_a_bad_row_is_refused(tmp_path, region, complaint):
    (path := tmp_path / "row.yaml").write_text(f"region: {region}\naisle: [[-1, -1, 0], [0.5, 1, 1]]")
    with pytest.raises(InputError, match=complaint):
        Row.read(path)
