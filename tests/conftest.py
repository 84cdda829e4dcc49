import os
from pathlib import Path

import pytest
import rclpy
from hypothesis import settings
from rclpy.signals import SignalHandlerOptions

from fruit_core import bop
from fruit_core.images import read_rgb
from fruit_ros.isolation import isolated
from seed_perception import Detector
from seed_perception.benchmark import SAMPLE
from straw6d_sim.generator import generate
from straw6d_sim.layouts import Recipe

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def ros():
    with isolated():
        rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
        yield
        rclpy.shutdown()


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """Hanging fruit through the paper's camera, from a seed that the shipped model never saw."""
    root = tmp_path_factory.mktemp("scenes")
    generate(root, Recipe(seed=900, preset="paper", layout="table-top", views=4), scenes=3)
    return root


@pytest.fixture(scope="session")
def frames(scenes):
    return list(bop.read_frames(scenes))


@pytest.fixture(scope="session")
def detector():
    return Detector()


@pytest.fixture(scope="session")
def sample():
    return read_rgb(SAMPLE)


@pytest.fixture(scope="session")
def real_data():
    if "FRUITPOSE_DATA" not in os.environ:
        pytest.skip("FRUITPOSE_DATA doesn't name a folder of real photos")
    return Path(os.environ["FRUITPOSE_DATA"])
