"""Image to poses, and one crop, timed in turns with the papers' networks on the same runtime and cores."""

import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from fruit_core import bop
from fruit_core.catalogue import read_catalogue
from fruit_core.categories import CATEGORIES
from fruit_core.images import read_photo
from seed_perception import Tracker
from seed_perception.detector import Detector
from seed_perception.estimates import CropReader
from seed_perception.model_folder import CROPS, DETECTOR
from seed_perception.presets import CROP_PRESETS, PRESETS
from seed_perception.runtime import Runtime, fit_input

SAMPLE = Path(__file__).with_name("sample.jpg")
_FRAMES_A_ROUND, _CROPS_A_CALL, _MOST_SWEPT = 10, 12, 40


def benchmark(
    detector: Detector, image: Path, rounds: int, provider: str, crops: bool = False, sweep: Path | None = None
) -> dict[str, Any]:
    rgb, camera = read_photo(image)
    paper = _paper_detector(provider, detector.runtime.threads)
    paper_input, our_input = fit_input(rgb, PRESETS["paper"].input_pixels), fit_input(rgb, detector.input_pixels)
    # Each has its calls a round, and the items that one call handles.
    contenders: dict[str, tuple[Callable[[], object], int, int]] = {
        "paper_network_ms": (lambda: paper.run(paper_input, 1), 1, 1),
        "image_to_poses_ms": (lambda: detector.detect(rgb, camera), _FRAMES_A_ROUND, 1),
        "of_which_network_ms": (lambda: detector.runtime.run(our_input, detector.min_score), _FRAMES_A_ROUND, 1),
    }
    if crops and detector.crop_reader:
        paper_reader = _paper_crop_reader(provider, detector.runtime.threads)
        contenders["paper_crop_ms"] = _reading(paper_reader, len(CATEGORIES)), 1, _CROPS_A_CALL
        contenders["crop_ms"] = _reading(detector.crop_reader, len(detector.categories)), _FRAMES_A_ROUND, _CROPS_A_CALL
    if sweep:
        contenders["with_depth_and_tracking_ms"] = _tracking(detector, sweep)
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, (call, count, items) in contenders.items():
            times[name].append(1000 * timeit.timeit(call, number=count) / count / items)
    # The first round warms up.
    medians = {name: median(values[1:]) for name, values in times.items()}
    return {
        "image": f"{camera.width}x{camera.height}",
        "fruit": len(detector.detect(rgb, camera)),
        "provider": detector.runtime.provider,
        "precision": detector.runtime.precision,
        "threads": detector.runtime.threads,
        **medians,
        "ratio": medians["paper_network_ms"] / medians["image_to_poses_ms"],
        **({"crop_ratio": medians["paper_crop_ms"] / medians["crop_ms"]} if "crop_ms" in medians else {}),
        **({"tracking_ratio": medians["paper_network_ms"] / medians["with_depth_and_tracking_ms"]} if sweep else {}),
    }


def _tracking(detector: Detector, sweep: Path) -> tuple[Callable[[], object], int, int]:
    """A pass through the first scene of a generated data set, with sensor noise, as video."""
    from seed_perception.evaluation.inputs import Input, Rig

    frames = bop.read_scene(bop.scene_folders(sweep)[0], read_catalogue(sweep))[:_MOST_SWEPT]
    rigs = [Rig(frame, Input("rgbd"), True) for frame in frames]
    views = [(*rig.expose(), frame.camera, rig.T_world_camera) for rig, frame in zip(rigs, frames, strict=True)]

    def track() -> None:
        tracker = Tracker(detector)
        for index, (rgb, depth, camera, T_world_camera) in enumerate(views):
            tracker.update(detector.detect(rgb, camera, depth), camera, T_world_camera, index / 30, depth)

    return track, 1, len(views)


def _reading(reader: CropReader, categories: int) -> Callable[[], object]:
    crops = np.random.default_rng(0).integers(0, 256, (_CROPS_A_CALL, reader.side, reader.side, 3), np.uint8)
    placement, votes = (np.full((_CROPS_A_CALL, width), 0.1, np.float32) for width in (4, categories))
    return lambda: reader.run(crops, placement, votes)


def _paper_detector(provider: str, threads: int) -> Runtime:
    """Untrained, since its speed doesn't depend on its weights."""
    from seed_perception.training.export import write_detector
    from seed_perception.training.network import Network

    with tempfile.TemporaryDirectory() as folder:
        write_detector(Network(PRESETS["paper"]), Path(folder, DETECTOR.onnx))
        return Runtime(Path(folder, DETECTOR.onnx), provider, threads)


def _paper_crop_reader(provider: str, threads: int) -> CropReader:
    from seed_perception.training.crop_network import CropNetwork
    from seed_perception.training.export import write_crops

    with tempfile.TemporaryDirectory() as folder:
        write_crops(CropNetwork(CROP_PRESETS["paper"], CATEGORIES), Path(folder, CROPS.onnx))
        return CropReader(Path(folder, CROPS.onnx), CATEGORIES, provider, threads)
