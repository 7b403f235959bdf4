"""Work that is shared among the processes that `torchrun` starts. With one process, each function is the plain one.

Every rank seeds itself alike, draws the random numbers of the whole batch and keeps its own rows. It computes the whole
batch's loss, with a gradient through its own rows only. So the ranks' mean gradient is that of one process.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from itertools import chain
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from worldmodel.errors import WorldModelError

T = TypeVar("T")
PATIENCE = timedelta(hours=12)  # A rank may wait for as long as another takes to cache its share.


def count() -> int:
    """Return the number of processes that have joined."""
    return dist.get_world_size() if dist.is_initialized() else 1


def index() -> int:
    """Return this process's rank, from 0."""
    return dist.get_rank() if dist.is_initialized() else 0


def launched() -> bool:
    """Whether `torchrun` started this process as one of several, joined yet or not."""
    return int(os.environ.get("WORLD_SIZE", 1)) > 1 and "LOCAL_RANK" in os.environ


@contextmanager
def joined(device: torch.device) -> Iterator[None]:
    """Join the other ranks, if there are any, for the length of a `with` block."""
    if not launched() or dist.is_initialized():
        yield
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=PATIENCE)
    yield
    dist.destroy_process_group()


def wait() -> None:
    """Return once every rank has called this."""
    if count() > 1:
        dist.barrier()


def jobs(items: Sequence[T]) -> Sequence[T]:
    """Return this rank's share of the items. The shares are consecutive, so `collected` restores the order."""
    start = len(items) * index() // count()
    stop = len(items) * (index() + 1) // count()
    return items[start:stop]


def collected(items: list[T]) -> list[T]:
    """Return every rank's items, in the order of the ranks."""
    if count() == 1:
        return items
    shares: list[Any] = [None] * count()
    dist.all_gather_object(shares, items)
    return list(chain(*shares))


def rows(batch: int) -> slice:
    """Return this rank's rows of a whole batch of this size."""
    if batch % count():
        raise WorldModelError(f"a batch of {batch} cannot be split evenly among {count()} processes")
    share = batch // count()
    return slice(share * index(), share * (index() + 1))


def uniform(*shape: int, device: torch.device) -> Tensor:
    """Draw numbers from 0 to 1. The first axis runs over this rank's samples, or over their frames."""
    batch = count() * shape[0]
    return torch.rand(batch, *shape[1:], device=device)[rows(batch)]


def normal(*shape: int, device: torch.device) -> Tensor:
    """Draw standard normal numbers, with axes as for `uniform`."""
    batch = count() * shape[0]
    return torch.randn(batch, *shape[1:], device=device)[rows(batch)]


def dropout(values: Tensor, chance: float) -> Tensor:
    """Zero each value with this chance, and scale up the rest. The first axis is as for `uniform`."""
    if not chance:
        return values
    kept = uniform(*values.shape, device=values.device) >= chance
    return values * kept / (1 - chance)


def _own(values: Tensor) -> Tensor:
    """The same values, with a gradient that survives the averaging over ranks."""
    return values.detach() + count() * (values - values.detach())


def total(values: Tensor) -> Tensor:
    """Return the sum over ranks, with a gradient through this rank's values."""
    if count() == 1:
        return values
    summed = values.detach().clone()
    dist.all_reduce(summed)
    return summed + _own(values) - values.detach()


def mean(values: Tensor) -> Tensor:
    """Return the mean of all the values of all ranks, or 0 if there are none."""
    own_sum = values.float().sum()
    own_size = torch.tensor(values.numel(), device=values.device)
    summed, size = total(torch.stack([own_sum, own_size]))
    return summed / size.clamp(min=1)


def gather(values: Tensor) -> Tensor:
    """Return every rank's rows, in order. All must have the same shape."""
    if count() == 1:
        return values
    parts = [torch.empty_like(values, memory_format=torch.contiguous_format) for _ in range(count())]
    dist.all_gather(parts, values.detach().contiguous())
    parts[index()] = _own(values) if values.requires_grad else values
    return torch.cat(parts)
