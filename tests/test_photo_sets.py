import json

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from fruit_core.errors import InputError
from fruit_core.metrics import average_precision, match_boxes
from fruit_core.photo_sets import read_photo_set

BOXES = [[0.4, 0.3, 0.6, 0.7], [0.0, 0.0, 0.2, 0.2]]


@pytest.fixture
def folder(tmp_path):
    for name in ("images", "labels"):
        (tmp_path / name).mkdir()
    Image.new("RGB", (200, 100)).save(tmp_path / "images/fraise é.JPG")
    return tmp_path


def write_labels(folder, text):
    (folder / "labels/fraise é.txt").write_bytes(text.encode())


def write_coco(folder, width=200):
    categories = [{"id": 0, "name": "berries"}, {"id": 1, "name": "Ripe", "supercategory": "berries"}]
    coco = {
        "images": [{"id": 7, "file_name": "images\\fraise é.JPG", "width": width, "height": 100}],
        "categories": [*categories, {"id": 2, "name": "unripe_strawberry"}],
        "annotations": [
            {"image_id": 7, "category_id": 1, "bbox": [80, 30, 40, 40]},
            {"image_id": 7, "category_id": 2, "bbox": [0, 0, 40, 20]},
        ],
    }
    (folder / "boxes.json").write_text(json.dumps(coco))


@pytest.mark.parametrize(
    "text",
    [
        "0 0.5 0.5 0.2 0.4\n1 0.1 0.1 0.2 0.2\n",
        "\ufeff0\t0.5 0.5 0.2 0.4 \r\n\r\n1 0.1 0.1 0.2 0.2",
        "0 0.4 0.3 0.6 0.3 0.5 0.7\n1 0.1 0.1 0.2 0.2\n2 0.5 0.5 0.1 0.1",
    ],
)
def test_yolo_as_people_save_it(folder, text):
    write_labels(folder, text)
    (folder / "data.yaml").write_bytes(b"names:\r\n  0: ripe\r\n  1: unripe\r\n  2: other\r\n")
    photos = read_photo_set(folder)
    np.testing.assert_allclose(photos.photos[0].boxes, BOXES)
    assert photos.photos[0].ripeness.tolist() == [1, 0]
    assert not photos.ripe_only


def test_coco_gives_the_same(folder):
    write_coco(folder)
    (photo,) = read_photo_set(folder).photos
    np.testing.assert_allclose(photo.boxes, BOXES)
    assert photo.ripeness.tolist() == [1, 0]


def test_coco_boxes_for_another_shape_of_image_are_refused(folder):
    write_coco(folder, width=50)
    with pytest.raises(InputError, match="another shape"):
        read_photo_set(folder)


@pytest.mark.parametrize(
    ("text", "classes", "cause"),
    [
        ("0 0.5 0.5 0.2 0.4", None, "--classes"),
        ("0 0.5 0.5 0.2 0.4", ["half-ripe"], "half-ripe"),
        ("0 100 50 40 40", ["ripe"], "line 1.*fractions"),
        ("\n3 0.5 0.5 0.2 0.4", ["ripe"], "line 2.*class 3"),
        ("0 0,5 0,5 0,2 0,4", ["ripe"], "line 1.*0,5"),
    ],
)
def test_ambiguous_labels_are_not_guessed(folder, text, classes, cause):
    write_labels(folder, text)
    with pytest.raises(InputError, match=cause):
        read_photo_set(folder, classes)


def test_ap50_agrees_with_pycocotools():
    rng = np.random.default_rng(0)
    truth = np.c_[rng.uniform(0, 200, (30, 2)), rng.uniform(15, 40, (30, 2))]
    found = np.vstack([truth[:25], truth[:15]]) + rng.normal(0, 4, (40, 4))
    scores = np.sort(rng.random(40))[::-1]
    labels = [
        {"id": n, "image_id": 1, "category_id": 1, "bbox": box, "area": 1, "iscrowd": 0}
        for n, box in enumerate(truth.tolist(), 1)
    ]
    coco = COCO()
    coco.dataset = {"info": {}, "images": [{"id": 1}], "categories": [{"id": 1}], "annotations": labels}
    coco.createIndex()
    oracle = COCOeval(coco, coco.loadRes(np.c_[np.ones(40), found, scores, np.ones(40)]), "bbox")
    for step in (oracle.evaluate, oracle.accumulate, oracle.summarize):
        step()
    found, truth = (np.c_[boxes[:, :2], boxes[:, :2] + boxes[:, 2:]] for boxes in (found, truth))
    correct = match_boxes(found, truth, np.zeros(30, bool)) >= 0
    assert 0.1 < oracle.stats[1] < 0.9
    assert average_precision(scores, correct, 30) == pytest.approx(oracle.stats[1])
