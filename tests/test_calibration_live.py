"""Calibration and the doctor over DDS, the libfranka protocol and Gazebo."""

import json
import re
import subprocess
from contextlib import ExitStack, contextmanager
from threading import Event, Thread

import numpy as np
import pytest
from sensor_msgs.msg import JointState
from std_msgs.msg import String

from franka_arm.kinematics import flange_pose
from franka_arm.nodes import names
from franka_arm.nodes.client import ArmClient
from franka_arm.workcell import Workcell
from fruit_core.processes import child_process
from fruit_ros.graphs import read_graph
from live import Probe
from pear_capture.calibration import Calibration
from pear_capture.calibration.planted import planted_mount, simulator_arguments
from pear_capture.calibration.saved import FILES, read_poses
from pear_capture.calibration.solver import separation
from pear_capture.cli import main
from pear_capture.nodes.calibration_graph import Graph, own_node
from pear_capture.nodes.frames import FrameSource

PLANTED = planted_mount(Workcell(), 7)
RIG = simulator_arguments(Workcell(), PLANTED) | {"width": 640, "height": 360, "pose_noise": False}


def error(path):
    metres, radians = separation(PLANTED, Calibration.read(path).T_flange_camera)
    return np.array([1000 * metres, np.degrees(radians)])


def doctor(folder, *arguments):
    status = main(["doctor", "--timeout", "120", "--json", str(folder / "r.json"), "--overwrite", *map(str, arguments)])
    return status, {check["name"]: check for check in json.loads((folder / "r.json").read_text())["checks"]}


@contextmanager
def guiding(poses):
    """A person who turns the wrist to a new view each time that a pose has been saved in this file."""
    probe, done, start = Probe(), Event(), np.array(RIG["start_joints"].split(), float)

    def guide():
        while not done.wait(0.2):
            if poses.exists():
                angle = (count := min(7, len(np.loadtxt(poses, delimiter=",", ndmin=2)))) * 2 * np.pi / 7
                wrist = 0.25 * np.array([np.cos(angle), np.sin(angle), 2 * (-1) ** count])
                probe.publish("/sim/guide", JointState(position=start + np.r_[0, 0, 0, 0, wrist]))

    (thread := Thread(target=guide)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        probe.close()


def test_the_simulated_rig_is_calibrated_by_hand_and_then_found_healthy(tmp_path):
    out = tmp_path / "c.json"
    with ExitStack() as stack:
        Graph(stack, RIG | {"arm": "simulated"})
        arm = stack.enter_context(ArmClient(timeout=180))
        with FrameSource(stack.enter_context(own_node("waiter", "")), use_depth=False) as frames:
            frames.wait(180)
        with guiding(tmp_path / "c-poses" / FILES[0]):
            assert main(["calibrate", "--running", "--hand-guided", "--views", "8", "--out", str(out)]) == 0
        assert (error(out) < (1, 0.2)).all() and Calibration.read(out).simulated
        assert len(read_poses([tmp_path / "c-poses"])[0]) == 8

        before = arm.joints()
        status, checks = doctor(tmp_path, "--calibration", out)
        assert status == 0 and np.allclose(arm.joints(), before, atol=1e-4)
        assert {name for name in checks if checks[name]["status"] != "ok"} == {"kernel", "usb"}
        position = np.array(re.findall(r"-?\d\.\d+", checks["tf"]["detail"]), float)
        assert np.allclose(position, (flange_pose(before) @ PLANTED)[:3, 3], atol=0.002)
        assert "mm off the board" in checks["depth"]["detail"]


@pytest.mark.full
def test_the_command_finds_a_planted_mount_within_the_target(tmp_path):
    subprocess.run(["pear-capture", "calibrate", "--plant", "7"], cwd=tmp_path, check=True)
    assert (error(tmp_path / "calibration.json") < (1, 0.2)).all()


@contextmanager
def as_if_real(probe):
    """The simulators, as a robot at an address and a camera that streams and doesn't say that it is simulated."""
    nodes = {node.name: node for node in read_graph("pear_capture", "capture_calibrate")}
    arm, camera = (
        nodes[name].command(**{key: RIG[key] for key in nodes[name].arguments if key in RIG}, **more)
        for name, more in (("arm_simulator", {"camera_rate": 1}), ("sim_camera", {}))
    )
    with child_process(arm), child_process([*camera, "-r", "camera/simulated:=unsaid"]):
        heard = probe.listen(String, f"/{names.SIM_ADDRESS}", names.LATCHED)
        probe.until(lambda: heard and probe.node.count_publishers("/camera/color/image_raw"), seconds=180)
        yield ["--robot-ip", heard[0].data, "--camera", "external", "--no-realtime"]
    probe.close()


@contextmanager
def calibrating(folder, *arguments):
    command = ["pear-capture", "calibrate", *arguments]
    with child_process(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        yield lambda word: next(line for line in process.stdout if word in line)
        assert process.wait(600) == 0


@pytest.mark.full
def test_a_real_arm_is_examined_at_rest_and_calibrated_only_once_confirmed(tmp_path):
    out = tmp_path / "calibration.json"
    with as_if_real(Probe()) as real:
        with calibrating(tmp_path, *real, "--views", "16") as until_it_says:
            until_it_says("pear-capture confirm")
            with ArmClient(simulated=False) as arm:
                assert (
                    not arm.status().confirmed and not (tmp_path / "calibration-poses" / "base_from_hand.csv").exists()
                )
                assert np.allclose(arm.joints(), np.array(RIG["start_joints"].split(), float), atol=1e-3)
                arm.confirm()
        assert (error(out) < (1, 0.2)).all() and not Calibration.read(out).simulated
        checks = doctor(tmp_path, *real, "--calibration", out)[1]
        assert [checks[name]["status"] for name in ("robot", "camera", "depth", "tf", "calibration")] == ["ok"] * 5
        assert "server version 10" in checks["robot"]["detail"] and "is at 0.45" in checks["tf"]["detail"]


@pytest.mark.full
def test_a_wholly_hand_guided_calibration_needs_no_confirmation(tmp_path):
    with as_if_real(Probe()) as real, guiding(tmp_path / "calibration-poses" / FILES[0]):
        subprocess.run(["pear-capture", "calibrate", *real, "--hand-guided", "--views", "8"], cwd=tmp_path, check=True)
    assert (error(tmp_path / "calibration.json") < (1, 0.2)).all()
