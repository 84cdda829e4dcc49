"""Renders a recipe's scenes into a BOP data set, several at a time, and picks up where it stopped."""

import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from contextlib import AbstractContextManager, closing, nullcontext
from itertools import islice
from pathlib import Path

import cv2
from tqdm import tqdm

from fruit_core import bop
from fruit_core.catalogue import write_catalogue
from fruit_core.errors import InputError
from fruit_core.files import claim_resumable
from fruit_core.processes import die_with_parent
from straw6d_sim.gazebo import Gazebo
from straw6d_sim.layouts import make_scene
from straw6d_sim.recipe import Recipe
from straw6d_sim.renderers import SAMPLES
from straw6d_sim.scene_order import SceneOrder

# One more than the cores, since each server idles while it loads and between frames. Each takes about 0.7 GB.
_LOCAL_JOBS = min(len(os.sched_getaffinity(0)) + 1, 8)
_BARE_VIEWS, _BARE_FRAMES = 3, 8


def generate(
    root: Path,
    recipe: Recipe,
    scenes: int,
    point_clouds: bool = False,
    jobs: int | None = None,
    renderer: str = "gazebo",
    lean: bool = False,
    samples: int = SAMPLES,
    cluster: str | None = None,
) -> list[int]:
    """Bring `root` up to `scenes` scenes, and return those that had to be rendered. `cluster` is a Ray address."""
    settings = recipe.settings() | {
        "point_clouds": point_clouds,
        "renderer": None if renderer == "gazebo" else renderer,
        "samples": samples if renderer == "mitsuba" else None,
        "lean": lean or None,
    }
    with _workers(cluster) as render:
        claim_resumable(root / bop.MANIFEST, {"format_version": bop.FORMAT_VERSION, "simulated": True, **settings})
        write_catalogue(root, recipe.catalogue())
        missing = [index for index in range(scenes) if not bop.scene_folder(root, index).exists()]
        order, there = SceneOrder(recipe, point_clouds, renderer, lean, samples), scenes - len(missing)
        with (
            tqdm(total=scenes * recipe.views, initial=there * recipe.views, unit="frame", smoothing=0) as bar,
            closing(render(root, order, missing, jobs)) as rendered,
        ):
            for _ in rendered:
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


def _workers(cluster: str | None) -> AbstractContextManager[Callable[..., Generator[None]]]:
    if cluster is None:
        return nullcontext(_render_here)
    try:
        from straw6d_sim.cluster import connected
    except ModuleNotFoundError as error:
        raise InputError(
            f"--ray needs {error.name}: use ./run, or install fruitpose with its `cluster` extra"
        ) from error
    return connected(cluster)


def _render_here(root: Path, order: SceneOrder, scenes: Sequence[int], jobs: int | None) -> Generator[None]:
    """Yields as each scene is finished."""
    jobs, waiting = jobs or _LOCAL_JOBS, iter(scenes)
    running: set[Future[None]] = set()
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _start_worker) as pool:
        # Nothing is queued ahead, so that an interrupt doesn't wait for it.
        while running := running | {
            pool.submit(_render_scene, root, order, index) for index in islice(waiting, jobs - len(running))
        }:
            done, running = wait(running, return_when=FIRST_COMPLETED)
            for future in done:
                yield future.result()


def _start_worker() -> None:
    die_with_parent()
    cv2.setNumThreads(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _render_scene(root: Path, order: SceneOrder, index: int) -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        order.render(root, index)
    finally:
        # An idle worker would answer Ctrl-C with a traceback.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
