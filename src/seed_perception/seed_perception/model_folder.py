"""A trained model on disk: `model.json`, and for each network an ONNX file to run and safetensors to train on from."""

import shutil
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

from fruit_core.errors import InputError, blame
from fruit_core.files import read_versioned, write_json
from seed_perception.presets import CROP_PRESETS, PRESETS

FORMAT_VERSION = 1
MANIFEST = "model.json"
SHIPPED = Path(__file__).parent / "models" / "fast"
SHIPPED_PAPER = SHIPPED.with_name("paper")
"""The `paper` crop network's trained weights alone, without its backbone or a detector."""


class NetworkFiles(NamedTuple):
    onnx: str
    weights: str

    def copy(self, source: Path, target: Path) -> None:
        quantised(target / self.onnx).unlink(missing_ok=True)
        for path in (source / self.onnx, quantised(source / self.onnx), source / self.weights):
            if path.exists():
                shutil.copyfile(path, target / path.name)


def quantised(onnx_file: Path) -> Path:
    """The same network in 8-bit integers, which a model may lack."""
    return onnx_file.with_suffix(".int8.onnx")


DETECTOR, CROPS = (NetworkFiles(f"{name}.onnx", f"{name}.safetensors") for name in ("detector", "crops"))


@dataclass(frozen=True)
class ModelInfo:
    preset: str
    categories: list[str]
    """Those it was trained on."""
    crop_preset: str | None = None
    """With no crop network, poses come from the detector's keypoints."""

    @classmethod
    def read(cls, folder: Path) -> "ModelInfo":
        manifest = read_versioned(folder / MANIFEST, FORMAT_VERSION)
        with blame(folder / MANIFEST):
            info = cls(manifest["preset"], list(manifest["categories"]), manifest.get("crop_preset"))
            for preset, known in ((info.preset, PRESETS), (info.crop_preset or "fast", CROP_PRESETS)):
                if preset not in known:
                    raise InputError(f"unknown preset {preset!r}")
            return info

    def write(self, folder: Path) -> None:
        write_json(folder / MANIFEST, {"format_version": FORMAT_VERSION, **asdict(self)})
