import hashlib
import json
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from PIL import Image
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from fruit_core import bop
from fruit_core.camera import Camera
from fruit_core.catalogue import read_catalogue
from fruit_core.categories import CATEGORIES, CATEGORY_NAMES
from fruit_core.mesh_files import read_mesh
from fruit_core.own_category import OwnMesh
from fruit_core.transforms import apply, look_at, rigid, unit
from straw6d_sim.cli import main
from straw6d_sim.layouts import Recipe, make_scene
from straw6d_sim.normals import smooth_normals
from straw6d_sim.presets import PRESETS
from straw6d_sim.produce.own_fruit import own_fruit
from straw6d_sim.produce.scans import find_scans
from straw6d_sim.produce.sculpted import sculpted_body
from straw6d_sim.produce.shapes import free_body, lattice_body
from straw6d_sim.produce.solids import ball, sheet
from straw6d_sim.renderers import RENDERERS, open_renderer
from straw6d_sim.scene import Light, Material, Part

QUICK = ["--preset", "produce", "--scenes", "1", "--views", "1", "--jobs", "1"]


def digest(scenes):
    """Of what scenes hold, rounded so that other machines' arithmetic gives the same."""
    rows = []
    for scene in scenes:
        rows += [np.round(scene.views, 4), round(scene.camera.fx, 2), [light.colour.round(2) for light in scene.lights]]
        rows += [sum(len(part.mesh.faces) for part in scene.scenery), scene.splits]
        for fruit in scene.fruits:
            rows += [fruit.category, round(fruit.ripeness, 1), fruit.T_world_fruit.round(4), fruit.size.round(4)]
            rows += [fruit.lattice.round(3), round(fruit.body.material.albedo[::4, ::4].mean() / 4)]
    # Adding zero turns -0.0 into 0.0.
    return hashlib.sha256(json.dumps(rows, default=lambda array: (array + 0.0).tolist()).encode()).hexdigest()[:16]


def frozen(preset, **options):
    recipe = Recipe(PRESETS[preset].seed, preset, **options)
    return [make_scene(recipe, index) for index in (0, 1, 9)]


@pytest.mark.parametrize(
    ("preset", "distance", "expected"),
    [
        ("strawberry-test", None, "c2401aa496cf3c5e"),
        ("produce-test", None, "3c0c856c62bc383b"),
        ("produce-test", 0.3, "17db7c644f33a697"),
        ("produce-test", 1.0, "47915a81d948f455"),
    ],
)
def test_test_sets_are_frozen(preset, distance, expected):
    scenes = frozen(preset, distance=distance)
    assert digest(scenes) == expected, "published figures were measured on other scenes than these"
    for scene in scenes:
        gaze = np.array(scene.views)[:, :3, 2]
        np.testing.assert_allclose(np.degrees(np.arccos((gaze[1:] * gaze[:-1]).sum(1))), [15] * 4)
        assert len(scene.splits["shapes"]) == len(scene.fruits)
    assert scenes[0].splits["setting"] != scenes[1].splits["setting"]


def test_the_test_set_with_scans_is_frozen(real_data):
    scenes = frozen("produce-test", scans=find_scans(real_data / "produce-meshes"))
    assert any("scanned" in scene.splits["shapes"] for scene in scenes)
    assert digest(scenes) == "54f3506f890dc50e"


def test_strawberry_seeds_keep_their_scenes():
    assert digest(make_scene(Recipe(3, views=2), index) for index in (0, 3)) == "2e07a2a29ff8bbbe"


@pytest.mark.parametrize("category", CATEGORIES[1:], ids=CATEGORY_NAMES[1:])
def test_bodies_fill_their_box_and_are_near_their_lattice(category):
    rng, diagonals = np.random.default_rng(0), []
    for shape in [lattice_body, free_body, sculpted_body] * 15:
        body = shape(rng, category)
        points = body.mesh.vertices
        np.testing.assert_allclose([points.min(0), points.max(0)], [-body.size / 2, body.size / 2], atol=1e-9)
        assert abs(body.lattice).max() <= category.lattice_bound
        assert points[0, 2] < 0 < points[-1, 2]
        assert category.name != "banana" or min(points[[0, -1], 0]) > points[:, 0].mean()
        gap = cKDTree(points).query(category.mesh(body.lattice, body.size).vertices)[0].mean() / body.size.max()
        assert 1e-4 < gap < 0.06 if body.off_lattice else gap == 0
        diagonals.append(np.linalg.norm(body.size) / np.linalg.norm(category.mean_size))
    assert np.mean(diagonals) == pytest.approx(1, abs=0.07)
    assert np.std(diagonals) == pytest.approx(category.size_spread, rel=0.35)


def test_scenes_hold_every_category_and_stay_light():
    scenes = [make_scene(Recipe(1, "produce", views=2), index) for index in range(13)]
    assert {fruit.category for scene in scenes for fruit in scene.fruits} == set(CATEGORY_NAMES)
    for scene in scenes:
        assert sum(len(part.mesh.faces) for part in scene.scenery + [one.body for one in scene.fruits]) < 80_000
    assert digest([make_scene(Recipe(1, "produce", views=2), 2)]) == digest(scenes[2:3])


def test_fruit_on_a_table_rests_there():
    scene = make_scene(Recipe(2, "produce", "table", 1, categories=("carrot", "lemon")), 0)
    assert {fruit.category for fruit in scene.fruits} <= {"carrot", "lemon"}
    for fruit in scene.fruits:
        assert apply(fruit.T_world_fruit, fruit.body.mesh.vertices)[:, 2].min() == pytest.approx(0, abs=1e-9)
        assert abs(fruit.T_world_fruit[2, 2]) < 0.5


def test_normals_show_no_seam():
    sphere = ball(1, 24)
    used = np.unique(sphere.faces[trimesh.Trimesh(sphere.vertices, sphere.faces, process=False).area_faces > 1e-9])
    assert (smooth_normals(sphere) * sphere.vertices).sum(1)[used].min() > np.cos(np.radians(2.5))


def test_renderers_agree_on_masks_depth_and_brightness():
    scene = make_scene(Recipe(1, "produce", "bowl", 1), 0)
    scene = replace(scene, camera=Camera(160, 120, scene.camera.fx / 4, scene.camera.fx / 4, 80, 60))
    images = []
    for name in RENDERERS:
        with open_renderer(name, scene) as renderer:
            images.append(renderer.render(scene.views[0]))
    (first_rgb, first_depth, first_instances), *others = images
    assert len(np.unique(first_instances)) > 4
    for rgb, depth, instances in others:
        assert (instances == first_instances).mean() > 0.995
        assert (abs(depth - first_depth) < 5e-4).mean() > 0.99
        assert rgb.mean() == pytest.approx(first_rgb.mean(), rel=0.25)


@pytest.mark.parametrize("name", ["mitsuba", "opengl"])
def test_light_has_the_stated_strength_and_direction(name):
    white = Material(np.full((4, 4, 3), 255, np.uint8), 1)
    sky = np.full((32, 64, 3), 0.2, np.float32)
    views = [look_at((0, -0.1, 0.5), (0, 0, 0)), look_at((0, 0, 1), (0, 9, 2))]
    scene = make_scene(Recipe(1, "produce", "studio", 1, categories=("lemon",)), 0)
    aside = replace(scene.fruits[0], body=replace(scene.fruits[0].body, T_world_part=rigid(np.eye(3), (3, 0, 0))))
    floor, lamp = Part(sheet((-1, -1, 0), (2, 0, 0), (0, 2, 0)), white), Light(unit([0, 0, -1]), np.full(3, 0.3), True)
    scene = replace(scene, fruits=[aside], scenery=[floor], lights=[lamp], camera=Camera.centred(40, 30, 80))
    with open_renderer(name, replace(scene, environment=sky)) as renderer:
        assert (renderer.render(views[0])[0].mean() / 255) ** 2.2 == pytest.approx(0.5, abs=0.06)

    sky[:, 8:24] = (3, 0, 0)
    with open_renderer(name, replace(scene, scenery=[Part(ball(0.1), white)], environment=sky)) as renderer:
        assert renderer.render(views[1])[0][15, 20].tolist() == [255, 0, 0]
        left, right = renderer.render(look_at((-0.6, 0, 0), (0, 0, 0)))[0][15, [12, 28], 0].astype(int)
    assert left > right + 30


def test_labels_match_their_pictures(tmp_path):
    command = ["generate", str(tmp_path), "--preset", "produce-test", "--seed", "1", "--scenes", "1", "--jobs", "1"]
    assert main([*command, "--renderer", "opengl"]) == 0
    assert json.loads((tmp_path / "splits/000000.json").read_text())["setting"] == "clean"
    assert main(["generate", str(tmp_path / "traced"), *QUICK, "--renderer", "mitsuba", "--samples", "1"]) == 0
    for frame in (next(bop.read_frames(tmp_path)), *bop.read_frames(tmp_path / "traced")):
        depth = np.asarray(Image.open(frame.image.parent.parent / "depth/000000.png")) / 1e4
        instances = np.asarray(Image.open(frame.instance_image))
        assert {bool(fruit.mesh_file) for fruit in frame.fruits} == {True, False}
        for fruit in frame.fruits:
            category = CATEGORIES[CATEGORY_NAMES.index(fruit.category)]
            mesh = read_mesh(fruit.mesh_file, 1e-3) if fruit.mesh_file else category.mesh(fruit.lattice, fruit.size)
            surface = trimesh.Trimesh(apply(fruit.T_camera_fruit, mesh.vertices), mesh.faces)
            v, u = np.nonzero(instances == 2 * fruit.instance + 1)
            seen = np.c_[u, v, np.ones_like(u)] @ np.linalg.inv(frame.camera.K).T * depth[v, u, None]
            assert cKDTree(surface.sample(20_000)).query(seen[::20])[0].max() < 0.03 * fruit.size.max()


@pytest.fixture
def kiwi(tmp_path):
    """A dense scan in millimetres, far from its origin, lying along y, with its -y half red and the other blue."""
    surface = trimesh.creation.icosphere(5)
    surface.visual.vertex_colors = np.where(surface.vertices[:, 1:2] < 0, (200, 0, 0), (0, 0, 200))
    surface.vertices = surface.vertices * (25, 35, 25) + (400, 0, -90)
    surface.export(tmp_path / "kiwi.ply")
    return tmp_path / "kiwi.ply"


def test_a_users_mesh_becomes_a_category(kiwi, tmp_path, capsys):
    out = tmp_path / "set"
    command = ["generate", str(out), *QUICK, "--renderer", "opengl", "--lean", "--layout", "studio", "--seed", "1"]
    command += ["--mesh", f"kiwi={kiwi}", "--mesh-axis", "-y"]
    assert main([*command, "--categories", "kiwi"]) == 0
    *_, category = read_catalogue(out)
    assert (category.name, category.axisymmetric) == ("kiwi", True)
    assert len(category.base.vertices) < 2000
    np.testing.assert_allclose(category.mean_size, (0.05, 0.05, 0.07), atol=1e-4)
    (frame,) = bop.read_frames(out)
    assert not (frame.image.parent.parent / "depth").exists()
    rgb, instances = (np.asarray(Image.open(path)).astype(int) for path in (frame.image, frame.instance_image))
    sideways = [one for one in frame.fruits if one.visibility > 0.9 and abs(one.T_camera_fruit[2, 2]) < 0.6]
    assert sideways
    for fruit in sideways:
        u, v = frame.camera.project(apply(fruit.T_camera_fruit, fruit.size * [[0, 0, 0.38]]))[0].round().astype(int)
        assert instances[v, u] == 2 * fruit.instance + 1
        assert rgb[v, u, 0] > rgb[v, u, 2]

    assert main(command) == 1
    assert "another categories" in capsys.readouterr().err
    recipe = Recipe(0, "produce", "studio", 1, categories=("lemon",), meshes=(OwnMesh("kiwi", kiwi),))
    share = np.mean([one.category == "kiwi" for index in range(6) for one in make_scene(recipe, index).fruits])
    assert share == pytest.approx(1 / 3, abs=0.15)


@pytest.mark.parametrize("suffix", [".obj", ".stl", ".glb"])
def test_a_curved_mesh_is_turned_into_the_fruit_frame(tmp_path, suffix):
    banana = CATEGORIES[CATEGORY_NAMES.index("banana")]
    turn = Rotation.from_euler("zy", [130, 90], degrees=True).as_matrix()
    trimesh.Trimesh(banana.base.vertices * banana.mean_size @ turn.T, banana.base.faces).export(tmp_path / f"a{suffix}")
    fruit = own_fruit(OwnMesh("plantain", tmp_path / f"a{suffix}"))
    assert (fruit.axis, fruit.category.axisymmetric, fruit.albedo) == ("+x", False, None)
    assert cKDTree(banana.base.vertices).query(fruit.category.base.vertices)[0].max() < 0.04


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("--mesh kiwi", "NAME=FILE"),
        ("--mesh ../x=KIWI", "'../x'"),
        ("--mesh apple=KIWI", "built in"),
        ("--mesh a=KIWI --mesh a=KIWI", "same name"),
        ("--mesh a=KIWI --mesh-unit m", "--mesh-unit"),
        ("--mesh a=absent.obj", "absent.obj"),
        ("--mesh a=broken.glb", "broken.glb"),
        ("--mesh a=centimetres.stl", "--mesh-unit"),
        ("--symmetry axial", "--mesh"),
        ("--categories apple,kiwi", "choose from"),
        ("--layout bed", "studio"),
        ("--hdri nowhere", "nowhere"),
        ("--hdri .", "broken.hdr"),
        ("--distance 0.3", "produce-test"),
        ("--samples 4", "mitsuba"),
    ],
)
def test_bad_input_is_named_before_anything_is_written(kiwi, tmp_path, monkeypatch, capsys, options, named):
    monkeypatch.chdir(tmp_path)
    for name in ("broken.glb", "broken.hdr"):
        (tmp_path / name).write_bytes(b"glTF" + bytes(9))
    trimesh.creation.icosphere(1, 3.5).export("centimetres.stl")
    assert main(["generate", "out", *QUICK, *options.replace("KIWI", kiwi.name).split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert named in line
    assert not (tmp_path / "out").exists()


def test_a_data_set_of_the_last_release_resumes(tmp_path):
    manifest = {"format_version": 1, "simulated": True, "seed": 0, "preset": "varied", "layout": None, "views": 80}
    (tmp_path / bop.MANIFEST).write_text(json.dumps(manifest | {"backgrounds": [], "point_clouds": False}))
    bop.scene_folder(tmp_path, 0).mkdir(parents=True)
    assert main(["generate", str(tmp_path), "--scenes", "1"]) == 0
    assert main(["generate", str(tmp_path), "--scenes", "1", "--renderer", "opengl"]) == 1
