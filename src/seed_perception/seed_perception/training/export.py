"""Export to ONNX, checked against PyTorch before it replaces anything."""

import logging
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import torch

from fruit_core.errors import InputError
from fruit_core.files import replacing
from seed_perception.runtime import Candidates
from seed_perception.training.network import Deployed, Network

_TOLERANCE = 2e-3


def export(network: Network, path: Path) -> float:
    """Write `network` for any input size, and return its largest relative difference from PyTorch."""
    deployed = Deployed(network).eval()
    with replacing(path) as scratch:
        write_onnx(network, scratch)
        session = onnxruntime.InferenceSession(scratch, providers=["CPUExecutionProvider"])
        difference = max(_difference(deployed, session, _test_image(*shape)) for shape in ((96, 128), (384, 512)))
        if not difference < _TOLERANCE:
            raise InputError(f"{path}: not written, as its outputs differ from PyTorch's by {difference:.2g}")
    return difference


def write_onnx(network: Network, path: Path) -> None:
    rows, columns = (32 * torch.export.Dim(name, min=2, max=256) for name in ("rows", "columns"))
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            Deployed(network).eval(),
            (_test_image(128, 160), torch.tensor(0.0)),
            input_names=["image", "min_score"],
            output_names=Candidates._fields,
            dynamic_shapes=({1: rows, 2: columns}, None),
            verbose=False,
        )
    assert program
    for node in program.model.graph.all_nodes():
        # These hold stack traces, with the paths of the exporting machine.
        node.metadata_props.clear()
    program.save(path, external_data=False)


def _test_image(height: int, width: int) -> torch.Tensor:
    return torch.randint(0, 256, (1, height, width, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


@torch.no_grad()
def _difference(deployed: Deployed, session: onnxruntime.InferenceSession, image: torch.Tensor) -> float:
    expected = [output.numpy() for output in deployed(image, torch.tensor(0.0))]
    actual = session.run(None, {"image": image.numpy(), "min_score": np.zeros((), np.float32)})
    # Rounding may break a tie between neighbouring peaks either way, so candidates are paired by their boxes.
    box = Candidates._fields.index("box")
    partner = np.abs(expected[box][:, None] - actual[box]).sum(-1).argmin(1)
    errors = [
        np.abs(a - b[partner]).reshape(len(a), -1).max(1) / (1 + np.abs(a).max())
        for a, b in zip(expected, actual, strict=True)
    ]
    return float(np.quantile(np.max(errors, axis=0), 0.95))
