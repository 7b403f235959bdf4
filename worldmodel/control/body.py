"""The agent's body: which slots its commands move, and by how much. It is found in play, and is one of three kinds.

- fixed: one slot, which always looks and answers the same. Its step is linear in the command, the last command, its
  place and its last step, which covers velocity, position and force control.
- probed: slots whose steps are linear in the command, but wired afresh in each episode, so the agent probes them.
- commands: no such law holds, as with joint torques. The dynamics model then reads the command itself.

Commands here run from -1 to 1.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from worldmodel.perception.encoders.color.slot_module import BINS
from worldmodel.perception.shape import COLOUR, PLACE, SIZE, WIDTH

FIXED, PROBED, COMMANDS = "fixed", "probed", "commands"
EXPLAINED = 0.5  # A law holds if the commands cut the usual error to this share.
SAME_COLOUR, NOISE = 0.15, 0.002  # As a distance between mean colours; as a step, in image half-widths.


class Trace(NamedTuple):
    """An episode as the encoder saw it."""

    slots: np.ndarray  # (T, K, 20)
    active: np.ndarray  # (T, K)
    commands: np.ndarray  # (T - 1, A)

    @property
    def steps(self) -> np.ndarray:
        return np.diff(self.slots[..., PLACE], axis=0)

    def regressors(self, places: np.ndarray) -> np.ndarray:
        """For a body at `places` (T, 2): the command, the one before, its place, its last step, and 1."""
        earlier, steps = (np.vstack([0 * part[:1], part[:-1]]) for part in (self.commands, np.diff(places, axis=0)))
        return np.column_stack([self.commands, earlier, places[:-1], steps, np.ones(len(steps))])


@dataclass
class BodyConfig:
    kind: str
    commands: int
    commands_per_slot: int = 0  # If every slot in play had this many, scenes with more objects are taken to as well.
    pushes: bool = False  # Other slots moved when the body touched them.


def _fit(inputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, float]:
    """Least absolute error, so that collisions and walls do not bend the law. Also returns the median error."""
    weights = np.ones((len(inputs), 1))
    for _ in range(8):
        law = np.linalg.lstsq(inputs * weights, targets * weights, rcond=1e-6)[0]
        errors = np.linalg.norm(inputs @ law - targets, axis=1, keepdims=True)
        weights = np.maximum(errors, NOISE / 4) ** -0.5
    return law, float(np.median(errors))


def _answers(inputs: np.ndarray, steps: np.ndarray, commands: int) -> float:
    """The error with the first `commands` inputs, as a share of the error without them."""
    if len(steps) < 2 * inputs.shape[1]:
        return 1
    without = _fit(inputs[:, commands:], steps)[1]
    return 1 if without < NOISE else _fit(inputs, steps)[1] / without


def _steady(trace: Trace) -> np.ndarray:
    return np.flatnonzero(trace.active.mean(0) > 0.8)


def _wired(trace: Trace) -> list[int]:
    """The slots whose steps follow the present command alone."""
    return [
        k for k in _steady(trace) if _answers(trace.commands, trace.steps[:, k], trace.commands.shape[1]) < EXPLAINED
    ]


class Body(nn.Module):
    low: Tensor
    high: Tensor
    law: Tensor
    colour: Tensor
    look: Tensor
    speed: Tensor
    reach: Tensor

    def __init__(self, config: BodyConfig) -> None:
        super().__init__()
        self.config, count = config, config.commands
        shapes = {"low": (count,), "high": (count,), "law": (2 * count + 5, 2), "colour": (3,), "look": (BINS,)}
        for name, shape in (shapes | {"speed": (), "reach": (2, 2)}).items():
            self.register_buffer(name, torch.zeros(shape))

    def find(self, slots: np.ndarray, active: np.ndarray) -> np.ndarray:
        """Which of the slots (..., K, 20) is the fixed body: (..., K)."""
        distance = np.where(active, np.linalg.norm(slots[..., COLOUR] - self.colour.numpy(), axis=-1), np.inf)
        return (np.arange(active.shape[-1]) == distance.argmin(-1)[..., None]) & (distance < 2 * SAME_COLOUR)

    def follow(self, trace: Trace) -> tuple[np.ndarray, np.ndarray]:
        """The fixed body's slot (T, K) and its place (T, 2) on each frame."""
        own = self.find(trace.slots, trace.active)
        return own, trace.slots[np.arange(len(own)), own.argmax(1), PLACE]

    def actions(self, trace: Trace) -> np.ndarray:
        """The dynamics model's actions (T - 1, K, A) in an episode: NaN for the slots that were not driven."""
        if self.config.kind == COMMANDS:
            return trace.commands[:, None].repeat(trace.active.shape[1], 1)
        actions = np.full_like(trace.steps, np.nan)
        if self.config.kind == FIXED:
            own, places = self.follow(trace)
            actions[own[:-1]] = (trace.regressors(places) @ self.law.numpy())[own[:-1].any(1)]
        else:
            for slot in _wired(trace):
                actions[:, slot] = trace.commands @ _fit(trace.commands, trace.steps[:, slot])[0]
        return actions

    def fit_limits(self, traces: Sequence[Trace], actions: Sequence[np.ndarray]) -> None:
        """Keep plans to the speeds of play, and to the places where anything went."""
        if self.config.kind == COMMANDS:
            return
        driven = [~np.isnan(part[..., 0]) for part in actions]
        slots = np.concatenate([trace.slots[:-1][own] for trace, own in zip(traces, driven, strict=True)])
        speed = np.nanquantile(np.abs(np.concatenate([part.ravel() for part in actions])), 0.995)
        if self.config.pushes:  # A longer step could jump through an object.
            speed = min(speed, WIDTH * np.exp(np.median(slots[:, SIZE])))
        self.speed.fill_(float(speed))
        everything = np.concatenate([trace.slots[trace.active] for trace in traces])
        own, others = (np.quantile(part[:, PLACE], [0.001, 0.999], axis=0) for part in (slots, everything))
        self.reach.copy_(torch.from_numpy(np.stack([np.minimum(own, others)[0], np.maximum(own, others)[1]])))


def _fixed_body(traces: Sequence[Trace], count: int) -> Body | None:
    """Try the usual colour of the slots that answer the commands as the body of every episode."""
    colours = []
    for trace in traces:
        shares = {
            k: _answers(trace.regressors(trace.slots[:, k, PLACE]), trace.steps[:, k], 2 * count)
            for k in _steady(trace)
        }
        colours += [trace.slots[-1, k, COLOUR] for k, share in shares.items() if share < EXPLAINED]
    if not colours:
        return None
    colour = np.median(colours, 0)
    if np.mean(np.linalg.norm(colours - colour, axis=1) < SAME_COLOUR) < 0.8:
        return None
    body, inputs, steps = Body(BodyConfig(FIXED, count)), [], []
    body.colour.copy_(torch.from_numpy(colour))
    for trace in traces:
        own, places = body.follow(trace)
        shown = own[:-1].any(1) & own[1:].any(1)
        inputs.append(trace.regressors(places)[shown])
        steps.append(np.diff(places, axis=0)[shown])
    given, moved = np.concatenate(inputs), np.concatenate(steps)
    if _answers(given, moved, 2 * count) >= EXPLAINED:
        return None
    # Under velocity control the other terms only echo the command, and would fit the collisions instead.
    (law, error), (plain_law, plain_error) = _fit(given, moved), _fit(given[:, :count], moved)
    law = plain_law if plain_error < error + NOISE else law
    body.law[: len(law)] = torch.from_numpy(law)
    return body


def _pushed(trace: Trace, slot: int, driven: np.ndarray) -> bool:
    """Whether a slot moves, and mostly while the body (T - 1, K) is beside it, and so not of its own accord."""
    places, widths = trace.slots[:-1, :, PLACE], WIDTH * np.exp(trace.slots[:-1, :, SIZE])
    near = np.linalg.norm(places - places[:, [slot]], axis=-1) < widths + widths[:, [slot]]
    steps = (np.linalg.norm(trace.steps[:, slot], axis=-1) - NOISE).clip(0)
    moves = np.ptp(places[:, slot], axis=0).max() > widths[0, slot] / 2
    return bool(moves and steps[(near & driven).any(1)].sum() > steps.sum() / 2)


def find_body(traces: Sequence[Trace], low: np.ndarray, high: np.ndarray) -> Body:
    """`low` and `high` are the environment's bounds on a command."""
    count = len(low)
    if (body := _fixed_body(traces, count)) is None:
        wired, shown = np.array([(len(_wired(trace)), len(_steady(trace))) for trace in traces]).T
        body = Body(BodyConfig(PROBED if np.mean(wired > 0) > 0.5 else COMMANDS, count))
        if body.config.kind == PROBED and wired.max() == np.median(shown) and count % wired.max() == 0:
            body.config.commands_per_slot = count // int(wired.max())
    actions = [body.actions(trace) for trace in traces]
    if not body.config.commands_per_slot:
        moved = [
            _pushed(trace, int(k), ~np.isnan(part[..., 0]))
            for trace, part in zip(traces, actions, strict=True)
            if not np.isnan(part).all()
            for k in np.flatnonzero(trace.active.all(0) & np.isnan(part).all((0, 2)))
        ]
        body.config.pushes = bool(sum(moved) > 0.1 * len(traces))
    body.low.copy_(torch.from_numpy(low))
    body.high.copy_(torch.from_numpy(high))
    body.fit_limits(traces, actions)
    return body
