"""The rules for a real arm, on the code that drives one, with franky-sim on loopback at the end of the cable."""

import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from franky_sim.franka_robot_protocol import SetCollisionBehaviorCommand
from scipy.spatial.transform import Rotation

from arm_bench import bench, until
from franka_arm import permission
from franka_arm.arm import Arm
from franka_arm.collision import CollisionModel
from franka_arm.corridor import Corridor
from franka_arm.driver import ArmError
from franka_arm.franky_driver import FrankyDriver, FrankyHand, probe
from franka_arm.goals import GripGoal, MoveGoal
from franka_arm.kinematics import HOME, apart, flange_pose, straight_line
from franka_arm.limits import FR3, PANDA
from franka_arm.nodes.settings import Settings
from franka_arm.shapes import Box
from franka_arm.simulation.pose_error import pose_error
from franka_arm.timing import Dynamics, duration, tool_speeds
from franka_arm.workcell import Workcell
from fruit_core.transforms import rigid

CELL = Workcell(cable_limit=(-2, 2), work_volume=Box.at("", [1.4, 1.4, 1.4], [0.2, 0, 0.6]))
NEAR, FAR = HOME + 0.02, HOME + [1.5, 0, 0, 0, 0, 0, 0]
FULL = Dynamics(1, 1.7)


@pytest.fixture(scope="module")
def robot():
    with bench() as simulator:
        yield simulator


@pytest.fixture
def arm(robot):
    robot.reset()
    most = Dynamics(Settings.dynamics, Settings.tool_speed)
    with closing(Arm(FrankyDriver(robot.address, CELL, False), FrankyHand(robot.address), CELL, most, False)) as arm:
        arm.connect()
        arm.confirm()
        yield arm


def go(arm, joints=None, watch=lambda share: None, **fields):
    return arm.move(MoveGoal(joints, **{"from_real_data": True, "client": "me"} | fields), watch)


def failure(action, *arguments, **options):
    with pytest.raises(ArmError) as caught:
        action(*arguments, **options)
    return f"{caught.value.code}: {caught.value}"


def stays_until_confirmed(arm, robot):
    robot.path()
    for _ in range(3):
        arm.poll()
    assert failure(go, arm, NEAR).startswith("unconfirmed") and not len(robot.path())
    arm.confirm()
    assert apart(go(arm, HOME).joints, HOME) < 1e-4


def test_it_moves_only_after_a_confirmation_that_names_its_bounds(arm, robot):
    arm.permission = permission.Permission(simulated=False)
    assert "pear-capture confirm" in failure(arm.grip, GripGoal(0.02, from_real_data=True, client="me"), print)
    stays_until_confirmed(arm, robot)
    assert "y -0.70 to 0.70" in arm.terms() and "10% dynamics and 250 mm/s" in arm.terms()
    assert "work volume" in failure(go, arm, np.array([1.57, 0.6, 0, -0.9, 0, 1.6, 0.8]))


def test_a_pause_a_resumed_run_and_a_long_wait_each_need_a_new_confirmation(arm, robot, monkeypatch):
    arm.pause()
    stays_until_confirmed(arm, robot)
    assert "another client" in failure(go, arm, NEAR, client="resumed")
    with monkeypatch.context() as patch:
        patch.setattr(permission, "LAPSE_SECONDS", 0)
        arm.poll()
    stays_until_confirmed(arm, robot)


def test_goals_from_simulated_data_out_of_range_or_malformed_are_refused_before_anything_moves(arm, robot):
    refusals = {
        "simulated or replayed": {"joints": NEAR, "from_real_data": False},
        "heartbeats": {"joints": NEAR, "client": ""},
        "joint 6": {"joints": HOME + [0, 0, 0, 0, 0, 2.5, 0]},
        "cable limit": {"joints": HOME + [0, 0, 0, 0, 0, 0, 1.3]},
        "joint 1 at nan": {"joints": HOME * np.nan},
        "either 7 joints": {"joints": HOME[:6]},
        "or a path": {"joints": NEAR, "path": np.array([HOME, NEAR])},
        "from where the arm is": {"path": np.array([NEAR, HOME])},
        "table": {"path": np.array([HOME, [0, 0.9, 0, -2.3, 0, 3, 0.8], HOME])},
        "speeds": {"path": np.array([HOME, NEAR]), "speeds": np.array([0.1])},
        "dynamics": {"joints": NEAR, "dynamics": -1.0},
        "would take over": {"joints": FAR, "tool_speed": 1e-4},
    }
    for complaint, fields in refusals.items():
        assert (text := failure(go, arm, **fields)).startswith("refused") and complaint in text
    for name, value in {"width": 0.2, "speed": 0, "force": 500}.items():
        assert name in failure(
            arm.grip, replace(GripGoal(0.02, from_real_data=True, client="me"), **{name: value}), print
        )
    assert not len(robot.path()) and arm.permission.withheld is None


def test_it_starts_at_a_tenth_of_its_dynamics_and_under_250_mm_s_whatever_the_goal_asks(arm, robot):
    robot.guide(stretched := np.array([0, 0.3, 0, -1.1, 0, 2.4, 0.8]))
    robot.release()
    until(lambda: arm.poll() or arm.state.mode == "idle")
    arm.confirm()
    robot.path()
    go(arm, stretched - [0.25, 0.25, 0, -0.25, 0, 0, 0], dynamics=1.0, tool_speed=1.7)
    q = robot.path()[::5, 1:8]
    velocities = np.diff(q, axis=0) / 0.02
    assert 0.23 < tool_speeds(q[1:], velocities, 0.1124).max() < 0.25
    assert (np.abs(velocities) < 0.1 * PANDA.velocity).all()
    assert (np.abs(np.diff(velocities, axis=0)) / 0.02 < 0.1 * PANDA.within(FR3).acceleration).all()


@pytest.mark.skipif(Path("/sys/kernel/realtime").exists(), reason="this kernel passes the check")
def test_the_real_time_check_is_on(robot):
    assert Settings.realtime and "PREEMPT_RT" in failure(FrankyDriver(robot.address, CELL).connect)


def test_limits_thresholds_and_payload_are_set_at_each_connection(arm, robot, monkeypatch):
    asked, handle = [], SetCollisionBehaviorCommand.handle
    monkeypatch.setattr(
        SetCollisionBehaviorCommand, "handle", lambda self, server: asked.append(self) or handle(self, server)
    )
    robot.robot.load, robot.fault = (0.0, (0.0,) * 3, (0.0,) * 9), "drop_link"
    assert failure(go, arm, FAR).startswith("link_lost") and arm.state is None
    stays_until_confirmed(arm, robot)
    assert (
        asked[-1].upper_force_thresholds_nominal == [20] * 6 and asked[-1].upper_torque_thresholds_nominal == [20] * 7
    )
    mass, centre, _ = robot.robot.load
    assert mass == 0.35 and np.allclose(centre, CELL.tool()[-1].centre)
    assert np.array_equal(arm.driver._robot.joint_acceleration_limit.get(), PANDA.within(FR3).acceleration)
    assert "built for fr3" in failure(FrankyDriver, robot.address, Workcell(robot="panda"))


@pytest.mark.parametrize(("fault", "code"), [("reflex", "reflex"), ("user_stop", "user_stop"), ("push", "corridor")])
def test_a_fault_stops_the_arm_and_nothing_resumes_by_itself(arm, robot, fault, code):
    robot.fault, robot.pace = fault, 2
    assert failure(go, arm, FAR).startswith(code) and robot.path()[-1, 1] < 1
    if fault == "user_stop":
        assert "pressed" in failure(arm.confirm)
        robot.release()
    stays_until_confirmed(arm, robot)


@pytest.mark.parametrize("cause", ["cancelled", "paused", "bug"])
def test_a_cancel_a_pause_or_our_own_failure_stops_the_arm_within_its_corridor(arm, robot, cause):
    def watch(share):
        if share > 0.02 and cause == "paused":
            arm.pause()
        elif share > 0.02:
            raise ArmError(cause, "") if cause == "cancelled" else ZeroDivisionError

    robot.pace = 2
    with pytest.raises((ArmError, ZeroDivisionError)):
        go(arm, FAR, watch)
    q, corridor = robot.path()[:, 1:8], Corridor(np.array([HOME, FAR]))
    assert 0.02 < q[-1, 0] < 1.2 and max(corridor.locate(row)[0] for row in q[::5]) < CELL.corridor
    if cause != "bug":
        assert failure(go, arm, NEAR).startswith("unconfirmed")


@pytest.mark.parametrize("packet_loss", [0, 0.02])
def test_the_clearance_exceeds_the_measured_deviation_even_at_full_speed(arm, robot, packet_loss):
    arm.most, robot.packet_loss = FULL, packet_loss
    line = straight_line(HOME, flange_pose(HOME) @ rigid(Rotation.from_euler("z", 0.6).as_matrix(), [0.1, 0, 0.1]))
    path = np.vstack([line, HOME + 0.4, HOME - 0.3])
    done, corridor = go(arm, path=path), Corridor(path)
    rows = robot.path()
    deviation = max(corridor.locate(q)[0] for q in rows[::2, 1:8])
    assert done.deviation <= deviation + 2e-4 and deviation < (0.002 if packet_loss else 0.0007) < CELL.corridor
    assert 0 < rows[-1, 0] - rows[0, 0] - duration(path, FULL, arm.driver.limits) < 0.1
    assert done.arm_time == pytest.approx(rows[-1, 0] - rows[0, 0], abs=0.1)


def test_a_pose_revisited_from_elsewhere_is_the_same_by_the_true_joints(arm, robot):
    arm.most, view, visits = FULL, np.array([0.2, 0.3, -0.1, -1.3, 0.2, 2.4, 0.5]), []
    for offset in (0.15, -0.15):
        go(arm, view + offset)
        go(arm, view)
        visits.append(flange_pose(robot.rest) @ CELL.T_flange_camera @ pose_error(robot.rest))
    change = np.linalg.inv(visits[0]) @ visits[1]
    assert np.linalg.norm(change[:3, 3]) < 1e-4 and Rotation.from_matrix(change[:3, :3]).magnitude() < np.radians(0.03)


def test_the_fingers_go_to_a_width_and_stop_when_cancelled(arm, robot):
    def watch(share):
        if robot.robot.hand_width > 0.031:
            raise ArmError("cancelled", "")

    done = arm.grip(GripGoal(0.03, 0.1, 20, True, "me"), lambda share: None)
    assert (done.width, done.holding, robot.path()[-1, 8]) == (0.03, True, 0.03) and 0.55 < done.arm_time < 0.7
    robot.pace = 3
    assert failure(arm.grip, GripGoal(0.08, 0.001, 0, True, "me"), watch).startswith("cancelled")
    assert 0.031 < arm.width == robot.robot.hand_width < 0.08


def test_the_state_flows_while_a_person_guides_the_arm_which_withdraws_the_confirmation(arm, robot):
    robot.guide(NEAR)
    until(lambda: arm.poll() or arm.state.mode == "guiding")
    assert np.allclose(arm.state.joints, NEAR, atol=1e-6)
    robot.release()
    stays_until_confirmed(arm, robot)


def test_probing_moves_nothing_and_each_simulator_has_a_loopback_address_of_its_own(robot):
    robot.reset()
    with bench() as other:
        assert other.address != robot.address and np.allclose(probe(other.address).joints, HOME, atol=1e-6)
        driver = FrankyDriver(other.address, CELL, False)
        driver.connect()
        assert other._server.udp.getsockname()[0] == other.address and other.address.startswith("127.")
        driver.close()
        assert len(other.path()) == 1
    assert failure(probe, other.address).startswith("link_lost")


def test_the_pose_error_is_a_millimetre_and_a_fifth_of_a_degree_and_differs_between_poses():
    errors = np.array([pose_error(HOME + 0.1 * step) for step in range(300)])
    assert np.sqrt((errors[:, :3, 3] ** 2).sum(1).mean()) == pytest.approx(0.001, rel=0.1)
    assert np.sqrt((Rotation.from_matrix(errors[:, :3, :3]).magnitude() ** 2).mean()) == pytest.approx(0.00349, rel=0.1)
    assert abs(np.corrcoef(errors[1:, 0, 3], errors[:-1, 0, 3])[0, 1]) < 0.25


@pytest.mark.full
@pytest.mark.parametrize("packet_loss", [0, 0.02])
@pytest.mark.parametrize(("dynamics", "moves"), [(Dynamics(), 6), (FULL, 30)], ids=["default", "full"])
def test_random_moves_round_a_divider_for_the_figures_in_the_docs(robot, dynamics, moves, packet_loss):
    cell = Workcell(keep_out=(Box.at("divider", [0.5, 0.02, 0.5], [0.6, 0, 0.25]),))
    model, rng = CollisionModel(cell), np.random.default_rng(1)
    across = [0, 0.2, 0, -1.9, 0, 2.1, 0.8] + np.outer([0.7, -0.7], np.eye(7)[0])
    pairs = across + rng.normal(0, 0.3, (100, 2, 7))
    goals = pairs[(model.is_free(pairs) & (model.clearance(pairs) > 0.03)).all(1)].reshape(-1, 7)[:moves]
    robot.reset()
    robot.packet_loss, rows = packet_loss, []
    with closing(Arm(FrankyDriver(robot.address, cell, False, simulated=True), None, cell, dynamics, True)) as arm:
        arm.connect()
        for goal in goals:
            began = time.process_time()
            done = go(arm, goal)
            cpu, q, corridor = time.process_time() - began, robot.path()[:, 1:8], Corridor(done.path)
            deviation, late = (
                max(corridor.locate(row)[0] for row in q[::2]),
                done.arm_time - duration(done.path, dynamics),
            )
            rows.append(
                [
                    1000 * deviation,
                    1000 * apart(q[-1], goal),
                    late,
                    cpu / done.arm_time,
                    len(done.path) > 2,
                    done.planning_time,
                ]
            )
            assert model.clearance(q[::2]).min() > cell.corridor > deviation
    print("\nmm off the path, mm off the goal, s late, CPU s per s, detours, s planning")
    print("worst", np.max(rows, 0).round(3), "mean", np.mean(rows, 0).round(3))
