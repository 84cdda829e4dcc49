"""Networks to and from model folders. Only safetensors are read, so loading runs no code."""

from collections.abc import Sequence
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from fruit_core.catalogue import read_catalogue
from fruit_core.categories import Category
from fruit_core.errors import InputError, blame
from fruit_core.files import replacing
from seed_perception.model_folder import CROPS, DETECTOR, ModelInfo
from seed_perception.presets import CROP_PRESETS, PRESETS
from seed_perception.training.crop_network import CropNetwork
from seed_perception.training.network import Network


def read_tensors(path: Path) -> dict[str, Tensor]:
    with blame(path, SafetensorError):
        return load_file(path)


def write_tensors(path: Path, tensors: dict[str, Tensor]) -> None:
    with replacing(path) as scratch:
        save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, scratch)
        scratch.chmod(0o644)


def own_state(network: nn.Module) -> dict[str, Tensor]:
    """Without the frozen weights that always come from the model hub."""
    return {name: value for name, value in network.state_dict().items() if ".hub." not in name or ".lora_" in name}


def load_detector(folder: Path, categories: Sequence[Category] | None = None) -> Network:
    """`categories` may go on past the model's own; the further ones start untrained."""
    preset = PRESETS[ModelInfo.read(folder).preset]
    network = Network(preset, read_catalogue(folder))
    _load(network, folder / DETECTOR.weights)
    return network.widened(categories).eval() if categories else network


def load_crop_network(folder: Path, categories: Sequence[Category] | None = None) -> CropNetwork:
    if not (preset := ModelInfo.read(folder).crop_preset):
        raise InputError(f"{folder}: has no crop network")
    network = CropNetwork(CROP_PRESETS[preset], read_catalogue(folder))
    _load(network, folder / CROPS.weights)
    return network.widened(categories).eval() if categories else network


def _load(network: nn.Module, path: Path) -> None:
    own = own_state(network)
    borrowed = {name: value for name, value in network.state_dict().items() if name not in own}
    tensors = read_tensors(path)
    with blame(path, RuntimeError):
        network.eval().load_state_dict(borrowed | tensors)
