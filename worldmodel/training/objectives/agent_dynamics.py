"""The objective of an agent's dynamics: several imagined steps on from a short context, against what happened."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from worldmodel.control.adapters import Trace
from worldmodel.dynamics import OCVP
from worldmodel.dynamics.contact import STILL
from worldmodel.dynamics.rollout import rollout
from worldmodel.errors import WorldModelError
from worldmodel.perception.shape import safe_norm, shape_distance
from worldmodel.slots import Slots
from worldmodel.training.loop import Objective

RESIZED = 0.3  # A slot whose log radius changes by more in a step has gained or lost an object.
PLAIN_APPEARANCE = 3  # Values. A longer appearance is damped, or episodes would be learnt by heart through it.
UNIT_SAMPLE = 4096  # Windows from which the model's units are set.


class PlayWindows:
    """Every run of `length` frames in the play, in memory: a frame takes under a kilobyte.

    Each episode keeps the object slots that show most, as many as nine episodes in ten need.
    """

    def __init__(self, traces: Sequence[Trace], actions: Sequence[np.ndarray], length: int) -> None:
        count = round(np.quantile([trace.visible[:, 1:].sum(1).mean() for trace in traces], 0.9))
        kept_slots, kept_actions, starts = [], [], []
        frames_before = 0
        for trace, taken in zip(traces, actions, strict=True):
            kept = 1 + np.argsort(-trace.visible[:, 1:].sum(0), kind="stable")[:count]
            kept_slots.append(trace.slots[:, kept])
            kept_actions.append(np.concatenate([taken, taken[-1:]])[:, kept])  # One for each frame.
            starts.append(frames_before + np.arange(len(trace.slots) - length + 1))
            frames_before += len(trace.slots)

        self.length = length
        self.slots = Slots.cat(kept_slots)
        self.actions = torch.from_numpy(np.concatenate(kept_actions))
        self.starts = np.concatenate(starts)
        if not len(self.starts):
            raise WorldModelError(f"training an agent needs episodes of at least {length} frames")

    def draw(self, rng: np.random.Generator, size: int) -> list[Tensor]:
        """Return a batch: the slots' appearance, pose and visibility (B, T, K, ...), and actions (B, T - 1, K, A)."""
        frames = torch.from_numpy(rng.choice(self.starts, size)[:, None] + np.arange(self.length))
        slots = self.slots[frames]
        return [slots.appearance, slots.pose, slots.visible, self.actions[frames[:, :-1]]]

    def sample(self, size: int) -> Slots:
        """Return the slots (size, T, K) of a fixed sample."""
        return batch_slots(*self.draw(np.random.default_rng(0), size)[:3])


def batch_slots(appearance: Tensor, pose: Tensor, visible: Tensor) -> Slots:
    """Return the slots of a batch from `PlayWindows`."""
    return Slots(appearance, pose, visible, torch.zeros_like(visible))


def _followed(slots: Slots) -> Tensor:
    """(B, K): the slot stays on one object for the whole window (B, T, K)."""
    return slots.visible.all(1) & (slots.radii.log().diff(dim=1).abs() < RESIZED).all(1)


def fit_units(dynamics: OCVP, windows: PlayWindows) -> None:
    """Set the model's units from a sample of play: the spread of its inputs, a usual step and a usual radius."""
    slots = windows.sample(UNIT_SAMPLE)
    followed = _followed(slots)
    first = slots[:, 0][followed]
    tokenizer = dynamics.tokenizer
    changes = tokenizer.motion_state(slots[:, 1][followed]) - tokenizer.motion_state(first)
    changes = changes[safe_norm(changes[:, -2:]) > STILL * first.radii]
    if not len(changes):
        raise WorldModelError("nothing that the camera shows moves in these episodes")

    shape_step = changes[:, :-2].norm(dim=-1).median().clamp(min=1e-3)
    centre_step = changes[:, -2:].norm(dim=-1).median().clamp(min=1e-3)
    tokenizer.step_size = torch.cat([shape_step.expand(changes.shape[1] - 2) / 2, centre_step.expand(2)])
    tokenizer.mean = first.rigid_vectors.mean(0)
    tokenizer.spread = first.rigid_vectors.std(0).clamp(min=0.1)
    appearance_width = first.appearance.shape[-1]
    tokenizer.spread[:appearance_width] *= max(1, appearance_width / PLAIN_APPEARANCE)
    if dynamics.contact is not None:
        dynamics.contact.unit = first.radii.log().mean().exp()


class AgentDynamicsObjective(Objective):
    """The error of the imagined centres and shapes."""

    def __init__(self, dynamics: OCVP) -> None:
        super().__init__()
        self.dynamics = dynamics

    def forward(self, appearance: Tensor, pose: Tensor, visible: Tensor, actions: Tensor) -> dict[str, Tensor]:
        """Errors count against each window's own speed, or fast ones would drown the slow ones that end every task."""
        slots = batch_slots(appearance, pose, visible)
        now = self.dynamics.history_length()
        state = self.dynamics.context(slots[:, :now], actions[:, : now - 1])
        imagined = rollout(self.dynamics, state, actions[:, now - 1 :])
        truth = slots[:, now:]

        followed = _followed(slots)
        speed = (safe_norm(slots.centres.diff(dim=1)).mean(1) * followed).amax(-1, keepdim=True)
        weights = (followed / (speed + self.dynamics.tokenizer.step_size[-1] / 2))[:, None]
        return {
            "place": (weights * safe_norm(imagined.centres - truth.centres)).sum(-1).mean(),
            "form": (weights * shape_distance(imagined, truth)).sum(-1).mean(),
        }
