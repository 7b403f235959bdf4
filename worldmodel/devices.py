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


def native_bfloat16() -> bool:
    """Whether this machine has no GPU, and a CPU that multiplies bfloat16 matrices in hardware."""
    abilities = torch.cpu.get_capabilities()
    return not torch.cuda.is_available() and any(abilities.get(name) for name in ("avx512_bf16", "amx_bf16"))
