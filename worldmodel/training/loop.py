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
from worldmodel.training.checkpoint import CHECKPOINT, Checkpoint
from worldmodel.training.config import Schedule

Batches = Callable[[np.random.Generator, int], Sequence[Tensor]]  # Draws a batch of a given size.
Terms = dict[str, float]  # The value of each loss, by its name.
LOG_EVERY = 25  # Steps.
SAVE_EVERY = 200
BLOWN_UP = 1e4  # Times the running mean of the terms' sizes, or times 1 if that is more.


class Objective(nn.Module):
    """Calling it on a batch gives named, weighted terms whose sum is the loss.

    It is split among ranks if its batches and its terms use `worldmodel.ranks`. Otherwise each rank computes all of it.

    Attributes:
        progress: The share of the steps that has been taken.
        wide: Whether its time goes into large matrix products, so that bfloat16 pays even on a CPU.
    """

    progress = 0.0
    wide = False

    def picture(self, *batch: Tensor) -> np.ndarray | None:
        """Return an image (H, W, 3) of the model's masks on a batch, if it has any."""
        return None

    def collapse(self, *batch: Tensor) -> str | None:
        """Return what shows that the model has stopped telling things apart, if it has."""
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
    """AdamW, with no weight decay on biases and gains."""
    matrices = [parameter for parameter in objective.parameters() if parameter.ndim > 1]
    vectors = [parameter for parameter in objective.parameters() if parameter.ndim <= 1]
    groups = [{"params": matrices, "weight_decay": schedule.weight_decay}, {"params": vectors, "weight_decay": 0.0}]
    return torch.optim.AdamW(groups, betas=(0.9, schedule.beta2), fused=True)


def _failure(what: str, step: int, checkpoint: Checkpoint) -> WorldModelError:
    kept = "none was saved"
    if checkpoint.step:
        kept = f"the weights of step {checkpoint.step} are kept in {checkpoint.path}"
    advice = "train into a new folder with a lower learning rate"
    return WorldModelError(f"training {what} at step {step} of {checkpoint.path.parent.name}; {kept}; {advice}")


def _seeded_batch(batches: Batches, size: int, seed: int, step: int) -> Sequence[Tensor]:
    """Draw a step's batch, and seed torch for that step."""
    rng = np.random.default_rng([seed, step, 0])
    torch.manual_seed(int(rng.integers(2**62)))
    return batches(rng, size)


def _has_diverged(values: Terms, running_means: Terms) -> bool:
    usual_size = max(1, sum(map(abs, running_means.values())))
    limit = BLOWN_UP * usual_size if running_means else math.inf
    return not abs(sum(values.values())) < limit  # Also if the loss is NaN.


def _updated(running_means: Terms, values: Terms) -> Terms:
    return {name: 0.95 * running_means.get(name, value) + 0.05 * value for name, value in values.items()}


@torch.no_grad()
def _check_health(objective: Objective, batch: Sequence[Tensor], step: int, checkpoint: Checkpoint) -> None:
    """Stop before a checkpoint is replaced by weights that are of no use."""
    if not all(weight.isfinite().all() for weight in objective.parameters()):
        raise _failure("diverged", step, checkpoint)
    sign = objective.collapse(*batch)
    if sign:
        raise _failure(f"collapsed ({sign})", step, checkpoint)


@torch.no_grad()
def _log_picture(board: SummaryWriter, objective: Objective, batch: Sequence[Tensor], steps_done: int) -> None:
    picture = objective.picture(*batch)
    if picture is not None:
        board.add_image("masks", picture, steps_done, dataformats="HWC")


def fit(
    objective: Objective,
    batches: Batches,
    schedule: Schedule,
    folder: Path,
    seed: int,
    device: torch.device,
    precision: str = "no",
) -> Terms:
    """Train an objective's parameters in place, or resume from `folder`.

    Args:
        objective: It is left on `device`, in evaluation mode.
        batches: Draws the objective's arguments.
        schedule: The number of steps, the batch size and the optimiser's settings.
        folder: For the checkpoint and the TensorBoard curves.
        seed: Each step is seeded on its own, so that resuming is exact.
        device: Where to train.
        precision: "no", "bf16", "fp16" or "auto".

    Returns:
        The running mean of each loss, after the last step.
    """
    accelerator = _accelerator(device, _precision(precision, objective, device))
    optimiser = _optimiser(objective.to(device), schedule)
    checkpoint = Checkpoint(folder / CHECKPOINT, objective, optimiser)
    prepared_objective, prepared_optimiser = accelerator.prepare(objective.train(), optimiser)
    first_step = checkpoint.step
    running_means = checkpoint.terms

    steps = tqdm(range(first_step, schedule.steps), folder.name, schedule.steps, initial=first_step)
    with SummaryWriter(folder, purge_step=first_step + 1) if ranks.index() == 0 else nullcontext() as board:
        for step in steps:
            # The loss.
            objective.progress = step / schedule.steps
            batch = [part.to(device) for part in _seeded_batch(batches, schedule.batch, seed, step)]
            terms = prepared_objective(*batch)
            losses = torch.stack(list(terms.values()))
            values = dict(zip(terms, losses.tolist(), strict=True))
            if _has_diverged(values, running_means):
                raise _failure("diverged", step, checkpoint)
            running_means = _updated(running_means, values)

            # The update.
            for group in optimiser.param_groups:
                group["lr"] = schedule.rate(step)
            prepared_optimiser.zero_grad()
            accelerator.backward(losses.sum())
            accelerator.clip_grad_norm_(objective.parameters(), schedule.clip)
            prepared_optimiser.step()

            # The records, which only the first rank keeps.
            steps_done = step + 1
            if board and steps_done % LOG_EVERY == 0:
                steps.set_postfix(running_means, refresh=False)
                for name, value in running_means.items():
                    board.add_scalar(name, value, steps_done)
            if board and (steps_done % SAVE_EVERY == 0 or steps_done == schedule.steps):
                _check_health(objective, batch, step, checkpoint)
                checkpoint.save(steps_done, running_means)
                _log_picture(board, objective, batch, steps_done)
    ranks.wait()
    objective.eval()
    return running_means
