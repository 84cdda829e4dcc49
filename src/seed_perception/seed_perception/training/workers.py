"""Data work spread over the cores that the network leaves free."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import cv2
import torch

from seed_perception.training import team

MOST_WORKERS = 12
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def worker_count(device: torch.device) -> int:
    # On a CPU, loading in step is quicker than competing with the network for cores.
    cores = len(os.sched_getaffinity(0)) // team.LOCAL_SIZE
    return 0 if device.type == "cpu" else min(max(cores - 1, 0), MOST_WORKERS)


def mapped(function: Callable[[_Item], _Result], items: Sequence[_Item], device: torch.device) -> Iterable[_Result]:
    """In order, and lazily. Tensors come back through shared memory."""
    cv2.setNumThreads(1)
    dataset: Any = items
    collate: Any = function
    workers = worker_count(device)
    return torch.utils.data.DataLoader(
        dataset, None, num_workers=workers, collate_fn=collate, generator=torch.Generator()
    )


def memory_bytes(device: torch.device) -> int:
    """This process's share."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // team.LOCAL_SIZE
