"""The kinds of data set, with what each takes and assumes."""

from dataclasses import dataclass

from straw6d_sim.orbit import VIEWS

TEST_SEED = 9000


@dataclass(frozen=True)
class Preset:
    options: tuple[str, ...]
    """Those that not every preset takes."""
    views: int = 80
    scenes: int = 24
    seed: int = 0
    renderer: str = "gazebo"


_TRAINING = ("views", "layout", "backgrounds", "hdri")
PRESETS = {
    "varied": Preset(_TRAINING),
    "paper": Preset(_TRAINING),
    "produce": Preset((*_TRAINING, "categories", "textures", "mesh"), views=10),
    "strawberry-test": Preset((), VIEWS, 80, TEST_SEED),
    "produce-test": Preset(("distance", "scans"), VIEWS, 40, TEST_SEED, "mitsuba"),
}
