"""Writing tensors, and putting them into our modules with none left over and none missing."""

import re
from collections.abc import Mapping
from pathlib import Path

from safetensors.torch import save
from torch import Tensor, nn

from worldmodel.errors import WorldModelError
from worldmodel.files import write_bytes


def write_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    write_bytes(path, save({name: value.contiguous().clone() for name, value in tensors.items()}))


def renamed(tensors: Mapping[str, Tensor], rules: Mapping[str, str]) -> dict[str, Tensor]:
    """Each pattern is replaced in turn."""
    for pattern, replacement in rules.items():
        tensors = {re.sub(pattern, replacement, name): value for name, value in tensors.items()}
    return dict(tensors)


def check_shapes(tensors: Mapping[str, Tensor], like: Mapping[str, Tensor], source: object, kind: str) -> None:
    for name in sorted({*tensors, *like}):
        if name not in tensors or name not in like:
            raise WorldModelError(f"{source} is not {kind}: it {'lacks' if name in like else 'also has'} {name}")
        if (shape := tuple(tensors[name].shape)) != (wanted := tuple(like[name].shape)):
            raise WorldModelError(f"{source} is not {kind}: {name} has the shape {shape}, not {wanted}")
        if not tensors[name].isfinite().all():
            raise WorldModelError(f"{source} is damaged: {name} is not finite")


def load_strictly(module: nn.Module, tensors: Mapping[str, Tensor], source: object, kind: str) -> None:
    check_shapes(tensors, module.state_dict(), source, kind)
    module.load_state_dict(tensors)
