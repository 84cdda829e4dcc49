"""The recording format, the capture sequence and `check`, with a rig that is only an object."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from capture_rig import contents, scratch_file
from franka_arm.kinematics import flange_pose
from franka_arm.shapes import Box
from franka_arm.workcell import DEFAULT_MOUNT, Workcell
from fruit_core.camera import Camera
from fruit_core.depth import DepthImage
from fruit_core.depth_sensor import sensed_wide
from fruit_core.errors import InputError
from fruit_core.files import write_json
from fruit_core.pose_files import read_poses
from fruit_core.shots import Shot
from fruit_core.transforms import rigid
from pear_capture.calibration import Calibration
from pear_capture.checking import check
from pear_capture.cli import main
from pear_capture.planning import make_plan
from pear_capture.preparing import Preparation, Request
from pear_capture.recording import ISOLATED, OCCLUDED, Recording
from pear_capture.recording_writer import writing
from pear_capture.sequence import ArmStopped, NoWay, Sequence
from pear_capture.viewpoints import spheres
from straw6d_sim.opengl import OpenGL
from straw6d_sim.rigs.table import object_setting

CAMERA = Camera(32, 24, 30, 31, 15, 12, (0.1, 0, 0, 0, 0))
EXPOSURE = {"exposure": 120, "gain": 3, "white_balance": 4500}


@pytest.fixture(scope="module")
def plan():
    return make_plan(Workcell(), spheres(3))


class ScriptedRig:
    """`events` is what was asked of it. The moves whose numbers are in `stops` fail."""

    def __init__(self, stops=(), nudged=(), shots=None, blocked=()):
        self.events, self._stops, self._nudged, self._shots = [], stops, nudged, shots
        self._rng, self._blocked, self.visited = np.random.default_rng(), blocked, []

    def begin(self, request):
        self.events.append("begin")
        self.request = request

    def move(self, joints):
        self.events.append("move")
        if self.events.count("move") in self._stops:
            raise ArmStopped("a reflex")
        if self.events.count("move") in self._blocked:
            raise NoWay("no path")
        self.visited.append(joints)
        return joints

    def take(self):
        self.events.append("take")
        rgb, metres = self._rng.integers(256, size=(24, 32, 3), dtype=np.uint8), np.full((24, 32), 0.5)
        shot = self._shots.pop(0) if self._shots else Shot("", rgb, CAMERA, DepthImage(metres, CAMERA))
        return shot, self.visited[-1] + 0.01 * (self.events.count("take") in self._nudged)

    def lock_exposure(self, values):
        self.events.append(values)
        return EXPOSURE

    def place_occluders(self, request):
        self.events.append("occluders")

    def wait_for_person(self, request):
        self.events.append("person")


def record(folder, plan, rig):
    """Gives the warnings."""
    warnings = []
    with writing(folder, {"simulated": True, "category": "apple", "seed": 0, "plan": plan.as_dict()}) as writer:
        Sequence(rig, plan, writer, SimpleNamespace(info=print, warning=warnings.append)).run()
    return warnings


@pytest.fixture(scope="module")
def whole(plan, tmp_path_factory):
    record(folder := tmp_path_factory.mktemp("whole"), plan, ScriptedRig())
    return folder


@pytest.fixture
def recording(whole, tmp_path):
    return Recording.open(shutil.copytree(whole, tmp_path / "copy"))


def test_a_view_reads_back_and_its_files_suit_detect(plan, tmp_path):
    rng, pose, depth_camera = np.random.default_rng(0), plan.camera_poses[0], Camera.centred(16, 16, 9)
    metres = rng.uniform(0.3, 2, (16, 16))
    metres[0, :3] = np.nan, 0, 70
    shot = Shot("", rng.integers(256, size=(24, 32, 3), dtype=np.uint8), CAMERA, DepthImage(metres, depth_camera), pose)
    with writing(tmp_path, {"simulated": False, "plan": plan.as_dict()}) as writer:
        writer.add(ISOLATED, 2, shot, plan.joints[0], 1.5)
        with pytest.raises(InputError, match="never replaced"):
            writer.add(ISOLATED, 2, shot, plan.joints[0])
        with pytest.raises(InputError, match="another recorder"), writing(tmp_path, {}):
            pass
    recording = Recording.open(tmp_path)
    (read,) = recording.shots(ISOLATED)
    assert (read.index, read.camera, read.depth.camera, recording.seconds()) == (2, CAMERA, depth_camera, 1.5)
    assert (read.rgb == shot.rgb).all() and (read.T_world_camera == pose).all() and not recording.simulated
    assert not read.depth.metres[0, :3].any() and np.abs(read.depth.metres - metres)[1:].max() < 0.00051
    assert Camera.from_yaml(tmp_path / "camera_info.yaml") == CAMERA
    assert np.allclose(read_poses([recording.path(ISOLATED, "poses", 2)])[0], pose)


def test_the_sequence_stops_before_each_frame_and_parks_for_the_occluders(plan, tmp_path):
    record(tmp_path, plan, rig := ScriptedRig())
    view = ["move", "take"]
    assert rig.events == ["begin", "move", None, "take", *view * 2, "move", "occluders", *view * 3, "move"]


def test_a_frame_during_which_the_arm_moved_is_taken_again(plan, tmp_path):
    record(tmp_path, plan, ScriptedRig(nudged=[2]))
    assert np.array_equal(Recording.open(tmp_path).view(ISOLATED, 1).joints, plan.joints[1])


def test_a_view_with_no_direct_path_is_reached_along_the_tour(recording, plan):
    recording.path(ISOLATED, "views", 2).unlink()
    record(recording.folder, plan, rig := ScriptedRig(blocked=[1, 2]))
    assert np.array_equal(rig.visited, [*plan.joints, plan.park]) and rig.events.count("take") == 1


def test_a_full_disk_and_a_stop_at_view_37_leave_36_views(plan, tmp_path):
    long = replace(plan, views=plan.views * 13)
    with writing(tmp_path, {"simulated": True, "category": "apple", "seed": 0, "plan": long.as_dict()}):
        scratch_file(tmp_path, ISOLATED, "depth", 36).symlink_to("/dev/full")
    with pytest.raises(InputError, match=r"000036\.png: No space left"):
        record(tmp_path, long, ScriptedRig())
    recording = Recording.open(tmp_path)
    before = contents(recording)
    assert check(recording)["intact"] == {ISOLATED: 36, OCCLUDED: 0}
    record(tmp_path, long, rig := ScriptedRig(stops=[1]))
    assert rig.events[:6] == ["begin", "move", "person", "move", EXPOSURE, "take"] and "no occluders" in rig.request
    assert before.items() < contents(recording).items() and not check(recording)["problems"]


WRITER = """
import os, sys
import numpy as np
from pathlib import Path
from fruit_core.camera import Camera
from fruit_core.depth import DepthImage
from fruit_core.shots import Shot
from pear_capture.recording_writer import writing

camera = Camera.centred(32, 24, 30)
for _ in sys.stdin:
    if not (child := os.fork()):
        with writing(Path(sys.argv[1]), {"simulated": True, "plan": {"centre": [0, 0, 0], "views": [0] * 2000}}) as w:
            missing = w.recording.missing("isolated")
            print(os.getpid(), flush=True)
            for n in missing:
                rgb, depth = np.full((24, 32, 3), n % 256, np.uint8), DepthImage(np.ones((24, 32)), camera)
                w.add("isolated", n, Shot("", rgb, camera, depth, np.eye(4)), np.zeros(7))
                print("stored", n, flush=True)
        os.read(0, 1)
    os.wait()
    print("ended", flush=True)
"""


def test_the_writer_killed_at_20_random_moments(tmp_path):
    command, promised = [sys.executable, "-c", WRITER, tmp_path], set()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as forker:
        for delay in np.random.default_rng(0).uniform(0, 0.01, 20):
            print(file=forker.stdin, flush=True)
            child = int(forker.stdout.readline())
            promised.add(int(forker.stdout.readline().split()[1]))
            time.sleep(delay)
            os.kill(child, signal.SIGKILL)
            promised |= {int(line.split()[1]) for line in iter(forker.stdout.readline, "ended\n")}
    shots = list(Recording.open(tmp_path).shots(ISOLATED))
    assert [shot.index for shot in shots] == list(range(len(shots))) and max(promised) < len(shots) >= 20
    assert all((shot.rgb == shot.index % 256).all() and (shot.depth.metres == 1).all() for shot in shots)


@pytest.mark.parametrize(
    ("kind", "damage", "words"),
    [
        ("rgb", lambda path: path.write_bytes(path.read_bytes()[:-9]), "rgb/000001.png: is damaged"),
        ("depth", lambda path: path.unlink(), "depth/000001.png: No such file"),
        ("poses", lambda path: np.savetxt(path, np.eye(4)), "poses/000001.txt: is damaged"),
        ("views", lambda path: path.write_text("[]"), "views/000001.json"),
        ("views", lambda path: path.unlink(), "has 2 of 3 views"),
        (
            "views",
            lambda path: write_json(path, json.loads(path.read_text()) | {"T_base_camera": np.eye(4)}),
            "from the plan's",
        ),
    ],
)
def test_check_names_a_damaged_file_and_that_view_can_be_taken_again(recording, plan, capsys, kind, damage, words):
    assert main(["check", str(recording.folder)]) == 0
    damage(recording.path(OCCLUDED, kind, 1))
    assert main(["check", str(recording.folder)]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line
    recording.path(OCCLUDED, "views", 1).unlink(missing_ok=True)
    record(recording.folder, plan, ScriptedRig())
    assert main(["check", str(recording.folder)]) == 0


def test_check_notices_a_frozen_camera(plan, tmp_path):
    record(tmp_path, plan, ScriptedRig(shots=[Shot("", np.zeros((24, 32, 3), np.uint8), CAMERA)] * 2))
    report = check(Recording.open(tmp_path))
    assert "the camera froze" in report["problems"][0] and "2 views have no depth" in " ".join(report["warnings"])


def test_a_run_does_not_resume_with_another_camera(recording, plan):
    recording.path(OCCLUDED, "views", 2).unlink()
    with pytest.raises(InputError, match="32x24 then, 64x48 now"):
        record(recording.folder, plan, ScriptedRig(shots=[Shot("", None, CAMERA.resized(64, 48))]))


def test_a_newer_format_is_refused(recording):
    write_json(recording.folder / "recording.json", recording.manifest | {"format_version": 2})
    with pytest.raises(InputError, match="needs a newer fruitpose"):
        Recording.open(recording.folder)


def test_a_moved_object_is_told_from_an_occluded_one(plan, tmp_path):
    camera, rng = Camera.centred(240, 200, 760), np.random.default_rng(0)
    setting = object_setting(10, "apple", camera=camera)

    def shots(scenery, shift):
        (fruit,), push = setting.scene.fruits, rigid(np.eye(3), [0, shift, 0])
        body, calyx = (
            part and replace(part, T_world_part=push @ part.T_world_part) for part in (fruit.body, fruit.calyx)
        )
        with OpenGL(replace(setting.scene, scenery=scenery, fruits=[replace(fruit, body=body, calyx=calyx)])) as gl:
            # The camera is never twice in quite the same place.
            views = [gl.render(pose @ rigid(np.eye(3), rng.normal(0, 0.001, 3))) for pose in plan.camera_poses]
        return [Shot("", rgb, camera, DepthImage(sensed_wide(rng, depth, camera), camera)) for rgb, depth, _ in views]

    alone = shots([part for part in setting.scene.scenery if part not in setting.occluders], 0)
    for shift in (0, 0.004, 0.04):
        warnings = record(tmp_path / str(shift), plan, ScriptedRig(shots=alone + shots(setting.scene.scenery, shift)))
        assert len(warnings) == bool(shift)
        assert check(Recording.open(tmp_path / str(shift)))["object_moved"] is bool(shift)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("new --robot-ip 127.0.0.1", "a real arm needs a calibration"),
        ("new --robot-ip 127.0.0.1 --calibration simulated.json", "simulated.json: was made on the simulated rig"),
        ("new --robot-ip 127.0.0.1 --calibration real.json --plan plan.json", "plan.json: was made with a simulated"),
        ("copy --robot-ip 127.0.0.1 --calibration real.json", "holds a simulated recording"),
        ("new --plan plan.json", "plan.json: was planned in the workcell cell.yaml"),
        ("new --robot-ip=", "--robot-ip: is empty"),
        ("new --camera orbbec", "--camera: needs --robot-ip"),
        ("new --calibration elsewhere.json", "elsewhere.json: is not where the workcell puts"),
        ("new --category kiwi", "--category: the simulator has"),
        ("new --centre 0.5,0.5,0", "no keep_out volume"),
        ("new --set hight=3", "--set hight=3"),
        ("copy --seed 1", "was started with seed 0"),
        ("copy --views 4", "has 3 views, not 4"),
        (".", "not empty, and not a recording"),
    ],
)
def test_record_refuses_before_anything_starts(recording, plan, tmp_path, monkeypatch, capsys, options, words):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("pear_capture.nodes.record_commands.run_rig", pytest.fail)
    Calibration(DEFAULT_MOUNT, simulated=True).write("simulated.json")
    Calibration(DEFAULT_MOUNT, simulated=False).write("real.json")
    Calibration(np.eye(4), simulated=False).write("elsewhere.json")
    write_json(tmp_path / "plan.json", replace(plan, simulated=True, workcell="cell.yaml").as_dict())
    assert main(["record", *options.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line and not (tmp_path / "new").exists()


def test_a_run_does_not_resume_under_another_mount_or_through_a_new_wall(recording, plan, tmp_path):
    Calibration(DEFAULT_MOUNT @ rigid(np.eye(3), [0.002, 0, 0]), simulated=True).write(tmp_path / "new.json")
    with pytest.raises(InputError, match="another calibration"):
        Preparation(Request(recording.folder, True, calibration=str(tmp_path / "new.json"))).finish(Workcell())
    wall = Box.at("wall", [0.02] * 3, flange_pose(plan.joints[1])[:3, 3])
    with pytest.raises(InputError, match="at view 2, the arm meets wall"):
        Preparation(Request(recording.folder, True)).finish(replace(Workcell(), obstacles=(wall,)))


def test_another_scenes_truth_is_refused(recording, tmp_path):
    (source := tmp_path / "truth").mkdir()
    with writing(recording.folder, recording.manifest) as writer:
        (source / "object.json").write_text("1")
        writer.keep_truth(source)
        (source / "object.json").write_text("2")
        with pytest.raises(InputError, match="another scene"):
            writer.keep_truth(source)
    assert (recording.truth_folder / "object.json").read_text() == "1"
