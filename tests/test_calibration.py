import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from franka_arm.collision import CollisionModel
from franka_arm.kinematics import HOME, flange_pose, inverse
from franka_arm.paths import densify
from franka_arm.workcell import DEFAULT_MOUNT, Workcell
from fruit_core.camera import Camera
from fruit_core.charuco import Board
from fruit_core.errors import InputError
from fruit_core.images import read_rgb
from fruit_core.transforms import apply, look_at, quaternion_xyzw, rigid
from pear_capture.calibration import Calibration
from pear_capture.calibration.guided import collect_guided
from pear_capture.calibration.routine import collect
from pear_capture.calibration.samples import Samples
from pear_capture.calibration.saved import FILES, read_poses, write_poses
from pear_capture.calibration.solver import from_twists, solve, twists
from pear_capture.calibration.verdict import calibrate
from pear_capture.cli import main

MOUNT = DEFAULT_MOUNT @ from_twists(np.array([0.02, -0.015, 0.01, 0.1, -0.06, 0.15]))
BOARD = rigid(Rotation.from_euler("z", -90, degrees=True).as_matrix(), [0.5, 0, 0])
ABOVE = look_at([0.5, 0, 0.4], BOARD[:3, 3], up=[1, 0, 0])


def error(T, truth=MOUNT):
    """Millimetres and degrees."""
    return np.linalg.norm(twists(np.linalg.inv(truth) @ T).reshape(2, 3), axis=1) * (1000, 180 / np.pi)


def orbit(turns):
    """Camera poses that face the board, turned about it by these rotation vectors."""
    return BOARD @ from_twists(np.c_[0 * turns, turns]) @ np.linalg.inv(BOARD) @ ABOVE


def measured(T_base_camera, noise=0.3, mount=MOUNT, seed=0):
    jitter = np.random.default_rng(seed).normal(
        0, noise * np.repeat([1e-3, np.radians(0.2)], 3), (len(T_base_camera), 6)
    )
    return Samples(T_base_camera @ np.linalg.inv(mount), np.linalg.inv(T_base_camera @ from_twists(jitter)) @ BOARD)


TURNS = np.random.default_rng(1).uniform(-0.6, 0.6, (20, 3))
GOOD = measured(orbit(TURNS))


def run(capsys, *arguments):
    status = main(["calibrate", *map(str, arguments)])
    return status, capsys.readouterr()


def test_the_mount_is_found_in_spite_of_bad_samples():
    spoilt = GOOD.T_camera_board.copy()
    spoilt[[3, 11]] = spoilt[[3, 11]] @ from_twists(np.array([0.03, 0, 0, 0.3, 0, 0]))
    calibration = calibrate(replace(GOOD, T_camera_board=spoilt))
    assert (error(calibration.T_flange_camera) < (0.6, 0.06)).all()
    assert calibration.report["outliers"] == 2 and calibration.report["held_out_mm"]["worst"] > 25
    assert calibration.report["held_out_mm"]["median"] < 1.5 and not calibration.report["warnings"]


def test_a_mount_that_faces_any_way_is_found_exactly():
    for turn in [*Rotation.random(3, 0).as_matrix(), np.diag([1, -1, -1])]:
        mount = rigid(turn, [0.1, -0.05, 0.07])
        assert (error(solve(measured(orbit(TURNS[:8]), 0, mount)).T_flange_camera, mount) < 1e-4).all()


def scaled(samples, factor):
    T_camera_board = samples.T_camera_board
    return replace(samples, T_camera_board=rigid(T_camera_board[:, :3, :3], factor * T_camera_board[:, :3, 3]))


@pytest.mark.parametrize(
    ("samples", "advice"),
    [
        (measured(from_twists(np.c_[TURNS / 5, 0 * TURNS]) @ ABOVE), "hardly turns.*two different axes"),
        (measured(orbit(TURNS * (0.02, 0.02, 2)), mount=DEFAULT_MOUNT), r"one axis only, \(.*, 1\).*tilt that axis"),
        (measured(orbit(TURNS * (1, 0, 0))), "one axis only"),
        (GOOD[np.arange(4)], "4 poses are too few"),
        (replace(GOOD, T_camera_board=np.linalg.inv(GOOD.T_camera_board)), "add or drop --board-in-camera"),
        (replace(GOOD, T_camera_board=GOOD.T_camera_board[::-1]), "disagree"),
        (
            scaled(measured(orbit(TURNS) @ from_twists(np.c_[TURNS[::-1] / 6, 0 * TURNS])), 1 / 0.96),
            r"is 9[56]\.\d% of",
        ),
    ],
)
def test_samples_that_cannot_give_the_mount_are_refused_with_advice(samples, advice):
    with pytest.raises(InputError, match=advice):
        calibrate(samples)


def test_streams_on_different_clocks_are_paired(tmp_path):
    def views(times):
        return orbit(0.5 * np.sin(np.outer(times, [0.7, 1.1, 0.43]) + np.outer(times**2, [0.01, 0, 0.02])))

    arm_times, camera_times = np.arange(0, 20, 0.01), np.r_[np.arange(2, 9, 1 / 15), np.arange(10, 23, 1 / 15)]
    streams = (
        (arm_times + 1.7e9, measured(views(arm_times)).T_base_flange),
        (camera_times + 12.345, np.linalg.inv(measured(views(camera_times)).T_camera_board)),
    )
    for name, (times, poses) in zip(FILES, streams, strict=True):
        np.savetxt(tmp_path / name, np.c_[times, poses[:, :3, 3], quaternion_xyzw(poses)], delimiter=",")
    samples, lead = read_poses([tmp_path])
    assert lead == pytest.approx(12.345 - 1.7e9, abs=0.002)
    assert (error(solve(samples).T_flange_camera) < (0.5, 0.05)).all()


def test_a_real_arms_unsynchronised_streams(real_data, tmp_path, capsys):
    assert run(capsys, "--poses", real_data / "hand-eye", "--out", tmp_path / "c.json")[0] == 0
    report = Calibration.read(tmp_path / "c.json", real=True).report
    # There is no reference answer, but the target lay level.
    assert report["held_out_mm"]["median"] < 5 and report["T_base_board"][2][2] > np.cos(np.radians(0.5))


def test_saved_poses_as_a_spreadsheet_saves_them_stay_simulated(tmp_path, capsys):
    (folder := tmp_path / "größe").mkdir()
    write_poses(folder, replace(GOOD, simulated=True))
    text = (folder / FILES[0]).read_text().replace("# t,", "t,").replace(", ", ";").replace(".", ",")
    (folder / FILES[0]).write_text(text, "utf-8-sig", newline="\r\n")
    status, printed = run(capsys, "--poses", folder, "--out", out := tmp_path / "c.json", "--json", tmp_path / "r.json")
    assert status == 0 and "held-out" in printed.out and (error(Calibration.read(out).T_flange_camera) < 0.5).all()
    assert json.loads((tmp_path / "r.json").read_text()) == json.loads(out.read_text())
    assert Calibration.read(out).simulated
    status, printed = run(capsys, "--poses", folder, "--out", out)
    assert status == 1 and "c.json: exists" in printed.err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds 0 poses"),
        ("0,500,0,300,0,0,0,1\n1,510,0,300,0,0,0,1", "must be in metres"),
        ("t,x,y,z,qw,qx,qy,qz\n0,0,0,0,1,0,0,0", "with w last"),
        ("0,0,0,0,0,0,0,1\n1,0,0,nan,0,0,0,1", "line 2"),
        ("0,0,0,0,0,0,0,1\n1,0,0,0,0,0,0,1", "2 and 20 poses"),
        ("# format_version: 2\n", "newer fruitpose"),
    ],
)
def test_a_bad_pose_file_is_named(tmp_path, text, cause):
    write_poses(tmp_path, GOOD)
    (tmp_path / FILES[0]).write_text(text)
    with pytest.raises(InputError, match=f"{FILES[0]}.*{cause}"):
        read_poses([tmp_path])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"simulatd": False}, "did you mean simulated"),
        ({"format_version": 2}, "newer fruitpose"),
        ({"T_flange_camera": rigid(np.eye(3), [60, 0, 50]).tolist()}, "unit is metres"),
        ({"T_flange_camera": MOUNT.T.tolist()}, "transposed"),
    ],
)
def test_a_bad_calibration_file_is_named(tmp_path, change, cause):
    Calibration(MOUNT, False).write(path := tmp_path / "c.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=f"c.json.*{cause}"):
        Calibration.read(path)


def test_the_printed_board_is_true_to_scale(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("pear_capture.calibration.printing._DOTS_PER_INCH", 100)
    for name in "board.png", "board.pdf":
        assert run(capsys, "--print-board", tmp_path / name)[0] == 0
    assert b"/MediaBox [ 0 0 841.8" in (tmp_path / "board.pdf").read_bytes()
    page = cv2.resize(read_rgb(tmp_path / "board.png"), (891, 630), interpolation=cv2.INTER_AREA)
    # An A4 page that fills this camera's image is 0.3 m away.
    sighting = Board().find(page, Camera.centred(891, 630, 900))
    assert len(sighting.points) == 48 and np.allclose(sighting.T_camera_board[:3, 3], [0, 0, 0.3], atol=3e-4)


def test_a_board_is_found_through_a_distorting_lens():
    camera, board = Camera(640, 480, 520, 520, 322, 236, (0.2, -0.1, 0.002, 0.001, 0)), Board()
    T_board_camera = look_at([0.15, -0.1, 0.3], [0.02, 0, 0], up=[0, 1, 0])
    rays = camera.rays(np.dstack(np.meshgrid(np.arange(640.0), np.arange(480.0)))) @ T_board_camera[:3, :3].T
    hits = (T_board_camera[:3, 3] - rays * T_board_camera[2, 3] / rays[..., 2:])[..., :2]
    texels = ((hits * (1, -1) + np.divide(board.size, 2)) / board.square * 160 - 0.5).astype(np.float32)
    grey = cv2.remap(cv2.GaussianBlur(board.image(), (0, 0), 3), texels, None, cv2.INTER_LINEAR, borderValue=128)
    assert (error(board.find(np.dstack([grey] * 3), camera).T_camera_board, np.linalg.inv(T_board_camera)) < 0.1).all()
    assert Board(7, 9).find(np.dstack([grey] * 3), camera) is None
    assert board.find(np.full((480, 640, 3), 128, np.uint8), camera) is None


class PaperRig:
    """An arm that goes where it is told, with a camera that sees the board when all of it is in view."""

    def __init__(self, mount, T_base_camera=ABOVE, noise=0.3):
        found = inverse(T_base_camera @ np.linalg.inv(mount))
        self.q, self.mount, self.noise = found[np.square(found - HOME).sum(axis=1).argmin()], mount, noise
        self.samples, self.paths = Samples(), []

    def joints(self):
        return self.q

    def follow(self, path):
        assert np.allclose(path[0], self.q)
        self.q = path[-1]
        self.paths.append(path)

    def look(self):
        seen = measured(flange_pose(self.q)[None] @ self.mount, self.noise, self.mount, len(self.paths))
        corners = apply(seen.T_camera_board[0], np.array([[-1, -1, 0], [1, 1, 0]]) * 0.07)
        if visible := bool((abs(corners[:, :2]) < corners[:, 2:] * (0.83, 0.47)).all()):
            self.samples = self.samples.plus(seen.T_base_flange[0], seen.T_camera_board[0])
        return visible


def test_the_routine_starts_small_and_keeps_a_mount_that_nobody_declared_clear():
    askew = from_twists(np.array([0, 0, 0, 0, 0, 1.2])) @ DEFAULT_MOUNT @ from_twists(np.r_[0, -0.05, 0, -0.3, 0, 0])
    rig = PaperRig(askew)
    start = rig.q
    collect(rig, Workcell(), Board(), 20)
    first = flange_pose(np.vstack(rig.paths[:6])) @ askew
    assert np.linalg.norm(first[:, :3, 3] - [0.5, 0, 0.4], axis=1).max() < 0.04
    truth = CollisionModel(Workcell(T_flange_camera=askew))
    assert truth.clearance(densify(np.vstack(rig.paths), 0.02)).min() > 0.005
    assert len(rig.samples) >= 18 and np.allclose(rig.q, start)
    assert (error(solve(rig.samples).T_flange_camera, askew) < (1, 0.1)).all()


@pytest.mark.parametrize(
    ("view", "noise", "cause", "moves"),
    [
        (look_at([0.4, 0, 0.4], [0.7, 0.1, 0], up=[1, 0, 0]), 0, "doesn't see the board", 0),
        (look_at([0.5, 0, 0.18], BOARD[:3, 3], up=[1, 0, 0]), 0, "m from table", 0),
        (ABOVE, 12, "wider moves are not safe", 6),
    ],
)
def test_the_routine_stops_where_it_cannot_be_sure(view, noise, cause, moves):
    rig = PaperRig(DEFAULT_MOUNT, view, noise)
    with pytest.raises(InputError, match=cause):
        collect(rig, Workcell(), Board(), 20)
    assert len(rig.paths) == moves


def test_hand_guiding_samples_each_new_rest_and_goes_on_until_the_motion_will_do():
    rig, said = PaperRig(MOUNT), []
    spins = rig.q + np.outer(np.linspace(-1, 1, 9), np.eye(7)[6])
    tilts = rig.q + np.array([[0, 0, 0, 0, 0.3, 0, 0], [0, 0, 0, 0, -0.3, 0, 0], [0, 0, 0, 0, 0, 0.25, 0]])
    rests = np.vstack([spins[:2], spins, tilts])
    moments = iter(np.vstack([[q + 0.05, q + 0.02, *[q] * 25] for q in rests]))
    collect_guided(rig, 8, said.append, pause=lambda _: setattr(rig, "q", next(moments)))
    assert not rig.paths and "one axis only" in said[1] and rig.samples.objection() is None
    assert len(rig.samples) > 9 and np.allclose(rig.samples.T_base_flange[:9], flange_pose(spins))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--hand-guided"], "--hand-guided: goes with --running or --robot-ip, not with the simulated rig"),
        (["--robot-ip", " "], "--robot-ip: is empty"),
        (["--running", "--plant", 0], "--plant: goes with the simulated rig"),
        (["--print-board", "b.pdf", "--squares", "20x20"], "more than the dictionary"),
    ],
)
def test_options_that_do_not_fit_are_named(tmp_path, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(tmp_path)
    status, printed = run(capsys, *arguments)
    assert status == 1 and cause in printed.err and not [*tmp_path.iterdir()]
