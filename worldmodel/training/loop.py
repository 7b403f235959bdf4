"""The one training loop. A stage supplies an objective and a source of batches."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from worldmodel.errors import WorldModelError
from worldmodel.files import atomic
from worldmodel.training.config import Schedule

Batches = Callable[[np.random.Generator, int], Sequence[Tensor]]
Terms = dict[str, float]
LOG_EVERY, SAVE_EVERY = 25, 200


class Objective(nn.Module):
    """Calling it on a batch gives named, weighted terms whose sum is the loss."""

    def picture(self, *batch: Tensor) -> np.ndarray | None:
        """An image (H, W, 3) of the model's masks on a batch."""
        return None


def _save(path: Path, objective: nn.Module, optimiser: torch.optim.Optimizer, step: int) -> None:
    tensors = {f"model/{name}": value for name, value in objective.state_dict().items()}
    for index, state in optimiser.state_dict()["state"].items():
        tensors |= {f"optimiser/{index}/{name}": value for name, value in state.items()}
    with atomic(path) as partial:
        save_file({name: value.contiguous() for name, value in tensors.items()} | {"step": torch.tensor(step)}, partial)


def _restore(path: Path, objective: nn.Module, optimiser: torch.optim.Optimizer) -> int:
    tensors, saved = load_file(path), optimiser.state_dict()
    objective.load_state_dict({k.removeprefix("model/"): v for k, v in tensors.items() if k.startswith("model/")})
    for key, value in tensors.items():
        if key.startswith("optimiser/"):
            _, index, name = key.split("/")
            saved["state"].setdefault(int(index), {})[name] = value
    optimiser.load_state_dict(saved)
    return int(tensors["step"])


def fit(
    objective: Objective,
    batches: Batches,
    schedule: Schedule,
    folder: Path,
    seed: int,
    device: torch.device,
    precision: str = "no",
) -> Terms:
    """Train, or resume from `folder`, and return the last terms. Steps are seeded singly, so resuming is exact."""
    accelerator = Accelerator(cpu=device.type == "cpu", mixed_precision=precision, device_placement=False)
    objective.to(device)
    optimiser = torch.optim.AdamW(
        [{"params": [p for p in objective.parameters() if (p.ndim > 1) == decayed], "weight_decay": decay}
         for decayed, decay in ((True, schedule.weight_decay), (False, 0.0))],
        betas=(0.9, 0.98),
        fused=True,
    )  # fmt: skip
    checkpoint = folder / "checkpoint.safetensors"
    start = _restore(checkpoint, objective, optimiser) if checkpoint.exists() else 0
    wrapped, stepper = accelerator.prepare(objective.train(), optimiser)
    main = accelerator.is_main_process
    recent: dict[str, float] = {}
    progress = tqdm(range(start, schedule.steps), folder.name, schedule.steps, initial=start, disable=not main)
    with SummaryWriter(folder, purge_step=start + 1) as board:
        for step in progress:
            rng = np.random.default_rng([seed, step, accelerator.process_index])
            torch.manual_seed(int(rng.integers(2**62)))
            batch = [part.to(device) for part in batches(rng, schedule.batch)]
            terms = wrapped(*batch)
            loss = torch.stack(list(terms.values())).sum()
            if not torch.isfinite(loss):
                raise WorldModelError(f"training diverged at step {step} in {folder}; lower the learning rate")
            for group in optimiser.param_groups:
                group["lr"] = schedule.rate(step)
            stepper.zero_grad()
            accelerator.backward(loss)
            accelerator.clip_grad_norm_(objective.parameters(), schedule.clip)
            stepper.step()

            done = step + 1
            recent = {name: 0.95 * recent.get(name, term.item()) + 0.05 * term.item() for name, term in terms.items()}
            if main and done % LOG_EVERY == 0:
                progress.set_postfix(recent, refresh=False)
                for name, value in recent.items():
                    board.add_scalar(name, value, done)
            if main and (done % SAVE_EVERY == 0 or done == schedule.steps):
                _save(checkpoint, objective, optimiser, done)
                with torch.no_grad():
                    if (picture := objective.picture(*batch)) is not None:
                        board.add_image("masks", picture, done, dataformats="HWC")
    objective.eval()
    return recent
