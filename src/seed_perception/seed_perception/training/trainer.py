"""The training loop: from scratch, onward from a model, or fine-tuning on boxes alone. Resumable."""

import copy
import math
import os
import time
from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path

import cv2
import torch
from torch import Tensor, nn
from tqdm import tqdm

from fruit_core.categories import CATEGORY_NAMES
from fruit_core.errors import InputError
from fruit_core.files import claim_resumable
from fruit_core.photo_sets import read_fruitless, read_photo_set
from seed_perception.model_folder import FORMAT_VERSION, ModelInfo
from seed_perception.presets import PRESETS
from seed_perception.training.batches import FINE_TUNING_SHARES, SHARES, Batches
from seed_perception.training.examples import photo_examples, rendered_examples
from seed_perception.training.losses import Batch, detector_losses
from seed_perception.training.network import Network
from seed_perception.training.weights import load_network, read_tensors, save_network, write_tensors

REHEARSAL = Path(__file__).with_name("rehearsal")
"""A few rendered frames, which keep poses in practice while fine-tuning on boxes."""
_RECORD, _CHECKPOINT = "training.json", "checkpoint.safetensors"
_CHECKPOINT_SECONDS = 60
_PRETRAINED_RATE, _FINE_TUNING_RATE = 0.25, 0.15


@dataclass(frozen=True)
class Plan:
    steps: int
    preset: str = "fast"
    init: Path | None = None
    """A model to start from, whose preset is then used."""
    synthetic: tuple[Path, ...] = ()
    photos: tuple[Path, ...] = ()
    classes: tuple[str, ...] = ()
    backgrounds: tuple[Path, ...] = ()
    batch_size: int = 16
    seed: int = 0


def train(plan: Plan, out: Path, device_name: str = "auto") -> dict[str, float]:
    """Train into the model folder `out`, or carry on from its checkpoint. Returns the recent mean of each loss."""
    if not plan.synthetic and not (plan.init and plan.photos):
        raise InputError("poses are learnt from --synthetic scenes; or fine-tune a model on --photos")
    device = _device(device_name)
    batches = _batches(plan)
    labelled = {
        int(index) for data in batches.rendered + batches.photos for item in data for index in item.labels.categories
    }
    start = ModelInfo.read(plan.init) if plan.init else ModelInfo(plan.preset, [])
    categories = [name for index, name in enumerate(CATEGORY_NAMES) if index in labelled or name in start.categories]
    posed = {CATEGORY_NAMES[index] for data in batches.rendered for item in data for index in item.labels.categories}
    if unposed := set(categories) - posed - set(start.categories):
        raise InputError(f"--photos label {', '.join(sorted(unposed))}, for which there are no poses to learn from")
    claim_resumable(out / _RECORD, {"format_version": FORMAT_VERSION, **{k: str(v) for k, v in asdict(plan).items()}})

    torch.manual_seed(plan.seed)
    network = load_network(plan.init) if plan.init else Network(PRESETS[plan.preset], pretrained=True)
    session = Session(network.to(device), plan.steps, fine_tuning=not plan.synthetic)
    if (out / _CHECKPOINT).exists():
        session.restore(read_tensors(out / _CHECKPOINT))

    def save() -> None:
        write_tensors(out / _CHECKPOINT, session.state())
        save_network(out, session.average, ModelInfo(start.preset, categories))

    # On a CPU, loading in step is quicker than competing with the network for cores.
    workers = 0 if device.type == "cpu" else min(len(os.sched_getaffinity(0)) - 1, 12)
    cv2.setNumThreads(1)
    loader = torch.utils.data.DataLoader(batches, None, sampler=range(session.done, plan.steps), num_workers=workers)
    recent: dict[str, float] = {}
    saved = time.monotonic()
    with tqdm(loader, initial=session.done, total=plan.steps, unit="step", mininterval=2, smoothing=0.02) as progress:
        for batch in progress:
            for name, value in session.step(batch).items():
                recent[name] = 0.98 * recent.get(name, value) + 0.02 * value
            progress.set_postfix(recent, refresh=False)
            if time.monotonic() - saved > _CHECKPOINT_SECONDS:
                save()
                saved = time.monotonic()
    save()
    return recent


class Session:
    """A network, its optimiser, and the running average of its weights that becomes the model."""

    def __init__(self, network: Network, steps: int, fine_tuning: bool = False) -> None:
        self.average = copy.deepcopy(network).eval()
        self.done = 0
        self._teacher = copy.deepcopy(network).eval() if fine_tuning else None
        # A few photos would spoil the batch statistics, so fine-tuning leaves them alone.
        self._network = network.to(memory_format=torch.channels_last).train(not fine_tuning)  # type: ignore[call-overload]
        self._steps, self._device = steps, network.anchors.device
        self._bfloat16 = (
            torch.cuda.is_bf16_supported() if self._device.type == "cuda" else torch.cpu._is_avx512_bf16_supported()
        )
        rate = network.preset.learning_rate * (_FINE_TUNING_RATE if fine_tuning else 1)
        groups = defaultdict(list)
        for name, parameter in network.named_parameters():
            if parameter.requires_grad:
                groups[_PRETRAINED_RATE if "pretrained" in name else 1, 0.03 * (parameter.ndim > 1)].append(parameter)
        self._optimiser = torch.optim.AdamW(
            [
                {"params": group, "peak": rate * share, "weight_decay": decay}
                for (share, decay), group in groups.items()
            ],
            fused=True,
        )

    def step(self, batch: Batch) -> dict[str, float]:
        batch = Batch(*(tensor.to(self._device) for tensor in batch))
        warm_up = min(1, (self.done + 1) / min(200, self._steps / 10))
        for group in self._optimiser.param_groups:
            group["lr"] = group["peak"] * warm_up * (0.51 + 0.49 * math.cos(math.pi * self.done / self._steps))
        with torch.autocast(self._device.type, torch.bfloat16, self._bfloat16):
            grid = self._network(batch.images)
        losses = detector_losses(self._network, grid, batch, self._teacher)
        self._optimiser.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        if nn.utils.clip_grad_norm_(self._network.parameters(), 10).isfinite():
            self._optimiser.step()
        self.done += 1
        for mean, value in zip(self.average.state_dict().values(), self._network.state_dict().values(), strict=True):
            if mean.is_floating_point():
                mean.lerp_(value, max(0.002, 10 / (self.done + 9)))
        return {name: loss.item() for name, loss in losses.items()}

    def state(self) -> dict[str, Tensor]:
        tensors = self._both().state_dict() | {"done": torch.tensor(self.done)}
        for index, moments in self._optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser.{index}.{name}": value for name, value in moments.items()}
        return tensors

    def restore(self, tensors: dict[str, Tensor]) -> None:
        self.done = int(tensors.pop("done"))
        parameters = [parameter for group in self._optimiser.param_groups for parameter in group["params"]]
        moments: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for key in [key for key in tensors if key.startswith("optimiser.")]:
            _, index, name = key.split(".")
            value = tensors.pop(key)
            # The fused optimiser needs each moment laid out in memory as its parameter is.
            moments[int(index)][name] = torch.empty_like(parameters[int(index)]).copy_(value) if value.ndim else value
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": dict(moments)})
        self._both().load_state_dict(tensors)

    def _both(self) -> nn.Module:
        return nn.ModuleDict({"network": self._network, "average": self.average})


def _batches(plan: Plan) -> Batches:
    return Batches(
        [rendered_examples(path) for path in plan.synthetic or [REHEARSAL]],
        [photo_examples(read_photo_set(path, plan.classes)) for path in plan.photos],
        [photo_examples(read_fruitless(path)) for path in plan.backgrounds],
        plan.batch_size,
        plan.seed,
        SHARES if plan.synthetic else FINE_TUNING_SHARES,
    )


def _device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("--device cuda: this PyTorch sees no CUDA device")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")
