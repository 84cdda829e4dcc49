"""The scenes of the simulated rigs and the depth camera's faults, without a renderer."""

import json

import numpy as np
import pytest
import trimesh
from scipy import ndimage
from scipy.spatial import ConvexHull, cKDTree
from scipy.spatial.distance import cdist

from fruit_core.camera import Camera
from fruit_core.categories import CATEGORY_NAMES
from fruit_core.depth_sensor import Sunlight, sensed_wide
from fruit_core.errors import InputError
from fruit_core.mesh_files import load_surface
from fruit_core.row_truth import RowTruth
from fruit_core.transforms import apply, rigid
from straw6d_sim.produce.items import Item
from straw6d_sim.rigs.row import REGION, grow_row
from straw6d_sim.rigs.setting import CAMERA
from straw6d_sim.rigs.table import CAPTURE_CENTRE, KEEP_OUT, object_setting


@pytest.mark.parametrize("category", CATEGORY_NAMES)
def test_the_object_lies_at_the_centre_with_its_occluders_in_the_keep_out_volume(category):
    setting = object_setting(3, category)
    (fruit,) = setting.scene.fruits
    body, occluders = Item([fruit]).points - CAPTURE_CENTRE, Item(scenery=setting.occluders).points - CAPTURE_CENTRE
    assert fruit.category == category and len(setting.occluders) >= 2
    np.testing.assert_allclose([*body.mean(0)[:2], body[:, 2].min()], 0, atol=1e-6)
    assert np.linalg.norm(np.vstack([body, occluders]), axis=1).max() < KEEP_OUT
    assert cKDTree(body).query(occluders)[0].min() > 0.005


def test_the_scan_is_the_textured_fruit_in_a_frame_of_its_own_and_a_seed_always_gives_the_same(tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        object_setting(seed, "apple").store_truth(tmp_path / name)
    object_setting(1, "apple").store_truth(tmp_path / "a")
    with pytest.raises(InputError, match="another scene"):
        object_setting(2, "apple").store_truth(tmp_path / "a")
    a, b, c = ([file.read_bytes() for file in sorted((tmp_path / name).iterdir())] for name in "abc")
    assert a == b != c
    facts, (fruit,) = json.loads((tmp_path / "a/object.json").read_text()), object_setting(1, "apple").scene.fruits
    scan, body = load_surface(tmp_path / "a" / facts["mesh"]), fruit.body
    count = len(body.mesh.vertices)
    placed = apply(np.array(facts["T_world_object"]), scan.vertices[:count])
    np.testing.assert_allclose(placed, apply(fruit.T_world_fruit, body.mesh.vertices), atol=1e-6)
    assert not np.allclose(facts["T_world_object"], facts["T_world_fruit"], atol=0.01)
    scanned = trimesh.visual.uv_to_color(scan.visual.uv[:count], scan.visual.material.baseColorTexture)[:, :3]
    columns, rows = np.rint(body.mesh.uv * (np.array(body.material.albedo.shape[1::-1]) - 1)).astype(int).T
    assert np.median(abs(scanned.astype(int) - body.material.albedo[rows, columns])) < 3


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(1, 20))])
def test_the_row_is_a_fair_crop_and_its_truth_is_what_is_drawn(tmp_path, seed):
    setting, _ = grow_row(seed)
    setting.write_truth(tmp_path)
    truth = RowTruth.read(tmp_path)
    ripeness = np.array([fruit.ripeness for fruit in truth.fruits])
    ripe, half_ripe, unripe = np.histogram(ripeness, [0, 0.5, 0.8, 1])[0][::-1]
    assert ripe >= 10 and half_ripe >= 2 and unripe >= 8
    surfaces = [apply(fruit.T_base_fruit, fruit.mesh.vertices) for fruit in truth.fruits]
    rods = np.vstack([rod.points(0.002) for rod in truth.posts])
    for index, (surface, drawn) in enumerate(zip(surfaces, setting.scene.fruits, strict=True)):
        np.testing.assert_allclose(surface, apply(drawn.T_world_fruit, drawn.body.mesh.vertices), atol=1e-9)
        assert (REGION[0] <= truth.fruits[index].centre).all() and (truth.fruits[index].centre <= REGION[1]).all()
        stems = [stem.points(0.002) for stem in truth.stems if stem.bears != (index,)]
        others, hull = np.vstack([*surfaces[:index], *surfaces[index + 1 :], *stems, rods]), ConvexHull(surface)
        others = others[np.linalg.norm(others - surface.mean(0), axis=1) < 0.04]
        assert ((others @ hull.equations[:, :3].T + hull.equations[:, 3]).max(1) > 0).all()
        assert surface[:, 0].max() < truth.gutter[0, 0]
    centres = np.array([fruit.centre for fruit in truth.fruits])
    assert (np.sort(cdist(centres, centres))[ripeness >= 0.8, 1] < 0.04).sum() >= 2


def test_the_row_is_frozen():
    truth = grow_row(1000)[1]
    sums = [np.sum([fruit.T_base_fruit for fruit in truth.fruits]), sum(stem.path.sum() for stem in truth.stems)]
    assert [len(truth.fruits), *sums, truth.leaves.sum()] == pytest.approx([22, 72.9329, 437.682, 136.7749], abs=1e-3)


def test_wide_mode_has_the_femto_bolts_resolution_noise_and_range():
    true = np.tile(np.repeat(np.float32([0.24, 0.5, 0.5, 3.0]), CAMERA.width // 4), (CAMERA.height, 1))
    metres = sensed_wide(np.random.default_rng(0), true, CAMERA)
    assert not metres[:, :300].any() and not metres[:, -300:].any()
    middle = metres[:, 340:940]
    assert middle[middle > 0].std() == pytest.approx(0.002, rel=0.05)
    degrees_a_reading = np.degrees(1 / CAMERA.fx) / (np.diff(middle, axis=1) != 0).mean()
    assert degrees_a_reading == pytest.approx(120 / 512, rel=0.02)


def test_sunlight_takes_its_share_in_patches_that_stay_on_the_scene():
    camera, wall = Camera.centred(300, 240, 300), np.full((240, 300), 0.5, np.float32)
    sun = Sunlight(np.random.default_rng(0), 0.5)
    lost, lost_from_beside = (sun.blinded(wall, wall, camera, rigid(np.eye(3), (x, 0, 0))) == 0 for x in (0, 0.05))
    assert lost.mean() == pytest.approx(0.5, abs=0.01)
    assert 1 < ndimage.label(lost)[1] < 40
    assert (lost[:, 30:] == lost_from_beside[:, :-30]).mean() > 0.9
