"""The simulated capture rig's real processes, and a witness of where its arm truly went."""

import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import astuple

import numpy as np
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory

from franka_arm.collision import CollisionModel
from franka_arm.kinematics import flange_pose, inverse
from franka_arm.nodes import names
from franka_arm.workcell import Workcell
from fruit_core.message_fields import seconds
from fruit_core.processes import child_process
from fruit_core.transforms import look_at
from fruit_ros.graphs import choose, read_graph
from live import Probe
from pear_capture.aiming import Aiming
from pear_capture.calibration.solver import separation
from pear_capture.recording import PASSES

SMALL = {"width": 320, "height": 240, "field_of_view": 24}
"""The usual detail on the fruit, in a twelfth of the pixels."""


class Witness:
    def __init__(self, node):
        self.batches = []
        node.create_subscription(JointTrajectory, names.TRUE_JOINT_STATES, self._hear, names.TRUE_PATH_QOS)

    def _hear(self, message):
        rows = [[seconds(point.time_from_start), *point.positions[:7]] for point in message.points]
        self.batches.append((seconds(message.header.stamp), np.array(rows)))

    @property
    def rows(self):
        return np.concatenate([rows for _, rows in self.batches])

    def least_clearance(self):
        assert self.rows[0, 0] == 0 and np.diff(self.rows[:, 0]).max() < 0.011, "part of the path went unheard"
        return CollisionModel(Workcell()).clearance(self.rows[:, 1:]).min()

    def camera_at(self, stamp):
        joints = [rows[-1, 1:] for sent, rows in self.batches if sent <= stamp][-1]
        return flange_pose(joints) @ Workcell().T_flange_camera

    def worst_revisit(self, recording):
        """Metres and radians."""
        indices = recording.stored(PASSES[1])
        visits = [[self.camera_at(recording.view(part, index).stamp) for part in PASSES] for index in indices]
        return np.max([separation(*poses) for poses in visits], axis=0)


class Rig(Probe):
    """The nodes of capture.launch.py in the probe's namespace, each started when it is asked for."""

    def __init__(self, logs, arguments):
        super().__init__()
        self.witness, self._logs, self._arguments = Witness(self.node), logs, arguments
        self._nodes = {node.name: node for node in choose(read_graph("pear_capture", "capture"), {})}

    @contextmanager
    def running(self, name, **arguments):
        node, given = self._nodes[name], self._arguments | arguments
        command = node.command(**{key: value for key, value in given.items() if key in node.arguments})
        with (self._logs / f"{name}.log").open("w") as log:
            options = {"stdout": log, "stderr": subprocess.STDOUT}
            with child_process([*command, "-r", f"__ns:={self.namespace}"], **options) as process:
                yield process

    def log(self, name="recorder"):
        return (self._logs / f"{name}.log").read_text()

    def wait(self, found, seconds=300):
        try:
            return self.until(found, seconds=seconds)
        except AssertionError as error:
            raise AssertionError("\n".join(path.read_text() for path in self._logs.glob("*.log"))) from error

    def call(self, service):
        client = self.node.create_client(Trigger, service)
        self.wait(client.service_is_ready)
        future = client.call_async(Trigger.Request())
        self.wait(future.done)
        self.node.destroy_client(client)
        assert future.result().success, future.result().message


@contextmanager
def simulated_rig(logs, nodes=("arm_simulator", "arm", "sim_camera"), **arguments):
    rig = Rig(logs, arguments)
    with ExitStack() as stack:
        stack.callback(rig.close)
        for name in nodes:
            stack.enter_context(rig.running(name))
        yield rig


def listed_joints(plan):
    """The plan's views in listed order, each with its first free upright solution, or else the least rolled one."""
    model = CollisionModel(Workcell())
    aiming, joints = Aiming(model, plan.centre), []
    for view in sorted(plan.views, key=lambda view: astuple(view.wanted)):
        position = view.viewpoint.position(plan.centre)
        upright = inverse(look_at(position, plan.centre) @ np.linalg.inv(plan.T_flange_camera), model.limits)
        upright = upright[model.is_free(upright)]
        joints.append(upright[0] if len(upright) else aiming.solutions(position)[0])
    return np.array(joints)


def contents(recording):
    """The bytes of every stored view's files."""
    views = [(part, index) for part in PASSES for index in recording.stored(part)]
    paths = [recording.path(part, kind, index) for part, index in views for kind in ("rgb", "depth", "poses", "views")]
    return {path: path.read_bytes() for path in paths}


def scratch_file(folder, part, kind, index):
    """Where the writer first puts that PNG."""
    (folder / part / kind).mkdir(parents=True, exist_ok=True)
    return folder / part / kind / f".{index:06d}.partial.png"
