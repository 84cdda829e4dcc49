"""A trained model on disk: `model.json`, `detector.onnx` to run, and `detector.safetensors` to train on from."""

from dataclasses import asdict, dataclass
from pathlib import Path

from fruit_core.errors import InputError, blame
from fruit_core.files import read_versioned, write_json
from seed_perception.presets import PRESETS

FORMAT_VERSION = 1
MANIFEST, ONNX, WEIGHTS = "model.json", "detector.onnx", "detector.safetensors"
SHIPPED = Path(__file__).parent / "models" / "fast"


@dataclass(frozen=True)
class ModelInfo:
    preset: str
    categories: list[str]
    """Those it was trained on."""

    @classmethod
    def read(cls, folder: Path) -> "ModelInfo":
        manifest = read_versioned(folder / MANIFEST, FORMAT_VERSION)
        with blame(folder / MANIFEST):
            if manifest["preset"] not in PRESETS:
                raise InputError(f"unknown preset {manifest['preset']!r}")
            return cls(manifest["preset"], list(manifest["categories"]))

    def write(self, folder: Path) -> None:
        write_json(folder / MANIFEST, {"format_version": FORMAT_VERSION, **asdict(self)})
