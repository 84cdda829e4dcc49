"""Whole harvests of a staged row, without ROS."""

import numpy as np
import pytest

from fruit_core.row_truth import Rod
from harvest_planner.ports import Stopped
from staged_row import START, StagedRobot, berry

ONE = berry((0.67, 0, 0.76))


def outcomes(harvest):
    return {entry.fruit.id: entry.outcome for entry in harvest.ledger.entries}


def test_it_unblocks_a_cluster_beside_a_post_and_leaves_what_is_unripe_or_uncertain():
    behind, front = berry((0.7, 0, 0.75)), berry((0.665, 0.004, 0.745), axis=(0.2, -0.4, 1))
    fruits = [behind, front, berry((0.68, -0.07, 0.77), 0.3), berry((0.7, -0.1, 0.7)), berry((0.69, 0.09, 0.76))]
    robot = StagedRobot(fruits, [Rod(np.array([(0.65, 0.11, 0.3), (0.65, 0.11, 1.1)]), 0.008)])
    robot.doubts[3] = 0.02
    (harvest := robot.harvest(most_looks=1)).run()
    verdict = robot.judge.summary()
    assert (verdict["ripe_picked"], verdict["unripe_picked"], verdict["collisions"]) == (3, 0, 0)
    assert robot.gone.index(1) < robot.gone.index(0)
    assert outcomes(harvest) == {1: "picked", 2: "picked", 4: "too uncertain", 5: "picked"}
    assert ("look", 4) in robot.phases and all(entry.verified for entry in harvest.ledger.picked)
    steps = [name for name, fruit in robot.phases if fruit == 2]
    assert steps == ["approach", "grasp", "detach", "retreat", "place", "verify"]
    assert 0 < harvest.planning.cpu <= 1.1 * harvest.planning.wall


class Slippery(StagedRobot):
    """At first the fingers close on nothing. Then they say that they hold the fruit, but it stays."""

    gone = ()

    def grip(self, width, force=0.0):
        return super().grip(width, force)[0] and len(self.picks) > 1, 0.1


def test_retries_are_bounded_and_a_fruit_that_stayed_is_noticed():
    (harvest := (robot := Slippery([ONE])).harvest()).run()
    assert len(robot.picks) == 2 and outcomes(harvest) == {1: "it stayed on the plant"}
    assert [name for name, _ in robot.phases].count("place") == 1


def test_plan_only_moves_nothing():
    robot = StagedRobot([ONE, berry((0.68, 0.07, 0.77), 0.2)])
    picks = (harvest := robot.harvest()).plan_only()
    assert [pick.fruit.id for pick in robot.picks] == [1] and outcomes(harvest) == {1: "planned"}
    assert robot.moves == 0 and np.allclose(picks[0].approach[0], START)


class Interrupted(StagedRobot):
    def phase(self, name, *rest):
        if name == "grasp":
            raise Stopped("cancelled")


def test_after_a_stop_among_the_plants_it_must_back_out_before_another_harvest():
    robot = Interrupted([ONE])
    with pytest.raises(Stopped, match="cancelled"):
        (harvest := robot.harvest()).run()
    with pytest.raises(Stopped, match="must start inside the aisle"):
        robot.harvest().run()
    harvest.withdraw()
    assert robot.judge.summary()["collisions"] == 0 and not robot.gone
    assert robot.harvest()._motions.is_free(robot.q[None], robot.width)[0]
