"""The exported detector on ONNX Runtime: from an image to candidates in that image's pixels."""

import os
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime

from fruit_core.arrays import Array
from fruit_core.errors import InputError
from fruit_core.images import resize
from seed_perception.crops import OUTSIDE
from seed_perception.model_folder import quantised

PROVIDERS = ("auto", "cpu", "cuda")
PRECISIONS = ("auto", "float32")
_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_MULTIPLE, _SMALLEST, _LARGEST = 32, 64, 8192
_MOST_THREADS = 4


class Candidates(NamedTuple):
    """A row for each. The image's top left corner is (0, 0)."""

    score: Array
    category: Array
    confidence: Array
    ripeness: Array
    box: Array
    keypoints: Array
    size: Array

    @classmethod
    def joined(cls, *parts: "Candidates") -> "Candidates":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def box_area(self) -> Array:
        return np.prod(self.box[:, 2:] - self.box[:, :2], axis=1)

    def rows(self, index: Array) -> "Candidates":
        return Candidates(*(column[index] for column in self))


def network_file(path: Path, provider: str, precision: str) -> Path:
    """`path`, or its 8-bit form if it has one and a CPU that suits it will run it. CUDA is quicker in floats."""
    if precision not in PRECISIONS:
        raise InputError(f"precision {precision!r} is not one of {', '.join(PRECISIONS)}")
    suits = precision == "auto" and not _uses_cuda(provider) and has_8_bit_sums()
    return quantised(path) if suits and quantised(path).is_file() else path


@cache
def has_8_bit_sums() -> bool:
    """Without these instructions ONNX Runtime's sums overflow, or are no quicker than floats."""
    return bool(re.search(r"\b(avx512_vnni|avx_vnni|asimddp)\b", Path("/proc/cpuinfo").read_text()))


def _uses_cuda(provider: str) -> bool:
    return provider != "cpu" and _CUDA in onnxruntime.get_available_providers()


def open_session(path: Path, provider: str, threads: int) -> onnxruntime.InferenceSession:
    if provider not in PROVIDERS:
        raise InputError(f"provider {provider!r} is not one of {', '.join(PROVIDERS)}")
    if not path.is_file():
        raise InputError(f"{path}: no such file; `seed-perception export {path.parent}` makes it")
    options = onnxruntime.SessionOptions()
    cores = sorted(os.sched_getaffinity(0))
    options.intra_op_num_threads = threads = threads or min(len(cores), _MOST_THREADS)
    if 1 < threads <= len(cores):
        # A woken worker can stay on its caller's core for seconds, at a third of the speed. One core is kept from it.
        others = ",".join(str(core + 1) for core in cores[1:])
        options.add_session_config_entry("session.intra_op_thread_affinities", ";".join([others] * (threads - 1)))
    # Idle workers would otherwise spin on the cores that decoding and other nodes need.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.log_severity_level = 3
    if _uses_cuda(provider) and hasattr(onnxruntime, "preload_dlls"):
        # pip's CUDA libraries are not on the loader's path.
        onnxruntime.preload_dlls()
    try:
        session = onnxruntime.InferenceSession(path, options, providers=[_CUDA] * _uses_cuda(provider) + [_CPU])
    except Exception as error:  # ONNX Runtime's errors share no base class.
        raise InputError(f"{path}: {error}") from error
    if provider == "cuda" and session.get_providers()[0] != _CUDA:
        raise InputError("provider cuda: ONNX Runtime has no working CUDA here; it needs onnxruntime-gpu and a GPU")
    return session


class Runtime:
    def __init__(self, path: Path, provider: str = "auto", threads: int = 0) -> None:
        self._session = open_session(path, provider, threads)
        self.provider: str = self._session.get_providers()[0]
        self.precision = "int8" if ".int8" in path.suffixes else "float32"
        self.threads: int = self._session.get_session_options().intra_op_num_threads

    def run(self, image: Array, min_score: float) -> Candidates:
        """The network alone, on an image from `fit_input`."""
        inputs = {"image": image[None], "min_score": np.array(min_score, np.float32)}
        return Candidates(*self._session.run(Candidates._fields, inputs))

    def find(self, rgb: Array, input_pixels: int, min_score: float, border: int = 0) -> Candidates:
        """A `border` of 16 pixels lets the network see that a fruit which fills the image ends there."""
        image = fit_input(rgb, input_pixels)
        framed = np.pad(image, [(border,), (border,), (0,)], constant_values=OUTSIDE[0]) if border else image
        found = self.run(framed, min_score)
        extent = np.array(rgb.shape[1::-1])
        scale = extent / image.shape[1::-1]
        boxes = ((found.box - border).reshape(-1, 2, 2) * scale).clip(0, extent).reshape(-1, 4)
        return found._replace(box=boxes, keypoints=(found.keypoints - border) * scale)


def fit_input(rgb: Array, input_pixels: int) -> Array:
    """Scaled down to about `input_pixels`, with sides that the network takes."""
    extent = np.array(rgb.shape[1::-1])
    scale = min(1, np.sqrt(input_pixels / extent.prod()))
    width, height = (np.rint(extent * scale / _MULTIPLE).astype(int) * _MULTIPLE).clip(_SMALLEST, _LARGEST).tolist()
    return resize(rgb, width, height)
