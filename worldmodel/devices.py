"""Choosing where to compute."""

import os

import torch

from worldmodel import ranks
from worldmodel.errors import WorldModelError


def choose_device(name: str) -> torch.device:
    """Return the device of this name, or raise an error if it cannot be used.

    `auto` is CUDA where there is one, and otherwise the CPU. Under `torchrun`, each rank has its own GPU.
    """
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cuda" and ranks.launched():
        name = f"cuda:{os.environ['LOCAL_RANK']}"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise WorldModelError(f"cannot use the device {name!r}: {str(error).splitlines()[0]}") from error


def fast_bfloat16(device: torch.device) -> bool:
    """Whether this device multiplies bfloat16 matrices in hardware."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return native_bfloat16()


def native_bfloat16() -> bool:
    """Whether this machine has no GPU, and a CPU that multiplies bfloat16 matrices in hardware."""
    abilities = torch.cpu.get_capabilities()
    return not torch.cuda.is_available() and any(abilities.get(name) for name in ("avx512_bf16", "amx_bf16"))
