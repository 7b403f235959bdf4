"""The interface of a dynamics model: `context` reads a history once, and `step` goes on from it."""

import math
from typing import Any

import torch
from torch import Tensor

from worldmodel.registry import Part, Registry
from worldmodel.slots import POSE, Slots


class Dynamics(Part):
    """Predicts slots from earlier slots and actions. A subclass implements `context` and `step`.

    Each slot has its own action, and NaN marks one that is absent, which leaves that slot's motion to the model.

    Attributes:
        action: What an action is: the change of the "position" stream, of the "centre" alone or of the whole "slot";
            or the agent's "command", which every slot is given.
        action_width: The number of values in an action.
        slot_width: The number of values in a slot, or None if it takes any.
        continuous: Whether `dt` may differ from 1.
        reads_background: Whether slot 0 takes part.
        width: Values per slot in the model's working memory. It sets how many candidates are imagined at once.
        speed_limit: The longest step of a centre that a plan may ask for.
    """

    action = "position"
    action_width = POSE
    slot_width: int | None = None
    continuous = False
    reads_background = True
    width = 64
    speed_limit: Tensor

    def __init__(self, config: Any = None) -> None:
        super().__init__(config)
        self.register_buffer("speed_limit", torch.tensor(0.1))

    def context(self, history: Slots, actions: Tensor, dt: float = 1) -> Any:
        """Read what has been seen.

        Args:
            history: (B, T, K) slots, with T at least 1.
            actions: (B, T - 1, K, A), those that led from each frame to the next.
            dt: The time between frames, in frames of the training data.

        Returns:
            The state from which `step` goes on. It may be anything, and `step` must not change it in place.
        """
        raise NotImplementedError

    def step(self, state: Any, action: Tensor, dt: float = 1) -> tuple[Slots, Any]:
        """Imagine one step.

        Args:
            state: From `context` or from the last step. It has a batch of N, or of 1 if all candidates share it.
            action: (N, K, A).
            dt: The step's duration.

        Returns:
            The slots (N, K) after the step, and the next state.
        """
        raise NotImplementedError

    def history_length(self, dt: float = 1) -> int:
        """How many frames `context` can use."""
        return 2

    def infer_actions(self, history: Slots) -> Tensor:
        """Return the actions (B, T - 1, K, A) that a history (B, T, K) shows. Commands do not show, and are absent."""
        if self.action == "command":
            batch, length, count = history.shape
            return history.pose.new_full((batch, length - 1, count, self.action_width), math.nan)
        values = history.centres if self.action == "centre" else history.vectors[..., -self.action_width :]
        return observed_changes(values, history.visible)

    def rounded(self) -> "Dynamics":
        """Return a model that trades precision for speed in bfloat16, for ranking candidates. By default, this one."""
        return self

    def saved_activations(self) -> int:
        """Estimate how many values a gradient keeps for each slot and step."""
        return 30 * self.width


DYNAMICS = Registry[Dynamics]("dynamics model")


def observed_changes(values: Tensor, visible: Tensor) -> Tensor:
    """Return the changes (B, T - 1, K, D) of values (B, T, K, D), with NaN where a slot is out of sight."""
    followed = visible[:, 1:] & visible[:, :-1]
    return values.diff(dim=1).masked_fill(~followed[..., None], math.nan)
