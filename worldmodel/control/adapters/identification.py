"""Finding an agent's body in episodes of random commands, and so which adapter it needs."""

from collections.abc import Sequence

import numpy as np
import torch

from worldmodel.control.adapters.base import ActionAdapter, AdapterConfig, Trace
from worldmodel.control.adapters.direct import DirectAdapter
from worldmodel.control.adapters.fixed import fit_fixed
from worldmodel.control.adapters.linear import NOISE, steady_slots
from worldmodel.control.adapters.probed import fit_probed
from worldmodel.errors import WorldModelError
from worldmodel.perception.shape import DIAMETER

PUSHED_PER_EPISODE = 0.1  # With more pushed slots than this, the body is taken to push things.


def _was_pushed(trace: Trace, slot: int, driven: np.ndarray) -> bool:
    """Whether a slot moves, and mostly while the driven slots (T - 1, K) are beside it, not of its own accord."""
    centres = trace.centres[:-1]
    widths = DIAMETER * trace.slots.radii[:-1].numpy()
    near = np.linalg.norm(centres - centres[:, [slot]], axis=-1) < widths + widths[:, [slot]]
    beside_body = (near & driven).any(1)

    steps = (np.linalg.norm(trace.steps[:, slot], axis=-1) - NOISE).clip(0)
    moves = np.ptp(centres[:, slot], axis=0).max() > widths[0, slot] / 2
    return bool(moves and steps[beside_body].sum() > steps.sum() / 2)


def pushes_objects(traces: Sequence[Trace], labels: Sequence[np.ndarray]) -> bool:
    """Whether other slots move when the body is beside them, in episodes of play with these actions."""
    pushed = 0
    for trace, actions in zip(traces, labels, strict=True):
        driven = ~np.isnan(actions[..., 0])
        if driven.any():
            others = np.flatnonzero(trace.visible.all(0) & ~driven.any(0))
            pushed += sum(_was_pushed(trace, int(slot), driven) for slot in others)
    return pushed > PUSHED_PER_EPISODE * len(traces)


def _has_other_objects(traces: Sequence[Trace], labels: Sequence[np.ndarray]) -> bool:
    """Whether any episode shows an object, besides the body, that commands do not drive."""
    for trace, actions in zip(traces, labels, strict=True):
        driven = ~np.isnan(actions[..., 0]).all(0)
        if driven.any() and not driven[steady_slots(trace)].all():
            return True
    return False


def _identify(traces: Sequence[Trace], length: int, kind: str) -> ActionAdapter:
    direct = DirectAdapter(AdapterConfig(length))
    if kind == "auto":
        return fit_fixed(traces) or fit_probed(traces) or direct
    adapter = direct if kind == "commands" else {"fixed": fit_fixed, "probed": fit_probed}[kind](traces)
    if adapter is None:
        raise WorldModelError(f"no slots follow the commands as a {kind} body's do; try agent.body.kind=auto")
    return adapter


def fit_adapter(traces: Sequence[Trace], low: np.ndarray, high: np.ndarray, kind: str = "auto") -> ActionAdapter:
    """Fit an adapter. Random commands seldom touch anything, so it is taken to push whatever else is in the scene.

    Args:
        traces: Episodes of random commands, with descriptors as the slots' appearance.
        low, high: (A,), the environment's bounds on a command.
        kind: By default, the first that explains the episodes: "fixed", "probed", or else "commands".
    """
    adapter = _identify(traces, len(low), kind)
    adapter.low.copy_(torch.from_numpy(low))
    adapter.high.copy_(torch.from_numpy(high))

    labels = [adapter.label(trace) for trace in traces]
    adapter.config.pushes = not adapter.config.commands_per_slot and _has_other_objects(traces, labels)
    adapter.fit_limits(traces, labels)
    return adapter
