"""Image to poses, timed in turns with the `paper` network alone on the same runtime and cores."""

import tempfile
import timeit
from pathlib import Path
from statistics import median
from typing import Any

from fruit_core.images import read_photo
from seed_perception.detector import Detector
from seed_perception.model_folder import DETECTOR
from seed_perception.presets import PRESETS
from seed_perception.runtime import Runtime, fit_input

SAMPLE = Path(__file__).with_name("sample.jpg")
_FRAMES_A_ROUND = 10


def benchmark(detector: Detector, image: Path, rounds: int, provider: str) -> dict[str, Any]:
    rgb, camera = read_photo(image)
    paper = _paper_network(provider, detector.runtime.threads)
    paper_input, our_input = fit_input(rgb, PRESETS["paper"].input_pixels), fit_input(rgb, detector.input_pixels)
    contenders = {
        "paper_network_ms": (lambda: paper.run(paper_input, 1), 1),
        "image_to_poses_ms": (lambda: detector.detect(rgb, camera), _FRAMES_A_ROUND),
        "of_which_network_ms": (lambda: detector.runtime.run(our_input, detector.min_score), _FRAMES_A_ROUND),
    }
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, (call, count) in contenders.items():
            times[name].append(1000 * timeit.timeit(call, number=count) / count)
    # The first round warms up.
    medians = {name: median(values[1:]) for name, values in times.items()}
    return {
        "image": f"{camera.width}x{camera.height}",
        "fruit": len(detector.detect(rgb, camera)),
        "provider": detector.runtime.provider,
        "threads": detector.runtime.threads,
        **medians,
        "ratio": medians["paper_network_ms"] / medians["image_to_poses_ms"],
    }


def _paper_network(provider: str, threads: int) -> Runtime:
    """Untrained, since its speed doesn't depend on its weights."""
    from seed_perception.training.export import write_detector
    from seed_perception.training.network import Network

    with tempfile.TemporaryDirectory() as folder:
        write_detector(Network(PRESETS["paper"]), Path(folder, DETECTOR.onnx))
        return Runtime(Path(folder, DETECTOR.onnx), provider, threads)
