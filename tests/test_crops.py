import json
import shutil
from dataclasses import replace
from itertools import pairwise

import cv2
import numpy as np
import pytest
import torch
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from fruit_core import bop
from fruit_core.camera import Camera
from fruit_core.categories import CATEGORIES, CATEGORY_NAMES
from fruit_core.images import read_rgb
from fruit_core.lattice import corner_weights, shaped
from fruit_core.metrics import axis_error
from fruit_core.own_category import OwnMesh
from fruit_core.transforms import frame_along
from fruit_ros.messages import to_image, to_matrix
from live import perception
from seed_perception import Detector
from seed_perception.benchmark import SAMPLE
from seed_perception.cli import main
from seed_perception.crops import Views
from seed_perception.model_folder import DETECTOR, SHIPPED
from seed_perception.pieces import rejoined
from seed_perception.runtime import Candidates
from seed_perception.training.crop_batches import viewed
from seed_perception.training.crop_losses import CropLosses
from seed_perception.training.crop_network import Reading
from seed_perception.training.patches import AXIS_ONLY, BODY, POSED, UNPOSED, Cutter
from seed_perception.training.teaching import label_axes
from seed_perception.training.weights import load_crop_network, load_detector
from straw6d_sim.generator import generate
from straw6d_sim.recipe import Recipe

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def produce(tmp_path_factory):
    root = tmp_path_factory.mktemp("produce")
    generate(root, Recipe(seed=9900, preset="produce", layout="studio", views=2), scenes=5, jobs=2, renderer="opengl")
    return root


@pytest.fixture(scope="module")
def patches(produce):
    cut = Cutter(96, CATEGORIES, SHIPPED / DETECTOR.onnx, 0).gather(bop.scene_folders(produce), [], CPU)
    return cut.rows((cut.known == POSED) & (cut.visibility > 0.97))


@given(st.integers(0, 8), st.lists(st.floats(-0.4, 0.4), min_size=24, max_size=24))
def test_the_lattice_aligns_as_umeyama_does_for_arrays_and_tensors(category, numbers):
    base, lattice, size = CATEGORIES[category].base.vertices, np.array(numbers), np.array([0.05, 0.06, 0.1])
    warped = base + corner_weights(base) @ lattice.reshape(8, 3)
    aligned = Rotation.align_vectors(base - base.mean(0), warped - warped.mean(0))[0].apply(warped)
    expected = (aligned - (aligned.min(0) + aligned.max(0)) / 2) / np.ptp(aligned, axis=0) * size
    np.testing.assert_allclose(shaped(base, lattice, size), expected, atol=1e-5)
    np.testing.assert_allclose(shaped(*map(torch.from_numpy, (base, lattice, size)), torch), expected, atol=1e-5)


@pytest.mark.parametrize(
    "camera",
    [
        Camera.centred(640, 480, 300),
        Camera.centred(3000, 2000, 2400),
        Camera(1280, 720, 600, 700, 610, 380, (-0.25, 0.07, 0.001, 0, 0)),
        Camera(800, 800, 350, 350, 400, 400, (0.02, 0, 0, 0), "equidistant"),
    ],
)
def test_a_ball_off_the_axis_of_any_camera_is_round_and_in_place_in_its_crop(camera):
    turn = np.linspace(0, 2 * np.pi, 200)
    cone = np.c_[0.08 * np.cos(turn), 0.08 * np.sin(turn), 1 + 0 * turn] @ frame_along([0.45, 0.2, 1], [0, 1, 0]).T
    outline, image = camera.project(cone), np.zeros((camera.height, camera.width, 3), np.uint8)
    cv2.fillPoly(image, [np.rint(16 * outline).astype(np.int32)], (255,) * 3, shift=4)
    views = Views.aimed(camera, np.r_[outline.min(0), outline.max(0)][None] + 0.5)
    points = (np.argwhere(views.cut(image, camera, 96)[0, ..., 0] > 127)[:, ::-1] + 0.5) / 96 - 0.5
    np.testing.assert_allclose(points.mean(0), views.points(cone.mean(0)[None, None])[0, 0], atol=0.005)
    np.testing.assert_allclose(2 * np.sqrt(np.linalg.eigvalsh(np.cov(points.T))) * views.span, 0.08, rtol=0.035)


@pytest.mark.parametrize("mirrored", [False, True])
def test_labels_follow_a_crop_as_it_is_turned_mirrored_and_shifted(patches, mirrored):
    ones = torch.ones(len(patches.known))
    crops = viewed(
        patches, 96, 2.2 * ones, ones * mirrored > 0, 1.1 * ones[:, None], 0.04 * ones[:, None].expand(-1, 2)
    )
    overlaps = []
    for row, category in enumerate(CATEGORIES[index] for index in crops.category):
        size = category.mean_size / np.linalg.norm(category.mean_size) * crops.log_extent[row].exp().numpy()
        mesh = category.mesh(crops.lattice[row].numpy(), size)
        pixels = 96 * ((mesh.vertices @ crops.rotation[row].numpy().T)[:, :2] + crops.offset[row].numpy() + 0.5) - 0.5
        drawn, body = np.zeros((96, 96), np.uint8), crops.pixels[row, ..., 3].numpy() > BODY - 0.75
        for face in np.rint(pixels[mesh.faces]).astype(np.int32):
            cv2.fillConvexPoly(drawn, face, (1,))
        overlaps.append((drawn & body).sum() / (drawn | body).sum())
    assert len(overlaps) > 20
    assert np.median(overlaps) > 0.88
    assert np.quantile(overlaps, 0.1) > 0.7


@pytest.mark.parametrize(("name", "spin_counts"), [("pear", False), ("banana", True)])
def test_losses_forgive_spin_only_in_round_fruit_and_never_a_flip(patches, name, spin_counts):
    truth = patches._replace(category=torch.full_like(patches.category, CATEGORY_NAMES.index(name)))

    def losses(turn):
        rotation = truth.rotation @ torch.tensor(Rotation.from_rotvec(turn).as_matrix(), dtype=torch.float32)
        found = Reading(rotation, *truth[-4:], torch.zeros(len(rotation), 5))
        terms = CropLosses(CATEGORIES, CPU).pose_losses(found, truth)
        return np.array([terms[name] for name in ("rotation", "vertices", "projection")])

    assert (losses([0, 0, 0]) < 1e-4).all()
    assert ((losses([0, 0, 2]) > 0.01) == spin_counts).all()
    assert (losses([3, 0, 0]) > 0.1).all()


def test_a_teacher_labels_axes_where_its_looks_agree(patches):
    unposed = patches._replace(known=torch.full_like(patches.known, UNPOSED), rotation=0 * patches.rotation)
    assert label_axes(load_crop_network(SHIPPED), unposed) > 0.6
    cosines = (unposed.rotation * patches.rotation)[unposed.known == AXIS_ONLY, :, 2].sum(1)
    assert cosines.median() > np.cos(np.radians(10))


def test_a_label_with_only_an_axis_gives_finite_gradients(patches):
    truth = patches._replace(known=torch.full_like(patches.known, AXIS_ONLY), rotation=-1.5 * patches.rotation)
    found = Reading(patches.rotation.clone().requires_grad_(), *truth[-4:], torch.zeros(len(truth.known), 5))
    sum(CropLosses(CATEGORIES, CPU).pose_losses(found, truth).values()).backward()
    assert found.rotation.grad.isfinite().all()


def test_produce_gets_its_category_pose_and_mesh(produce, detector, tmp_path):
    arguments = ["evaluate", str(produce), "--json", str(tmp_path / "report.json")]
    assert main(arguments) == 0
    report = json.loads((tmp_path / "report.json").read_text())["headline"]
    assert min(report["recall"], report["precision"]) > 0.85
    assert report["median_axis_error_deg"] < 10
    assert report["add_s_over_oracle"] < 1.25


def test_turning_the_photo_turns_the_fruit(frames, detector):
    camera, rgb = frames[0].camera, read_rgb(frames[0].image)
    upturned = replace(camera, cx=camera.width - 1 - camera.cx, cy=camera.height - 1 - camera.cy)
    turned = np.array([fruit.T_camera_fruit for fruit in detector.detect(rgb[::-1, ::-1].copy(), upturned)])
    turned[:, :2] *= -1
    errors = []
    for fruit in detector.detect(rgb, camera):
        rays = turned[:, :2, 3] / turned[:, 2:3, 3] - fruit.T_camera_fruit[:2, 3] / fruit.T_camera_fruit[2, 3]
        errors.append(axis_error(turned[np.linalg.norm(rays, axis=1).argmin()], fruit.T_camera_fruit))
    assert np.median(errors) < np.radians(12)


def test_further_categories_leave_the_known_ones_as_they_were():
    more, image = (*CATEGORIES, replace(CATEGORIES[1], name="kiwi")), torch.rand(2, 96, 96, 3) * 255
    old, new = (load_detector(SHIPPED, categories)(image) for categories in (None, more))
    torch.testing.assert_close((old.class_logits, old.boxes), (new.class_logits[..., :9], new.boxes))
    assert new.class_logits[..., 9].sigmoid().max() < 0.2
    networks = [load_crop_network(SHIPPED, categories) for categories in (None, more)]
    torch.testing.assert_close(*(one.read(one(image, image).features, torch.tensor([3, 8])) for one in networks))


def test_a_model_with_no_crop_network_gives_poses_from_keypoints(tmp_path, sample, detector):
    shutil.copy(SHIPPED / DETECTOR.onnx, tmp_path)
    (tmp_path / "model.json").write_text('{"format_version": 1, "preset": "fast", "categories": ["strawberry"]}')
    distances = ([fruit.T_camera_fruit[2, 3] for fruit in one.detect(sample)] for one in (Detector(tmp_path), detector))
    assert np.divide(*map(np.median, distances)) == pytest.approx(1, abs=0.2)


@pytest.mark.full
def test_the_paper_crop_network_exports_and_runs_in_the_node(frames, tmp_path):
    assert main(["export", "shipped-paper", "--to", str(tmp_path / "paper")]) == 0
    frame = frames[0]
    with perception(tmp_path / "log", model=str(tmp_path / "paper")) as probe:
        message = probe.detect(to_image(probe.header(), read_rgb(frame.image)), frame.camera)
    truths, errors = np.array([fruit.T_camera_fruit for fruit in frame.fruits]), []
    for pose in (to_matrix(detection.bbox.center) for detection in message.detections):
        rays = truths[:, :2, 3] / truths[:, 2:3, 3] - pose[:2, 3] / pose[2, 3]
        errors.append(axis_error(truths[np.linalg.norm(rays, axis=1).argmin()], pose))
    assert len(errors) >= 3
    assert np.median(errors) < np.radians(15)


def test_a_users_mesh_becomes_a_category_of_the_model(tmp_path):
    scenes, model = tmp_path / "scenes", tmp_path / "model"
    trimesh.creation.capsule(0.08, 0.02).export(tmp_path / "gherkin.stl")
    recipe = Recipe(1, "produce", "studio", 2, meshes=(OwnMesh("gherkin", tmp_path / "gherkin.stl"),))
    generate(scenes, recipe, scenes=1, jobs=1, renderer="opengl", lean=True)
    assert main(["train", str(model), "--init", "shipped", "--synthetic", str(scenes), "--steps", "2"]) == 0
    shutil.rmtree(scenes)
    detector = Detector(model)
    assert detector.info.categories == [*CATEGORY_NAMES, "gherkin"]
    fruit = replace(detector.detect(read_rgb(SAMPLE))[0], category="gherkin", lattice=np.zeros(24))
    vertices = detector.mesh(replace(fruit, size=np.array(detector.categories["gherkin"].mean_size))).vertices
    np.testing.assert_allclose(
        np.linalg.norm(vertices - vertices.clip((0, 0, -0.04), (0, 0, 0.04)), axis=1), 0.02, atol=1e-3
    )


def test_a_long_fruit_found_in_two_pieces_is_joined_but_two_fruit_are_not(produce, detector):
    joined, apart = [], []
    for frame in bop.read_frames(produce):
        rgb = read_rgb(frame.image)
        long = [one for one in frame.fruits if one.size[2] > 2.5 * one.size.min() and one.visibility > 0.95]

        def count(boxes, fruit, rgb=rgb, camera=frame.camera):
            sure, category = np.full(2, 0.8), np.full(2, CATEGORY_NAMES.index(fruit.category))
            found = Candidates(
                sure, category, sure, sure, np.array(boxes), np.zeros((2, 9, 2)), np.array([fruit.size] * 2)
            )
            reader = detector.crop_reader
            return len(rejoined(rgb, camera, reader, found, reader.estimate(rgb, camera, found)).score)

        for fruit in long:
            halves, along = np.array([fruit.box_xyxy] * 2), np.argmax(fruit.box_xyxy[2:] - fruit.box_xyxy[:2])
            halves[0, along + 2] = halves[1, along] = fruit.box_xyxy[along::2].mean()
            joined.append(count(halves, fruit) == 1)
        apart += [count([a.box_xyxy, b.box_xyxy], a) == 2 for a, b in pairwise(long)]
    assert min(len(joined), len(apart)) >= 5
    assert np.mean(joined) > 0.5
    assert all(apart)
