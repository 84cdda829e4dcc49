"""One scene of a data set, from its seed to its files: the unit of work, on this machine or another."""

from dataclasses import dataclass
from pathlib import Path

from fruit_core import bop
from fruit_core.bop_writer import SceneWriter
from fruit_core.files import write_json
from straw6d_sim.gazebo import GazeboError
from straw6d_sim.labels import label_view
from straw6d_sim.layouts import make_scene
from straw6d_sim.recipe import Recipe
from straw6d_sim.renderers import open_renderer

SPLITS = "splits"
_ATTEMPTS = 3


@dataclass(frozen=True)
class SceneOrder:
    recipe: Recipe
    point_clouds: bool
    renderer: str
    lean: bool
    samples: int

    def render(self, root: Path, index: int) -> None:
        scene = make_scene(self.recipe, index)
        names = [category.name for category in self.recipe.catalogue()]
        meshes = {number: fruit.body.mesh for number, fruit in enumerate(scene.fruits) if fruit.off_lattice}
        if scene.splits:
            (root / SPLITS).mkdir(exist_ok=True)
            write_json(root / SPLITS / f"{index:06d}.json", scene.splits)
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                writer = SceneWriter(bop.scene_folder(root, index), self.point_clouds, self.lean, names, meshes)
                with open_renderer(self.renderer, scene, self.samples) as camera:
                    for view in scene.views:
                        writer.add(label_view(scene, view, *camera.render(view)))
                return writer.finish()
            except GazeboError:
                if attempt == _ATTEMPTS:
                    raise
