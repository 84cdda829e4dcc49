from fruit_core.photo_sets import read_photo_set
from seed_perception.evaluation import evaluate_photos


def test_hanging_fruit_is_found_and_its_ripeness_read(detector, real_data):
    report = evaluate_photos(detector, read_photo_set(real_data / "strawberry-hanging", ["ripe", "unripe"]))
    assert report["ap50"] >= 0.7
    assert report["ripeness_accuracy"] >= 0.9
