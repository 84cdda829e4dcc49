"""Renders a recipe's scenes into a BOP data set, several at a time, and picks up where it stopped."""

import multiprocessing
import os
import signal
import time
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from itertools import islice
from pathlib import Path

import cv2
from tqdm import tqdm

from fruit_core import bop
from fruit_core.bop_writer import SceneWriter
from fruit_core.catalogue import write_catalogue
from fruit_core.files import claim_resumable, write_json
from fruit_core.processes import die_with_parent
from straw6d_sim.gazebo import Gazebo, GazeboError
from straw6d_sim.labels import label_view
from straw6d_sim.layouts import make_scene
from straw6d_sim.recipe import Recipe
from straw6d_sim.renderers import SAMPLES, open_renderer

# One more than the cores, since each server idles while it loads and between frames. Each takes about 0.7 GB.
DEFAULT_JOBS = min(len(os.sched_getaffinity(0)) + 1, 8)
SPLITS = "splits"
_ATTEMPTS = 3
_BARE_VIEWS, _BARE_FRAMES = 3, 8


def generate(
    root: Path,
    recipe: Recipe,
    scenes: int,
    point_clouds: bool = False,
    jobs: int = DEFAULT_JOBS,
    renderer: str = "gazebo",
    lean: bool = False,
    samples: int = SAMPLES,
) -> list[int]:
    """Bring `root` up to `scenes` scenes, and return those that had to be rendered."""
    settings = recipe.settings() | {
        "point_clouds": point_clouds,
        "renderer": None if renderer == "gazebo" else renderer,
        "samples": samples if renderer == "mitsuba" else None,
        "lean": lean or None,
    }
    claim_resumable(root / bop.MANIFEST, {"format_version": bop.FORMAT_VERSION, "simulated": True, **settings})
    write_catalogue(root, recipe.catalogue())
    missing = [index for index in range(scenes) if not bop.scene_folder(root, index).exists()]
    waiting = iter(missing)
    running: set[Future[None]] = set()
    with (
        tqdm(
            total=scenes * recipe.views, initial=(scenes - len(missing)) * recipe.views, unit="frame", smoothing=0
        ) as bar,
        ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _start_worker) as pool,
    ):
        # Nothing is queued ahead, so that an interrupt doesn't wait for it.
        while running := running | {
            pool.submit(_render_scene, root, recipe, index, point_clouds, renderer, lean, samples)
            for index in islice(waiting, jobs - len(running))
        }:
            done, running = wait(running, return_when=FIRST_COMPLETED)
            for future in done:
                future.result()
                bar.update(recipe.views)
    return missing


def bare_frame_rate(recipe: Recipe, scenes: list[int]) -> float:
    """What Gazebo does with nothing to wait for: no loading, moving, labelling or saving."""
    seconds = []
    for index in tqdm(scenes, unit="scene"):
        scene = make_scene(recipe, index)
        with Gazebo(scene) as gazebo:
            for view in scene.views[:_BARE_VIEWS]:
                gazebo.render(view)
                started = time.monotonic()
                gazebo.step(_BARE_FRAMES)
                seconds.append((time.monotonic() - started) / _BARE_FRAMES)
    return len(seconds) / sum(seconds)


def _start_worker() -> None:
    die_with_parent()
    cv2.setNumThreads(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _render_scene(
    root: Path, recipe: Recipe, index: int, point_clouds: bool, renderer: str, lean: bool, samples: int
) -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        scene = make_scene(recipe, index)
        names = [category.name for category in recipe.catalogue()]
        meshes = {number: fruit.body.mesh for number, fruit in enumerate(scene.fruits) if fruit.off_lattice}
        if scene.splits:
            (root / SPLITS).mkdir(exist_ok=True)
            write_json(root / SPLITS / f"{index:06d}.json", scene.splits)
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                writer = SceneWriter(bop.scene_folder(root, index), point_clouds, lean, names, meshes)
                with open_renderer(renderer, scene, samples) as camera:
                    for view in scene.views:
                        writer.add(label_view(scene, view, *camera.render(view)))
                return writer.finish()
            except GazeboError:
                if attempt == _ATTEMPTS:
                    raise
    finally:
        # An idle worker would answer Ctrl-C with a traceback.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
