"""What a stage of training resumes from: its weights, its optimiser's state and its last losses, in one file."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from worldmodel.errors import WorldModelError
from worldmodel.training import migration
from worldmodel.weights import write_tensors

CHECKPOINT = "checkpoint.safetensors"  # In each stage's folder.


def _section(tensors: dict[str, Tensor], name: str) -> dict[str, Tensor]:
    prefix = f"{name}/"
    return {key.removeprefix(prefix): value for key, value in tensors.items() if key.startswith(prefix)}


class Checkpoint:
    """Saves a model and its optimiser to `path`. If that file exists, both are first restored from it.

    Attributes:
        step: The number of steps that the saved weights have taken; 0 if there are none.
        terms: The running means of the losses at that step.
    """

    def __init__(self, path: Path, model: nn.Module, optimiser: torch.optim.Optimizer) -> None:
        self.path = path
        self.model = model
        self.optimiser = optimiser
        self.step = 0
        self.terms: dict[str, float] = {}
        if not path.exists():
            return
        try:
            self._restore(load_file(path))
        except (SafetensorError, RuntimeError, KeyError, ValueError) as error:
            raise WorldModelError(
                f"{path} is damaged or another model's; delete it to begin that stage anew"
            ) from error

    def _restore(self, tensors: dict[str, Tensor]) -> None:
        weights = migration.checkpoint_weights(_section(tensors, "model"), self.model.state_dict())
        self.model.load_state_dict(weights)

        optimiser_state = self.optimiser.state_dict()
        for key, value in _section(tensors, "optimiser").items():
            index, name = key.split("/")
            optimiser_state["state"].setdefault(int(index), {})[name] = value
        self.optimiser.load_state_dict(optimiser_state)

        self.step = int(tensors["step"])
        self.terms = {name: float(value) for name, value in _section(tensors, "terms").items()}

    def save(self, step: int, terms: dict[str, float]) -> None:
        """Write the present state, as that after `step` steps."""
        tensors = {f"model/{name}": value for name, value in self.model.state_dict().items()}
        tensors |= {f"terms/{name}": torch.tensor(value, dtype=torch.double) for name, value in terms.items()}
        for index, state in self.optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser/{index}/{name}": value for name, value in state.items()}
        write_tensors(self.path, tensors | {"step": torch.tensor(step)})
        self.step = step
        self.terms = terms
