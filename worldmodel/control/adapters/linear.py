"""What the adapters share whose actions are steps of the body's centres. Those follow a linear law:

    step = [command, last command, centres, last step, 1] x law

It covers velocity, position and force control. Inverting it turns a wanted step into a command.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from worldmodel.control.adapters.base import ActionAdapter, AdapterConfig, Motor, Trace
from worldmodel.errors import WorldModelError
from worldmodel.perception.shape import DIAMETER
from worldmodel.slots import Slots

NOISE = 0.002  # Of a step, in image half-widths.
EXPLAINED = 0.5  # A law holds if the commands cut the usual error to this share.
STEADY = 0.8  # The share of an episode's frames on which a slot must show for a law to be fitted to it.
REWEIGHTINGS = 8


def fit_law(inputs: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, float]:
    """Fit steps (N, 2) to inputs (N, I) by least absolute error, so that collisions and walls do not bend the law.

    Returns:
        The law (I, 2), and its median error.
    """
    weights = np.ones((len(inputs), 1))
    for _ in range(REWEIGHTINGS):
        law = np.linalg.lstsq(inputs * weights, steps * weights, rcond=1e-6)[0]
        errors = np.linalg.norm(inputs @ law - steps, axis=1, keepdims=True)
        weights = np.maximum(errors, NOISE / 4) ** -0.5
    return law, float(np.median(errors))


def follows_commands(inputs: np.ndarray, steps: np.ndarray, command_columns: int) -> bool:
    """Whether the first columns of the inputs (N, I) explain steps (N, 2) much better than the rest do alone."""
    if len(steps) < 2 * inputs.shape[1]:
        return False
    error_without = fit_law(inputs[:, command_columns:], steps)[1]
    return error_without >= NOISE and fit_law(inputs, steps)[1] / error_without < EXPLAINED


def law_inputs(commands: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the law's inputs (T - 1, 2 A + 5) for commands (T - 1, A) and one slot's centres (T, 2)."""
    steps = np.diff(centres, axis=0)
    last_commands = np.vstack([0 * commands[:1], commands[:-1]])
    last_steps = np.vstack([0 * steps[:1], steps[:-1]])
    return np.column_stack([commands, last_commands, centres[:-1], last_steps, np.ones(len(steps))])


def steady_slots(trace: Trace) -> np.ndarray:
    """Return the object slots that show for most of an episode."""
    return 1 + np.flatnonzero(trace.visible[:, 1:].mean(0) > STEADY)


def observed_steps(history: Slots) -> Tensor:
    """Return each centre's steps (B, T - 1, K, 2), with zeros where its slot is out of sight."""
    followed = history.visible[:, 1:] & history.visible[:, :-1]
    return history.centres.diff(dim=1) * followed[..., None]


class LinearAdapter(ActionAdapter):
    """An adapter whose body follows a linear law.

    Attributes:
        speed: The longest step along an axis that a plan may ask for.
        reach: (2, 2), the corners of the area to which plans keep the body.
    """

    action = "centre"
    speed: Tensor
    reach: Tensor

    def __init__(self, config: AdapterConfig) -> None:
        super().__init__(config)
        self.register_buffer("speed", torch.tensor(0.0))
        self.register_buffer("reach", torch.zeros(2, 2))

    def fit_limits(self, traces: Sequence[Trace], labels: Sequence[np.ndarray]) -> None:
        """Keep plans to the speeds of play, and to the places where anything went."""
        driven = [torch.from_numpy(~np.isnan(actions[..., 0])) for actions in labels]
        body = Slots.cat([trace.slots[:-1][own] for trace, own in zip(traces, driven, strict=True)])
        if not len(body):
            raise WorldModelError(
                f"in {len(traces)} episodes of play nothing followed the commands as the body did in the warm-up; "
                "give more or longer episodes (agent.play.episodes, agent.play.steps)"
            )
        speed = np.nanquantile(np.abs(np.concatenate([actions.ravel() for actions in labels])), 0.995)
        if self.config.pushes:  # A longer step could jump through an object.
            speed = min(speed, DIAMETER * np.median(body.radii))
        self.speed.fill_(float(speed))

        anything = np.concatenate([trace.centres[:, 1:][trace.visible[:, 1:]] for trace in traces])
        spans = np.stack([np.quantile(points, [0.001, 0.999], axis=0) for points in (body.centres.numpy(), anything)])
        self.reach.copy_(torch.from_numpy(np.stack([spans[:, 0].min(0), spans[:, 1].max(0)])))


class LinearMotor(Motor):
    """Its plans are (H, M, 2): the steps of the M driven slots, as shares of the adapter's speed."""

    def __init__(self, adapter: LinearAdapter, length: int, slot_count: int) -> None:
        super().__init__(length, slot_count)
        self.speed = adapter.speed
        self.reach = adapter.reach
        self.last_command = torch.zeros(length)
        self.last_slots: Slots | None = None
        self.last_steps = torch.zeros(slot_count, 2)

    def use_law(self, law: Tensor) -> None:
        """Set the law (2 A + 4 M + 1, 2 M) of the driven slots."""
        self._gain = law[: self.length]
        self._drift = law[self.length :]
        self._inverse = torch.linalg.pinv(self._gain, rtol=0.05)

    def observe(self, slots: Slots) -> None:
        """Note where each slot is, and how it got there."""
        if self.last_slots is not None:
            followed = slots.visible & self.last_slots.visible
            self.last_steps = (slots.centres - self.last_slots.centres) * followed[:, None]
        self.last_slots = slots

    def sent(self, command: Tensor) -> None:
        """The law reads the last command."""
        self.last_command = command

    def in_sight(self, slots: Slots) -> bool:
        """Whether any driven slot shows."""
        return bool(slots.visible[self.driven].any())

    def plan_shape(self, horizon: int) -> tuple[int, ...]:
        """One step for each driven slot."""
        return horizon, int(self.driven.sum()), 2

    def nearest_commands(self, wanted: Tensor) -> tuple[Tensor, Tensor]:
        """Convert wanted steps (N, H, M, 2) into the nearest commands (N, H, A), and the steps that those give."""
        assert self.last_slots is not None
        count = len(wanted)
        low, high = self.reach.repeat(1, wanted.shape[2])
        command = self.last_command.expand(count, -1)
        centres = self.last_slots.centres[self.driven].view(1, -1).expand(count, -1)
        step = self.last_steps[self.driven].view(1, -1).expand(count, -1)

        commands, steps = [], []
        for wanted_step in wanted.flatten(2).unbind(1):
            drift = torch.cat([command, centres, step], -1) @ self._drift[:-1] + self._drift[-1]
            within_reach = (centres + wanted_step).clamp(low, high) - centres
            command = ((within_reach - drift) @ self._inverse).clamp(-1, 1)
            step = drift + command @ self._gain
            centres = centres + step
            commands.append(command)
            steps.append(step)
        return torch.stack(commands, 1), torch.stack(steps, 1).view_as(wanted)

    def realise(self, plans: Tensor) -> tuple[Tensor, Tensor]:
        """The other slots' actions are absent."""
        commands, steps = self.nearest_commands(plans * self.speed)
        absent = steps.new_full((*steps.shape[:2], len(self.driven), 2), math.nan)
        return commands, absent.index_copy(2, self.driven.nonzero()[:, 0], steps)

    def unplanned_action(self, command: Tensor) -> Tensor:
        """The body counts as still."""
        return torch.where(self.driven[:, None], torch.zeros(2), math.nan)

    def straight_plan(self, displacements: Tensor, horizon: int) -> Tensor:
        """At full speed, until each slot is there."""
        way = displacements / self.speed
        steps_needed = way.abs().amax(-1, keepdim=True).clamp(min=1)
        steps_left = steps_needed - torch.arange(horizon)[:, None, None]
        return way / steps_needed * steps_left.clamp(0, 1)
