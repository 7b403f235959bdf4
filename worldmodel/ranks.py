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
    return dist.get_world_size() if dist.is_initialized() else 1


def index() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def launched() -> bool:
    return int(os.environ.get("WORLD_SIZE", 1)) > 1 and "LOCAL_RANK" in os.environ


@contextmanager
def joined(device: torch.device) -> Iterator[None]:
    """Meet the other ranks, if there are any."""
    if not launched() or dist.is_initialized():
        yield
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=PATIENCE)
    yield
    dist.destroy_process_group()


def wait() -> None:
    if count() > 1:
        dist.barrier()


def jobs(items: Sequence[T]) -> Sequence[T]:
    """This rank's share. The shares are consecutive, so `collected` restores the order."""
    return items[len(items) * index() // count() : len(items) * (index() + 1) // count()]


def collected(items: list[T]) -> list[T]:
    """Every rank's items."""
    if count() == 1:
        return items
    shares: list[Any] = [None] * count()
    dist.all_gather_object(shares, items)
    return list(chain(*shares))


def rows(batch: int) -> slice:
    """This rank's rows of the whole batch."""
    if batch % count():
        raise WorldModelError(f"a batch of {batch} cannot be split evenly among {count()} processes")
    return slice(batch // count() * index(), batch // count() * (index() + 1))


def uniform(*shape: int, device: torch.device) -> Tensor:
    """From 0 to 1. The first axis runs over this rank's samples, or over their frames."""
    return torch.rand(count() * shape[0], *shape[1:], device=device)[rows(count() * shape[0])]


def normal(*shape: int, device: torch.device) -> Tensor:
    return torch.randn(count() * shape[0], *shape[1:], device=device)[rows(count() * shape[0])]


def dropout(values: Tensor, chance: float) -> Tensor:
    if not chance:
        return values
    return values * (uniform(*values.shape, device=values.device) >= chance) / (1 - chance)


def _own(values: Tensor) -> Tensor:
    """The same values, with a gradient that survives the averaging over ranks."""
    return values.detach() + count() * (values - values.detach())


def total(values: Tensor) -> Tensor:
    """The sum over ranks."""
    if count() == 1:
        return values
    dist.all_reduce(summed := values.detach().clone())
    return summed + _own(values) - values.detach()


def mean(values: Tensor) -> Tensor:
    """Of all the values of all ranks; 0 if there are none."""
    summed, size = total(torch.stack([values.float().sum(), torch.tensor(values.numel(), device=values.device)]))
    return summed / size.clamp(min=1)


def gather(values: Tensor) -> Tensor:
    """Every rank's rows, in order. All must have the same shape."""
    if count() == 1:
        return values
    parts = [torch.empty_like(values, memory_format=torch.contiguous_format) for _ in range(count())]
    dist.all_gather(parts, values.detach().contiguous())
    parts[index()] = _own(values) if values.requires_grad else values
    return torch.cat(parts)
