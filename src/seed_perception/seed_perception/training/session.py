"""The training loop that both networks share: AdamW with cosine annealing, resumable."""

import copy
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from tqdm import tqdm

from seed_perception.training import team
from seed_perception.training.weights import own_state, read_tensors, write_tensors

Losses = Callable[[Any, Any], dict[str, Tensor]]
"""Weighted terms, from a network and a batch."""
_CHECKPOINT_SECONDS = 60
_PRETRAINED_RATE, _WARM_UP_STEPS = 0.25, 200


@dataclass(frozen=True)
class Budget:
    """Training ends when either is spent."""

    steps: int
    seconds: float = math.inf


def half_precision(device: torch.device) -> torch.autocast:
    native = torch.cuda.is_bf16_supported() if device.type == "cuda" else torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, native)


class Session:
    """A network, its optimiser, and the running average of its weights that becomes the model."""

    def __init__(self, network: nn.Module, losses: Losses, rate: float, budget: Budget, seed: int = 0) -> None:
        self._network = network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        team.follow(*own_state(network).values())
        self.average = copy.deepcopy(network).eval()
        self.done, self.seconds = 0, 0.0
        self._losses, self._budget, self._seed = losses, budget, seed
        self._means, self._values = (
            [value for value in own_state(one).values() if value.is_floating_point()] for one in (self.average, network)
        )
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

    @property
    def progress(self) -> float:
        return max(self.done / self._budget.steps, self.seconds / self._budget.seconds)

    def run(
        self, batches: Callable[[range], Iterable[Any]], checkpoint: Path, save: Callable[[Any], None]
    ) -> dict[str, float]:
        """Carry on from `checkpoint`, calling `save` with the model now and then. Returns each loss's recent mean."""
        team.fetch(checkpoint)
        if checkpoint.exists():
            self._restore(read_tensors(checkpoint))
        recent: dict[str, Tensor] = {}
        started, saved = time.monotonic() - self.seconds, self.seconds
        steps = range(self.done, self._budget.steps if self.progress < 1 else 0)
        total = None if math.isfinite(self._budget.seconds) else self._budget.steps
        with tqdm(
            initial=self.done, total=total, unit="step", mininterval=2, smoothing=0.02, disable=not team.LEADS
        ) as bar:
            for batch in batches(steps):
                recent = {name: recent.get(name, loss).lerp(loss, 0.02) for name, loss in self.step(batch).items()}
                # The clock sets the learning rate and the end, so all go by one.
                self.seconds = team.leaders(time.monotonic() - started)
                if bar.update():
                    bar.set_postfix({name: loss.item() for name, loss in recent.items()}, refresh=False)
                if self.progress >= 1:
                    break
                if self.seconds - saved > _CHECKPOINT_SECONDS:
                    self._save(checkpoint, save)
                    saved = self.seconds
        self._save(checkpoint, save)
        return {name: loss.item() for name, loss in recent.items()}

    def step(self, batch: Any) -> dict[str, Tensor]:
        torch.manual_seed(self._seed * 2**32 + self.done * team.SIZE + team.RANK)
        warm_up = min(1, max((self.done + 1) / _WARM_UP_STEPS, 10 * (self.progress + 1 / self._budget.steps)))
        for group in self._optimiser.param_groups:
            group["lr"] = group["peak"] * warm_up * (0.505 + 0.495 * math.cos(math.pi * self.progress))
        losses = self._losses(self._network, batch)
        self._optimiser.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        team.average_step(self._network)
        # The fused optimiser skips a bad step by itself, so that a GPU is not waited for.
        spoilt = ~nn.utils.clip_grad_norm_(self._network.parameters(), 10).isfinite()
        self._optimiser.found_inf = spoilt.float()  # type: ignore[attr-defined]
        self._optimiser.step()
        self.done += 1
        torch._foreach_lerp_(self._means, self._values, max(0.003, 10 / (self.done + 9)))
        return {name: loss.detach() for name, loss in losses.items()}

    def _save(self, checkpoint: Path, save: Callable[[Any], None]) -> None:
        if team.LEADS:
            write_tensors(checkpoint, self._state())
            save(self.average)

    def _state(self) -> dict[str, Tensor]:
        tensors = own_state(self._both()) | {"done": torch.tensor(self.done), "seconds": torch.tensor(self.seconds)}
        for index, moments in self._optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser.{index}.{name}": value for name, value in moments.items()}
        return tensors

    def _restore(self, tensors: dict[str, Tensor]) -> None:
        self.done, self.seconds = int(tensors.pop("done")), float(tensors.pop("seconds", 0))
        parameters = [parameter for group in self._optimiser.param_groups for parameter in group["params"]]
        moments: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for key in [key for key in tensors if key.startswith("optimiser.")]:
            _, index, name = key.split(".")
            value = tensors.pop(key)
            # The fused optimiser needs each moment laid out in memory as its parameter is.
            moments[int(index)][name] = torch.empty_like(parameters[int(index)]).copy_(value) if value.ndim else value
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": dict(moments)})
        self._both().load_state_dict(self._both().state_dict() | tensors)

    def _both(self) -> nn.Module:
        return nn.ModuleDict({"network": self._network, "average": self.average})
