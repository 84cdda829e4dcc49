import numpy as np
import pytest
from PIL import Image

from fruit_core.categories import CATEGORY_NAMES
from fruit_core.photo_sets import read_photo_set
from seed_perception.evaluation import evaluate_photos


def test_hanging_fruit_is_found_and_its_ripeness_read(detector, real_data):
    report = evaluate_photos(detector, read_photo_set(real_data / "strawberry-hanging", ["ripe", "unripe"]))
    assert report["ap50"] >= 0.735
    assert report["ripeness_accuracy"] >= 0.9


def test_produce_is_found_in_phone_photos(detector, real_data):
    report = evaluate_photos(detector, read_photo_set(real_data / "produce-phone"))
    assert report["ap50"] >= 0.6
    assert report["category_accuracy"] >= 0.85


@pytest.mark.parametrize("side", [100, 600])
def test_close_ups_that_fill_the_frame_get_their_category_at_any_angle(detector, real_data, side):
    rng, right = np.random.default_rng(0), []
    for photo in read_photo_set(real_data / "produce-phone").photos:
        if len(photo.boxes) == 1:
            with Image.open(photo.image) as image:
                corners = photo.boxes.reshape(2, 2) * image.size
                middle, half = corners.mean(0), 0.52 * np.ptp(corners, axis=0).max()
                turned = image.rotate(rng.uniform(0, 360), Image.BICUBIC, center=tuple(middle), fillcolor="white")
            fruits = detector.detect(np.asarray(turned.crop((*middle - half, *middle + half)).resize((side, side))))
            right.append(bool(fruits) and fruits[0].category == CATEGORY_NAMES[photo.categories[0]])
    assert len(right) > 15
    assert np.mean(right) >= 0.85
