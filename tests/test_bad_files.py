"""Every reader, given damaged files, answers or names the fault; and the stated limits hold under a memory cap."""

import json
import re
import resource
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from franka_arm.gripper import FRANKA_HAND
from franka_arm.workcell import DEFAULT_MOUNT, Workcell
from fruit_core import bop
from fruit_core.camera import Camera
from fruit_core.catalogue import write_catalogue
from fruit_core.categories import CATEGORIES
from fruit_core.depth_files import read_depth
from fruit_core.errors import InputError
from fruit_core.files import write_json
from fruit_core.images import read_photo
from fruit_core.own_category import read_upright
from fruit_core.photo_sets import read_photo_set
from fruit_core.pose_files import read_poses
from fruit_core.pose_sets import read_pose_set
from fruit_core.videos import Video
from harvest_planner.row import Row
from harvest_planner.tool import Tool
from pear_capture.calibration import Calibration, saved
from pear_capture.checking import check as check_recording
from pear_capture.plan import Plan
from pear_capture.planning import make_plan
from pear_capture.recording import Recording
from pear_capture.viewpoints import spheres
from seed_perception.benchmark import SAMPLE
from seed_perception.model_folder import SHIPPED, ModelInfo
from seed_perception.training.plan import REHEARSAL
from test_layouts import write_bop, write_pear, write_straw6d
from test_recording import ScriptedRig, record

PICTURE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8))
TOKEN = re.compile(rb'"[^"\n]*"|-?\d[\d.e-]*|\[[^][]*\]|[A-Za-z_]+')
ODD = [b"", b"null", b"NaN", b"1e999", b"-1", b"0", b"99999999999", b"[]", b"{}", b"[[1]]", b'"x"', b"true", b"\xff"]


def photos(root):
    for suffix in ("jpg", "png", "tiff", "webp", "bmp"):
        PICTURE.save(root / f"a.{suffix}")


def depths(root):
    for suffix in ("png", "tiff"):
        Image.fromarray(np.full((8, 8), 400, np.uint16)).save(root / f"a.{suffix}")
    np.save(root / "a.npy", np.full((8, 8), 0.4, np.float32))


def meshes(root):
    for suffix in ("obj", "ply", "stl", "glb"):
        trimesh.creation.box((0.03, 0.04, 0.08)).export(root / f"a.{suffix}")


def lens(root):
    (root / "a.yaml").write_text(
        "width: 800\nheight: 600\nk: [700, 0, 400, 0, 700, 300, 0, 0, 1]\nd: [0.1, 0, 0, 0, 0]"
    )


def video(root):
    writer = cv2.VideoWriter(str(root / "a.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, PICTURE.size)
    writer.write(np.array(PICTURE))
    writer.release()


def yolo(root):
    PICTURE.save(root / "a.png")
    (root / "a.txt").write_text("0 0.5 0.5 0.2 0.2\n1 0.2 0.2 0.1 0.1\n")
    (root / "data.yaml").write_text("names: [ripe, unripe]\n")


def coco(root):
    PICTURE.save(root / "a.png")
    box = {"image_id": 1, "category_id": 1, "bbox": [2, 2, 9, 9], "segmentation": [[2, 2, 9, 2, 9, 9]]}
    image = {"id": 1, "file_name": "a.png", "width": 32, "height": 24}
    content = {"images": [image], "annotations": [box], "categories": [{"id": 1, "name": "apple"}]}
    (root / "labels.json").write_text(json.dumps(content))


def our_scenes(root):
    shutil.copy(REHEARSAL[0] / bop.MANIFEST, root)
    shutil.copytree(bop.scene_folder(REHEARSAL[0], 0), bop.scene_folder(root, 0))
    write_catalogue(root, CATEGORIES[:1])


def config(name):
    return lambda root: shutil.copy(Path(__file__).parent.parent / "config" / name, root)


@cache
def small_plan():
    return make_plan(Workcell(), spheres(2))


def saved_poses(root):
    for name in ("base_from_hand", "target_from_camera"):
        np.savetxt(root / f"{name}.csv", [(time, 0.1, 0, 0, 0, 0, 0, 1) for time in range(4)], "%g", ",")


def each(read):
    return lambda root, damaged: read(damaged)


def pose_set(root, _):
    return (found := read_pose_set(root)) and list(found.frames)


READERS = {
    "photo": (photos, each(read_photo)),
    "depth": (depths, each(read_depth)),
    "mesh": (meshes, each(read_upright)),
    "lens": (lens, each(Camera.from_yaml)),
    "pose": (lambda root: np.savetxt(root / "a.txt", np.eye(4), "%g"), each(lambda path: read_poses([path]))),
    "video": (video, each(lambda path: list(Video(path).frames()))),
    "model": (lambda root: shutil.copy(SHIPPED / "model.json", root), lambda root, _: ModelInfo.read(root)),
    "yolo": (yolo, lambda root, _: read_photo_set(root)),
    "coco": (coco, lambda root, _: read_photo_set(root / "labels.json")),
    "ours": (our_scenes, pose_set),
    "bop": (write_bop, pose_set),
    "pear": (write_pear, pose_set),
    "straw6d": (write_straw6d, pose_set),
    "workcell": (config("harvest_workcell.yaml"), each(Workcell.read)),
    "gripper": (config("harvest_cutter.yaml"), each(lambda path: Tool.read(path, FRANKA_HAND))),
    "row": (config("harvest_row.yaml"), each(Row.read)),
    "calibration": (lambda root: Calibration(DEFAULT_MOUNT, False).write(root / "a.json"), each(Calibration.read)),
    "saved poses": (saved_poses, lambda root, _: saved.read_poses([root])),
    "plan": (lambda root: write_json(root / "a.json", small_plan().as_dict()), each(Plan.read)),
    "recording": (
        lambda root: record(root, small_plan(), ScriptedRig()),
        lambda root, _: check_recording(Recording.open(root)),
    ),
}


def damage(random, content):
    at, tokens = random.randrange(len(content)), list(TOKEN.finditer(content[:4000]))
    match random.choice(["token"] * 5 * bool(tokens) + ["cut", "byte", "whole"]):
        case "token":
            start, end = random.choice(tokens).span()
            return content[:start] + random.choice(ODD) + content[end:]
        case "cut":
            return content[:at]
        case "byte":
            return content[: at % 300] + random.randbytes(1) + content[at % 300 + 1 :]
    return random.choice(ODD)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", READERS)
def test_a_damaged_file_is_read_or_named(tmp_path, name):
    write, read = READERS[name]
    write(tmp_path)
    files = sorted(path for path in tmp_path.rglob("*") if path.is_file() and path.stat().st_size)
    read(tmp_path, files[0])

    @settings(max_examples=40)
    @given(st.randoms(use_true_random=True))
    def check(random):
        path = random.choice(files)
        clean = path.read_bytes()
        path.write_bytes(damage(random, clean))
        try:
            read(tmp_path, path)
        except InputError as error:
            assert str(tmp_path) in str(error)
        finally:
            path.write_bytes(clean)

    check()


def capped(tmp_path, code, gigabytes):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (int(gigabytes * 2**30),) * 2)

    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, preexec_fn=cap, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stderr


def test_files_past_the_limits_are_refused_unread_and_the_largest_image_fits_in_2_gb(tmp_path):
    Image.new("1", (10_000, 8_001)).save(tmp_path / "huge.png")
    Image.new("1", (10_000, 8_000)).save(tmp_path / "largest.png")
    for name in ("huge.ply", "huge.json", "huge.yaml"):
        with (tmp_path / name).open("wb") as sparse:
            sparse.truncate(3 * 10**9)
    code = f"""
from pathlib import Path
from pytest import raises
from fruit_core.files import read_json
from fruit_core.mesh_files import read_mesh
from seed_perception.cli import main
raises(ValueError, read_mesh, Path("huge.ply")).match("over the limit")
raises(ValueError, read_json, Path("huge.json")).match("over the limit")
assert main(["detect", "huge.png"]) == main(["detect", {str(SAMPLE)!r}, "--camera", "huge.yaml"]) == 1
assert main(["detect", "largest.png"]) == 0
"""
    assert capped(tmp_path, code, 2).count("over the limit") == 2


def test_pickled_data_is_refused_and_never_run(tmp_path):
    class Marker:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    np.save(tmp_path / "depth.npy", np.array([[Marker()]]))
    with pytest.raises(InputError, match=r"depth\.npy"):
        read_depth(tmp_path / "depth.npy")
    assert not (tmp_path / "ran").exists()
