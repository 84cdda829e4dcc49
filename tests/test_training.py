import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from fruit_core import bop
from fruit_core.categories import CATEGORIES
from fruit_core.images import read_rgb
from fruit_core.metrics import axis_error
from fruit_core.photo_sets import read_photo_set
from fruit_ros.messages import to_image, to_matrix
from live import perception
from seed_perception import Camera, Detector
from seed_perception.benchmark import SAMPLE
from seed_perception.cli import main
from seed_perception.evaluation import evaluate_frames
from seed_perception.model_folder import CROPS, DETECTOR, SHIPPED, ModelInfo
from seed_perception.presets import PRESETS
from seed_perception.runtime import has_8_bit_sums
from seed_perception.training import session, trainer
from seed_perception.training.batches import Batches
from seed_perception.training.examples import rendered_examples
from seed_perception.training.losses import Batch, detector_losses, pose_loss
from seed_perception.training.network import Boxes3D, Network
from seed_perception.training.plan import Plan
from seed_perception.training.weights import read_tensors, write_tensors


def report(tmp_path, *arguments):
    assert main([*map(str, arguments), "--json", str(tmp_path / "report.json"), "--overwrite"]) == 0
    return json.loads((tmp_path / "report.json").read_text())


@pytest.fixture(scope="module")
def examples(scenes):
    return [example for scene in bop.scene_folders(scenes) for example in rendered_examples(scene, CATEGORIES)]


@pytest.fixture(scope="module")
def batches(examples):
    return Batches([examples], [], [], size=8, seed=0, shares=(1, 0, 0, 0))


@pytest.mark.parametrize("preset", PRESETS)
def test_any_of_the_twelve_turns_is_right_but_a_flip_is_not(batches, preset):
    network, turns = Network(PRESETS[preset]), batches[1].keypoints[:4]

    def loss(keypoints):
        return pose_loss(network, Boxes3D(keypoints, torch.ones(4, 3)), torch.ones(4), turns, torch.ones(4, 3))

    assert turns.shape[1] == 12
    assert all(loss(turns[:, turn]).max() < 1e-4 for turn in range(12))
    assert loss(turns[:, 0, [0, 4, 3, 2, 1, 8, 7, 6, 5]]).min() > 0.5


def test_augmented_keypoints_stay_on_their_fruit(batches):
    for step in range(6):
        batch = batches[step]
        centres, boxes = batch.keypoints[~batch.doubtful, 0, 0], batch.boxes[~batch.doubtful]
        assert ((centres > boxes[:, :2]) & (centres < boxes[:, 2:])).all(1).float().mean() > 0.8


@pytest.mark.full
def test_paper_preset_learns_exports_and_runs_in_the_node(examples, frames, tmp_path):
    rows, truths = [], []
    for number, (frame, example) in enumerate(zip(frames[:6], examples, strict=False)):
        index = np.argmax([fruit.visibility for fruit in frame.fruits])
        truth, label = frame.fruits[index], example.labels[index]
        x, y = corner = (truth.box_xyxy[:2] - 20 - 5 * number).clip(0, (800 - 128, 600 - 128)).astype(int)
        crop = read_rgb(frame.image)[y : y + 128, x : x + 128]
        box, keypoints = truth.box_xyxy - (x, y, x, y), label.keypoints * (800, 600) - corner
        rows.append((crop, 1.0, False, number, box, 0, truth.ripeness, False, keypoints, label.size_ratio))
        truths.append((crop, Camera(128, 128, 400.32, 400.32, 400.0 - x, 300.0 - y), truth.T_camera_fruit))
    columns = (torch.tensor(np.array(column)) for column in zip(*rows, strict=True))
    batch = Batch(*(column.float() if column.is_floating_point() else column for column in columns))

    torch.manual_seed(0)

    def loss_terms(network, batch):
        with session.half_precision(batch.images.device):
            grid = network(batch.images)
        return detector_losses(network, grid, batch)

    run = session.Session(Network(PRESETS["paper"]), loss_terms, PRESETS["paper"].learning_rate, session.Budget(130))
    losses = [run.step(batch)["pose"] for _ in range(130)]
    assert losses[-1] < losses[0] / 20
    write_tensors(tmp_path / DETECTOR.weights, run.average.state_dict())
    ModelInfo("paper", ["strawberry"]).write(tmp_path)
    assert report(tmp_path, "export", tmp_path)["difference_from_pytorch"] < 1e-3

    with perception(tmp_path / "log", model=str(tmp_path), min_score=0.2) as probe:
        for crop, camera, truth in truths:
            pose = to_matrix(probe.detect(to_image(probe.header(), crop), camera).detections[0].bbox.center)
            assert np.linalg.norm(pose[:3, 3] - truth[:3, 3]) < 0.15 * np.linalg.norm(truth[:3, 3])
            assert axis_error(pose, truth) < np.radians(15)


@pytest.mark.parametrize(("only", "files"), [("detector", DETECTOR), ("crops", CROPS)])
def test_an_interrupted_run_ends_where_an_unbroken_one_does(scenes, tmp_path, monkeypatch, only, files):
    monkeypatch.setattr(trainer, f"export_{only}", lambda *_: 0)
    plan = Plan(steps=6, init=SHIPPED, synthetic=(scenes,), batch_size=2, crop_batch_size=8, only=only)
    trainer.train(plan, tmp_path / "unbroken", "cpu")
    step = session.Session.step

    def interrupted(run, batch):
        if run.done == 3:
            raise KeyboardInterrupt
        return step(run, batch)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(session, "_CHECKPOINT_SECONDS", 0)
        patch.setattr(session.Session, "step", interrupted)
        trainer.train(plan, tmp_path / "resumed", "cpu")
    (checkpoint,) = (tmp_path / "resumed").glob("*checkpoint.safetensors")
    assert read_tensors(checkpoint)["done"] == 3
    trainer.train(plan, tmp_path / "resumed", "cpu")
    torch.testing.assert_close(*(read_tensors(tmp_path / name / files.weights) for name in ("resumed", "unbroken")))


def test_fine_tuning_on_boxes_learns_a_new_look_and_keeps_the_pose(frames, detector, tmp_path):
    # A white variety under violet grow lights, which the shipped model has never seen.
    for number, frame in enumerate(frames):
        folder = tmp_path / ("train" if number < 8 else "valid")
        folder.mkdir(exist_ok=True)
        Image.fromarray(read_rgb(frame.image)[..., [1, 2, 0]]).save(folder / f"{number}.jpg")
        rows = [
            (int(not fruit.ripe), *(box := fruit.box_xyxy.reshape(2, 2) / (800, 600)).mean(0), *np.ptp(box, axis=0))
            for fruit in frame.fruits
            if fruit.visibility > 0.3
        ]
        np.savetxt(folder / f"{number}.txt", rows, "%g")
    (tmp_path / "classes.txt").write_text("ripe\nunripe\n")
    before = report(tmp_path, "evaluate", tmp_path / "valid")
    report(tmp_path, "train", tmp_path / "mine", "--photos", tmp_path / "train", "--steps", 120, "--batch-size", 8)
    after = report(tmp_path, "evaluate", tmp_path / "valid", "--model", tmp_path / "mine")
    assert after["ap50"] > before["ap50"] + 0.05
    old, new = (evaluate_frames(model, frames)["headline"] for model in (detector, Detector(tmp_path / "mine")))
    assert new["median_axis_error_deg"] < old["median_axis_error_deg"] + 3
    assert new["same_with_true_size_given_m"] < old["same_with_true_size_given_m"] + 0.005


def test_the_shipped_onnx_is_the_export_of_the_shipped_weights(tmp_path, sample):
    report(tmp_path, "export", "shipped", "--to", tmp_path / "copy")
    shipped, again = (Detector(model, precision="float32").detect(sample) for model in (SHIPPED, tmp_path / "copy"))
    np.testing.assert_allclose(*([fruit.T_camera_fruit for fruit in fruits] for fruits in (shipped, again)), atol=1e-3)
    assert {path.name for path in SHIPPED.iterdir()} == {path.name for path in (tmp_path / "copy").iterdir()}
    assert all(b"site-packages" not in path.read_bytes() for path in SHIPPED.glob("*.onnx"))


@pytest.mark.skipif(not has_8_bit_sums(), reason="this processor runs the networks in floats")
def test_the_8_bit_networks_answer_as_the_float_ones_do(detector, frames):
    exact = Detector(precision="float32")
    assert (detector.runtime.precision, exact.runtime.precision) == ("int8", "float32")
    ours, theirs = (evaluate_frames(model, frames)["headline"] for model in (detector, exact))
    assert ours["ap50"] == pytest.approx(theirs["ap50"], abs=0.03)
    assert ours["median_axis_error_deg"] == pytest.approx(theirs["median_axis_error_deg"], abs=1.5)


def test_model_labels_read_back_and_keep_given_boxes(tmp_path, detector, sample):
    (tmp_path / "photos").mkdir()
    shutil.copy(SAMPLE, tmp_path / "photos")
    (tmp_path / "photos/sample.txt").write_text("0 0.02 0.02 0.04 0.04")
    report(tmp_path, "label", tmp_path / "photos", tmp_path / "out/labels.json", "--keep-labels", "--classes", "ripe")
    (photo,) = read_photo_set(tmp_path / "out/labels.json").photos
    np.testing.assert_allclose(photo.boxes[0], [0, 0, 0.04, 0.04])
    assert (~photo.doubtful).sum() == pytest.approx(len(detector.detect(sample)) + 1, abs=3)


def test_training_refuses_a_folder_in_use(scenes, tmp_path, capsys):
    (tmp_path / "thesis.txt").write_text("only copy")
    assert main(["train", str(tmp_path), "--synthetic", str(scenes), "--steps", "1"]) == 1
    assert "not empty" in capsys.readouterr().err


def test_bench_reports_milliseconds_beside_the_ratio(tmp_path, scenes):
    bench = report(tmp_path, "bench", "--rounds", 1, "--sweep", scenes)
    assert bench["image"] == "800x600"
    assert 10 <= bench["fruit"] <= 16
    assert bench["ratio"] == pytest.approx(bench["paper_network_ms"] / bench["image_to_poses_ms"])
    assert bench["tracking_ratio"] == pytest.approx(bench["paper_network_ms"] / bench["with_depth_and_tracking_ms"])
