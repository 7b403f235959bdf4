"""What a stage of training resumes from: its weights, its optimiser's state and its last terms, in one file."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from worldmodel.errors import WorldModelError
from worldmodel.weights import write_tensors

CHECKPOINT = "checkpoint.safetensors"  # In each stage's folder.


def _section(tensors: dict[str, Tensor], name: str) -> dict[str, Tensor]:
    return {key.partition("/")[2]: value for key, value in tensors.items() if key.startswith(f"{name}/")}


class Checkpoint:
    """Restores the model and the optimiser from `path`, if that exists."""

    def __init__(self, path: Path, model: nn.Module, optimiser: torch.optim.Optimizer) -> None:
        self.path, self.model, self.optimiser = path, model, optimiser
        self.step, self.terms = 0, dict[str, float]()
        try:
            if path.exists():
                self._restore(load_file(path))
        except (SafetensorError, RuntimeError, KeyError, ValueError) as error:
            raise WorldModelError(
                f"{path} is damaged or another model's; delete it to begin that stage anew"
            ) from error

    def _restore(self, tensors: dict[str, Tensor]) -> None:
        self.model.load_state_dict(_section(tensors, "model"))
        saved = self.optimiser.state_dict()
        for key, value in _section(tensors, "optimiser").items():
            index, name = key.split("/")
            saved["state"].setdefault(int(index), {})[name] = value
        self.optimiser.load_state_dict(saved)
        self.step, self.terms = int(tensors["step"]), {k: float(v) for k, v in _section(tensors, "terms").items()}

    def save(self, step: int, terms: dict[str, float]) -> None:
        tensors = {f"model/{name}": value for name, value in self.model.state_dict().items()}
        tensors |= {f"terms/{name}": torch.tensor(value, dtype=torch.double) for name, value in terms.items()}
        for index, state in self.optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser/{index}/{name}": value for name, value in state.items()}
        write_tensors(self.path, tensors | {"step": torch.tensor(step)})
        self.step = step
