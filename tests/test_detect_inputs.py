"""`detect` with depth maps, poses, videos and meshes."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import trimesh
from PIL import Image
from scipy.spatial.transform import Rotation

from fruit_core.depth_files import read_depth
from fruit_core.images import read_rgb
from fruit_core.pose_files import read_poses
from fruit_core.transforms import rigid, unit
from live import fullest, median_miss, true_depth
from seed_perception.benchmark import SAMPLE
from seed_perception.cli import main

POSE = rigid(Rotation.from_euler("xyz", [100, 20, -40], degrees=True).as_matrix(), [0.25, -0.4, 0.75])
IN_MM = rigid(POSE[:3, :3], 1000 * POSE[:3, 3])
MILLIMETRES = np.tile(np.array([400, 0, 650, 500], np.uint16), (60, 20))


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def detect(*arguments):
    assert main(["detect", *map(str, arguments), "--json", "out.json", "--overwrite"]) == 0
    return json.loads(Path("out.json").read_text())


def intrinsics(camera):
    return "--intrinsics", f"{camera.fx},{camera.fy},{camera.cx},{camera.cy}"


def text(matrix, between=" ", end="\n"):
    return "".join(between.join(f"{value:.6f}" for value in row) + end for row in matrix)


def test_posed_rgbd_views_give_tracks_and_meshes_at_the_true_places(frames):
    views = [frame for frame in frames if frame.scene_id == fullest(frames).scene_id]
    for folder in ("scan/depth", "scan/poses"):
        Path(folder).mkdir(parents=True)
    for view in views:
        shutil.copy(view.image, "scan")
        np.save(f"scan/depth/{view.image.stem}.npy", true_depth(view))
        Path(f"scan/poses/{view.image.stem}.txt").write_bytes(
            text(view.T_world_camera, ",", "\r\n").encode("utf-8-sig")
        )
    report = detect(
        "scan", *intrinsics(views[0].camera), "--depth", "scan/depth", "--poses", "scan/poses", "--meshes", "m"
    )
    assert len(report["frames"]) == len(views)
    tracks, fruits = report["tracks"], [fruit for frame in report["frames"] for fruit in frame["fruits"]]
    assert median_miss([np.array(track["T_world_fruit"])[:3, 3] for track in tracks], fullest(frames)) < 0.004
    assert len({track["id"] for track in tracks}) == len(tracks) < len(fruits)
    assert {"category", "ripeness", "covariance", "lattice", "stem_point"} <= tracks[0].keys()
    assert sorted(Path(entry["mesh"]) for entry in tracks + fruits) == sorted(Path("m").resolve().iterdir())
    for entry in tracks + fruits[:5]:
        surface = trimesh.load_mesh(entry["mesh"], process=False)
        assert surface.is_volume
        np.testing.assert_allclose(surface.bounds, np.outer([-0.5, 0.5], entry["size"]), atol=1e-3)


def test_one_depth_file_of_half_the_size_in_its_own_unit(frames, capsys):
    frame = fullest(frames)
    depth = cv2.resize(true_depth(frame), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_NEAREST_EXACT)
    Image.fromarray(np.rint(1e4 * depth).clip(0, 65535).astype(np.uint16)).save("any name.png")
    arguments = frame.image, *intrinsics(frame.camera), "--depth", "any name.png"
    report = detect(*arguments, "--depth-scale", 0.0001)
    found = [(frame.T_world_camera @ fruit["T_camera_fruit"])[:3, 3] for fruit in report["frames"][0]["fruits"]]
    assert median_miss(found, frame) < 0.005
    assert "tracks" not in report
    assert not capsys.readouterr().err
    detect(*arguments)
    assert "check --depth-scale" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("a.png", MILLIMETRES),
        ("saturated.PNG", np.where(MILLIMETRES, MILLIMETRES, 65535).astype(np.uint16)),
        ("a.tif", MILLIMETRES),
        ("a.pgm", MILLIMETRES),
        ("a.tiff", (MILLIMETRES / 1000).astype(np.float32)),
        ("double.tiff", MILLIMETRES / 1000),
        ("a.npy", MILLIMETRES.astype(">u2")),
        ("nan.npy", np.where(MILLIMETRES, MILLIMETRES / 1000, np.nan)[..., None]),
    ],
)
def test_depth_as_people_save_it_is_metres(name, values):
    (np.save if name.endswith(".npy") else cv2.imwrite)(name, values)
    np.testing.assert_allclose(read_depth(Path(name)), MILLIMETRES / 1000, rtol=1e-6)


@pytest.mark.parametrize(
    "content",
    [
        text(POSE, "\t", "\r\n").encode("utf-16"),
        ("# T_world_camera\n\n" + text(POSE, ", ") + "\n\n").encode(),
        text(POSE, ";").replace(".", ",").encode(),
        text(POSE[:3]).encode(),
        text(POSE.reshape(1, 16), ",").encode(),
        str(POSE).encode(),
        text(POSE.round(3)).encode(),
    ],
)
def test_poses_as_people_save_them_are_rigid_and_right(content):
    Path("a.txt").write_bytes(content)
    (pose,) = read_poses([Path("a.txt")])
    np.testing.assert_allclose(pose, POSE, atol=1e-3)
    np.testing.assert_allclose(pose[:3, :3] @ pose[:3, :3].T, np.eye(3), atol=1e-12)


def test_far_poses_are_metres_if_their_steps_are_and_millimetres_if_told():
    paths = [Path(f"{count}.txt") for count in range(3)]
    for count, path in enumerate(paths):
        np.savetxt(path, rigid(np.eye(3), [5e5 + 0.1 * count, 6e6, 1]))
    assert read_poses(paths)[0, 1, 3] == 6e6
    np.savetxt(paths[0], IN_MM)
    np.testing.assert_allclose(read_poses(paths[:1], "mm")[0], POSE)


@pytest.mark.parametrize(
    ("spoilt", "content", "cause"),
    [
        ("poses/b.txt", text(IN_MM), "--pose-unit"),
        ("poses/b.txt", text(POSE.T), "transposed"),
        ("poses/b.txt", text(POSE @ np.diag([2, 2, 2, 1])), "not rigid"),
        ("poses/b.txt", text(POSE @ np.diag([1, 1, -1, 1])), "mirrors"),
        ("poses/b.txt", text(POSE * np.nan), "not finite"),
        ("poses/b.txt", "0 0 0 0 0 0 1", "four lines"),
        ("poses/b.txt", "pose\n" + text(POSE), "line 1"),
        ("poses/b.txt", None, "no pose file for b.jpg"),
        ("poses/b.csv", text(POSE), "could each be"),
        ("depth/b.png", None, "no depth file for b.jpg"),
        ("depth/b.png", MILLIMETRES.astype(np.uint8), "8 bits"),
        ("depth/b.png", np.dstack([MILLIMETRES] * 3), "colour"),
        ("depth/b.png", MILLIMETRES[:40], "aspect"),
        ("depth/b.png", MILLIMETRES * 100, "--depth-scale"),
        ("depth/b.png", "not an image", "depth/b.png"),
    ],
)
def test_a_bad_file_is_named_before_the_run_starts(spoilt, content, cause, capfd):
    for folder in ("depth", "poses"):
        Path(folder).mkdir()
    for stem in "ab":
        shutil.copy(SAMPLE, f"{stem}.jpg")
        cv2.imwrite(f"depth/{stem}.png", MILLIMETRES)
        np.savetxt(f"poses/{stem}.txt", POSE)
    Path(spoilt).unlink(missing_ok=True)
    if content is not None:
        Path(spoilt).write_text(content) if isinstance(content, str) else cv2.imwrite(spoilt, content)
    assert main(["detect", "a.jpg", "b.jpg", "--depth", "depth", "--poses", "poses"]) == 1
    out, err = capfd.readouterr()
    (line,) = err.splitlines()
    assert cause in line
    assert Path(spoilt).parent.name in line
    assert not out


def test_a_video_gives_its_frames_in_order_and_a_broken_one_gives_one_line(sample, detector, capfd):
    writer = cv2.VideoWriter("jordbær.avi", cv2.VideoWriter_fourcc(*"MJPG"), 10, (800, 600))
    for picture in (sample, sample, 0 * sample, sample, sample):
        writer.write(picture[..., ::-1].copy())
    writer.release()
    frames = detect("jordbær.avi", "--every", 2, "--overlays", "drawn")["frames"]
    assert [(frame["index"], bool(frame["fruits"])) for frame in frames] == [(0, True), (2, False), (4, True)]
    assert [frame["stamp"] for frame in frames] == pytest.approx([0, 0.2, 0.4])
    ripeness = [fruit.ripeness for fruit in detector.detect(sample)]
    assert np.mean([fruit["ripeness"] for fruit in frames[0]["fruits"]]) == pytest.approx(np.mean(ripeness), abs=0.15)
    assert len(list(Path("drawn").iterdir())) == 3
    Path("cut.mp4").write_bytes(b"\0\0\0 ftypisom" + bytes(999))
    assert main(["detect", "cut.mp4"]) == 1
    (line,) = capfd.readouterr().err.splitlines()
    assert "cut.mp4" in line


def test_the_api_gives_meshes_masks_and_distance_from_a_known_size(detector, frames):
    frame = fullest(frames)
    fruits, truths = detector.detect(read_rgb(frame.image), frame.camera), [f for f in frame.fruits if f.headline]
    directions, sized = unit([fruit.T_camera_fruit[:3, 3] for fruit in fruits]), []
    for truth in truths:
        fruit = fruits[(directions @ truth.T_camera_fruit[:3, 3]).argmax()]
        sized.append(detector.with_true_size(fruit, truth.size))
        np.testing.assert_allclose(unit(sized[-1].T_camera_fruit[:3, 3]), unit(fruit.T_camera_fruit[:3, 3]))
        np.testing.assert_allclose(np.ptp(detector.mesh(sized[-1]).vertices, axis=0), truth.size, rtol=1e-3)
    assert median_miss([(frame.T_world_camera @ fruit.T_camera_fruit)[:3, 3] for fruit in sized], frame) < 0.03
    assert sized[0].covariance[:3, :3].trace() > 0
    masks = np.array([fruit.mask for fruit in fruits])
    if not detector.crop_reader:
        assert not masks.size
        return
    assert masks.shape[1:] == (48, 48)
    assert 0 <= masks.min() <= masks.max() <= 1
    assert masks[:, 20:28, 20:28].mean() > 0.5 > masks[:, :4, :4].mean()
