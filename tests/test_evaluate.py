import copy
import csv
import json
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog
from scipy.spatial import ConvexHull, HalfspaceIntersection
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from fruit_core.bop import Frame
from fruit_core.box_overlap import oriented_iou
from fruit_core.camera import Camera
from fruit_core.categories import CATEGORIES, CATEGORY_NAMES
from fruit_core.fruit import LabelledFruit
from fruit_core.imported import ImportedFruit, PoseSet
from fruit_core.mesh_files import write_mesh
from fruit_core.meshes import Mesh
from fruit_core.photo_sets import Photo, PhotoSet
from fruit_core.surfaces import Surface, add_s, chamfer
from fruit_core.transforms import apply, rigid
from seed_perception.benchmark import SAMPLE
from seed_perception.cli import main
from seed_perception.evaluation import evaluate_photos
from seed_perception.evaluation.frames import score_poses
from seed_perception.evaluation.page import write_page

KINDS = dict(zip(CATEGORY_NAMES, CATEGORIES, strict=True))
CAMERA = Camera.centred(800, 600, 700)


def turn(axis, degrees):
    return rigid(Rotation.from_euler(axis, degrees, degrees=True).as_matrix(), np.zeros(3))


def label(category, slot=0, scale=1.0, visibility=1.0):
    """Each slot has a box of its own."""
    T = rigid(np.eye(3), [0.05 * slot, 0, 0.5]) @ turn("x", 70)
    box, size = np.array([100.0 * slot, 0, 100 * slot + 80, 80]), np.array(KINDS[category].mean_size) * scale
    return LabelledFruit(category, 1.0, box, T, size, np.zeros(24), visibility, 60, slot)


@pytest.fixture(scope="module")
def seen(detector, sample):
    """Makes the detection of a label, moved by `T` in its own frame."""
    template = detector.detect(sample)[0]

    def make(fruit, T=None, **changes):
        same = {name: getattr(fruit, name) for name in ("category", "ripeness", "box_xyxy", "size", "lattice")}
        pose = fruit.T_camera_fruit @ (np.eye(4) if T is None else T)
        return replace(template, **same | {"T_camera_fruit": pose, "score": 0.9} | changes)

    return make


@pytest.fixture(scope="module")
def finding(detector):
    def make(found):
        scripted = copy.copy(detector)
        scripted.detect = lambda *_: found
        return scripted

    return make


@pytest.fixture(scope="module")
def score(finding):
    def run(labels, found, complete=True):
        data = PoseSet("BOP", [Frame(SAMPLE, CAMERA, np.eye(4), labels)], CATEGORIES, (), complete)
        return score_poses(finding(found), data)

    return run


def qhull_iou(T_a, size_a, T_b, size_b):
    normals = np.vstack([sign * T[:3, :3].T for T in (T_a, T_b) for sign in (1, -1)])
    centres = np.repeat([T_a[:3, 3], T_b[:3, 3]], 6, axis=0)
    heights = np.r_[size_a, size_a, size_b, size_b] / 2 + (normals * centres).sum(1)
    *inside, radius = linprog([0, 0, 0, -1], np.c_[normals, np.ones(12)], heights, bounds=(None, None)).x
    if radius < 1e-6:
        return 0
    shared = ConvexHull(HalfspaceIntersection(np.c_[normals, -heights], np.array(inside)).intersections).volume
    return shared / (size_a.prod() + size_b.prod() - shared)


@given(st.integers(0, 2**32 - 1), st.booleans())
def test_iou_agrees_with_qhull(seed, on_a_grid):
    random = np.random.default_rng(seed)
    if on_a_grid:
        # Faces and edges coincide.
        sizes, shift = random.integers(1, 4, (2, 3)).astype(float), random.integers(-1, 2, 3) / 2
        rotation = Rotation.from_euler("xyz", random.integers(0, 4, 3) * [90, 90, 45], degrees=True)
    else:
        sizes, shift = random.uniform(0.3, 3, (2, 3)), random.normal(0, 0.5, 3)
        rotation = Rotation.from_quat(random.normal(size=4))
    T_a = rigid(Rotation.from_quat(random.normal(size=4)).as_matrix(), random.normal(size=3))
    pair = (T_a, sizes[0], T_a @ rigid(rotation.as_matrix(), shift), sizes[1])
    assert oriented_iou(*(each[None] for each in pair))[0] == pytest.approx(qhull_iou(*pair), abs=1e-5)


@pytest.mark.parametrize("name", ["strawberry", "banana", "pumpkin"])
def test_distances_are_to_the_surface_and_not_to_its_vertices(name):
    random, kind = np.random.default_rng(0), KINDS[name]
    mesh, other = (kind.mesh(random.uniform(-0.2, 0.2, 24), np.array(kind.mean_size)) for _ in range(2))
    points = Surface(other).samples[::4]
    solid = trimesh.Trimesh(mesh.vertices * 1000, mesh.faces)
    solid.update_faces(solid.nondegenerate_faces())
    exact = trimesh.proximity.closest_point_naive(solid, points * 1000)[1] / 1000
    assert -1e-9 < (Surface(mesh).distances(points) - exact).mean() < 2e-5
    assert add_s(points, mesh.vertices) == pytest.approx(cdist(points, mesh.vertices).min(1).mean(), abs=1e-7)


def test_chamfer_takes_dense_scans_and_long_triangles():
    def surface(solid):
        return Surface(Mesh(solid.vertices, solid.faces, solid.vertices[:, :2]))

    inner, outer = (surface(trimesh.creation.icosphere(4, radius)) for radius in (0.04, 0.043))
    assert chamfer(inner, outer, turn("x", 17)) == pytest.approx(0.003, abs=5e-5)
    rod = surface(trimesh.creation.cylinder(0.015, 0.2, sections=32))
    assert chamfer(rod, rod, turn("z", 5)) < 1e-4


def test_spin_is_ignored_for_round_fruit_only_and_a_flip_never(score, seen):
    pear, banana = label("pear"), label("banana", 1)
    spun = score([pear, banana], [seen(fruit, turn("z", 100)) for fruit in (pear, banana)]).report["headline"]
    round_one, curved = spun["by_category"]["pear"], spun["by_category"]["banana"]
    assert round_one["mean_add_m"] < 1e-9 and round_one["mean_axis_error_deg"] < 1e-4
    assert round_one["mean_chamfer_m"] < 3e-4
    assert round_one["mean_rotation_error_deg"] == pytest.approx(10)
    assert curved["mean_rotation_error_deg"] == pytest.approx(100)
    assert curved["mean_add_m"] > 0.02 and curved["mean_iou"] < 0.6 < 0.8 < round_one["mean_iou"]

    flipped = score([pear], [seen(pear, turn("x", 180))]).report["headline"]
    assert flipped["mean_axis_error_deg"] == pytest.approx(180)
    assert flipped["median_image_direction_error_deg_with_misses"] == pytest.approx(180, abs=1)
    assert flipped["mean_add_m"] > 0.04 and flipped["mean_add_s_m"] > 0.003
    assert flipped["accuracy"]["2cm_20deg"] == flipped["accuracy"]["2cm_20deg_axis"] == 0


def test_twelve_turns_leave_some_spin_that_the_axis_alone_does_not(score, seen):
    berry = label("strawberry")
    accuracy = score([berry], [seen(berry, turn("z", 15))]).report["headline"]["accuracy"]
    assert (accuracy["1cm_10deg"], accuracy["1cm_20deg"], accuracy["1cm_10deg_axis"]) == (0, 1, 1)


def test_misses_fail_rates_and_weak_or_false_detections_only_move_ap(score, seen):
    good, shifted, weak, missed = (label("apple", slot) for slot in range(4))
    hidden = label("apple", 4, visibility=0.3)
    found = [
        seen(label("apple", 6), score=0.95),
        seen(good),
        seen(shifted, rigid(np.eye(3), [0, 0, 0.015]), score=0.8),
        seen(hidden, score=0.7),
        seen(weak, score=0.1),
    ]
    report = score([good, shifted, weak, missed, hidden], found).report
    headline = report["headline"]
    assert (headline["fruit"], headline["recall"], headline["precision"]) == (4, 0.5, pytest.approx(2 / 3))
    assert (report["all_fruit"]["fruit"], report["all_fruit"]["recall"]) == (5, 0.6)
    assert (headline["accuracy"]["2cm_10deg"], headline["accuracy"]["1cm_10deg"]) == (0.5, 0.25)
    assert headline["ap"]["1cm_10deg"] == pytest.approx(0.5 * 51 / 101)
    assert headline["mean_add_m"] == pytest.approx(0.0075)
    assert headline["mean_iou"] == pytest.approx((1 + 55 / 85) / 2, abs=1e-5)
    assert headline["median_axis_error_deg_with_misses"] == pytest.approx(90, abs=0.01)
    assert {name: part["fruit"] for name, part in report["all_fruit"]["by_visibility"].items()} == {
        "25-50%": 1,
        "from 90%": 4,
    }


def test_a_guess_of_the_mean_size_equals_the_oracle_and_the_true_size_mends_it(score, seen):
    lemon = label("lemon", 2, scale=1.2)
    guess = seen(lemon, size=lemon.size / 1.2, covariance=np.eye(6) * 1e-4)
    guess.T_camera_fruit[:3, 3] /= 1.2
    report = score([lemon], [guess]).report["headline"]
    assert report["add_s_over_oracle"] == pytest.approx(1) and report["oracle_add_s_m"] > 0.04
    assert report["inside_90_percent_ellipsoid"] == 0
    assert report["true_size_given"]["mean_chamfer_m"] < 1e-5
    assert set(report["true_size_given"]["accuracy"].values()) == {1}
    assert list(report["by_size"]) == ["from 1.1 of the mean"]


def test_a_mesh_file_is_the_true_surface(score, seen, tmp_path):
    apple = label("apple")
    write_mesh(tmp_path / "true.ply", KINDS["pear"].mesh(apple.lattice, apple.size), 0.001)
    report = score([replace(apple, mesh_file=tmp_path / "true.ply")], [seen(apple)]).report["headline"]
    assert 0.002 < report["mean_chamfer_m"] < 0.01


def test_a_scan_with_an_unknown_frame_gives_surface_figures_only(score, seen, tmp_path):
    pear, T_fruit_model = label("pear"), rigid(np.eye(3), [0.1, 0, 0]) @ turn("y", 50)
    mesh = KINDS["pear"].mesh(pear.lattice, pear.size).transformed(np.linalg.inv(T_fruit_model))
    write_mesh(tmp_path / "scan.ply", mesh, 0.001)
    scan = ImportedFruit(
        **vars(pear) | {"mesh_file": tmp_path / "scan.ply"}, T_fruit_model=T_fruit_model, oriented=False
    )
    found = [seen(pear), seen(label("pear", 3)), seen(pear, category="lemon", score=0.5)]
    report = score([scan], found, complete=False).report["headline"]
    assert report["mean_chamfer_m"] < 1e-5
    assert report["precision"] == 0.5
    unknown = (report["mean_add_m"], report["median_axis_error_deg"], report["mean_iou"], report["ap"]["iou_0.5"])
    assert {*unknown, *report["accuracy"].values()} == {None}


def test_photos_are_scored_pooled_and_by_category(finding, seen):
    fruits = [label(name, slot) for slot, name in enumerate(["apple", "pear", "pear"])]
    rows = [
        [*fruit.box_xyxy / (800, 600, 800, 600), CATEGORY_NAMES.index(fruit.category), np.nan, 0] for fruit in fruits
    ]
    found = [seen(fruits[0]), seen(fruits[1], category="apple", score=0.5)]
    report = evaluate_photos(finding(found), PhotoSet([Photo.from_rows(SAMPLE, rows)]))
    assert report["ap50"] == pytest.approx(34 / 101)
    assert {name: part["ap50"] for name, part in report["by_category"].items()} == {"apple": 1, "pear": 0}
    assert report["category_accuracy"] == report["mean_over_categories"]["ap50"] == 0.5
    assert report["confusions"] == {"apple": {"apple": 1}, "pear": {"apple": 1, "missed": 1}}


def tags(page):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(page.read_text("utf-8"))
    return found


@pytest.mark.parametrize("labels", [[], [label("apple")]])
def test_nothing_found_still_gives_a_report_and_names_are_escaped(score, labels, tmp_path):
    evaluation = score(labels, [])
    json.dumps(evaluation.report, allow_nan=False)
    write_page(tmp_path / "page.html", evaluation, "<b>trays & rows", "mine")
    assert "b" not in dict(tags(tmp_path / "page.html"))


def test_the_command_writes_every_output_and_replaces_none(scenes, frames, tmp_path, capsys):
    page, results = tmp_path / "page.html", tmp_path / "results.csv"
    command = ["evaluate", str(scenes / "scenes/000001"), "--html", str(page), "--bop-results", str(results)]
    assert main([*command, "--json", str(tmp_path / "report.json")]) == 0
    assert "RGB with true size given" in capsys.readouterr().out
    report = json.loads((tmp_path / "report.json").read_text())["all_fruit"]
    sources = [attributes["src"] for tag, attributes in tags(page) if tag == "img"]
    assert len(sources) > 10 and all(source.startswith("data:image/") for source in sources)

    rows = list(csv.DictReader(results.read_text().splitlines()))
    assert len(rows) == round(report["recall"] * report["fruit"] / report["precision"])
    (frame,) = (each for each in frames if (each.scene_id, each.image_id) == (1, int(rows[0]["im_id"])))
    pixel = frame.camera.project(np.array(rows[0]["t"].split(), float))
    centres = [frame.camera.project(apply(fruit.T_camera_fruit, np.zeros((1, 3))))[0] for fruit in frame.fruits]
    assert np.linalg.norm(centres - pixel, axis=1).min() < 10
    assert 100 < float(rows[0]["t"].split()[2]) < 2000

    assert main(command) == 1
    assert "page.html: exists" in capsys.readouterr().err


def test_other_commands_do_not_import_what_only_evaluation_needs():
    code = (
        "import sys, seed_perception.cli; sys.exit(' '.join({'matplotlib', 'jinja2', 'trimesh'} & {*sys.modules}) or 0)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
