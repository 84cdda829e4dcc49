"""The judge on scripted picks, good and bad, in a row made for each."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from trimesh.remesh import subdivide

from franka_arm.kinematics import inverse, straight_line
from franka_arm.shapes import Box
from franka_arm.workcell import Workcell
from fruit_core.row_truth import Rod, RowTruth, TrueFruit
from fruit_core.transforms import apply, rigid, unit
from harvest_planner.judge import Judge
from harvest_planner.judge.solids import Solid, Solids
from harvest_planner.tool import Tool

CONFIG = Path(__file__).parents[1] / "config"
HOME = np.array([0.68, 0, 0.76])
BASKET = Box.at("basket", (0.12, 0.12, 0.02), HOME + (-0.12, 0, -0.1))
WORKCELL = replace(Workcell.read(CONFIG / "harvest_workcell.yaml"), obstacles=(BASKET,))
TWISTER, CUTTER = (Tool.read(CONFIG / f"harvest_{name}.yaml", WORKCELL.gripper) for name in ("gripper", "cutter"))
FROM_THE_SIDE = np.array([[0.0, 0, 1], [0, -1, 0], [1, 0, 0]])
WIDTH = 0.028


def berry(offset=(0, 0, 0), ripeness=1.0, lean=(0, 0, 0)):
    T = rigid(Rotation.from_rotvec(lean, degrees=True).as_matrix(), HOME + offset)
    return TrueFruit(T, ripeness, np.array([WIDTH, WIDTH, 0.034]), np.zeros(24))


def upright(x, y, radius, bears=(), low=-0.05):
    return Rod(HOME + np.array([(x, y, low), (x, y, 0.1)]), radius, bears)


def row(*fruits, stems=(), posts=(), gutter=0.1):
    own = upright(0, 0, 0.001, (0,), low=0.017)
    corners = HOME + np.array([(gutter, -1, -0.05), (0.3, 1, 0.1)])
    return RowTruth(list(fruits or [berry()]), [own, *stems], list(posts), corners, np.empty((0, 3)))


@cache
def script(aim=(0, 0, 0), gap=WIDTH - 0.0025, twist=35, pull=0.04, carry=0.12):
    """Rows of joints and gap: in from the side, close, pull while rolling, back to over the basket, open."""

    def tool_pose(back, roll=0):
        return rigid(
            FROM_THE_SIDE @ Rotation.from_euler("z", roll, degrees=True).as_matrix(), HOME + aim - (back, 0, 0)
        )

    starts = inverse(tool_pose(0.08) @ np.linalg.inv(TWISTER.T_flange_tool), WORKCELL.limits)
    limits = WORKCELL.limits
    rows = [[*starts[np.minimum(starts - limits.lower, limits.upper - starts).min(1).argmax()], 0.04]]
    for back, roll, opening in (
        (0, 0, 0.04),
        (0, 0, gap),
        (pull, twist, gap),
        (carry, twist, gap),
        (carry, twist, 0.04),
    ):
        line = straight_line(np.array(rows[-1][:7]), tool_pose(back, roll), TWISTER.T_flange_tool)
        rows += [[*joints, opening] for joints in line[1:]]
    return np.array(rows)


def judged(truth, tool=TWISTER, batches=1, **motion):
    judge, rows = Judge(truth, WORKCELL, tool), script(**motion)
    for batch in np.array_split(np.c_[0.1 * np.arange(len(rows)), rows], batches):
        judge.watch(batch[:, 0], batch[:, 1:8], batch[:, 8])
    return judge.summary()


def faults(summary):
    return [fault for attempt in summary["fruits"][0]["attempts"] for fault in attempt["faults"]]


@pytest.mark.parametrize(
    "tool, motion", [(TWISTER, {}), (CUTTER, {"twist": 0}), (TWISTER, {"aim": (0.003, 0.004, -0.003)})]
)
def test_a_good_pick_counts(tool, motion):
    summary = judged(row(berry(lean=(0, 15, 0)), berry((0, 0.045, 0), 0.2)), tool, **motion)
    assert [summary[key] for key in ("ripe_total", "ripe_reachable", "ripe_picked")] == [1, 1, 1]
    assert summary["unripe_picked"] == summary["collisions"] == 0
    assert [fruit["came_off"] for fruit in summary["fruits"]] == [True, False]
    assert summary["arm_seconds"] == pytest.approx(0.1 * (len(script(**motion)) - 1))


def test_the_verdict_does_not_depend_on_how_the_path_arrives():
    truth = row(berry(), berry((0, 0.034, 0)))
    assert judged(truth) == judged(truth, batches=17)


@pytest.mark.parametrize(
    "truth, motion, fault",
    [
        (row(), {"gap": WIDTH + 0.001, "twist": 0}, "not held"),
        (row(), {"gap": 0.75 * WIDTH}, "over-squeezed"),
        (row(berry(lean=(0, 23, 0))), {}, "wrong axis"),
        (row(berry(lean=(23, 0, 0))), {}, "wrong axis"),
        (row(), {"twist": 25}, "torn off"),
        (row(), {"pull": 0.01, "carry": 0.01}, "left on the plant"),
        (row(), {"carry": 0.05}, "not placed"),
    ],
)
def test_a_badly_handled_fruit_does_not_count(truth, motion, fault):
    summary = judged(truth, **motion)
    assert faults(summary) == [fault]
    assert (summary["ripe_reachable"], summary["ripe_picked"], summary["collisions"]) == (1, 0, 0)


@pytest.mark.parametrize("aim", [(-0.035, 0, 0), (0, 0, -0.03)])
def test_closing_beside_the_fruit_leaves_it_hanging(aim):
    summary = judged(row(), aim=aim)
    assert summary["ripe_picked"] == 0 and not summary["fruits"][0]["came_off"]


@pytest.mark.parametrize("ripeness, key", [(0.49, "unripe_picked"), (0.5, "half_ripe_picked"), (0.8, "ripe_picked")])
def test_ripeness_decides_what_a_pick_counts_as(ripeness, key):
    summary = judged(row(berry(ripeness=ripeness)))
    assert {name for name in ("unripe_picked", "half_ripe_picked", "ripe_picked") if summary[name]} == {key}


@pytest.mark.parametrize(
    "truth, motion, part, thing",
    [
        (row(berry(), berry((0, 0.036, 0))), {}, "finger", "fruit 1"),
        (row(), {"aim": (0, 0.008, 0)}, "finger", "fruit 0"),
        (row(berry(), berry((-0.08, 0, -0.031))), {}, "carried", "fruit 1"),
        (row(stems=[upright(-0.02, 0.0255, 0.001, (5,))]), {}, "finger", "stem 1"),
        (row(posts=[upright(-0.2, -0.1, 0.012)]), {}, "palm", "post 0"),
        (row(posts=[Rod(np.array([(0, -0.5, 0.333), (0, 0.5, 0.333)]), 0.01)]), {}, "link", "post 0"),
        (row(gutter=0.016), {"aim": (0.008, 0, 0)}, "finger", "the gutter"),
    ],
)
def test_a_touch_is_a_collision_and_voids_the_pick(truth, motion, part, thing):
    summary = judged(truth, **motion)
    assert summary["collisions"] >= 1 and summary["ripe_picked"] == 0
    assert part in summary["touches"][0]["part"] and thing in summary["touches"][0]["thing"]
    assert all(fault.startswith(f"touched {thing}") for fault in faults(summary)) and faults(summary)


@pytest.mark.parametrize(
    "stem", [upright(-0.02, 0.0265, 0.001, (5,), low=-0.004), upright(-0.02, 0.024, 0.001, (0, 5))]
)
def test_a_near_miss_and_its_own_stem_are_not_touches(stem):
    assert judged(row(stems=[stem]))["collisions"] == 0


def test_the_blade_must_find_the_stem_and_no_other():
    leaning = replace(row(), stems=[Rod(HOME + np.array([(0.02, 0, 0.017), (0.04, 0, 0.1)]), 0.001, (0,))])
    assert faults(judged(leaning, CUTTER)) == ["torn off"]
    crossed = row(stems=[upright(0.008, 0, 0.001, (5,), low=0.025)])
    assert faults(judged(crossed, CUTTER, twist=0)) == ["touched stem 1 (of fruit 5)"]


def reach(truth):
    return [fruit["reachable"] for fruit in Judge(truth, WORKCELL, TWISTER).summary()["fruits"]]


def test_reachable_needs_room_for_the_fingers_and_a_pose_of_the_arm():
    cage = [upright(0.0165 * np.cos(turn), 0.0165 * np.sin(turn), 0.001, (5,)) for turn in np.arange(12) * np.pi / 6]
    assert reach(row(berry(), berry((0, 0.2, 0)), berry((0, 1.4, 0)), stems=cage)) == [False, True, False]


@pytest.mark.parametrize("ripeness", [1.0, 0.0])
def test_a_fruit_is_reachable_behind_others_only_if_they_can_be_picked_first(ripeness):
    ring = [berry((0.0295 * np.cos(turn), 0.0295 * np.sin(turn), 0), ripeness) for turn in np.arange(6) * np.pi / 3]
    assert reach(row(berry(), *ring))[0] == bool(ripeness)


def test_contact_agrees_with_the_distance_to_the_fruits_surface():
    rng, finger = np.random.default_rng(0), Box.at("finger", (0.012, 0.005, 0.05), (0, 0, 0))
    fruit = replace(berry(lean=(10, 20, 30)), lattice=rng.normal(0, 0.1, 24))
    surface = apply(fruit.T_base_fruit, subdivide(*subdivide(fruit.mesh.vertices, fruit.mesh.faces))[0])
    poses = rigid(Rotation.random(300, rng).as_matrix(), HOME + 0.022 * unit(rng.normal(size=(300, 3))))
    gaps = np.array([finger.moved(T).distance(surface).min() for T in poses])
    contacts = Solids(row(fruit), WORKCELL).touched([Solid.of_shape(finger, poses)])
    touched = np.isin(np.arange(300), [step for step, _, still in contacts if still.fruit == 0])
    assert touched[gaps < 0].all() and not touched[gaps > 0.0006].any() and 0.2 < touched.mean() < 0.8
