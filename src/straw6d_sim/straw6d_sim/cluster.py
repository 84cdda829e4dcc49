"""Renders scenes on a running Ray cluster. Inputs and scenes travel through Ray, so no disk is shared."""

import hashlib
import logging
import os
import shutil
import socket
import sys
import tempfile
import uuid
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import chdir, contextmanager
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import cv2
import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from tqdm import tqdm

import fruit_core
from fruit_core import bop
from fruit_core.errors import InputError, blame
from straw6d_sim.recipe_files import files_of, moved, relocated
from straw6d_sim.scene_order import SceneOrder

_RETRIES = 10
"""Times that a scene is begun again because its worker or machine died."""
_PATIENCE = 10.0


@contextmanager
def connected(address: str) -> Iterator[Callable[..., Generator[None]]]:
    """Gives the function that renders there. `address` is HOST:PORT or `auto`; no cluster is started here."""
    with blame(f"--ray {address}", RayError, RuntimeError):
        if address != "auto":
            head = urlsplit(f"//{address}")
            if not (head.hostname and head.port):
                raise InputError("give the head's HOST:PORT, or auto")
            # Ray would go on trying for minutes.
            socket.create_connection((head.hostname, head.port), _PATIENCE).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    try:
        yield _render_all
    finally:
        ray.shutdown()


def _render_all(root: Path, order: SceneOrder, scenes: Sequence[int], jobs: int | None) -> Generator[None]:
    """Yields as each scene arrives in `root`."""
    run, waiting = uuid.uuid4().hex, iter(scenes)
    running: dict[Any, int] = {}
    # Relative to a worker's scratch folder. Workers outlive a run and cache by path, so each run has its own.
    mirror = Path(run)
    inputs = ray.put({moved(path, mirror): ray.put(path.read_bytes()) for path in files_of(order.recipe)})
    sent = ray.put(replace(order, recipe=relocated(order.recipe, mirror)))
    if not ray.cluster_resources().get("CPU"):
        tqdm.write("The cluster has no CPU yet; waiting for a worker to join", sys.stderr)
    try:
        while True:
            # More than can run, so that no core idles and a cluster that can grow sees a reason to.
            room = jobs or 2 * int(ray.cluster_resources().get("CPU", 1))
            for index in islice(waiting, max(room - len(running), 0)):
                running[_render.remote(run, _source_digest(), sent, inputs, index)] = index
            if not running:
                return
            for done in ray.wait(list(running), timeout=_PATIENCE)[0]:
                index = running.pop(done)
                _store(root, index, _result(done, index))
                yield
    finally:
        for task in running:
            ray.cancel(task)
        _clean_up(run)


def _result(task: Any, index: int) -> dict[Path, bytes]:
    try:
        return ray.get(task)
    except RayError as error:
        cause = error.cause if isinstance(error, RayTaskError) else error
        raise InputError(f"--ray: scene {index} failed on a worker: {str(cause).strip().splitlines()[-1]}") from error


def _store(root: Path, index: int, files: dict[Path, bytes]) -> None:
    """The scene appears under its name last, as in a local run."""
    arrival = root / ".arriving"
    shutil.rmtree(arrival, ignore_errors=True)
    scene = bop.scene_folder(Path(), index)
    for name, content in files.items():
        path = (arrival if name.is_relative_to(scene) else root) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    (root / scene).parent.mkdir(exist_ok=True)
    (arrival / scene).rename(root / scene)
    shutil.rmtree(arrival)


def _clean_up(run: str) -> None:
    machines = [NodeAffinitySchedulingStrategy(node["NodeID"], False) for node in ray.nodes() if node["Alive"]]
    tasks = [_remove_scratch.options(scheduling_strategy=machine).remote(run) for machine in machines]
    ray.wait(tasks, num_returns=len(tasks), timeout=3 * _PATIENCE)


@ray.remote(num_cpus=1, max_retries=_RETRIES, scheduling_strategy="SPREAD")
def _render(run: str, source: str, order: SceneOrder, inputs: dict[Path, Any], index: int) -> dict[Path, bytes]:
    if source != _source_digest():
        raise InputError(f"{socket.gethostname()} has another version of fruitpose, whose labels could differ")
    cv2.setNumThreads(1)
    scratch = _scratch(run)
    for name, content in inputs.items():
        if not (path := scratch / name).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            # Other workers on this machine may be writing the same file.
            (part := scratch / f"{os.getpid()}.part").write_bytes(ray.get(content))
            part.replace(path)
    with chdir(scratch), tempfile.TemporaryDirectory(dir=scratch) as folder:
        order.render(Path(folder), index)
        return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@ray.remote(num_cpus=0, max_retries=0)
def _remove_scratch(run: str) -> None:
    shutil.rmtree(_scratch(run), ignore_errors=True)


def _scratch(run: str) -> Path:
    """This machine's folder for this run."""
    folder = Path(tempfile.gettempdir(), f"straw6d-{run}-{ray.get_runtime_context().get_node_id()[:8]}")
    folder.mkdir(0o700, exist_ok=True)
    return folder


@cache
def _source_digest() -> str:
    packages = (Path(file).parent for file in (fruit_core.__file__, __file__))
    return hashlib.sha256(
        b"".join(path.read_bytes() for one in packages for path in sorted(one.rglob("*.py")))
    ).hexdigest()
