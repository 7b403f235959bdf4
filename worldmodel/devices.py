"""Choosing where to compute."""

import torch

from worldmodel.errors import WorldModelError


def choose_device(name: str) -> torch.device:
    """`auto` is CUDA where there is one, and otherwise the CPU."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise WorldModelError(f"cannot use the device {name!r}: {str(error).splitlines()[0]}") from error
