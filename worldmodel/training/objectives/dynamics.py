"""The dynamics model's objective: the next slots at every position of a cached sequence, under a pattern of actions."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel import ranks
from worldmodel.dynamics import OCVP, ODE
from worldmodel.dynamics.base import observed_changes
from worldmodel.errors import WorldModelError
from worldmodel.slots import POSE, Slots, centres
from worldmodel.training.config import DynamicsLoss
from worldmodel.training.loop import Batches, Objective
from worldmodel.training.windows import Windows

LONGEST_STEP = 0.4  # A centre that moves further in one frame is a slot that changed objects.


def _targets(slots: Tensor, active: Tensor) -> Tensor:
    """Where (B, T - 1, K) a step is something to learn from."""
    return observed_changes(centres(slots), active).norm(dim=-1) < LONGEST_STEP


def mirrored(slots: Tensor) -> Tensor:
    """A copy, in which half of the sequences have left and right swapped."""
    slots = slots.clone()
    slots[..., -POSE] *= torch.where(ranks.uniform(len(slots), 1, 1, device=slots.device) < 0.5, -1, 1)
    return slots


def fit_scales(dynamics: OCVP | ODE, windows: Windows) -> None:
    """Set the model's units, and the planners' speed limit, from a sample of the cache."""
    active, slots = windows.draw(np.random.default_rng(0), 1024)
    slots = slots.float()
    changes = slots.diff(dim=1)[:, :, 1:][_targets(slots, active)[:, :, 1:]]
    if not len(changes):
        raise WorldModelError(f"no object is followed from one frame to the next in {windows.store.folder}")
    dynamics.tokenizer.mean = slots[active].mean(0)
    dynamics.tokenizer.spread = slots[active].std(0) + 1e-3
    dynamics.tokenizer.step_size = changes.square().mean(0).sqrt() + 1e-4
    dynamics.speed_limit = centres(changes).norm(dim=-1).quantile(0.95)


class DynamicsObjective(Objective):
    def __init__(self, dynamics: OCVP, weights: DynamicsLoss) -> None:
        super().__init__()
        self.dynamics, self.weights = dynamics, weights

    def _drift(self, slots: Tensor) -> Tensor:
        """Offsets (B, T, K, 2) along smooth random paths: a plan moves objects as they never move by themselves."""
        batch, length, count, _ = slots.shape
        knots = ranks.normal(batch, count * 2, 4, device=slots.device) * 0.4 * self.dynamics.speed_limit
        paths = F.interpolate(knots, length, mode="linear").cumsum(-1)
        paths = (paths - paths.mean(-1, keepdim=True)).mT.unflatten(-1, (count, 2))
        return paths * (torch.arange(count, device=slots.device) > 0)[:, None]

    def forward(self, active: Tensor, slots: Tensor) -> dict[str, Tensor]:
        weights, learnable = self.weights, _targets(slots, active)
        pattern, drift = ranks.uniform(len(slots), 2, 1, device=slots.device).split(1, 1)
        everything, nothing = pattern < weights.all_given, pattern > 1 - weights.none_given
        given = everything | (~nothing & (ranks.uniform(len(slots), 1, slots.shape[2], device=slots.device) < 0.5))
        slots = mirrored(slots)
        centres(slots).add_(self._drift(slots) * (everything & (drift < weights.drifted))[..., None])

        sequence = Slots.from_vectors(slots, active)
        actions = self.dynamics.infer_actions(sequence)
        actions = actions.masked_fill(~(given & learnable)[..., None], math.nan)
        predicted = self.dynamics(sequence[:, :-1], actions)[0].vectors
        if not self.dynamics.config.causal:  # Earlier frames have seen their own future.
            learnable[:, :-1] = False
        missed = ((predicted - slots[:, 1:]) / self.dynamics.tokenizer.step_size)[learnable]
        # Squared error for small misses and absolute for large ones, which are mostly the encoder's.
        errors = F.smooth_l1_loss(missed, torch.zeros_like(missed), reduction="none", beta=0.1).sum(0)
        errors = ranks.total(errors) / (ranks.total(learnable.sum()).clamp(min=1) * len(errors))
        return {
            "appearance": errors[:-POSE].sum(),
            "centre": weights.centre_weight * centres(errors).sum(),
            "extent": weights.extent_weight * errors[-2:].sum(),
        }


def slot_batches(windows: Windows, most_slots: int) -> Batches:
    def draw(rng: np.random.Generator, size: int) -> list[Tensor]:
        """The background and a random choice of the slots in use: the model has no use for a slot's index."""
        active, slots = windows.draw(rng, size, mine := ranks.rows(size))
        priority = active.any(1) * torch.from_numpy(1 + rng.random((size, active.shape[2]))[mine])
        priority[:, 0] = 2
        order = priority.argsort(dim=1, descending=True, stable=True)[:, None, :most_slots]
        return [active.take_along_dim(order, 2), slots.float().take_along_dim(order[..., None], 2)]

    return draw
