"""Export to ONNX, checked against PyTorch before it replaces anything."""

import logging
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn

from fruit_core import bop
from fruit_core.arrays import Array
from fruit_core.errors import InputError
from fruit_core.files import replacing
from fruit_core.images import read_rgb
from seed_perception.crops import Views
from seed_perception.model_folder import quantised
from seed_perception.runtime import Candidates, fit_input, open_session
from seed_perception.training.backbones import MobileNetTrunk
from seed_perception.training.crop_network import CropNetwork, DeployedCrops, Reading
from seed_perception.training.network import Deployed, Network
from seed_perception.training.plan import REHEARSAL
from seed_perception.training.quantisation import Feed, quantise

_TOLERANCE, _INT8_TOLERANCE = 2e-3, 0.1
_Inputs = dict[str, Tensor]


class _TooCoarse(Exception):
    pass


def export_detector(network: Network, path: Path) -> float:
    """Write `network` for any input size, and return its largest relative difference from PyTorch."""
    trials = [_image_inputs(96, 128), _image_inputs(384, 512)]
    difference = _export(Deployed(network).eval(), lambda scratch: write_detector(network, scratch), trials, path)
    if isinstance(network.backbone, MobileNetTrunk):
        _quantise(path, _typical_images(network.preset.input_pixels))
    return difference


def export_crops(network: CropNetwork, path: Path) -> float:
    trials = [_crop_inputs(network, 1), _crop_inputs(network, 5)]
    difference = _export(DeployedCrops(network).eval(), lambda scratch: write_crops(network, scratch), trials, path)
    if isinstance(network.backbone, MobileNetTrunk):
        _quantise(path, _typical_crops(network))
    return difference


def write_detector(network: Network, path: Path) -> None:
    rows, columns = (32 * torch.export.Dim(name, min=2, max=256) for name in ("rows", "columns"))
    _write(Deployed(network), _image_inputs(128, 160), Candidates._fields, ({1: rows, 2: columns}, None), path)


def write_crops(network: CropNetwork, path: Path) -> None:
    outputs = ("class_logits", "category", "ripeness", "mask", *Reading._fields)
    _write(DeployedCrops(network), _crop_inputs(network, 3), outputs, ({0: torch.export.Dim.DYNAMIC},) * 3, path)


def _export(deployed: nn.Module, write: Callable[[Path], None], trials: list[_Inputs], path: Path) -> float:
    with replacing(path) as scratch:
        write(scratch)
        session = onnxruntime.InferenceSession(scratch, providers=["CPUExecutionProvider"])
        difference = max(_difference(deployed, session, inputs) for inputs in trials)
        if not difference < _TOLERANCE:
            raise InputError(f"{path}: not written, as its outputs differ from PyTorch's by {difference:.2g}")
        quantised(path).unlink(missing_ok=True)
    return difference


def _quantise(path: Path, examples: list[Feed]) -> None:
    """Write the 8-bit form of `path`, unless its scores stray from the original's on examples that set no range."""
    exact = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    examples = [{entry.name: feed[entry.name] for entry in exact.get_inputs()} for feed in examples]
    held_out = examples[::4]
    with suppress(_TooCoarse), replacing(quantised(path)) as scratch:
        quantise(path, scratch, [feed for index, feed in enumerate(examples) if index % 4])
        expected, actual = (
            np.concatenate([np.sort(session.run(None, feed)[0], axis=None)[-8:] for feed in held_out])
            for session in (exact, open_session(scratch, "cpu", 1))
        )
        if not np.abs(actual - expected).sum() < _INT8_TOLERANCE * np.abs(expected).sum():
            raise _TooCoarse


def _typical_frames() -> list[bop.Frame]:
    return [frame for root in REHEARSAL for frame in list(bop.read_frames(root))[::5]]


def _typical_images(input_pixels: int) -> list[Feed]:
    images = (fit_input(read_rgb(frame.image), input_pixels) for frame in _typical_frames())
    return [{"image": image[None], "min_score": np.array(0, np.float32)} for image in images]


def _typical_crops(network: CropNetwork) -> list[Feed]:
    feeds = []
    for frame in _typical_frames():
        if boxes := [fruit.box_xyxy for fruit in frame.fruits if fruit.visibility > 0.3]:
            views = Views.aimed(frame.camera, np.array(boxes))
            crops = views.cut(read_rgb(frame.image), frame.camera, network.preset.side)
            votes = np.zeros((len(crops), network.category_count), np.float32)
            feeds.append({"crops": crops, "placement": views.placement, "votes": votes})
    return feeds


def _write(deployed: nn.Module, inputs: _Inputs, outputs: Sequence[str], dynamic_shapes: Any, path: Path) -> None:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            deployed.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=outputs,
            dynamic_shapes=dynamic_shapes,
            verbose=False,
        )
    assert program
    for node in program.model.graph.all_nodes():
        # These hold stack traces, with the paths of the exporting machine.
        node.metadata_props.clear()
    program.save(path, external_data=False)


def _noise(*shape: int) -> Tensor:
    return torch.randint(0, 256, (*shape, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


def _image_inputs(height: int, width: int) -> _Inputs:
    return {"image": _noise(1, height, width), "min_score": torch.tensor(0.0)}


def _crop_inputs(network: CropNetwork, count: int) -> _Inputs:
    side, votes = network.preset.side, 100 * torch.eye(count, network.category_count)
    return {"crops": _noise(count, side, side), "placement": torch.full((count, 4), 0.1), "votes": votes}


@torch.no_grad()
def _difference(deployed: nn.Module, session: onnxruntime.InferenceSession, inputs: _Inputs) -> float:
    expected: list[Array] = [output.numpy() for output in deployed(*inputs.values())]
    actual = session.run(None, {entry.name: inputs[entry.name].numpy() for entry in session.get_inputs()})
    if isinstance(deployed, Deployed):
        # Rounding may break a tie between neighbouring peaks either way, so candidates are paired by their boxes.
        box = Candidates._fields.index("box")
        partner = np.abs(expected[box][:, None] - actual[box]).sum(-1).argmin(1)
        actual = [output[partner] for output in actual]
    errors = [
        np.abs(a - b).reshape(len(a), -1).max(1) / (1 + np.abs(a).max()) for a, b in zip(expected, actual, strict=True)
    ]
    return float(np.quantile(np.max(errors, axis=0), 0.95))
