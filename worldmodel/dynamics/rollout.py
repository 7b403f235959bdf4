"""Imagined futures: the one loop that drives any dynamics model, and its use on many candidates at once."""

import math
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from worldmodel.devices import fast_bfloat16
from worldmodel.dynamics.base import Dynamics
from worldmodel.errors import WorldModelError
from worldmodel.slots import Slots

CPU_VALUES = 110_000  # Token values per thread in a group of candidates; more would fall out of the processor's cache.
LEAST_ROUGH = 100_000  # Token values. With fewer, bfloat16 gains nothing.
MOST_BYTES = 4e9  # That one rollout may need.


def rollout(dynamics: Dynamics, state: Any, actions: Tensor, dt: float = 1) -> Slots:
    """Imagine one step for each action.

    Args:
        dynamics: Any dynamics model.
        state: From `dynamics.context`, with a batch of N or of 1.
        actions: (N, H, K, A).
        dt: The duration of each step.

    Returns:
        The slots (N, H, K) after each step.
    """
    trajectory = []
    for action in actions.unbind(1):
        slots, state = dynamics.step(state, action, dt)
        trajectory.append(slots.expand_batch(len(actions)))
    return Slots.stack(trajectory, 1)


class Imagination:
    """The futures of one history, or of a batch of them. The history is read once, for any number of rollouts.

    Slots that never show in the history are left out, and so cost nothing.

    Args:
        dynamics: Any dynamics model.
        history: (B, T, K). With B = 1, every candidate shares it.
        past_actions: (B, T - 1, K, A). By default, those that the history shows for the `driven` slots.
        driven: (K,) or (B, K), the slots whose actions will be given. By default, all.
        dt: The time between frames, in training frames. Only continuous dynamics take other values than 1.
        keep: (K,), slots to include even if they do not show.

    Attributes:
        ids: (M,), the slots that take part.
        start: (B, K), the history's last frame.
    """

    def __init__(
        self,
        dynamics: Dynamics,
        history: Slots,
        past_actions: Tensor | None = None,
        driven: Tensor | None = None,
        dt: float = 1,
        keep: Tensor | None = None,
    ) -> None:
        self.dynamics = dynamics
        self.dt = dt
        first = max(0, history.shape[1] - dynamics.history_length(dt))
        history = history[:, first:]
        self.start = history[:, -1]

        if past_actions is not None:
            past_actions = past_actions[:, first:]
        else:
            past_actions = dynamics.infer_actions(history)
            if driven is not None:
                past_actions = past_actions.masked_fill(~driven[..., None, :, None], math.nan)

        used = history.visible.flatten(0, 1).any(0)
        if keep is not None:
            used = used | keep
        used[0] = dynamics.reads_background or not used[1:].any()
        self.ids = used.nonzero()[:, 0]
        self._history = history[:, :, self.ids]
        self._past_actions = past_actions[:, :, self.ids]
        self._exact = self._read(dynamics)

    def _read(self, dynamics: Dynamics) -> tuple[Dynamics, Any]:
        return dynamics, dynamics.context(self._history, self._past_actions, self.dt)

    @cached_property
    def _rough(self) -> tuple[Dynamics, Any]:
        return self._read(self.dynamics.rounded())

    def check_memory(self, actions: Tensor, substeps: int = 1) -> None:
        """Refuse a rollout of actions (N, H, slots, A) that would not fit in memory. It is an estimate."""
        slot_width = self.start.appearance.shape[-1] + self.start.pose.shape[-1]
        values = 3 * slot_width + actions.requires_grad * self.dynamics.saved_activations()
        needed = 4 * values * substeps * actions.shape[:3].numel()
        if needed > MOST_BYTES:
            raise WorldModelError(
                f"this rollout would need {needed / 1e9:.0f} GB, and the limit is {MOST_BYTES / 1e9:.0f}; "
                "use fewer samples or starts, or a shorter horizon"
            )

    def of_used(self, actions: Tensor, substeps: int = 1, rough: bool = False) -> Slots:
        """Imagine only the slots that take part.

        Args:
            actions: (N, H, M, A), for the slots `ids`.
            substeps: Into how many equal steps each action is split. Only continuous dynamics take more than 1.
            rough: Lets a large batch run in bfloat16, where the hardware has it. This is for ranking candidates.

        Returns:
            The slots (N, H x substeps, M) after each step.
        """
        self.check_memory(actions, substeps)
        if substeps > 1:
            actions = (actions / substeps).repeat_interleave(substeps, 1)

        values = len(actions) * len(self.ids) * self.dynamics.width
        rough = rough and values >= LEAST_ROUGH and not actions.requires_grad and fast_bfloat16(actions.device)
        dynamics, state = self._rough if rough else self._exact

        shares_history = len(self.start) == 1
        room = CPU_VALUES * torch.get_num_threads() * (2 if rough else 1)
        groups = actions.chunk(math.ceil(values / room) if actions.is_cpu and shares_history else 1)
        futures = [rollout(dynamics, state, group, self.dt / substeps) for group in groups]
        return futures[0] if len(futures) == 1 else Slots.cat(futures)

    def with_unused(self, future: Slots) -> Slots:
        """Put imagined slots (N, H, M) back among all K. The others stay as they were last seen."""
        count, horizon, _ = future.shape
        still = self.start.expand_batch(count)[:, None]
        vectors = still.vectors.expand(-1, horizon, -1, -1).index_copy(2, self.ids, future.vectors)
        visible = still.visible.expand(-1, horizon, -1).index_copy(2, self.ids, future.visible)
        held = still.held.expand(-1, horizon, -1).index_copy(2, self.ids, future.held)
        return still.with_vectors(vectors).replace(visible=visible, held=held)

    def of_some(self, actions: Tensor, wanted: Tensor, rough: bool = False) -> Slots:
        """Imagine the actions (N, H, K, A), and return only the slots `wanted` (M,). Those must take part."""
        future = self.of_used(actions[:, :, self.ids], rough=rough)
        return future[:, :, torch.searchsorted(self.ids, wanted)]

    def __call__(self, actions: Tensor, substeps: int = 1, rough: bool = False) -> Slots:
        """As `of_used`, for all K slots: actions (N, H, K, A) -> slots (N, H x substeps, K)."""
        self.check_memory(actions, substeps)
        return self.with_unused(self.of_used(actions[:, :, self.ids], substeps, rough))


class Rollout:
    """`Imagination` on the arrays of one clip of a slot cache.

    Args:
        dynamics: Any dynamics model.
        slots: (T, K, D).
        active: (T, K), whether each slot shows.
        driven: (K,), the slots whose actions will be given.
        spacing: The time between frames, in training frames.
    """

    def __init__(self, dynamics: Dynamics, slots: Tensor, active: Tensor, driven: Tensor, spacing: float = 1) -> None:
        history = Slots.from_vectors(slots, active)[None]
        self.imagination = Imagination(dynamics, history, driven=driven, dt=spacing)

    def __call__(self, actions: Tensor, slow: int = 1, rough: bool = False) -> Tensor:
        """Actions (N, H, K, A) -> slots (N, slow x H, K, D)."""
        return self.imagination(actions, slow, rough).vectors
