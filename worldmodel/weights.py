"""Reading and writing tensors, and putting them into modules with none left over, missing or damaged."""

import re
from collections.abc import Mapping
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from worldmodel.errors import WorldModelError
from worldmodel.files import write_bytes

LFS_POINTER = b"version https://git-lfs"  # How the text begins that Git LFS leaves in a large file's place.
ZEROED_RUN = 8  # Training does not bring this many neighbouring weights to exactly zero.
DISK_BLOCK = 1024  # In 32-bit values.


def write_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    """Write a safetensors file. An interrupted write leaves the earlier file in place."""
    write_bytes(path, save({name: value.contiguous().clone() for name, value in tensors.items()}))


def check_weights_file(path: Path) -> None:
    """Refuse a file of weights, in any format, that cannot be opened or is only a Git LFS pointer."""
    try:
        with path.open("rb") as file:
            beginning = file.read(len(LFS_POINTER))
    except OSError as error:
        raise WorldModelError(f"cannot read {path}: {error.strerror}") from error
    if beginning == LFS_POINTER:
        raise WorldModelError(f"cannot read {path}: it is a Git LFS pointer; run `git lfs pull`")


def read_tensors(path: Path) -> dict[str, Tensor]:
    """Read a safetensors file onto the CPU.

    Raises:
        WorldModelError: The file is missing, cut short, in another format or a Git LFS pointer.
    """
    check_weights_file(path)
    try:
        return load_file(path)
    except (OSError, SafetensorError) as error:
        raise WorldModelError(f"{path} is damaged, cut short or not a safetensors file ({error})") from error


def renamed(tensors: Mapping[str, Tensor], rules: Mapping[str, str]) -> dict[str, Tensor]:
    """Return the tensors under new names. `rules` maps regular expressions to replacements, which apply in turn."""
    for pattern, replacement in rules.items():
        tensors = {re.sub(pattern, replacement, name): value for name, value in tensors.items()}
    return dict(tensors)


def check_shapes(tensors: Mapping[str, Tensor], like: Mapping[str, Tensor], source: object, kind: str) -> None:
    """Refuse tensors that are not finite, or whose names and shapes differ from those of `like`.

    Args:
        tensors: What was read.
        like: What is expected.
        source: Where they came from, for the error.
        kind: What they should be, for the error, such as "a released walker".
    """
    for name in sorted({*tensors, *like}):
        if name not in tensors:
            raise WorldModelError(f"{source} is not {kind}: it lacks {name}")
        if name not in like:
            raise WorldModelError(f"{source} is not {kind}: it also has {name}")
        shape = tuple(tensors[name].shape)
        wanted = tuple(like[name].shape)
        if shape != wanted:
            raise WorldModelError(f"{source} is not {kind}: {name} has the shape {shape}, not {wanted}")
        if not tensors[name].isfinite().all():
            raise WorldModelError(f"{source} is damaged: {name} is not finite")


def load_strictly(module: nn.Module, tensors: Mapping[str, Tensor], source: object, kind: str) -> None:
    """Load tensors into a module, once they have passed `check_shapes` against its own."""
    check_shapes(tensors, module.state_dict(), source, kind)
    module.load_state_dict(tensors)


def _has_run(flags: Tensor, length: int) -> bool:
    """Whether `length` neighbouring values are all true, in the order in which a file stores them."""
    if flags.count_nonzero() < length:
        return False
    counts = nn.functional.pad(flags.flatten().cumsum(0), (1, 0))
    return bool((counts[length:] - counts[:-length] == length).any())


def check_not_zeroed(untrained: nn.Module, tensors: Mapping[str, Tensor], source: object) -> None:
    """Refuse weights of which a stretch reads as zeros, as after an interrupted copy. Use it where no checksum exists.

    A parameter may keep the zeros that it started with, but cannot gain a run of them. A buffer that holds a fitted
    matrix may be all zeros, before its fit, but not a disk block of them among other values.

    Args:
        untrained: The module that the tensors are for, as it was built: call this before loading them.
        tensors: What was read. Those with an unknown name or shape are left to `load_strictly`.
        source: Where they came from, for the error.
    """
    parameters = dict(untrained.named_parameters())
    for name, initial in untrained.state_dict().items():
        if name not in tensors or tensors[name].shape != initial.shape:
            continue
        zeros = tensors[name] == 0
        if name in parameters:
            zeroed = _has_run(zeros & (initial != 0), ZEROED_RUN)
        else:
            zeroed = initial.ndim == 2 and not zeros.all() and _has_run(zeros, DISK_BLOCK)
        if zeroed:
            raise WorldModelError(f"{source} is damaged: part of {name} has been overwritten with zeros")
