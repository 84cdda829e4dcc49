"""The planner's node under a real arm's rules: the arm node drives franky-sim, and the test plays perception."""

import subprocess
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest
from action_msgs.msg import GoalStatus
from fruit_interfaces.action import Harvest
from fruit_interfaces.msg import FruitMeshArray
from rclpy.action import ActionClient
from std_msgs.msg import Bool
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import MarkerArray

from arm_bench import bench
from franka_arm.kinematics import flange_pose
from fruit_core.processes import child_process
from fruit_ros import topics
from fruit_ros.graphs import choose, read_graph
from fruit_ros.latched import LATCHED
from fruit_ros.messages import to_camera_info, to_image, to_transform
from fruit_ros.track_messages import to_fruit_array, to_fruit_mesh
from live import Probe
from staged_row import CAMERA, START, WORKCELL, berry, depth_of, tracked

GRAPH = {node.name: node for node in read_graph("harvest_planner", "harvest")}
BERRY, VIEW = berry((0.67, 0, 0.76)), flange_pose(START) @ WORKCELL.T_flange_camera


class Rig(Probe):
    def __init__(self, robot):
        super().__init__()
        self.robot, self.action = robot, ActionClient(self.node, Harvest, "harvest")
        self._confirm = self.node.create_client(Trigger, "arm/confirm")
        self._millimetres = (1000 * depth_of(VIEW, [(BERRY.centre, 0.013)]).metres).astype(np.uint16)
        known = {"T_world_fruit": BERRY.T_base_fruit, "lattice": BERRY.lattice, "score": 1, "shape_revision": 1}
        self._track = SimpleNamespace(**vars(tracked(BERRY)), **known)
        self._meshes = FruitMeshArray(meshes=[to_fruit_mesh(self._track, BERRY.mesh)])
        self.publishers["tf_static"] = self.node.create_publisher(TFMessage, "tf_static", LATCHED)
        self.publish("tf_static", TFMessage(transforms=[to_transform(self.header("base"), "eye", VIEW)]))

    def perceive(self):
        header = self.header("eye")
        self.publish(topics.DEPTH_INFO, to_camera_info(header, CAMERA))
        self.publish(topics.DEPTH, to_image(header, self._millimetres))
        self.publish(topics.TRACKS, to_fruit_array(self.header("base"), [self._track]))

    def send(self, **goal):
        self.until(self.action.server_is_ready)
        self.publish(topics.MESHES, self._meshes)
        self.until(self.publishers[topics.MESHES].get_subscription_count)
        self.publish(topics.MESHES, self._meshes)
        self.phases = []
        sent = self.action.send_goal_async(Harvest.Goal(**goal), lambda news: self.phases.append(news.feedback.phase))
        self.until(sent.done, self.perceive)
        return sent.result()

    def outcome(self, handle, perceiving=True):
        self.until((answer := handle.get_result_async()).done, self.perceive if perceiving else lambda: None)
        return answer.result()

    def confirm(self):
        self.until((answer := self._confirm.call_async(Trigger.Request())).done, self.perceive)
        assert answer.result().success

    def has_moved(self):
        return bool(self.robot.batches) and np.ptp(np.concatenate(self.robot.batches)[:, 1:8], axis=0).max() > 1e-3


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    log = tmp_path_factory.mktemp("harvest") / "log"
    with ExitStack() as stack:
        robot = stack.enter_context(bench())
        robot.guide(START)
        robot.release()
        robot.path()
        robot.pace = 1
        stack.callback((rig := Rig(robot)).close)
        stack.callback(rig.action.destroy)
        output = {"stdout": stack.enter_context(log.open("w")), "stderr": subprocess.STDOUT}
        remaps = ["-r", f"__ns:={rig.namespace}", "-r", "/tf:=tf", "-r", "/tf_static:=tf_static"]
        commands = [
            GRAPH["arm"].command(robot_ip=robot.address, realtime=False, client_timeout=5, dynamics=0.01),
            GRAPH["planner"].command(robot_ip=robot.address, autostart=False, stale_after=3),
        ]
        processes = [stack.enter_context(child_process(command + remaps, grace=30, **output)) for command in commands]
        rig.log = log
        yield rig
    assert not any(each.returncode for each in processes) and "Traceback" not in log.read_text(), log.read_text()


@pytest.fixture(autouse=True)
def at_rest(request):
    if "rig" in request.fixturenames:
        request.getfixturevalue("rig").robot.path()


def test_plan_only_needs_no_confirmation_and_shows_its_grasp_and_paths(rig):
    markers = rig.listen(MarkerArray, "harvest/markers", LATCHED)
    result = rig.outcome(rig.send(plan_only=True)).result
    assert result.success and [(fruit.id, fruit.outcome) for fruit in result.fruits] == [(1, "planned")]
    assert {marker.ns for marker in rig.until(lambda: markers)[-1].markers} == {"", "grasp", "approach", "retreat"}
    assert not rig.has_moved() and result.arm_time == 0 < result.planning_time


def test_nothing_moves_before_the_confirmation_and_a_cancel_stops_the_arm(rig):
    handle = rig.send()
    rig.until(lambda: "the harvest waits for pear-capture confirm" in rig.log.read_text(), rig.perceive)
    assert not rig.send().accepted and not rig.has_moved()
    rig.confirm()
    rig.until(rig.has_moved, rig.perceive)
    handle.cancel_goal_async()
    answer = rig.outcome(handle)
    assert (answer.status, answer.result.success, answer.result.message) == (
        GoalStatus.STATUS_CANCELED,
        False,
        "cancelled",
    )
    assert answer.result.looks == 1, "it stopped on the way to its first view"


def test_the_arm_stops_in_mid_motion_when_tracks_go_stale(rig):
    rig.confirm()
    handle = rig.send()
    rig.until(rig.has_moved, rig.perceive)
    result = rig.outcome(handle, perceiving=False).result
    assert not result.success and "perception is stale: fruit/tracks is" in result.message
    assert rig.phases == ["scan"] and result.arm_time == 0


def test_a_real_arm_is_not_moved_by_a_simulated_camera(rig):
    rig.node.create_publisher(Bool, topics.SIMULATED, LATCHED).publish(Bool(data=True))
    rig.confirm()
    result = rig.outcome(rig.send()).result
    assert not result.success and "simulated" in result.message and not rig.has_moved()


def test_robot_ip_starts_nothing_simulated_and_needs_depth():
    nodes = list(GRAPH.values())
    assert {node.name for node in choose(nodes, {"robot_ip": "robot"})} == {
        "arm",
        "orbbec",
        "mount",
        "perception",
        "planner",
    }
    assert {"arm_simulator", "sim_camera", "judge"} < {node.name for node in choose(nodes, {})}
    refusal = subprocess.run(
        GRAPH["planner"].command(robot_ip="127.0.0.1", use_depth=False), capture_output=True, text=True
    )
    assert refusal.returncode == 1 and refusal.stderr.count("\n") == 1 and "use_depth" in refusal.stderr
