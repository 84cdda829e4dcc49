"""Videos of a camera that sweeps along a row of strawberries: `./run python tests/sweeps.py OUT [SCENES]`."""

import sys
from pathlib import Path

import numpy as np

from fruit_core import bop
from fruit_core.bop_writer import SceneWriter
from fruit_core.files import write_json
from straw6d_sim.labels import label_view
from straw6d_sim.layouts import make_scene, sweep_view
from straw6d_sim.recipe import Recipe
from straw6d_sim.renderers import open_renderer


def write_sweeps(root, scenes=12, seed=9500, frames=40):
    """Rows that hang and rows on a bed in turn, each passed once from end to end on the simulated camera's path."""
    (root / "scenes").mkdir(parents=True)
    write_json(root / bop.MANIFEST, {"format_version": bop.FORMAT_VERSION, "simulated": True})
    for index in range(scenes):
        layout = ("table-top", "bed")[index % 2]
        scene = make_scene(Recipe(seed=seed, preset="paper", layout=layout, views=1), index)
        writer = SceneWriter(bop.scene_folder(root, index))
        with open_renderer("opengl", scene) as camera:
            for phase in np.linspace(-0.25, 0.25, frames):
                view = sweep_view(scene, layout, phase)
                writer.add(label_view(scene, view, *camera.render(view)))
        writer.finish()


if __name__ == "__main__":
    write_sweeps(Path(sys.argv[1]), *map(int, sys.argv[2:]))
