"""The processes that `torchrun` starts. Each has its own batches, and all take the same steps. Alone, a no-op."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import timedelta
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, distributed, nn

from fruit_core.errors import InputError, blame

RANK, SIZE, LOCAL_RANK, LOCAL_SIZE = (
    int(os.environ.get(name, alone)) if "LOCAL_WORLD_SIZE" in os.environ else alone
    for name, alone in (("RANK", 0), ("WORLD_SIZE", 1), ("LOCAL_RANK", 0), ("LOCAL_WORLD_SIZE", 1))
)
LEADS = RANK == 0
"""The leader alone writes the model folder and reports."""
# One process may wait while another cuts crops or exports. A dead one is noticed at once.
_PATIENCE = timedelta(hours=6)


@contextmanager
def joined(device: torch.device, out: Path) -> Iterator[Path]:
    """Gives this process's model folder: `out` for the leader, and a temporary one for the others."""
    if SIZE == 1:
        yield out
        return
    if device.type == "cuda":
        if torch.cuda.device_count() < LOCAL_SIZE:
            raise InputError(f"--nproc-per-node {LOCAL_SIZE}: this machine has {torch.cuda.device_count()} GPUs")
        torch.cuda.set_device(LOCAL_RANK)
    with _together():
        distributed.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo", timeout=_PATIENCE)
    try:
        with tempfile.TemporaryDirectory(prefix="fruitpose-") as scratch:
            yield out if LEADS else Path(scratch)
    finally:
        distributed.destroy_process_group()


def follow(*tensors: Tensor) -> None:
    """Overwrite each with the leader's."""
    with _together():
        for tensor in tensors if SIZE > 1 else ():
            distributed.broadcast(shared := tensor.detach().contiguous(), 0)
            tensor.detach().copy_(shared)


def leaders(value: float) -> float:
    follow(shared := torch.tensor(value, dtype=torch.float64))
    return shared.item()


def fetch(path: Path) -> None:
    """Copy the leader's file of that name, if it has one, so that no disk need be shared."""
    if SIZE > 1 and (size := int(leaders(path.stat().st_size if path.exists() else 0))):
        content = np.fromfile(path, np.uint8) if LEADS else np.empty(size, np.uint8)
        follow(torch.from_numpy(content))
        if not LEADS:
            content.tofile(path)


def average_step(network: nn.Module) -> None:
    """Average the gradients and the batch statistics.

    DistributedDataParallel would miss the heads, which the losses call after `forward`.
    """
    if SIZE == 1:
        return
    tensors = []
    for parameter in filter(lambda one: one.requires_grad, network.parameters()):
        # A head that one batch had no use for may have been used in another process.
        parameter.grad = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
        tensors.append(parameter.grad)
    for layer in filter(lambda one: one.training, network.modules()):
        tensors += [value for name, value in layer.named_buffers(recurse=False) if name.startswith("running_")]
    _average(tensors)


def _average(tensors: Sequence[Tensor]) -> None:
    flat = torch.cat([tensor.flatten() for tensor in tensors]) / SIZE
    with _together():
        distributed.all_reduce(flat)
    parts = flat.split([tensor.numel() for tensor in tensors])
    torch._foreach_copy_(list(tensors), [part.view(one.shape) for part, one in zip(parts, tensors, strict=True)])


def _together() -> AbstractContextManager[None]:
    return blame(f"torchrun's process {RANK} lost touch with the others", RuntimeError)
