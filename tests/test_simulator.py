import json
import subprocess
import time
from contextlib import suppress
from dataclasses import replace

import cv2
import numpy as np
import psutil
import pytest
import trimesh
from PIL import Image

from fruit_core import bop
from fruit_core.categories import CATEGORIES
from fruit_core.processes import child_process
from fruit_core.transforms import apply, look_at
from straw6d_sim.cli import main
from straw6d_sim.gazebo import Gazebo
from straw6d_sim.labels import label_view
from straw6d_sim.layouts import PAPER_CAMERA, Recipe, make_scene
from straw6d_sim.plants import Nursery

OPTICAL_FROM_BOX_CAMERA = np.diag([1.0, -1, -1, 1])


def silhouette(camera, fruit):
    """Drawn from the label alone: its lattice, size and pose."""
    mesh = CATEGORIES[0].mesh(fruit.lattice, fruit.size)
    pixels = camera.project(apply(fruit.T_camera_fruit, mesh.vertices)).astype(np.float32)
    mask = np.zeros((camera.height, camera.width), np.uint8)
    return cv2.fillConvexPoly(mask, np.rint(cv2.convexHull(pixels) * 16).astype(np.int32), 1, shift=4) > 0


def test_labels_match_gazebos_box_camera_and_masks_across_jumps():
    nursery = Nursery(np.random.default_rng(3))
    plants = [nursery.on_table_top(np.array([x, 0, 0]), 0.12, 3) for x in (-0.15, 0.15)]
    scene = replace(make_scene(Recipe(views=1), 0), fruits=nursery.berries.placed, scenery=plants, camera=PAPER_CAMERA)
    middle = np.mean([fruit.T_world_fruit[:3, 3] for fruit in scene.fruits], axis=0)
    views = [look_at(middle + offset, middle) for offset in ([0, -0.35, -0.1], [0.3, -0.4, -0.3], [-0.2, -0.3, -0.2])]
    with Gazebo(scene, box_camera=True) as gazebo:
        for view in views * 2:
            capture = label_view(scene, view, *gazebo.render(view))
            boxes = gazebo.boxes()
            assert len(capture.fruits) == 6
            for fruit in capture.fruits:
                T_box, size = boxes[2 * fruit.instance + 1]
                np.testing.assert_allclose(OPTICAL_FROM_BOX_CAMERA @ T_box, fruit.T_camera_fruit, atol=2e-4)
                np.testing.assert_allclose(size, fruit.size, rtol=0.03)
                mask = capture.instances == 2 * fruit.instance + 1
                assert not (mask & ~silhouette(scene.camera, fruit)).any()
                assert abs(np.median(capture.depth[mask]) - fruit.T_camera_fruit[2, 3]) < fruit.size.max() / 2


def test_saved_frames_agree_with_their_masks_and_depth(frames):
    offsets = []
    for frame in frames:
        assert frame.camera == PAPER_CAMERA
        scene, name = frame.image.parent.parent, frame.image.stem
        scale = json.loads((scene / "scene_camera.json").read_text())[str(int(name))]["depth_scale"]
        depth = np.asarray(Image.open(scene / f"depth/{name}.png")) * scale / 1000
        for index, fruit in enumerate(frame.fruits):
            mask = np.asarray(Image.open(scene / f"mask_visib/{name}_{index:06d}.png")) > 0
            outline = silhouette(frame.camera, fruit)
            assert (mask & outline).sum() >= 0.99 * mask.sum() > 0
            assert abs(np.median(depth[mask]) - fruit.T_camera_fruit[2, 3]) < fruit.size.max() * 0.6
            assert mask.sum() / (np.pi * fruit.pixels_across**2 / 4) <= fruit.visibility + 0.05
            if fruit.visibility < 0.5 and not (outline[[0, -1]].any() or outline[:, [0, -1]].any()):
                assert mask.sum() < 0.5 * outline.sum()
            if mask.sum() > 0.88 * outline.sum():
                offsets.append(np.argwhere(mask).mean(0) - np.argwhere(outline).mean(0))
    # Half a pixel would show a wrong principal point.
    assert abs(np.median(offsets, axis=0)).max() < 0.3


def test_scenes_follow_their_seed():
    first, again, other = (make_scene(Recipe(seed, views=2), 1) for seed in (5, 5, 6))
    np.testing.assert_array_equal(first.views, again.views)
    np.testing.assert_array_equal(first.fruits[0].body.material.albedo, again.fruits[0].body.material.albedo)
    assert first.camera != other.camera


def test_paper_preset_has_the_papers_statistics():
    counts, fruits = [], []
    for index in range(16):
        scene = make_scene(Recipe(7, "paper", views=10), index)
        centres = np.array([fruit.T_world_fruit[:3, 3] for fruit in scene.fruits])
        for view in scene.views:
            points = apply(np.linalg.inv(view), centres)
            pixels = scene.camera.project(points)
            seen = np.flatnonzero((points[:, 2] > 0) & (pixels > 0).all(1) & (pixels < (800, 600)).all(1))
            counts.append(len(seen))
            fruits += [(points[n, 2], scene.fruits[n].ripeness, scene.fruits[n].size[2]) for n in seen]
    distance, ripeness, length = np.transpose(fruits)
    ripe = ripeness >= 0.5
    assert np.mean(counts) == pytest.approx(11.5, abs=2.5)
    assert ripe.mean() == pytest.approx(0.45, abs=0.06)
    np.testing.assert_allclose(np.quantile(distance, [0.05, 0.95]), [0.18, 0.54], atol=0.04)
    assert length[ripe].std() / length[ripe].mean() == pytest.approx(0.19, abs=0.03)
    assert np.median(400.32 * length[ripe] / distance[ripe]) == pytest.approx(36, abs=4)
    assert (length[~ripe] > 0.035).any()


@pytest.mark.parametrize("count", [6, pytest.param(50, marks=pytest.mark.full)])
def test_a_killed_run_resumes_with_no_gap_and_flat_memory(tmp_path, count):
    out = tmp_path / "my <scenes> & more"
    command = ["straw6d-sim", "generate", str(out), "--layout", "loose", "--views", "1", "--scenes", str(count)]

    def finished():
        return sorted((out / "scenes").glob("[0-9]*"))

    def watch(run, until):
        memory = {}
        while run.poll() is None and not until():
            time.sleep(0.1)
            with suppress(psutil.Error):
                parent = psutil.Process(run.pid)
                memory[len(finished())] = sum(p.memory_info().rss for p in [parent, *parent.children()])
        return memory

    def servers(run):
        with suppress(psutil.Error):
            return [
                p for p in psutil.Process(run.pid).children(recursive=True) if "--headless-rendering" in p.cmdline()
            ]

    with child_process(command, stderr=subprocess.DEVNULL) as run:
        watch(run, lambda: finished() and servers(run))
        servers(run)[0].kill()
        watch(run, lambda: len(finished()) >= 3)
        assert run.poll() is None
        family = psutil.Process(run.pid).children(recursive=True)
        run.kill()
        time.sleep(0.1)
    kept = {scene: (scene / "scene_gt.json").stat().st_mtime_ns for scene in finished()}
    assert not [p for p in psutil.wait_procs(family, 10)[1] if p.status() != psutil.STATUS_ZOMBIE]

    with child_process(command, stderr=subprocess.DEVNULL) as run:
        memory = watch(run, lambda: False)
    assert run.returncode == 0
    assert [scene.name for scene in sorted((out / "scenes").iterdir())] == [f"{n:06d}" for n in range(count)]
    assert all((scene / "scene_gt.json").stat().st_mtime_ns == when for scene, when in kept.items())
    for index, frame in enumerate(bop.read_frames(out)):
        np.testing.assert_allclose(
            frame.T_world_camera, make_scene(Recipe(layout="loose", views=1), index).views[0], atol=1e-9
        )
    if count == 50:
        early, late = ([memory[done] for done in span if done in memory] for span in (range(12, 25), range(35, 48)))
        assert max(late) < 1.15 * max(early)


def test_point_clouds_preview_and_refusals(tmp_path, capsys):
    generate = ["generate", str(tmp_path / "set"), "--scenes", "1", "--views", "1", "--point-clouds"]
    assert main(generate) == 0
    (frame,) = bop.read_frames(tmp_path / "set")
    cloud = trimesh.load(tmp_path / "set/scenes/000000/points/000000.ply").vertices / 1000
    fruit = max(frame.fruits, key=lambda fruit: fruit.visibility)
    assert np.linalg.norm(cloud - fruit.T_camera_fruit[:3, 3], axis=1).min() < fruit.size.max() / 2
    assert main([*generate, "--seed", "1"]) == 1
    assert "another seed" in capsys.readouterr().err

    preview = ["preview", str(tmp_path / "look.png"), "--scenes", "1", "--views", "2", "--labels"]
    assert main(preview) == 0
    assert Image.open(tmp_path / "look.png").size == (1280, 480)
    assert main(preview) == 1
