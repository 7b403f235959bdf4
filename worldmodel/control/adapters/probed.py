"""The adapter for slots whose steps are linear in the command, but wired afresh in each episode."""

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
    observed_steps,
    steady_slots,
)
from worldmodel.errors import WorldModelError
from worldmodel.slots import Slots

PROBE = 0.5  # A probe's strength.
CROSSTALK = 0.4  # A slot that moves less than this share of a probe's largest answer did not answer it.
WEAK = 0.6  # Of the median answer.


def _wired_slots(trace: Trace) -> list[int]:
    """The slots whose steps follow the present command alone."""
    length = trace.commands.shape[1]
    return [slot for slot in steady_slots(trace) if follows_commands(trace.commands, trace.steps[:, slot], length)]


@ADAPTERS.register("probed", AdapterConfig)
class ProbedAdapter(LinearAdapter):
    """Begins each episode by trying each channel of the command in turn."""

    def motor(self, length: int, slot_count: int) -> Motor:
        """It knows no law until it has probed."""
        return ProbingMotor(self, length, slot_count)

    def actions(self, history: Slots, commands: Tensor, past_commands: Tensor | None) -> tuple[Tensor, Tensor]:
        """Fit the wiring to the history, by least squares."""
        length = commands.shape[-1]
        if past_commands is None or (torch.linalg.matrix_rank(past_commands) < length).any():
            raise WorldModelError(
                "this agent's commands are wired afresh in each episode, so it needs `past_actions` that have "
                f"tried all {length} of their channels"
            )
        past_steps = observed_steps(history)
        gains = torch.linalg.pinv(past_commands) @ past_steps.flatten(2)
        steps = (commands @ gains).unflatten(-1, (-1, 2))
        wired = (gains.unflatten(-1, (-1, 2)).norm(dim=-1).amax(1) > 2 * NOISE / PROBE)[:, None, :, None]
        return past_steps.where(wired, math.nan), steps.where(wired, math.nan)

    def label(self, trace: Trace) -> np.ndarray:
        """Fit the wiring to the episode."""
        actions = np.full_like(trace.steps, np.nan)
        for slot in _wired_slots(trace):
            actions[:, slot] = trace.commands @ fit_law(trace.commands, trace.steps[:, slot])[0]
        return actions


class ProbingMotor(LinearMotor):
    """Finds the wiring from the slots' answers to one probe for each channel."""

    def __init__(self, adapter: LinearAdapter, length: int, slot_count: int) -> None:
        super().__init__(adapter, length, slot_count)
        self._probes = [(channel, PROBE) for channel in range(length)]
        self._answers = torch.zeros(length, slot_count, 2)  # Each slot's step per unit of each channel.

    def probe(self) -> Tensor | None:
        """One channel alone."""
        if not self._probes:
            return None
        channel, strength = self._probes[0]
        return strength * torch.eye(self.length)[channel]

    def observe(self, slots: Slots) -> None:
        """Also note the answer to the last probe."""
        first_frame = self.last_slots is None
        super().observe(slots)
        if first_frame or not self._probes:
            return

        channel, strength = self._probes.pop(0)
        sizes = self.last_steps.norm(dim=1, keepdim=True)
        answered = sizes > (CROSSTALK * sizes.max()).clamp(min=2 * NOISE)
        self._answers[channel] = self.last_steps * answered / strength
        if not self._probes and strength > 0:
            self._retry_weak_channels()
        if not self._probes:
            self._wire()

    def _retry_weak_channels(self) -> None:
        """A wall or a neighbour may have been in the way, so they are tried the other way."""
        largest = self._answers.norm(dim=-1).amax(1).numpy()
        self._probes = [(int(channel), -PROBE) for channel in np.flatnonzero(largest <= WEAK * np.median(largest))]

    def _wire(self) -> None:
        self.driven = (self._answers != 0).any(2).any(0)
        gain = self._answers[:, self.driven].flatten(1)
        no_drift = gain.new_zeros(self.length + 2 * gain.shape[1] + 1, gain.shape[1])
        self.use_law(torch.cat([gain, no_drift]))


def _make_most_motion(trace: Trace, slots: list[int]) -> bool:
    """Whether these slots travel further in an episode than all the other steady ones together."""
    paths = (np.linalg.norm(trace.steps, axis=-1) - NOISE).clip(0).sum(0)
    return bool(paths[slots].sum() > paths[steady_slots(trace)].sum() / 2)


def fit_probed(traces: Sequence[Trace]) -> ProbedAdapter | None:
    """Return an adapter if, in most episodes, most of the motion follows the present command. Otherwise return None.

    Probes take whatever moves for the body. So it is not enough that one part of a jointed arm follows a linear law.
    """
    wired_slots = [_wired_slots(trace) for trace in traces]
    if np.mean(list(map(_make_most_motion, traces, wired_slots))) <= 0.5:
        return None
    wired = np.array([len(slots) for slots in wired_slots])
    config = AdapterConfig(traces[0].commands.shape[1])
    every_slot_is_wired = wired.max() == np.median([len(steady_slots(trace)) for trace in traces])
    if every_slot_is_wired and config.commands % wired.max() == 0:
        config.commands_per_slot = config.commands // int(wired.max())
    return ProbedAdapter(config)
