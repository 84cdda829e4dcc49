import json
import shutil

import cv2
import numpy as np
import onnxruntime
import pytest
from PIL import ExifTags, Image

from fruit_core.fruit import box_iou
from fruit_core.images import read_rgb
from fruit_core.metrics import axis_error
from seed_perception import Camera, InputError
from seed_perception.benchmark import SAMPLE
from seed_perception.cli import main
from seed_perception.evaluation import evaluate_frames
from seed_perception.model_folder import SHIPPED

CAMERA_YAML = """image_width: 1600
image_height: 1200
camera_matrix: {rows: 3, cols: 3, data: [1400, 0, 799.5, 0, 1400, 599.5, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [0, 0, 0, 0, 0]}
"""
CAMERA = Camera.centred(800, 600, 700)


@pytest.fixture
def detect(tmp_path):
    def run(*arguments):
        assert main(["detect", *map(str, arguments), "--json", str(tmp_path / "out.json"), "--overwrite"]) == 0
        return json.loads((tmp_path / "out.json").read_text())["frames"]

    return run


def column(frame, key):
    return np.array([fruit[key] for fruit in frame["fruits"]])


def paired(found, reference, reference_boxes):
    """The well-seen fruit of `reference`, each with the fruit of `found` in the same place."""
    overlaps = box_iou(np.array(reference_boxes), np.array([fruit.box_xyxy for fruit in found]))
    pairs = [(found[row.argmax()], fruit) for row, fruit in zip(overlaps, reference, strict=True) if row.max() > 0.6]
    assert len(pairs) >= 0.7 * len(reference) > 0
    return pairs


def test_shipped_model_finds_poses_in_unseen_scenes(detector, frames):
    report = evaluate_frames(detector, frames)["headline"]
    assert report["fruit"] > 50
    assert report["ap50"] > 0.85
    assert report["ripeness_accuracy"] > 0.9
    assert report["median_axis_error_deg"] < 20
    assert report["same_with_true_size_given_m"] < 0.02
    assert report["inside_90_percent_ellipsoid"] > 0.75


def test_report_has_the_documented_fields(detect, tmp_path):
    (frame,) = detect(SAMPLE, "--intrinsics", "700,700,399.5,299.5", "--overlays", tmp_path / "drawn")
    count = len(frame["fruits"])
    assert count >= 10
    assert not frame["intrinsics_assumed"]
    shapes = {"box_xyxy": (4,), "T_camera_fruit": (4, 4), "size": (3,), "covariance": (6, 6), "lattice": (24,)}
    for key, shape in (shapes | dict.fromkeys(["category", "score", "ripeness"], ())).items():
        assert column(frame, key).shape == (count, *shape)
    np.testing.assert_allclose(np.linalg.det(column(frame, "T_camera_fruit")), 1, atol=1e-5)
    assert np.linalg.eigvalsh(column(frame, "covariance")).min() > 0
    assert (read_rgb(tmp_path / "drawn/sample.overlay.jpg") != read_rgb(SAMPLE)).any()


def test_files_as_people_save_them_give_the_clean_result(detect, sample, tmp_path):
    picture, exif = Image.fromarray(sample), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    paths = [tmp_path / name for name in ("turned.jpeg", "alpha.PNG", "print.jpg", "jordbær 草莓.JPG")]
    picture.transpose(Image.Transpose.ROTATE_90).save(paths[0], exif=exif, quality=100, subsampling=0)
    picture.convert("RGBA").save(paths[1])
    picture.convert("CMYK").save(paths[2], quality=100)
    shutil.copy(SAMPLE, paths[3])
    clean, *others = detect(SAMPLE, *paths, "--min-score", 0.6)
    assert [frame["image"] for frame in others] == list(map(str, paths))
    for frame in others:
        overlaps = box_iou(column(clean, "box_xyxy"), column(frame, "box_xyxy"))[:8]
        assert overlaps.max(1).min() > 0.9
        np.testing.assert_allclose(
            column(frame, "ripeness")[overlaps.argmax(1)], column(clean, "ripeness")[:8], atol=0.05
        )


def test_a_windows_camera_file_for_a_larger_image_equals_the_intrinsics(detect, tmp_path):
    (tmp_path / "camera.yaml").write_bytes(CAMERA_YAML.replace("\n", "\r\n").encode("utf-8-sig"))
    assert detect(SAMPLE, "--camera", tmp_path / "camera.yaml") == detect(SAMPLE, "--intrinsics", "700,700,399.5,299.5")


def test_assumed_intrinsics_use_exif_and_widen_the_covariance(detect, sample, tmp_path):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = 56
    Image.fromarray(sample).save(tmp_path / "tele.jpg", exif=exif, quality=100)
    typical, tele = detect(SAMPLE, tmp_path / "tele.jpg")
    distance = [np.median(column(frame, "T_camera_fruit")[:, 2, 3]) for frame in (typical, tele)]
    doubt = [
        np.median(column(f, "covariance")[:, 2, 2] / column(f, "T_camera_fruit")[:, 2, 3] ** 2) for f in (typical, tele)
    ]
    assert typical["intrinsics_assumed"]
    assert tele["intrinsics_assumed"]
    assert distance[1] / distance[0] == pytest.approx(2, rel=0.15)
    assert doubt[0] > 2 * doubt[1]


def test_distortion_and_resolution_leave_poses_alone(detector, sample):
    reference = detector.detect(sample, CAMERA)
    lens = Camera(1920, 1440, 1680, 1680, 980, 700, (-0.25, 0.08, 0, 0, 0))
    pixels = np.stack(np.meshgrid(np.arange(0, 1920.0), np.arange(0, 1440.0)), axis=-1)
    through_lens = cv2.remap(sample, CAMERA.project(lens.rays(pixels)).astype(np.float32), None, cv2.INTER_CUBIC)
    boxes = [lens.project(CAMERA.rays(fruit.box_xyxy.reshape(2, 2))).ravel() for fruit in reference]
    pairs = paired(detector.detect(through_lens, lens), reference, boxes)
    a, b = (np.array([fruit.T_camera_fruit for fruit in side]) for side in zip(*pairs, strict=True))
    assert np.quantile(abs(a[:, :2, 3] / a[:, 2:3, 3] - b[:, :2, 3] / b[:, 2:3, 3]), 0.95) < 0.012
    assert np.median(a[:, 2, 3] / b[:, 2, 3]) == pytest.approx(1, abs=0.06)
    assert np.median(axis_error(a, b)) < 0.2


def test_a_berry_that_fills_the_picture_is_found(detector, sample):
    fruit = max(detector.detect(sample)[:5], key=lambda fruit: np.ptp(fruit.box_xyxy[::2]))
    close_up = Image.fromarray(sample).crop(fruit.box_xyxy + (-8, -8, 8, 8)).resize((900, 1000))
    box = detector.detect(np.asarray(close_up))[0].box_xyxy
    assert box_iou(box[None], np.array([[90, 90, 810, 910]])) > 0.6


@pytest.mark.parametrize("shape", [(1, 1), (30, 4000), (600, 800)])
@pytest.mark.parametrize("level", [0, 128, 255])
def test_blank_images_of_any_shape_hold_no_fruit(detector, shape, level):
    assert detector.detect(np.full((*shape, 3), level, np.uint8)) == []


def test_the_api_refuses_what_is_not_rgb(detector, sample):
    with pytest.raises(InputError, match="uint8 RGB"):
        detector.detect(sample / 255)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["absent.jpg"], "absent.jpg"),
        (["cut.jpg"], "cut.jpg"),
        (["notes.txt"], "notes.txt"),
        (["huge.png"], "megapixels"),
        (["depth.png"], "depth.png"),
        ([SAMPLE, "--intrinsics", "0,0,0,0"], "--intrinsics"),
        ([SAMPLE, "--intrinsics", "900,900,960,540"], "outside"),
        ([SAMPLE, "--camera", "notes.txt"], "notes.txt"),
        ([SAMPLE, "--model", "nowhere"], "nowhere"),
        ([SAMPLE, "--model", "future"], "newer fruitpose"),
        ([SAMPLE, "--categories", "durian"], "durian"),
        ([SAMPLE, "--json", "notes.txt"], "notes.txt"),
        ([SAMPLE, "--overlays", "."], "not empty"),
    ],
)
def test_bad_input_gets_one_line_and_loses_nothing(arguments, named, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cut.jpg").write_bytes(SAMPLE.read_bytes()[:9000])
    (tmp_path / "notes.txt").write_text("keep me")
    Image.new("I;16", (64, 64)).save("depth.png")
    Image.new("1", (9100, 9100)).save("huge.png")
    shutil.copytree(SHIPPED, "future")
    (tmp_path / "future/model.json").write_text('{"format_version": 99}')
    assert main(["detect", *map(str, arguments)]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert named in line
    assert (tmp_path / "notes.txt").read_text() == "keep me"


@pytest.mark.skipif("CUDAExecutionProvider" in onnxruntime.get_available_providers(), reason="CUDA is here")
def test_cuda_is_an_error_where_there_is_none_and_auto_says_cpu(detector, capsys):
    assert main(["detect", str(SAMPLE), "--provider", "cuda"]) == 1
    assert "cuda" in capsys.readouterr().err
    assert detector.runtime.provider == "CPUExecutionProvider"
