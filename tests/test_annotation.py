"""The parts of annotation: the renderer and its derivatives, symmetry, the vote, and other tools' files."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
import trimesh
from pycocotools import mask as coco

from annotation_figures import errors, perturbed
from fruit_core.camera import Camera
from fruit_core.depth import DepthImage
from fruit_core.depth_files import read_depth
from fruit_core.errors import InputError
from fruit_core.images import read_rgb
from fruit_core.imported import checked_pose
from fruit_core.shots import Shot
from fruit_core.transforms import frame_along, rigid
from pear_capture.annotation import given, texture_terms
from pear_capture.annotation.annotator import refine
from pear_capture.annotation.consensus import strongest
from pear_capture.annotation.crops import Window
from pear_capture.annotation.dataset import REPORT, new_folder
from pear_capture.annotation.drawings import depth_of
from pear_capture.annotation.objective import FULL, Objective, Settings
from pear_capture.annotation.renderer import Model, render
from pear_capture.annotation.scans import Scan, bare
from pear_capture.annotation.solver import State, moved, solve
from pear_capture.annotation.sources import Source
from pear_capture.annotation.weights import Weights

CAMERA, CPU = Camera.centred(120, 120, 500), torch.device("cpu")
POSE = rigid(frame_along((1, 0.5, 0.3), (0, 1, 0)), (0.002, -0.001, 0.5))


def colours(points):
    return 128 + 70 * np.sin(points @ [[400, 90, -200], [-150, 380, 120], [100, -220, 350]])


@pytest.fixture(scope="module")
def egg():
    """An ellipsoid with a stalk, whose colours follow a formula."""
    body = trimesh.creation.icosphere(4).apply_scale((0.02, 0.026, 0.034))
    both = body + trimesh.creation.cylinder(0.001, 0.02, 6).apply_translation((0, 0, 0.04))
    points = trimesh.sample.sample_surface(both, 60_000, seed=0)[0]
    return Scan.of(bare(both.vertices, both.faces), points, colours(points))


@pytest.fixture(scope="module")
def crop(egg):
    depth, (drawn, window, _) = np.zeros((120, 120), np.float32), depth_of(egg.mesh, POSE, CAMERA)
    depth[window] = drawn
    rgb, T_file_camera = np.full((120, 120, 3), 15, np.uint8), np.linalg.inv(POSE @ egg.T_scan_file)
    rgb[depth > 0] = colours(DepthImage(depth, CAMERA).points() @ T_file_camera[:3, :3].T + T_file_camera[:3, 3])
    shot = Shot("", cv2.GaussianBlur(rgb, (0, 0), 0.5), CAMERA, DepthImage(depth, CAMERA), np.eye(4))
    crops = Window.around(POSE[:3, 3], egg.radius, CAMERA, np.zeros((1, 3))).cut(shot)
    crops.mask[:] = 255 * (crops.depth > 0)
    return crops


def test_a_spheres_outline_and_depth_are_drawn_far_finer_than_a_pixel():
    sphere = trimesh.creation.icosphere(4, 0.03)
    model = Model.of(Scan.of(bare(sphere.vertices, sphere.faces)).fine, CPU)
    drawn = render(model, torch.tensor(rigid(np.eye(3), [(0, 0, 0.5)])).float(), torch.tensor([0.08]), 64)
    centre, rays = torch.tensor([0, 0, 0.5]), torch.nn.functional.normalize(drawn.outline.point)
    assert len(rays) > 100 and ((torch.linalg.cross(rays, centre[None]).norm(dim=1) - 0.03).abs() < 1e-4).all()
    assert (((drawn.surface.point - centre).norm(dim=1) - 0.03).abs() < 2e-4).all()
    assert drawn.surface.point[:, 2].max() < 0.5 and len(drawn.surface.point) == pytest.approx(np.pi * 24**2, rel=0.02)


def test_a_stalk_is_no_part_of_the_body(egg):
    assert np.sort(egg.extents) == pytest.approx([0.04, 0.052, 0.068], abs=0.005)
    assert (egg.stemward @ egg.T_scan_file[:3, :3])[2] > 0.5


@pytest.mark.parametrize("term", ["vgg", "colour", "dice", "distance", "edge"])
def test_each_terms_derivative_undoes_a_small_shift(egg, crop, term):
    nothing = dict.fromkeys(["vgg", "colour", "dice", "distance", "depth"], 0) | {"edge": 1e-9}
    objective = Objective(egg, crop, FULL, Settings(Weights(**nothing | {term: 1})))
    state, shift = State.agreed(POSE[None], crop), np.array([0.0006, -0.0004, 0, 0, 0, 0])
    there, aside = (objective(moved(state.T_view_scan, by), state.shared).equations[0, 0] for by in (0 * shift, shift))
    steps = [np.linalg.solve(each[:2, :2], each[:2, -1]) for each in (there, aside)]
    assert steps[0] - steps[1] == pytest.approx(shift[:2], rel=0.4)


def test_one_frame_converges_with_every_tensor_on_the_chosen_device(egg, crop):
    """A tensor made with no device would land on `meta`, as it would stay on the CPU in a CUDA run."""
    start = State.agreed(perturbed(np.random.default_rng(1), POSE, 0.002, 4)[None], crop)
    texture_terms.first_layers(CPU)
    with torch.device("meta"):
        found = solve(Objective(egg, crop, FULL, Settings()), start, 6).state
    assert (errors(POSE, found.T_world_scan[0]) < 0.5).all()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
def test_cuda_agrees_with_the_cpu(egg, crop):
    start = State.agreed(perturbed(np.random.default_rng(1), POSE, 0.002, 4)[None], crop)
    found = solve(Objective(egg, crop, FULL, Settings.on("cuda", Weights())), start, 6).state
    assert (errors(POSE, found.T_world_scan[0]) < 0.5).all()


def test_a_view_that_shows_nothing_changes_nothing(egg, crop):
    blind = replace(crop, depth=-1 + 0 * crop.depth, points=0 * crop.points, mask=0 * crop.mask)
    solution = solve(Objective(egg, blind, FULL, Settings()), State.agreed(POSE[None], blind), 1)
    assert solution.state.T_world_scan[0] == pytest.approx(POSE) and np.isfinite(solution.cost).all()


def test_the_vote_counts_5_mm_and_1_degree():
    twists = np.zeros((7, 6))
    twists[1:5, 0], twists[5:, 5] = (0.004, -0.004, 0.0091, 0.002), np.radians([0.9, -1.1])
    assert np.flatnonzero(strongest(moved(POSE, twists), np.arange(7) != 4)).tolist() == [0, 1, 2, 5]


def test_cnos_masks_are_read_as_pycocotools_writes_them(tmp_path):
    mask = cv2.blur(np.random.default_rng(0).random((120, 120)), (15, 15)) > 0.5
    packed = coco.encode(np.asfortranarray(mask, np.uint8))
    plain = {"size": [120, 120], "counts": [120, 120 * 119]}
    rows = [{"scene_id": 1, "image_id": 3, "score": 0.2, "segmentation": plain}]
    rows += [{**rows[0], "score": 0.9, "segmentation": packed | {"counts": packed["counts"].decode()}}]
    (tmp_path / "cnos.json").write_text(json.dumps(rows))
    surest, other = (read(CAMERA) for read in given.read_masks(tmp_path / "cnos.json", [3])[3])
    assert np.array_equal(surest, mask) and other[:, 1:].all() and not other[:, 0].any()
    with pytest.raises(InputError, match="nothing for any of these views"):
        given.read_masks(tmp_path / "cnos.json", [4])


def test_given_poses_are_in_millimetres(tmp_path):
    path = tmp_path / "scene_gt.json"
    path.write_text(json.dumps({"2": [{"cam_R_m2c": np.eye(3).ravel().tolist(), "cam_t_m2c": [0, 0, 500]}]}))
    assert given.read_poses(path, [2])[2][0][2, 3] == 0.5
    path.write_text(path.read_text().replace("500", "0.5"))
    with pytest.raises(InputError, match="must be in millimetres"):
        given.read_poses(path, [2])


def test_four_views_are_too_few():
    with pytest.raises(InputError, match="has 4 views; 5 to"):
        Source("folder", dict.fromkeys(range(4)))


def test_earlier_labels_survive_a_failed_run_and_a_users_notes_any_run(tmp_path):
    for name in (REPORT, "fruitpose.json", "estimated.ply", "notes.txt"):
        (tmp_path / name).write_text("old")
    with pytest.raises(InputError), new_folder(tmp_path, overwrite=True) as root:
        (root / REPORT).write_text("new")
        raise InputError
    assert (tmp_path / REPORT).read_text() == "old"
    with new_folder(tmp_path, overwrite=True) as root:
        (root / REPORT).write_text("new")
    assert (tmp_path / REPORT).read_text() == "new" and (tmp_path / "notes.txt").exists()
    assert not (tmp_path / "estimated.ply").exists()


@pytest.mark.parametrize("name", ["000001", pytest.param("000010", marks=pytest.mark.full)])
def test_a_real_banana_is_refined_to_3_mm_of_its_published_pose(real_data, name):
    folder = real_data / "banana-rgbd"
    truth, scan = json.loads((folder / "truth.json").read_text())[name], Scan.read(folder / "model/textured_simple.obj")
    camera = Camera.from_matrix(640, 480, truth["K"])
    depth = DepthImage(read_depth(folder / f"{name}-depth.png", truth["depth_metres_per_unit"]), camera)
    published = checked_pose(np.vstack([truth["T_camera_banana"][:3], (0, 0, 0, 1)]), "metres")
    start = perturbed(np.random.default_rng(0), published)
    found = errors(published, refine(Shot(name, read_rgb(folder / f"{name}-color.png"), camera, depth), scan, start))
    print(f"banana-rgbd {name}: {found[0]:.1f} mm, {found[1]:.1f}°")
    assert found[0] < 3
