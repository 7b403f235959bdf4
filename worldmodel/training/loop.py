"""The one training loop. A stage supplies an objective and a source of batches."""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.state import AcceleratorState
from torch import Tensor, nn
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from worldmodel import ranks
from worldmodel.devices import fast_bfloat16
from worldmodel.errors import WorldModelError
from worldmodel.training.checkpoint import Checkpoint
from worldmodel.training.config import Schedule

Batches = Callable[[np.random.Generator, int], Sequence[Tensor]]
Terms = dict[str, float]
LOG_EVERY, SAVE_EVERY = 25, 200
BLOWN_UP = 1e4  # Times the running mean of the terms' sizes, or times 1 if that is more.


class Objective(nn.Module):
    """Calling it on a batch gives named, weighted terms whose sum is the loss.

    It is split among ranks if its batches and its terms use `worldmodel.ranks`. Otherwise each rank computes all of it.
    """

    progress = 0.0  # The share of the steps that has been taken.
    wide = False  # Its time goes into large matrix products, so bfloat16 pays even on a CPU.

    def picture(self, *batch: Tensor) -> np.ndarray | None:
        """An image (H, W, 3) of the model's masks on a batch."""
        return None

    def collapse(self, *batch: Tensor) -> str | None:
        """What shows that the model has stopped telling things apart, if it has."""
        return None


def _precision(wanted: str, objective: Objective, device: torch.device) -> str:
    if wanted != "auto":
        return wanted
    if device.type == "cuda":
        return "bf16" if fast_bfloat16(device) else "fp16"
    return "bf16" if objective.wide and fast_bfloat16(device) else "no"


def _accelerator(device: torch.device, precision: str) -> Accelerator:
    AcceleratorState._reset_state()  # Accelerate keeps one precision per process, and stages differ.
    handlers = [DistributedDataParallelKwargs(find_unused_parameters=True)]
    return Accelerator(False, mixed_precision=precision, cpu=device.type == "cpu", kwargs_handlers=handlers)


def _optimiser(objective: Objective, schedule: Schedule) -> torch.optim.Optimizer:
    groups = [
        {"params": [p for p in objective.parameters() if (p.ndim > 1) == decayed], "weight_decay": decay}
        for decayed, decay in ((True, schedule.weight_decay), (False, 0.0))
    ]
    return torch.optim.AdamW(groups, betas=(0.9, schedule.beta2), fused=True)


def _failure(what: str, step: int, checkpoint: Checkpoint) -> WorldModelError:
    kept = (
        f"the weights of step {checkpoint.step} are kept in {checkpoint.path}" if checkpoint.step else "none was saved"
    )
    advice = "train into a new folder with a lower learning rate"
    return WorldModelError(f"training {what} at step {step} of {checkpoint.path.parent.name}; {kept}; {advice}")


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
    accelerator, main = _accelerator(device, _precision(precision, objective, device)), ranks.index() == 0
    optimiser = _optimiser(objective.to(device), schedule)
    checkpoint = Checkpoint(folder / "checkpoint.safetensors", objective, optimiser)
    start, recent = checkpoint.step, checkpoint.terms
    wrapped, stepper = accelerator.prepare(objective.train(), optimiser)
    progress = tqdm(range(start, schedule.steps), folder.name, schedule.steps, initial=start)
    with SummaryWriter(folder, purge_step=start + 1) if main else nullcontext() as board:
        for step in progress:
            rng, objective.progress = np.random.default_rng([seed, step, 0]), step / schedule.steps
            torch.manual_seed(int(rng.integers(2**62)))
            batch = [part.to(device) for part in batches(rng, schedule.batch)]
            terms = wrapped(*batch)
            stacked, usual = torch.stack(list(terms.values())), max(1, sum(map(abs, recent.values())))
            values = dict(zip(terms, stacked.tolist(), strict=True))
            if not abs(sum(values.values())) < (BLOWN_UP * usual if recent else math.inf):
                raise _failure("diverged", step, checkpoint)
            for group in optimiser.param_groups:
                group["lr"] = schedule.rate(step)
            stepper.zero_grad()
            accelerator.backward(stacked.sum())
            accelerator.clip_grad_norm_(objective.parameters(), schedule.clip)
            stepper.step()

            done = step + 1
            recent = {name: 0.95 * recent.get(name, value) + 0.05 * value for name, value in values.items()}
            if board and done % LOG_EVERY == 0:
                progress.set_postfix(recent, refresh=False)
                for name, value in recent.items():
                    board.add_scalar(name, value, done)
            if board and (done % SAVE_EVERY == 0 or done == schedule.steps):
                if not all(weight.isfinite().all() for weight in objective.parameters()):
                    raise _failure("diverged", step, checkpoint)
                with torch.no_grad():
                    if sign := objective.collapse(*batch):
                        raise _failure(f"collapsed ({sign})", step, checkpoint)
                    checkpoint.save(done, recent)
                    if (picture := objective.picture(*batch)) is not None:
                        board.add_image("masks", picture, done, dataformats="HWC")
    ranks.wait()
    objective.eval()
    return recent
