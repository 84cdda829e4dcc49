"""`pear-capture annotate` as users run it, on a pear rendered with a camera's faults, beside another fruit."""

import csv
import json
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import trimesh

from annotation_figures import errors, perturbed, poor_poses
from fruit_core import bop
from fruit_core.camera import Camera
from fruit_core.depth import DepthImage
from fruit_core.depth_sensor import sensed
from fruit_core.mesh_files import read_mesh
from fruit_core.pose_sets import read_pose_set
from fruit_core.shots import Shot
from fruit_core.surfaces import Surface, chamfer
from fruit_core.transforms import apply, frame_along, look_at, rigid
from pear_capture import cli
from pear_capture.annotation.solver import moved
from pear_capture.recording_writer import writing
from seed_perception import cli as perception
from seed_perception.training.examples import rendered_examples
from straw6d_sim.opengl import OpenGL
from straw6d_sim.produce.items import Item
from straw6d_sim.rigs.table import CAPTURE_CENTRE, object_setting

CAMERA = Camera.centred(288, 216, 340)
ANGLES = [(-40, 20), (-20, 45), (0, 25), (20, 50), (40, 20), (0, 70), (10, 35)]
BUMPED = 6
"""This view's measured pose is 2 cm off."""


def view(azimuth, elevation):
    turn, rise = np.radians([azimuth, elevation])
    eye = 0.45 * np.array([-np.cos(turn) * np.cos(rise), np.sin(turn) * np.cos(rise), np.sin(rise)])
    return look_at(CAPTURE_CENTRE + eye, CAPTURE_CENTRE + np.array([0, 0.02, 0.03]))


def annotate(*arguments):
    return cli.main(["annotate", *map(str, arguments)])


def read_report(folder):
    return json.loads((folder / "annotation.json").read_text())


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("<b>poire é"), np.random.default_rng(0)
    setting, views = object_setting(31, "pear", camera=CAMERA), [view(*angles) for angles in ANGLES]
    setting.write_truth(root)
    other = Item(object_setting(31, "lemon").scene.fruits).moved(rigid(np.eye(3), (0.04, 0.12, 0)))
    scene = replace(setting.scene, fruits=setting.scene.fruits + other.fruits, environment=None)
    alone = replace(scene, scenery=[part for part in scene.scenery if part not in setting.occluders])
    frames = {}
    plan = {"centre": CAPTURE_CENTRE, "views": [{}] * len(views)}
    with writing(root / "recording", {"simulated": True, "plan": plan}) as writer:
        for part, shown, count in (("isolated", alone, len(views)), ("occluded", scene, 3)):
            with OpenGL(shown) as renderer:
                frames[part] = [renderer.render(each) for each in views[:count]]
            for index, (rgb, depth, _) in enumerate(frames[part]):
                measured = moved(views[index], rng.normal(0, np.repeat([0.0003, 0.001], 3)))
                measured[1, 3] += 0.02 * (index == BUMPED)
                shot = Shot("", rgb, CAMERA, DepthImage(sensed(rng, depth), CAMERA), measured)
                writer.add(part, index, shot, np.zeros(7))
    truth = json.loads((root / "object.json").read_text())
    return SimpleNamespace(root=root, views=views, frames=frames, truth=truth, fruits=scene.fruits)


@pytest.fixture(scope="module")
def labels(stage):
    out = stage.root / "labels"
    assert annotate(stage.root / "recording", "--mesh", stage.root / "scan.glb", "--out", out, "--pear") == 0
    return out


@pytest.fixture(scope="module")
def plain(stage):
    """Five views with exact poses and no depth, through a lens that distorts."""
    folder, lens = stage.root / "plain", replace(CAMERA, distortion=(0.2, 0, 0, 0, 0))
    grid = np.dstack(np.meshgrid(np.arange(lens.width), np.arange(lens.height))).astype(float)
    x, y = cv2.split(CAMERA.project(lens.rays(grid)).astype(np.float32))
    for name in ("rgb", "poses", "masks"):
        (folder / name).mkdir(parents=True)
    for index, (rgb, _, instances) in enumerate(stage.frames["isolated"][:5]):
        cv2.imwrite(str(folder / f"rgb/{10 * index}.png"), cv2.remap(rgb[..., ::-1].copy(), x, y, cv2.INTER_LINEAR))
        mask = cv2.remap(np.uint8(255) * (instances == 1), x, y, cv2.INTER_NEAREST)
        cv2.imwrite(str(folder / f"masks/{10 * index:06d}_000000.png"), mask)
        np.savetxt(folder / f"poses/{10 * index}.txt", stage.views[index])
    info = {"width": lens.width, "height": lens.height, "k": lens.K.ravel().tolist(), "d": lens.distortion}
    (folder / "camera.yaml").write_text(json.dumps(info))
    return [folder / "rgb", "--poses", folder / "poses", "--camera", folder / "camera.yaml"]


def test_the_consensus_is_within_1_mm_and_1_degree(stage, labels):
    report, truth = read_report(labels), stage.truth
    T_object_fruit = np.linalg.inv(truth["T_world_object"]) @ truth["T_world_fruit"]
    assert (errors(np.array(truth["T_world_fruit"]), report["T_world_object"] @ T_object_fruit) < 1).all()
    assert report["inliers"] == list(range(BUMPED))
    assert (report["category"], report["shape"], report["spin_known"]) == ("pear", "scanned", True)


def test_the_lattice_describes_the_scan(stage, labels, detector):
    report, true = read_report(labels), stage.fruits[0]
    mesh = detector.categories["pear"].mesh(np.array(report["lattice"]), np.array(report["size"]))
    T_true_found = np.linalg.inv(true.T_world_fruit) @ report["T_world_fruit"]
    assert chamfer(Surface(true.body.mesh), Surface(mesh), T_true_found) < 0.0015
    assert T_true_found[2, 2] > np.cos(np.radians(10))


def test_a_frame_with_a_wrong_camera_pose_is_rejected_and_shown(labels):
    rejected = [frame for frame in read_report(labels)["frames"] if frame["state"] == "rejected"]
    assert [(frame["id"], frame["T_camera_object"]) for frame in rejected] == [(BUMPED, None)]
    assert not (labels / f"scenes/000000/rgb/{BUMPED:06d}.jpg").exists()
    page = (labels / "report.html").read_text()
    assert "Rejected frames, isolated: 1" in page and page.count("data:image/jpeg") == 10
    assert "&lt;b&gt;" in page and "<b>" not in page


def test_labels_fit_each_image_and_know_what_is_hidden(stage, labels):
    frames, true = list(bop.read_frames(labels)), stage.fruits[0]
    assert [frame.condition for frame in frames] == ["isolated"] * BUMPED + ["occluded"] * 3
    shares = []
    for frame in frames:
        (fruit,), number = frame.fruits, frame.image_id
        T_true_found = np.linalg.inv(true.T_world_fruit) @ stage.views[number] @ fruit.T_camera_fruit
        assert chamfer(Surface(true.body.mesh), Surface(read_mesh(fruit.mesh_file, 0.001)), T_true_found) < 0.001
        seen, whole = (np.isin(stage.frames[part][number][2], (1, 2)) for part in (frame.condition, "isolated"))
        mask = cv2.imread(str(frame.instance_image), 0) > 0
        assert (mask & seen).sum() > 0.85 * (mask | seen).sum()
        shares.append((fruit.visibility, seen.sum() / whole.sum()))
    assert np.ptp(shares, axis=1).max() < 0.08 and np.min(shares) < 0.9


def test_pears_layout_holds_the_same_labels(labels):
    ours, theirs = list(bop.read_frames(labels)), list(read_pose_set(labels / "pear").frames)
    assert [frame.condition for frame in theirs] == ["unoccluded"] * BUMPED + ["occluded"] * 3
    for one, other in zip(ours, theirs, strict=True):
        (a,), (b,) = one.fruits, other.fruits
        posed = apply(a.T_camera_fruit, read_mesh(a.mesh_file, 0.001).vertices)
        also = apply(b.T_camera_fruit @ b.T_fruit_model, read_mesh(b.mesh_file, 0.001).vertices)
        assert np.allclose([posed.min(0), posed.max(0)], [also.min(0), also.max(0)], atol=1e-5)
        assert np.array_equal(a.box_xyxy, b.box_xyxy)


def test_evaluate_reads_the_labels(labels, tmp_path):
    assert perception.main(["evaluate", str(labels), "--input", "rgbd", "--json", str(tmp_path / "scores.json")]) == 0
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert not scores["added_noise"] and not scores["every_fruit_labelled"]
    assert scores["headline"]["recall"] > 0.5 and scores["headline"]["median_chamfer_m"] < 0.004


def test_five_plain_views_with_another_tools_poor_poses_and_a_bare_mesh_in_millimetres(stage, plain, tmp_path):
    true, T_file_fruit = stage.fruits[0], rigid(frame_along((1, 2, -1), (0, 1, 0)), (0.3, -0.2, 0.1))
    mesh = true.body.mesh.transformed(T_file_fruit)
    trimesh.Trimesh(1000 * mesh.vertices, mesh.faces).export(tmp_path / "pear.stl")
    poses = poor_poses(np.random.default_rng(0), np.linalg.inv(stage.views[:5]) @ true.T_world_fruit)
    with (tmp_path / "poses.csv").open("w", encoding="utf-8-sig") as file:
        table = csv.writer(file)
        table.writerow(["scene_id", "im_id", "obj_id", "score", "R", "t", "time"])
        for index, pose in enumerate(poses @ np.linalg.inv(T_file_fruit)):
            R, t = (" ".join(map(str, part)) for part in (pose[:3, :3].ravel(), 1000 * pose[:3, 3]))
            table.writerow([0, 10 * index, 1, 1, R, t, -1])
    given = "--initial-poses", tmp_path / "poses.csv", "--masks", stage.root / "plain/masks"
    out = "--out", tmp_path / "out", "--json", tmp_path / "report.json"
    assert annotate(*plain, "--mesh", tmp_path / "pear.stl", *given, *out) == 0
    report = json.loads((tmp_path / "report.json").read_text())
    T_true_found = np.linalg.inv(true.T_world_fruit) @ report["T_world_object"] @ T_file_fruit
    assert np.linalg.norm(T_true_found[:3, 3]) < 0.001 and T_true_found[2, 2] > np.cos(np.radians(1))
    assert report["inliers"] == [0, 10, 20, 30, 40] and not report["textured"]
    model = json.loads((tmp_path / "out/models/models_info.json").read_text())["8"]
    assert ("symmetries_continuous" in model) != report["spin_known"]
    assert not report["spin_known"] or errors(np.eye(4), T_true_found)[1] < 1.5
    undistorted = cv2.imread(str(tmp_path / "out/scenes/000000/rgb/000000.jpg"))[..., ::-1]
    assert np.median(abs(undistorted.astype(int) - stage.frames["isolated"][0][0])) <= 3


def test_with_no_mesh_the_shape_is_estimated_and_the_category_picks_the_fruit(stage, plain, tmp_path):
    assert annotate(*plain, "--category", "lemon", "--out", tmp_path) == 0
    report, true = read_report(tmp_path), stage.fruits[1]
    T_true_found = np.linalg.inv(true.T_world_fruit) @ report["T_world_object"]
    assert chamfer(Surface(true.body.mesh), Surface(read_mesh(tmp_path / "estimated.ply")), T_true_found) < 0.002
    assert (report["shape"], report["spin_known"]) == ("estimated", False)
    assert report["symmetry"]["axis"] and "estimated from the views" in (tmp_path / "report.html").read_text()


def test_with_no_consensus_nothing_is_written(stage, plain, tmp_path, capsys):
    rng = np.random.default_rng(0)
    (tmp_path / "poses").mkdir()
    for index in range(5):
        np.savetxt(tmp_path / f"poses/{10 * index}.txt", perturbed(rng, stage.views[index], 0.03, 3))
    trimesh.Trimesh(*(getattr(stage.fruits[0].body.mesh, name) for name in ("vertices", "faces"))).export(
        tmp_path / "a.ply"
    )
    options = "--poses", tmp_path / "poses", "--mesh", tmp_path / "a.ply", "--json", tmp_path / "report.json"
    assert annotate(*plain, *options, "--out", tmp_path / "out") == 1
    assert "rgb: no consensus" in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.ply", "poses"]


def test_tracks_label_every_fruit_for_training(stage, plain, tmp_path, detector):
    assert annotate(*plain, "--tracks", "--out", tmp_path) == 0
    assert sorted(track["category"] for track in read_report(tmp_path)["tracks"]) == ["lemon", "pear"]
    assert json.loads((tmp_path / bop.MANIFEST).read_text())["labels"] == "model-labelled"
    for index, frame in enumerate(bop.read_frames(tmp_path)):
        found, true = cv2.imread(str(frame.instance_image), 0), stage.frames["isolated"][index][2]
        for fruit in frame.fruits:
            mask, seen = found == 2 * fruit.instance + 1, true == {"pear": 1, "lemon": 3}[fruit.category]
            assert (mask & seen).sum() > 0.7 * (mask | seen).sum()
    examples = rendered_examples(bop.scene_folder(tmp_path, 0), list(detector.categories.values()))
    assert sum(len(example.labels.boxes) for example in examples) >= 9


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--weights", "vg=1"], "--weights: unknown term 'vg'"),
        (["--weights", "dice=0,distance=0,edge=0"], "--weights: one of"),
        (["--weights", "depth=nan"], "--weights: depth must be"),
        (["--category", "aple"], "--category: unknown category 'aple'"),
        (["--category", "aple", "--tracks"], "--category: unknown category 'aple'"),
        (["--mesh", "absent.obj"], "absent.obj"),
        (["--mesh", "scan.glb", "--mesh-unit", "mm"], "check --mesh-unit"),
        (["--mesh", "scan.glb", "--tracks"], "--mesh is for one fruit"),
        (["--mesh", "scan.glb", "--masks", "object.json"], "object.json"),
        (["--initial-poses", "poses.csv"], "--initial-poses needs --mesh"),
        (["--intrinsics", "1,1,1,1"], "--intrinsics is for a plain folder"),
        (["--out", "labels"], "holds labels already"),
        (["--out", "recording", "--overwrite"], "not from annotate"),
    ],
)
def test_bad_input_is_one_line(stage, labels, options, cause, monkeypatch, capsys):
    monkeypatch.chdir(stage.root)
    before = sorted(stage.root.iterdir())
    assert annotate("recording", *options) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and sorted(stage.root.iterdir()) == before
