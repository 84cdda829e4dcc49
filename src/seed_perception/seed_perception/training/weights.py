"""Networks to and from model folders. Only safetensors are read, so loading runs no code."""

from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from fruit_core.errors import blame
from fruit_core.files import replacing
from seed_perception.model_folder import WEIGHTS, ModelInfo
from seed_perception.presets import PRESETS
from seed_perception.training.network import Network


def read_tensors(path: Path) -> dict[str, Tensor]:
    with blame(path, SafetensorError):
        return load_file(path)


def write_tensors(path: Path, tensors: dict[str, Tensor]) -> None:
    with replacing(path) as scratch:
        save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, scratch)
        scratch.chmod(0o644)


def load_network(folder: Path) -> Network:
    network = Network(PRESETS[ModelInfo.read(folder).preset])
    tensors = read_tensors(folder / WEIGHTS)
    with blame(folder / WEIGHTS, RuntimeError):
        network.load_state_dict(tensors)
    return network.eval()


def save_network(folder: Path, network: Network, info: ModelInfo) -> None:
    write_tensors(folder / WEIGHTS, network.state_dict())
    info.write(folder)
