import copy
import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from fruit_core.base_meshes import PROFILES, lathe, lobes, smooth_profile
from fruit_core.camera import Camera
from fruit_core.depth import DepthImage
from fruit_core.depth_files import read_depth
from fruit_core.fruit import box_iou
from fruit_core.images import read_rgb
from fruit_core.lattice import corner_weights, fine_weights, refined
from fruit_core.mesh_files import read_mesh
from fruit_core.surfaces import Surface, chamfer
from fruit_core.transforms import rigid
from seed_perception.fit.bodies import Surfaces
from seed_perception.fit.one_view import as_read
from seed_perception.fit.residuals import UNKNOWNS, reading_rows
from seed_perception.fit.sightings import sight
from staged import CAMERA, KINDS, Actor, Shot, around, inside_ellipsoid

BERRY = Actor.at((0.02, 0, 0.01))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def fitted(detector, shot, rng, depth=None, **changes):
    """The only fruit, and its pose in the world."""
    (read,) = shot.read(rng)
    (fruit,) = detector.with_depth([replace(read, **changes)], shot.camera, depth or shot.depth(rng))
    return fruit, shot.T_world_camera @ fruit.T_camera_fruit


def test_the_fine_lattice_can_express_any_standard_one(rng):
    points, lattice = KINDS["pear"].base.vertices, rng.normal(0, 0.2, 24)
    np.testing.assert_allclose(fine_weights(points) @ refined(lattice), corner_weights(points) @ lattice.reshape(8, 3))


@pytest.mark.parametrize("name", KINDS)
def test_depth_gives_distance_size_and_surface(detector, rng, name):
    actor = Actor.at((0, 0, 0), name, scale=0.8 if name == "pumpkin" else 1.2)
    fruit, pose = fitted(detector, Shot([actor], around(10, 0.3 if name == "strawberry" else 0.55)), rng)
    assert actor.chamfer(detector.mesh(fruit), pose) < 0.02 * actor.size.mean()
    np.testing.assert_allclose(fruit.size, actor.size, rtol=0.1)
    np.testing.assert_allclose(np.ptp(detector.mesh(fruit).vertices, axis=0), fruit.size)
    assert fruit.lattice.shape == (24,)


def test_a_banana_bends_as_the_real_one_does(detector, rng):
    curled = lathe(smooth_profile(PROFILES["banana"], 25), lobes(20), 0.18, bend=2.3).vertices * 0.21
    mesh = replace(KINDS["banana"].base, vertices=curled - (curled.min(0) + curled.max(0)) / 2)
    actor, rigid_detector = Actor.at((0, 0, 0), "banana", mesh=mesh), copy.copy(detector)
    rigid_detector.shape = "stretched"
    fits = [fitted(each, Shot([actor], around(20, 0.5)), rng) for each in (detector, rigid_detector)]
    deformed, stretched = (actor.chamfer(detector.mesh(fruit), pose) for fruit, pose in fits)
    assert deformed < min(0.002, 0.7 * stretched)


def test_two_focal_lengths_give_the_same_distance(detector, rng):
    for focal in (300, 700):
        _, pose = fitted(detector, Shot([BERRY], around(0), Camera.centred(400, 300, focal)), rng)
        assert np.linalg.norm(BERRY.miss(pose)) < 0.002


@pytest.mark.parametrize("masked", [True, False])
@pytest.mark.parametrize("radius", [4, 8, 12, 15])
def test_a_leaf_that_the_mask_overlooks_is_ignored_or_owned_up_to(detector, rng, radius, masked):
    shot = Shot([BERRY], around(0))
    cv2.circle(shot.metres, (230, 135), radius if masked else 2 * radius // 3, 0.2, -1)
    fruit, _ = fitted(detector, shot, rng, **({} if masked else {"mask": np.zeros((0, 0))}))
    miss = (fruit.T_camera_fruit - np.linalg.inv(shot.T_world_camera) @ BERRY.T_world_fruit)[:3, 3]
    assert np.linalg.norm(miss) < 0.01 or (radius > 4 and inside_ellipsoid(miss, fruit.covariance))


def test_a_half_hidden_fruit_keeps_its_size(detector, rng):
    shot = Shot([BERRY], around(0))
    shot.metres[:, :228], shot.owners[:, :228] = 0.25, 0
    fruit, pose = fitted(detector, shot, rng)
    assert BERRY.chamfer(detector.mesh(fruit), pose) < 0.001


def test_depth_may_be_coarse_and_from_another_frame(detector, rng):
    T_camera_depth = rigid(Rotation.from_euler("x", 6, degrees=True).as_matrix(), (0.032, 0, 0))
    other = Shot([BERRY], around(0) @ T_camera_depth, Camera.centred(320, 288, 250))
    _, pose = fitted(detector, Shot([BERRY], around(0)), rng, other.depth(rng).registered(T_camera_depth))
    assert np.linalg.norm(BERRY.miss(pose)) < 0.004


@pytest.mark.parametrize("metres", [0, np.nan, np.inf, -1, 5])
def test_useless_depth_changes_nothing(detector, rng, metres):
    fruits = Shot([BERRY], around(0)).read(rng)
    assert detector.with_depth(fruits, CAMERA, DepthImage(np.full((300, 400), metres, np.float32), CAMERA)) == fruits


@pytest.mark.parametrize("level", [0, 1])
def test_a_blank_or_full_mask_gives_a_finite_pose(detector, rng, level):
    fruit, pose = fitted(detector, Shot([BERRY], around(0)), rng, mask=np.full((48, 48), level, np.float32))
    assert np.isfinite(pose).all()
    assert np.linalg.eigvalsh(fruit.covariance).min() > 0


def test_the_readings_derivatives_match_finite_differences(rng):
    fruits = Shot([Actor.at((0.03, 0, 0), "banana")], around(0, 0.55)).read(rng)
    seen, bodies = sight(fruits, CAMERA), as_read(fruits, KINDS)

    def rows(step):
        moved = seen._replace(centre=seen.centre + seen.read_rotation @ step[:3])
        rotation = seen.read_rotation @ Rotation.from_rotvec(step[3:6]).as_matrix()
        return reading_rows(moved, rotation, bodies.size * np.exp(step[6:9]), np.array([False]), np.ones(1))

    numeric = np.transpose([rows(1e-7 * step).residual[0] / 1e-7 for step in np.eye(UNKNOWNS)])
    np.testing.assert_allclose(numeric, rows(np.zeros(UNKNOWNS)).jacobian[0], atol=0.02, rtol=1e-3)


@pytest.mark.parametrize("name", ["apple", "banana"])
def test_a_users_own_mesh_gets_its_stem_where_ours_has_it(rng, name):
    fruits = Shot([Actor.at((0, 0, 0), name)], around(0, 0.55)).read(rng)
    ours, own = (as_read(fruits, {name: replace(KINDS[name], name=called)}) for called in (name, "mine"))
    np.testing.assert_allclose(Surfaces(own).shapes(own).stem, Surfaces(ours).shapes(ours).stem, atol=0.005)


def test_a_real_banana_is_within_6_mm(detector, real_data):
    if "banana" not in detector.info.categories:
        pytest.skip("the shipped model doesn't find bananas")
    folder = real_data / "banana-rgbd"
    scan = Surface(read_mesh(folder / "model/textured_simple.obj"))
    for name, truth in json.loads((folder / "truth.json").read_text()).items():
        camera = Camera.from_matrix(640, 480, truth["K"])
        depth = DepthImage(read_depth(folder / f"{name}-depth.png", truth["depth_metres_per_unit"]), camera)
        found = detector.detect(read_rgb(folder / f"{name}-color.png"), camera, depth)
        x, y, width, height = cv2.boundingRect((cv2.imread(str(folder / f"{name}-label.png"), 0) == 10).view(np.uint8))
        box = np.array([[x, y, x + width, y + height]])
        banana = next(each for each in found if each.category == "banana" and box_iou(each.box_xyxy[None], box) > 0.5)
        T_scan_fruit = np.linalg.inv(np.vstack([truth["T_camera_banana"][:3], (0, 0, 0, 1)])) @ banana.T_camera_fruit
        millimetres = 1000 * chamfer(scan, Surface(detector.mesh(banana)), T_scan_fruit)
        print(f"banana-rgbd {name}: Chamfer {millimetres:.1f} mm")
        assert millimetres < 6
