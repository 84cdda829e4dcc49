"""The arm's nodes as processes, over DDS: simulated, as a real arm, and through FollowJointTrajectory."""

import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from threading import Event

import numpy as np
import pytest
from ament_index_python import get_package_share_path
from control_msgs.action import FollowJointTrajectory
from geometry_msgs.msg import PoseStamped
from rclpy.action import ActionServer, CancelResponse, get_action_names_and_types
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.executors import MultiThreadedExecutor
from sensor_msgs.msg import JointState
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage
from trajectory_msgs.msg import JointTrajectory
from visualization_msgs.msg import MarkerArray

from arm_bench import bench, until
from franka_arm.collision import CollisionModel
from franka_arm.kinematics import HOME, JOINT_NAMES, LINK_NAMES, apart, flange_pose
from franka_arm.nodes import names
from franka_arm.nodes.client import ArmClient, ArmError
from franka_arm.nodes.settings import Settings, read_workcell
from franka_arm.simulation.pose_error import pose_error
from fruit_core.errors import InputError
from fruit_core.processes import child_process
from fruit_core.transforms import rigid
from fruit_ros.graphs import choose, read_graph
from fruit_ros.messages import seconds, to_matrix
from live import Probe

GRAPH = read_graph("franka_arm", "arm")
LEFT, RIGHT = (np.array([side, 0.2, 0, -1.9, 0, 2.1, 0.8]) for side in (0.6, -0.6))
FAR = HOME + [2.5, 0, 0, 0, 0, 0, 0]
REAL, SIMULATED = {"from_simulation": False}, {"from_simulation": True}


@contextmanager
def nodes(folder, *parameters):
    """A probe, with the graph's first nodes in its namespace. They must end cleanly."""
    probe, log = Probe(), folder / "log"
    with ExitStack() as stack:
        stack.callback(probe.close)
        output = {"stdout": stack.enter_context(log.open("w")), "stderr": subprocess.STDOUT}
        remaps = ["-r", f"__ns:={probe.namespace}", "-r", "/tf:=tf"]
        commands = [node.command(**given) + remaps for node, given in zip(GRAPH, parameters, strict=False)]
        probe.processes = [stack.enter_context(child_process(command, grace=30, **output)) for command in commands]
        yield probe
    assert not any(process.returncode for process in probe.processes) and "Traceback" not in log.read_text(), (
        log.read_text()
    )


def code_of(action, *arguments, **options):
    with pytest.raises(ArmError) as caught:
        action(*arguments, **options)
    return caught.value.code


@pytest.fixture(scope="class")
def rig(tmp_path_factory):
    cell = (folder := tmp_path_factory.mktemp("arm")) / "cell.yaml"
    cell.write_text("keep_out: [{name: divider, box: [0.4, 0.02, 0.4], centre: [0.6, 0, 0.2]}]")
    simulator = {"mount": "0.05 0 0.04 0 0 0 1", "start_joints": " ".join(map(str, LEFT)), "camera_rate": 0}
    with nodes(folder, {"workcell": cell}, simulator) as probe, ArmClient(namespace=probe.namespace) as arm:
        yield probe, arm


class TestSimulated:
    def test_it_plans_round_the_workcell_and_publishes_the_whole_true_path(self, rig):
        (probe, arm), shares = rig, []
        batches = probe.listen(JointTrajectory, names.TRUE_JOINT_STATES, names.TRUE_PATH_QOS)
        assert arm.simulated and np.allclose(arm.joints(), LEFT, atol=1e-6)
        done = arm.move_to(RIGHT, **SIMULATED, progress=shares.append)
        assert arm.grip(0.05, **SIMULATED).width == arm.width() == 0.05
        assert len(done.path) > 2 and apart(done.joints, RIGHT) < 1e-4 and done.rest_time < time.time() and shares
        probe.until(lambda: batches and batches[-1].points[-1].positions[7] == 0.05 and len(batches[-1].points) > 90)
        rows = np.array(
            [[seconds(point.time_from_start), *point.positions] for batch in batches for point in batch.points]
        )
        assert np.allclose(np.diff(rows[:, 0]), 0.004) and rows[-1, 0] == pytest.approx(done.arm_time + 0.4, abs=0.1)
        assert CollisionModel(arm.workcell()).clearance(rows[:, 1:8]).min() > arm.workcell().corridor

    def test_tf_leads_to_the_flange_and_the_camera_is_where_it_was_planted(self, rig):
        probe, arm = rig
        tf, poses = probe.listen(TFMessage, "tf"), probe.listen(PoseStamped, names.CAMERA_POSE)
        markers = probe.listen(MarkerArray, names.MARKERS, names.LATCHED)
        probe.until(lambda: tf and poses and markers, arm.render)
        q, chain = arm.joints(), tf[-1].transforms
        assert [(link.header.frame_id, link.child_frame_id) for link in chain] == list(pairwise(LINK_NAMES))
        assert np.allclose(
            np.linalg.multi_dot([to_matrix(link.transform) for link in chain]), flange_pose(q), atol=1e-6
        )
        assert np.allclose(
            to_matrix(poses[-1].pose), flange_pose(q) @ rigid(np.eye(3), [0.05, 0, 0.04]) @ pose_error(q), atol=1e-5
        )
        assert {marker.ns for marker in markers[-1].markers} == {"arm", "obstacles", "keep_out"}

    def test_it_does_not_answer_to_the_real_arms_names(self, rig):
        probe, _ = rig
        ours = probe.until(
            lambda: [name for name, _ in get_action_names_and_types(probe.node) if probe.namespace in name]
        )
        assert all("/sim_arm/" in name for name in ours)
        assert code_of(ArmClient, False, probe.namespace, timeout=0.3) == "link_lost"
        assert [node.name for node in choose(GRAPH, {"robot_ip": "robot"})] == ["arm"]

    def test_a_cancel_stops_it_and_a_second_goal_does_not_take_over(self, rig):
        (probe, arm), moving = rig, Event()
        start = arm.joints()
        with ThreadPoolExecutor() as pool, ArmClient(True, probe.namespace) as other:
            other.grip(0.08, **SIMULATED)
            first = pool.submit(
                code_of,
                arm.move_to,
                start - [2, 0, 0, 0, 0, 0, 0],
                **SIMULATED,
                dynamics=0.005,
                progress=lambda _: moving.set(),
            )
            assert moving.wait(60) and code_of(other.move_to, start, **SIMULATED) == "busy"
            arm.cancel()
            assert first.result() == "cancelled"
        assert arm.joints()[0] > start[0] - 1.5 and arm.is_confirmed()

    def test_after_a_reflex_or_a_pause_it_waits_for_a_person(self, rig):
        _, arm = rig
        goal = arm.joints() - 0.05
        arm._call("sim/reflex")
        assert code_of(arm.move_to, goal, **SIMULATED) == "reflex" == arm.status().mode and not arm.is_confirmed()
        assert "may move within" in arm.confirm()
        arm.pause()
        assert code_of(arm.move_to, goal, **SIMULATED) == code_of(arm.wait_until_confirmed, 0.1) == "unconfirmed"
        arm.confirm()
        assert apart(arm.follow([arm.joints(), goal], **SIMULATED, speeds=[0, 0.1]).joints, goal) < 1e-4


def test_a_real_arm_stops_when_its_client_dies_and_on_ctrl_c(tmp_path):
    mover = (
        "import sys, rclpy; from franka_arm.nodes.client import ArmClient; rclpy.init(args=[]);"
        "arm = ArmClient(False, sys.argv[1]); arm.wait_until_confirmed();"
        f"arm.move_to({FAR.tolist()}, from_simulation=False)"
    )
    with (
        bench(pace=1) as robot,
        nodes(tmp_path, {"robot_ip": robot.address, "realtime": False, "client_timeout": 2}) as probe,
        ArmClient(namespace=probe.namespace) as arm,
    ):
        assert not arm.simulated and np.allclose(arm.joints(), HOME, atol=1e-6)
        assert code_of(arm.move_to, FAR, **REAL) == "unconfirmed"
        arm.confirm()
        assert code_of(arm.move_to, FAR, **SIMULATED) == "refused" and len(robot.path()) == 1
        with child_process([sys.executable, "-c", mover, probe.namespace]) as client:
            until(lambda: robot.rest is None)
            os.kill(client.pid, signal.SIGKILL)
            until(lambda: arm.status().fault_code == "client_lost" and not arm.status().moving)
        first_stop = robot.path()[-1, 1]
        assert 0 < first_stop < 1.2
        arm.confirm()
        with ThreadPoolExecutor() as pool:
            second = pool.submit(code_of, arm.move_to, FAR, **REAL)
            until(lambda: robot.robot.body.joints[0] > first_stop + 0.03)
            probe.processes[0].send_signal(signal.SIGINT)
            assert probe.processes[0].wait(60) == 0 and second.result() in ("cancelled", "link_lost")
        assert robot.path()[-1, 1] < 2.3


def test_a_node_that_cannot_start_says_why_in_one_line():
    result = subprocess.run(GRAPH[0].command(workcell="nowhere.yaml"), capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (1, "arm: nowhere.yaml: No such file or directory\n")


def test_a_calibration_moves_the_camera_and_a_simulated_one_is_refused_for_a_real_arm(tmp_path):
    mount, path = rigid(np.eye(3), [0.07, 0, 0.02]), tmp_path / "calibration.json"
    path.write_text(json.dumps({"format_version": 1, "T_flange_camera": mount.tolist(), "simulated": True}))
    assert np.allclose(read_workcell(Settings(calibration=str(path))).T_flange_camera, mount)
    with pytest.raises(InputError, match="from the simulator"):
        read_workcell(Settings(robot_ip="robot", calibration=str(path)))


class Controller:
    """A joint trajectory controller with perfect joints, listed backwards, and five times real time."""

    def __init__(self, node):
        self.names, self.q, self.offset, self.goals, self.cancelled = (
            [f"fr3_{name}" for name in JOINT_NAMES],
            HOME,
            0,
            [],
            Event(),
        )
        states = node.create_publisher(JointState, names.JOINT_STATES, 10)

        def publish():
            header, position = Header(stamp=node.get_clock().now().to_msg()), (self.q + self.offset)[::-1].tolist()
            states.publish(JointState(header=header, name=self.names[::-1], position=position))

        node.create_timer(0.03, publish)
        options = {"cancel_callback": lambda _: CancelResponse.ACCEPT, "callback_group": ReentrantCallbackGroup()}
        self.server = ActionServer(node, FollowJointTrajectory, "follow", self.execute, **options)
        self.error_code = 0

    def execute(self, handle):
        self.goals.append(trajectory := handle.request.trajectory)
        for point in () if self.error_code else trajectory.points:
            if handle.is_cancel_requested:
                self.cancelled.set()
                handle.canceled()
                return FollowJointTrajectory.Result()
            self.q = np.array(point.positions)
            time.sleep(0.005)
        handle.abort() if self.error_code else handle.succeed()
        return FollowJointTrajectory.Result(error_code=self.error_code)


def test_follow_joint_trajectory_moves_an_arm_under_the_same_rules(tmp_path):
    given = {"robot_ip": "localhost", "hand": False, "driver": "trajectory", "trajectory_action": "follow"}
    given |= {"joint_prefix": "fr3_", "client_timeout": 5}
    with nodes(tmp_path, given) as probe, ThreadPoolExecutor() as pool, ExitStack() as stack:
        controller, executor = Controller(probe.node), MultiThreadedExecutor(2)
        probe.executor.remove_node(probe.node)
        executor.add_node(probe.node)
        pool.submit(executor.spin)
        stack.callback(executor.shutdown)
        arm = stack.enter_context(ArmClient(False, probe.namespace))
        assert code_of(arm.move_to, HOME + 0.1, **REAL) == "unconfirmed" and not controller.goals
        arm.confirm()
        assert np.allclose(arm.move_to(HOME + 0.1, **REAL).joints, HOME + 0.1) and np.allclose(arm.joints(), HOME + 0.1)
        points = controller.goals[0].points
        assert controller.goals[0].joint_names == controller.names and not any(points[-1].velocities)
        assert (np.diff([0, *(seconds(point.time_from_start) for point in points)]) > 0).all()
        assert np.abs([point.velocities for point in points]).max() < 0.1 * 2.175
        assert probe.node.count_publishers(names.JOINT_STATES) == 1

        def sag(_):
            controller.offset = np.eye(7)[1] * 0.05 * (len(controller.goals) > 1)

        assert (
            code_of(arm.move_to, FAR, **REAL, dynamics=0.02, progress=sag) == "corridor"
            and controller.cancelled.is_set()
        )
        controller.error_code = FollowJointTrajectory.Result.PATH_TOLERANCE_VIOLATED
        arm.confirm()
        assert code_of(arm.move_to, HOME, **REAL) == "fault" and not arm.is_confirmed()


def test_follow_joint_trajectory_is_the_same_on_the_wire_as_jazzys():
    """The digests are of control_msgs 5.8.0's own definitions, computed by rosbags."""
    built = json.loads((get_package_share_path("control_msgs") / "action/FollowJointTrajectory.json").read_bytes())
    digests = {
        entry["type_name"].partition("FollowJointTrajectory_")[2]: entry["hash_string"]
        for entry in built["type_hashes"]
    }
    assert digests["Goal"] == "RIHS01_8a9060704b269608f5a340934cc26e66869dd14bdac29e2e7fd9ec8b9882d205"
    assert digests["Result"] == "RIHS01_8002e99ed2c14c6faa522f2a93c26d744c5982f254f9e98ff9c6f19789bdb220"
    assert digests["Feedback"] == "RIHS01_3fd0aaecf71725121ae1ff7f01098a5e0da581e672be18a6b2c286cb43d96b49"
