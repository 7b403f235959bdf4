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
from worldmodel.slots import POSE, Slots, centres, object_slots
from worldmodel.training.config import DynamicsLoss
from worldmodel.training.loop import Batches, Objective
from worldmodel.training.windows import Windows

LONGEST_STEP = 0.4  # A centre that moves further in one frame is a slot that changed objects.
UNIT_SAMPLE = 1024  # Windows from which the model's units are set.
SPEED_QUANTILE = 0.95  # Of the steps in the data. Plans may be this fast.
DRIFT_KNOTS = 4  # Random velocities along a drift, between which it is smooth.
DRIFT_SPEED = 0.4  # Their standard deviation, as a share of the speed limit.
SMALL_MISS = 0.1  # In usual steps. The loss is squared below it, and absolute above, where misses are the encoder's.


def _learnable(slots: Tensor, active: Tensor) -> Tensor:
    """Where (B, T - 1, K) a slot follows one object from a frame to the next."""
    return observed_changes(centres(slots), active).norm(dim=-1) < LONGEST_STEP


def mirrored(slots: Tensor) -> Tensor:
    """Return a copy of slots (B, T, K, D), in which a random half of the sequences have left and right swapped."""
    is_mirrored = ranks.uniform(len(slots), 1, 1, device=slots.device) < 0.5
    slots = slots.clone()
    centres(slots)[..., 0] *= torch.where(is_mirrored, -1, 1)
    return slots


def fit_scales(dynamics: OCVP | ODE, windows: Windows) -> None:
    """Set the model's units, and the planners' speed limit, from a sample of a slot cache."""
    active, slots = windows.draw(np.random.default_rng(0), UNIT_SAMPLE)
    slots = slots.float()
    objects_followed = _learnable(slots, active)[:, :, 1:]
    changes = slots.diff(dim=1)[:, :, 1:][objects_followed]
    if not len(changes):
        raise WorldModelError(f"no object is followed from one frame to the next in {windows.store.folder}")
    dynamics.tokenizer.mean = slots[active].mean(0)
    dynamics.tokenizer.spread = slots[active].std(0) + 1e-3
    dynamics.tokenizer.step_size = changes.square().mean(0).sqrt() + 1e-4
    dynamics.speed_limit = centres(changes).norm(dim=-1).quantile(SPEED_QUANTILE)


class DynamicsObjective(Objective):
    """The error of each predicted slot, in usual steps. A sequence has all of its actions, none, or some slots'."""

    def __init__(self, dynamics: OCVP, weights: DynamicsLoss) -> None:
        super().__init__()
        self.dynamics = dynamics
        self.weights = weights

    def _action_pattern(self, batch: int, count: int, device: torch.device) -> tuple[Tensor, Tensor]:
        """Draw which slots (B, 1, K) have their actions given, and which sequences (B, 1, 1) drift."""
        pattern, drift = ranks.uniform(batch, 2, 1, device=device).split(1, 1)
        all_given = pattern < self.weights.all_given
        none_given = pattern > 1 - self.weights.none_given
        random_half = ranks.uniform(batch, 1, count, device=device) < 0.5
        return all_given | (~none_given & random_half), all_given & (drift < self.weights.drifted)

    def _drift(self, slots: Tensor) -> Tensor:
        """Offsets (B, T, K, 2) along smooth random paths: a plan moves objects as they never move by themselves."""
        batch, length, count, _ = slots.shape
        noise = ranks.normal(batch, count * 2, DRIFT_KNOTS, device=slots.device)
        velocities = F.interpolate(noise * DRIFT_SPEED * self.dynamics.speed_limit, length, mode="linear")
        paths = velocities.cumsum(-1)
        offsets = (paths - paths.mean(-1, keepdim=True)).mT.unflatten(-1, (count, 2))
        return offsets * object_slots(count, slots.device)[:, None]

    def forward(self, active: Tensor, slots: Tensor) -> dict[str, Tensor]:
        """Return the losses of sequences of slots (B, T, K, D), of which those that show are `active` (B, T, K)."""
        learnable = _learnable(slots, active)
        given, drifts = self._action_pattern(len(slots), slots.shape[2], slots.device)
        slots = mirrored(slots)
        centres(slots).add_(self._drift(slots) * drifts[..., None])

        sequence = Slots.from_vectors(slots, active)
        actions = self.dynamics.infer_actions(sequence)
        actions = actions.masked_fill(~(given & learnable)[..., None], math.nan)
        predicted, _ = self.dynamics(sequence[:, :-1], actions)
        if not self.dynamics.config.causal:  # Earlier frames have seen their own future.
            learnable[:, :-1] = False

        misses = ((predicted.vectors - slots[:, 1:]) / self.dynamics.tokenizer.step_size)[learnable]
        summed = F.smooth_l1_loss(misses, torch.zeros_like(misses), reduction="none", beta=SMALL_MISS).sum(0)
        errors = ranks.total(summed) / (ranks.total(learnable.sum()).clamp(min=1) * len(summed))
        return {
            "appearance": errors[:-POSE].sum(),
            "centre": self.weights.centre_weight * centres(errors).sum(),
            "extent": self.weights.extent_weight * errors[-2:].sum(),
        }


def slot_batches(windows: Windows, most_slots: int) -> Batches:
    """Return batches for either dynamics objective, each with the background and a random choice of the slots in use.

    The model has no use for a slot's index, so at most `most_slots` are kept.
    """

    def draw(rng: np.random.Generator, size: int) -> list[Tensor]:
        own_rows = ranks.rows(size)
        active, slots = windows.draw(rng, size, own_rows)
        lots = 1 + rng.random((size, active.shape[2]))[own_rows]
        priority = active.any(1) * torch.from_numpy(lots)
        priority[:, 0] = math.inf
        kept = priority.argsort(dim=1, descending=True, stable=True)[:, None, :most_slots]
        return [active.take_along_dim(kept, 2), slots.float().take_along_dim(kept[..., None], 2)]

    return draw
