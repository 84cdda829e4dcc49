"""The rig's real processes: DDS, franky against franky-sim, and Gazebo."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from ament_index_python import get_package_prefix

from capture_rig import SMALL, contents, listed_joints, scratch_file, simulated_rig
from franka_arm.kinematics import HOME
from franka_arm.nodes.client import ArmClient
from franka_arm.timing import Dynamics
from franka_arm.workcell import Workcell
from fruit_core.files import write_json
from fruit_core.transforms import apply
from fruit_ros.graphs import choose, read_graph
from pear_capture.checking import REVISIT_METRES, REVISIT_RADIANS, check
from pear_capture.planning import make_plan
from pear_capture.preparing import Preparation, Request
from pear_capture.recording import ISOLATED, OCCLUDED, Recording
from pear_capture.recording_writer import writing
from pear_capture.viewpoints import spheres

SCENE = {"category": "pear", "seed": 4}


def pear_capture(*arguments):
    script = Path(get_package_prefix("pear_capture"), "lib/pear_capture/pear-capture")
    return subprocess.run([sys.executable, script, *map(str, arguments)], capture_output=True, text=True, timeout=1800)


def eventful_run(root, views, at):
    """A full disk, a reflex and a lost link at view `at`, and a kill while the second occluded view is written."""
    folder = root / "päron #1"
    with writing(folder, Preparation(Request(folder, True, views=views, **SCENE)).finish(Workcell())[1]) as writer:
        run = SimpleNamespace(recording=writer.recording, stored={}, logs={})
    scratch_file(folder, ISOLATED, "depth", at - 1).symlink_to("/dev/full")
    os.mkfifo(stall := scratch_file(folder, OCCLUDED, "depth", 1))
    with simulated_rig(root, output=str(folder), **SCENE, **SMALL) as rig, ArmClient(True, rig.namespace, 300) as arm:

        def note(event):
            run.stored[event], run.logs[event] = contents(run.recording), rig.log()

        def wait_for_request(count):
            rig.wait(lambda: rig.log().count("pear-capture confirm") == count)

        with rig.running("recorder") as recorder:
            rig.wait(lambda: recorder.poll() is not None)
        note("disk")
        run.disk_status = recorder.returncode
        arm.move_to(HOME, from_simulation=True)
        with rig.running("recorder", attended=True) as recorder:
            wait_for_request(1)
            run.before_confirmation = arm.joints()
            rig.call("sim/reflex")
            run.confirm = pear_capture("confirm", "--namespace", rig.namespace, "--timeout", 300)
            wait_for_request(2)
            note("reflex")
            run.after_reflex = [arm.joints()]
            rig.call("sim/drop_link")
            rig.spin(0.5)
            run.after_reflex += [arm.joints()]
            arm.confirm()
            wait_for_request(3)
            note("link")
            arm.confirm()
            wait_for_request(4)
            note("parked")
            run.parked, run.parked_status = arm.joints(), arm.status()
            arm.confirm()
            rig.wait(run.recording.path(OCCLUDED, "rgb", 1).exists)
            recorder.kill()
        stall.unlink()
        note("kill")
        run.witness = rig.witness
        rig.spin(0.3)
    return run


def assert_survived(run, at):
    assert run.disk_status == 1 and run.logs["disk"].rstrip().endswith(f"{at - 1:06d}.png: No space left on device")
    assert len(run.stored["disk"]) == 4 * (at - 1)
    assert run.stored["disk"] == run.stored["reflex"] == run.stored["link"]
    assert run.stored["disk"].items() < run.stored["kill"].items()
    assert len(run.stored["kill"]) == 4 * (run.recording.views + 1)
    assert run.logs["link"].count("the arm stopped") == 2 and "reflex" in run.logs["reflex"]
    assert not any("Traceback" in log for log in run.logs.values())


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return eventful_run(tmp_path_factory.mktemp("capture"), views=3, at=2)


def test_a_full_disk_a_reflex_a_lost_link_and_a_kill_lose_no_view(run):
    assert_survived(run, at=2)


def test_the_arm_waits_for_a_person(run):
    assert np.allclose(run.before_confirmation, HOME, atol=1e-3)
    assert run.confirm.returncode == 0 and "may move within" in run.confirm.stdout
    assert np.allclose(*run.after_reflex, atol=1e-4)
    assert np.allclose(run.parked, HOME, atol=1e-3) and not run.parked_status.confirmed
    assert "place the occluders" in run.logs["parked"] and len(run.stored["parked"]) == 4 * 3


def test_the_true_path_is_clear_and_revisits_agree(run):
    assert run.witness.least_clearance() > Workcell().corridor
    assert (run.witness.worst_revisit(run.recording) < (REVISIT_METRES, REVISIT_RADIANS)).all()


def test_record_resumes_in_the_same_scene_with_its_occluders(run, tmp_path):
    recording, settings = run.recording, [f"--set={name}={value}" for name, value in SMALL.items()]
    done = pear_capture("record", recording.folder, *settings, "--json", tmp_path / "report.json")
    assert done.returncode == 0 and not done.stderr, done.stderr
    assert (
        "SIMULATED" in done.stdout and "resuming after 4" in done.stdout and "occluded 3/3, 00:00 left" in done.stdout
    )
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["simulated"] and report["intact"] == {ISOLATED: 3, OCCLUDED: 3} and not report["object_moved"]
    assert run.stored["kill"].items() < contents(recording).items() and recording.seconds() > 0
    truth = json.loads((recording.truth_folder / "object.json").read_text())
    assert truth["category"] == "pear" and (recording.truth_folder / truth["mesh"]).exists()
    for alone, occluded in zip(recording.shots(ISOLATED), recording.shots(OCCLUDED), strict=True):
        middle = apply(np.linalg.inv(alone.T_world_camera), np.array(truth["T_world_fruit"])[None, :3, 3])
        around = middle + 0.003 * np.indices((3, 3, 1)).reshape(3, -1).T
        assert 0.01 < middle[0, 2] - np.median(alone.depth.at(around)) < max(truth["size"])
        assert 0.02 < np.mean(np.abs(alone.rgb.astype(int) - occluded.rgb).max(2) > 20) < 0.8


def test_only_a_launch_with_no_robot_ip_simulates():
    def names(**given):
        return {node.name for node in choose(read_graph("pear_capture", "capture"), given)}

    assert names() == {"arm", "arm_simulator", "sim_camera", "mount", "recorder"}
    assert names(robot_ip="127.0.0.1") == {"arm", "orbbec", "mount", "recorder"}
    assert names(robot_ip="127.0.0.1", camera="external") == {"arm", "mount", "recorder"}


@pytest.mark.full
def test_faults_at_view_37(tmp_path):
    run = eventful_run(tmp_path, views=40, at=37)
    assert_survived(run, at=37)
    assert run.witness.least_clearance() > Workcell().corridor
    done = pear_capture("record", run.recording.folder, *(f"--set={name}={value}" for name, value in SMALL.items()))
    assert done.returncode == 0, done.stderr
    assert run.stored["kill"].items() < contents(run.recording).items()


@pytest.mark.full
def test_both_passes_of_90(tmp_path):
    with simulated_rig(tmp_path, output=str(tmp_path / "apple")) as rig, rig.running("recorder") as recorder:
        rig.wait(lambda: recorder.poll() is not None, 3600)
        rig.spin(1)
    recording = Recording.open(tmp_path / "apple")
    report, clearance, revisit = check(recording), rig.witness.least_clearance(), rig.witness.worst_revisit(recording)
    print(f"least clearance {clearance:.4f} m; revisits {revisit[0]:.1e} m, {np.degrees(revisit[1]):.4f}°; {report}")
    assert report["intact"] == {ISOLATED: 90, OCCLUDED: 90} and not report["problems"] + report["warnings"]
    assert clearance > Workcell().corridor and (revisit < (REVISIT_METRES, REVISIT_RADIANS)).all()


@pytest.mark.full
def test_the_recorder_killed_at_20_random_moments(tmp_path):
    write_json(tmp_path / "plan.json", make_plan(Workcell(), spheres(45)).as_dict())
    folder, stored, counts = tmp_path / "apple", {}, []
    with simulated_rig(tmp_path, output=str(folder), plan=str(tmp_path / "plan.json"), **SMALL) as rig:
        for delay in np.random.default_rng(0).uniform(0, 1.5, 20):
            with rig.running("recorder") as recorder:
                rig.wait(lambda: "views in each pass" in rig.log())
                time.sleep(delay)
                assert recorder.poll() is None, rig.log()
                recorder.kill()
            if Recording.is_at(folder):
                report, before, stored = check(Recording.open(folder)), stored, contents(Recording.open(folder))
                assert before.items() <= stored.items() and 4 * sum(report["intact"].values()) == len(stored)
            counts.append(len(stored) // 4)
        with rig.running("recorder") as recorder:
            rig.wait(lambda: recorder.poll() is not None)
    print(f"views stored at each kill: {counts}")
    assert stored and stored.items() <= contents(Recording.open(folder)).items()
    assert not check(Recording.open(folder))["problems"] and not list(folder.rglob(".*"))


@pytest.mark.full
@pytest.mark.parametrize("dynamics", [Dynamics(), Dynamics(1, 1.7)], ids=["default", "fastest"])
def test_the_tour_takes_half_the_arm_time_of_the_listed_order(tmp_path, dynamics):
    plan = make_plan(Workcell(), spheres())
    with simulated_rig(tmp_path, ("arm_simulator", "arm")) as rig, ArmClient(True, rig.namespace, 300) as arm:
        toured, listed = (
            sum(arm.move_to(goal, from_simulation=True, dynamics=dynamics).arm_time for goal in [*joints, plan.park])
            for joints in (plan.joints, listed_joints(plan))
        )
    print(f"{dynamics}: tour {toured:.1f} s, listed order {listed:.1f} s")
    assert toured <= listed / 2
