"""Other people's layouts, on files written here."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy.spatial.transform import Rotation

from fruit_core.camera import Camera
from fruit_core.categories import CATEGORIES, category_index
from fruit_core.errors import InputError
from fruit_core.mesh_files import write_mesh
from fruit_core.pose_sets import read_pose_set
from fruit_core.transforms import apply, rigid
from seed_perception.cli import main

CAMERA = Camera.centred(320, 240, 300)
SIZE = np.array([0.056, 0.035, 0.18])
BANANA = CATEGORIES[category_index("banana")].mesh(np.zeros(24), SIZE)
T_CAMERA_FRUIT = rigid(Rotation.from_rotvec([1.4, 0.3, 0.2]).as_matrix(), [0.02, -0.01, 0.5])
T_FRUIT_SCAN = rigid(Rotation.from_rotvec([0.5, -1, 2]).as_matrix(), [0.3, 0.1, -0.2])
HEADER = "label,x,y,z,w,h,l,roll,pitch,yaw\n"
SCENE = "scenes/scene_001_2"


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, Image.Image):
        content.save(path)
    elif isinstance(content, np.ndarray):
        np.savetxt(path, content)
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content, indent=1))


def put_scan(path, T_fruit_model, unit=0.001):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_mesh(path, BANANA.transformed(np.linalg.inv(T_fruit_model)), unit)


def silhouette():
    mask = Image.new("L", (320, 240))
    for triangle in CAMERA.project(apply(T_CAMERA_FRUIT, BANANA.vertices))[BANANA.faces]:
        ImageDraw.Draw(mask).polygon(triangle.round().ravel().tolist(), 255)
    return mask


def write_straw6d(root):
    put(root / "images/0007.png", Image.new("RGB", (800, 600)))
    rows = [
        "250,0.05,0.1,-0.4,0.02,0.025,0.03,1.5707963,0,1.5707963",
        "125,0.4,0,-0.4,0.02,0.02,0.02,0,0,0",
        "250,2,0,-0.4,0.02,0.02,0.02,0,0,0",
        "250,0,0,0.4,0.02,0.02,0.02,0,0,0",
    ]
    put(root / "boxes/0007.csv", HEADER + "\n".join(rows) + "\n")


def write_pear(root):
    put(
        root / "dataset_manifest.json",
        {"scenes": [{"scene": "scene_001_2", "manifest": f"{SCENE}/scene_manifest.json"}]},
    )
    files = {"intrinsics": "cam_K.txt", "mesh": "mesh/scan.obj", "object_to_world": "object_pose_m2w.txt"}
    manifest = {"category": "Banana", "instance": "banana_1", "valid_frame_ids": [3, 8], "files": files}
    put(root / SCENE / "scene_manifest.json", manifest)
    put(root / SCENE / "cam_K.txt", CAMERA.K)
    put_scan(root / SCENE / "mesh/scan.obj", T_FRUIT_SCAN)
    lines, mask = ["scene,frame_id,occluded,rgb,depth,mask,pose_m2c,camera_extrinsic_c2w"], silhouette()
    for number in (3, 8):
        if number == 8:
            mask.paste(0, (0, 0, 320, 120))
        parts = {
            f"rgb/{number}.png": Image.new("RGB", (320, 240)),
            f"depth/{number}.png": Image.new("I;16", (320, 240)),
            f"masks/{number}.png": mask,
            f"poses/{number}.txt": T_CAMERA_FRUIT @ T_FRUIT_SCAN,
            f"camera_extrinsics/{number}.txt": np.eye(4),
        }
        for name, content in parts.items():
            put(root / SCENE / name, content)
        lines.append(f"scene_001_2,{number},{number == 8}," + ",".join(f"scene_001_2/{name}" for name in parts))
    put(root / "frames.csv", "\n".join(lines) + "\n")


def write_bop(root, T_fruit_model=T_FRUIT_SCAN, suffix="png"):
    put(root / "models/models_info.json", {"2": {"name": "025_mug"}, "10": {"name": "011_banana"}})
    put_scan(root / "models/obj_000010.ply", T_fruit_model)
    T, scene = T_CAMERA_FRUIT @ T_fruit_model, root / "test/000048"
    pose = {"cam_R_m2c": T[:3, :3].ravel().round(6).tolist(), "cam_t_m2c": (T[:3, 3] * 1000).tolist()}
    put(scene / "scene_gt.json", {"5": [{"obj_id": 2, **pose}, {"obj_id": 10, **pose}]})
    put(scene / "scene_camera.json", {"5": {"cam_K": CAMERA.K.ravel().tolist()}})
    put(scene / "scene_gt_info.json", {"5": [{}, {"bbox_visib": [150, 60, 40, 70], "visib_fract": 0.7}]})
    put(scene / f"rgb/000005.{suffix}", Image.new("RGB", (320, 240)))


def read(root, **options):
    return list(read_pose_set(root, **options).frames)


def test_straw6d_rows_come_into_the_optical_frame_and_those_outside_are_dropped(tmp_path):
    write_straw6d(tmp_path)
    (frame,) = read(tmp_path)
    ripe, at_the_edge = frame.fruits
    assert ripe.ripe and not at_the_edge.ripe
    assert ripe.T_camera_fruit[:3, 3] == pytest.approx([0.05, -0.1, 0.4])
    # Roll takes the stem to their -y, and yaw then to +x.
    assert ripe.T_camera_fruit[:3, 2] == pytest.approx([1, 0, 0], abs=1e-6)
    assert ripe.size == pytest.approx([0.02, 0.025, 0.03])
    assert ripe.box_xyxy.reshape(2, 2).mean(0) == pytest.approx([450, 200], abs=2)
    assert ripe.visibility == pytest.approx(1, abs=0.01) and 0.3 < at_the_edge.visibility < 0.7


def test_pear_scans_get_a_centre_and_a_size_but_no_direction(tmp_path):
    write_pear(tmp_path)
    clear, hidden = read(tmp_path)
    assert (clear.image_id, clear.condition, hidden.condition) == (3, "unoccluded", "occluded")
    (fruit,) = clear.fruits
    assert fruit.category == "banana" and not fruit.oriented
    assert fruit.T_camera_fruit @ fruit.T_fruit_model == pytest.approx(T_CAMERA_FRUIT @ T_FRUIT_SCAN)
    assert fruit.T_camera_fruit[:3, 3] == pytest.approx(T_CAMERA_FRUIT[:3, 3], abs=0.002)
    assert fruit.size == pytest.approx(SIZE, abs=0.003)
    assert fruit.visibility > 0.95 and 0.3 < hidden.fruits[0].visibility < 0.6


@pytest.mark.parametrize(("suffix", "part"), [("png", ""), ("jpg", "test"), ("JPG", "test/000048")])
def test_plain_bop_is_found_from_any_level_and_its_frames_are_not_trusted(tmp_path, suffix, part):
    write_bop(tmp_path, suffix=suffix)
    shutil.copytree(tmp_path / "test", tmp_path / "train_pbr")
    (frame,) = read(tmp_path / part)
    (fruit,) = frame.fruits
    assert (frame.scene_id, frame.image_id, fruit.visibility, fruit.oriented) == (48, 5, 0.7, False)
    assert fruit.box_xyxy.tolist() == [150, 60, 190, 130]


def test_models_vouched_for_are_centred_and_results_go_back_to_their_origin(tmp_path):
    T_fruit_model = rigid(np.eye(3), [0, 0, -0.09])
    write_bop(tmp_path, T_fruit_model)
    (tmp_path / "test/000048/scene_gt_info.json").unlink()
    data = read_pose_set(tmp_path, classes=["other", "Long Pepper"], fruit_frame=True)
    ((fruit,),), (model,) = (frame.fruits for frame in data.frames), data.objects
    assert fruit.oriented and (model.obj_id, model.category) == (10, "long_pepper")
    assert fruit.T_camera_fruit == pytest.approx(T_CAMERA_FRUIT, abs=1e-5)
    assert model.T_fruit_model == pytest.approx(T_fruit_model, abs=1e-5)
    assert fruit.box_xyxy == pytest.approx(silhouette().getbbox(), abs=1.5)


@pytest.mark.parametrize("write", [write_straw6d, write_pear, write_bop])
def test_files_saved_on_windows_read_the_same(tmp_path, write):
    write(tmp_path)
    clean = read(tmp_path)
    for file in tmp_path.rglob("*"):
        if file.suffix in (".csv", ".txt", ".json"):
            text = file.read_text() + "\n\n"
            if file.suffix == ".csv":
                text = text.replace("/", "\\").replace(",", ", ").replace("label", "Label") + ",,,\n"
            file.write_text(text, "utf-8-sig", newline="\r\n")
    for before, after in zip(clean, read(tmp_path), strict=True):
        for old, new in zip(before.fruits, after.fruits, strict=True):
            assert new.T_camera_fruit == pytest.approx(old.T_camera_fruit)


@pytest.mark.parametrize(
    ("write", "name", "content", "message"),
    [
        (write_straw6d, "boxes/0007.csv", HEADER.replace(",", ";"), "0007.csv: must start with a comma-separated"),
        (write_straw6d, "boxes/0007.csv", "", "0007.csv: must start with"),
        (write_straw6d, "boxes/0007.csv", HEADER + "250,0,0,-1\n", "line 2: has 4 values"),
        (write_straw6d, "boxes/0007.csv", HEADER + "1,0,0,-1,.1,.1,.1,0,0,0", "line 2: label 1 is neither"),
        (write_straw6d, "boxes/0007.csv", HEADER + "250,0,0,-400,20,20,30,0,0,0", "line 2: .* in metres"),
        (write_straw6d, "images/0008.png", Image.new("RGB", (800, 600)), "0008.png: has no CSV"),
        (write_straw6d, "images/0007.png", Image.new("RGB", (600, 600)), "0007.png: .* another aspect"),
        (write_pear, f"{SCENE}/poses/3.txt", rigid(np.eye(3), [0, 0, 500]), "3.txt: .* must be in metres"),
        (write_pear, f"{SCENE}/poses/3.txt", np.eye(3), "3.txt: must hold a 4x4"),
        (write_pear, f"{SCENE}/poses/3.txt", 2 * T_CAMERA_FRUIT, "3.txt: .* not a rotation"),
        (write_pear, f"{SCENE}/cam_K.txt", np.zeros((3, 3)), "cam_K.txt: intrinsics"),
        (write_pear, f"{SCENE}/masks/3.png", Image.new("L", (32, 24)), "3.png: is 32x24"),
        (write_pear, f"{SCENE}/scene_manifest.json", {"category": "kiwi"}, "unknown category 'kiwi'"),
        (write_bop, "models/models_info.json", {"2": {}, "10": {}}, "names no fruit; list its 2 models"),
        (write_bop, "models/models_info.json", {"10": {"name": "banana"}}, "image 5: obj_id 2 is not in"),
        (write_bop, "test/000048/scene_gt.json", {"6": []}, "has no image 000006"),
        (write_bop, "test/000048/scene_camera.json", {}, "scene_camera.json: no entry '5'"),
        (write_bop, "test_kinect/000001/scene_gt.json", {}, "several splits"),
    ],
)
def test_a_faulty_file_is_named(tmp_path, write, name, content, message):
    write(tmp_path)
    put(tmp_path / name, content)
    with pytest.raises(InputError, match=message):
        read(tmp_path)


def test_a_model_in_metres_and_a_misspelt_class_are_refused(tmp_path):
    write_bop(tmp_path)
    with pytest.raises(InputError, match="unknown class 'bananna'"):
        read(tmp_path, classes=["other", "bananna"])
    put_scan(tmp_path / "models/obj_000010.ply", np.eye(4), unit=1)
    with pytest.raises(InputError, match="no banana in millimetres"):
        read(tmp_path)


@pytest.mark.parametrize(("write", "layout"), [(write_straw6d, "Straw6D"), (write_pear, "PEAR"), (write_bop, "BOP")])
def test_the_command_tells_the_layout_and_writes_results_only_in_a_known_frame(tmp_path, capsys, write, layout):
    write(tmp_path / "data")
    assert main(["evaluate", str(tmp_path / "data"), "--json", str(tmp_path / "report.json")]) == 0
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["layout"] == layout and report["all_fruit"]["recall"] == 0
    assert ("frames are unknown" in capsys.readouterr().out) == (layout != "Straw6D")
    assert main(["evaluate", str(tmp_path / "data"), "--bop-results", str(tmp_path / "r.csv")]) == (layout != "Straw6D")
