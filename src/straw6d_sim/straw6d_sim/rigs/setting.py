"""A scene in front of the robot, with what can change in it."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from fruit_core.arrays import Array
from fruit_core.camera import Camera
from fruit_core.errors import InputError, blame
from fruit_core.transforms import look_at, rigid
from straw6d_sim.produce.items import Item
from straw6d_sim.scene import Light, Part, Scene
from straw6d_sim.surroundings import Surroundings

CAMERA = Camera.centred(1280, 720, 640 / np.tan(np.radians(40)))
"""Like a Femto Bolt's colour camera."""
_FACING_THE_ROBOT = np.array([[0.0, 1, 0], [-1, 0, 0], [0, 0, 1]])


@dataclass(frozen=True)
class Setting:
    scene: Scene
    occluders: list[Part] = field(default_factory=list)
    """Those of the scene's scenery that are put there later."""
    write_truth: Callable[[Path], None] | None = None
    """Fills a folder that exists."""

    def store_truth(self, folder: Path) -> None:
        """Write the truth files, but never over those of another scene."""
        assert self.write_truth
        with blame(folder):
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch:
                self.write_truth(Path(scratch))
                files = {new: folder / new.name for new in Path(scratch).iterdir()}
                if any(old.exists() and old.read_bytes() != new.read_bytes() for new, old in files.items()):
                    raise InputError("holds the truth of another scene; name a new truth_folder")
                for new, old in files.items():
                    new.replace(old)


def facing_the_robot(origin: ArrayLike) -> Array:
    """`T_base_stage`. Stages are built to be seen from -y, and the robot stands toward -x."""
    return rigid(_FACING_THE_ROBOT, origin)


def lit_scene(rng: Generator, things: Item, target: Array, standoff: ArrayLike, camera: Camera) -> Scene:
    """`things` are in the base frame. The one view faces `target` from `standoff` beside it."""
    lights, ambient = Surroundings(rng, ()).daylight()
    # Shadows take a third of a frame's time, and the board alone casts none.
    lights = [
        Light(_FACING_THE_ROBOT @ one.direction, one.colour, one.casts_shadows and bool(things.fruits))
        for one in lights
    ]
    return Scene(things.fruits, things.scenery, lights, ambient, camera, [look_at(target + standoff, target)])
