"""The adapter for a body of one slot that always looks and answers the same, such as a pusher."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from worldmodel.control.adapters.base import ADAPTERS, AdapterConfig, Motor, Trace
from worldmodel.control.adapters.linear import (
    NOISE,
    LinearAdapter,
    LinearMotor,
    fit_law,
    follows_commands,
    law_inputs,
    observed_steps,
    steady_slots,
)
from worldmodel.slots import Slots, object_slots

SAME_BODY = 0.6  # Between descriptors: how far most sightings of the body lie from the usual one,
RECOGNISED = 1.2  # and how far one may.
MOST_SIGHTINGS = 0.8


@ADAPTERS.register("fixed", AdapterConfig)
class FixedAdapter(LinearAdapter):
    """Finds the body by its looks.

    Attributes:
        descriptor: What the body looks like.
        law: (2 A + 5, 2).
    """

    descriptor: Tensor
    law: Tensor

    def __init__(self, config: AdapterConfig) -> None:
        super().__init__(config)
        self.register_buffer("descriptor", torch.zeros(config.descriptor_width))
        self.register_buffer("law", torch.zeros(2 * config.commands + 5, 2))

    def find(self, slots: Slots) -> Tensor:
        """Return which of the slots (..., K) is the body. None is, where it does not show."""
        count = slots.shape[-1]
        candidates = slots.visible & object_slots(count, slots.visible.device)
        distances = (slots.appearance - self.descriptor).norm(dim=-1).masked_fill(~candidates, math.inf)
        nearest = torch.arange(count, device=distances.device) == distances.argmin(-1, keepdim=True)
        return nearest & (distances < RECOGNISED)

    def follow(self, trace: Trace) -> tuple[np.ndarray, np.ndarray]:
        """Return the body's slot (T, K) and its centre (T, 2) on each frame of an episode."""
        body = self.find(trace.slots).numpy()
        return body, trace.centres[np.arange(len(body)), body[:, 1:].argmax(1) + 1]

    def motor(self, length: int, slot_count: int) -> Motor:
        """The law is known from the start."""
        return FixedMotor(self, length, slot_count)

    def actions(self, history: Slots, commands: Tensor, past_commands: Tensor | None) -> tuple[Tensor, Tensor]:
        """Run the law on from the history. Without past commands, the last one is taken to be the next."""
        count = len(commands)
        body = self.find(history[:, -1])[:, None, :, None]
        past_steps = observed_steps(history)
        centre = (history.centres[:, -1:] * body).sum((1, 2)).expand(count, -1)
        step = (past_steps[:, -1:] * body).sum((1, 2)).expand(count, -1)
        known = past_commands is not None and history.shape[1] > 1
        last_command = past_commands[:, -1].expand(count, -1) if known else commands[:, 0]  # type: ignore[index]

        steps = []
        for command in commands.unbind(1):
            step = torch.cat([command, last_command, centre, step], -1) @ self.law[:-1] + self.law[-1]
            centre = centre + step
            last_command = command
            steps.append(step)
        return past_steps.where(body, math.nan), torch.stack(steps, 1)[:, :, None].where(body, math.nan)

    def label(self, trace: Trace) -> np.ndarray:
        """The body's action is the step that the law gives, which a wall or an object may have cut short."""
        body, centres = self.follow(trace)
        lawful_steps = law_inputs(trace.commands, centres) @ self.law.numpy()
        actions = np.full_like(trace.steps, np.nan)
        actions[body[:-1]] = lawful_steps[body[:-1].any(1)]
        return actions

    def tool(self, slots: Slots) -> Tensor:
        """The body, if it pushes things."""
        return self.find(slots) & self.config.pushes


class FixedMotor(LinearMotor):
    """Looks for the body on every frame."""

    def __init__(self, adapter: FixedAdapter, length: int, slot_count: int) -> None:
        super().__init__(adapter, length, slot_count)
        self.adapter = adapter
        self.use_law(adapter.law)

    def observe(self, slots: Slots) -> None:
        """Also find the body."""
        super().observe(slots)
        self.driven = self.adapter.find(slots)


def _body_descriptor(traces: Sequence[Trace]) -> np.ndarray | None:
    """The usual descriptor of the slots that follow the commands, if those look alike."""
    sightings = []
    for trace in traces:
        for slot in steady_slots(trace):
            inputs = law_inputs(trace.commands, trace.centres[:, slot])
            if follows_commands(inputs, trace.steps[:, slot], 2 * trace.commands.shape[1]):
                sightings.append(trace.slots.appearance[-1, slot].numpy())
    if not sightings:
        return None
    usual = np.median(sightings, 0)
    alike = np.linalg.norm(sightings - usual, axis=1) < SAME_BODY
    return usual if alike.mean() >= MOST_SIGHTINGS else None


def fit_fixed(traces: Sequence[Trace]) -> FixedAdapter | None:
    """Fit one body and one law to all the episodes, or return None if there are none such."""
    descriptor = _body_descriptor(traces)
    if descriptor is None:
        return None
    length = traces[0].commands.shape[1]
    adapter = FixedAdapter(AdapterConfig(length, descriptor_width=len(descriptor)))
    adapter.descriptor.copy_(torch.from_numpy(descriptor))

    episode_inputs, episode_steps = [], []
    for trace in traces:
        body, centres = adapter.follow(trace)
        followed = body[:-1].any(1) & body[1:].any(1)
        episode_inputs.append(law_inputs(trace.commands, centres)[followed])
        episode_steps.append(np.diff(centres, axis=0)[followed])
    inputs = np.concatenate(episode_inputs)
    steps = np.concatenate(episode_steps)
    if not follows_commands(inputs, steps, 2 * length):
        return None

    # Under velocity control the other terms only echo the command, and would fit the collisions instead.
    full_law, full_error = fit_law(inputs, steps)
    plain_law, plain_error = fit_law(inputs[:, :length], steps)
    law = plain_law if plain_error < full_error + NOISE else full_law
    adapter.law[: len(law)] = torch.from_numpy(law)
    return adapter
