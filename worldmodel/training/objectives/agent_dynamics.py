"""The objective of an agent's dynamics: several imagined steps on from a short context, against what happened."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from worldmodel.control.body import Trace
from worldmodel.control.waypoints import Waypoints
from worldmodel.dynamics.acting import ActingOCVP
from worldmodel.dynamics.contact import STILL
from worldmodel.errors import WorldModelError
from worldmodel.perception.shape import FORM, MOVING, PLACE, SIZE, form_distance, length, slot_distance
from worldmodel.training.loop import Objective

MOVED = 0.3  # In radii.
RESIZED = 0.3  # A slot whose log radius changes by more in a step has gained or lost an object.


class Moments:
    """Every run of `length` frames in the play, in memory: a frame takes under a kilobyte."""

    def __init__(self, traces: Sequence[Trace], actions: Sequence[np.ndarray], length: int) -> None:
        count = round(np.quantile([trace.active.sum(1).mean() for trace in traces], 0.9))
        parts, starts, offset = [], [], 0
        for trace, taken in zip(traces, actions, strict=True):
            kept = np.argsort(-trace.active.sum(0), kind="stable")[:count]
            parts.append([part[:, kept] for part in (trace.slots, trace.active, np.concatenate([taken, taken[-1:]]))])
            starts.append(offset + np.arange(len(trace.slots) - length + 1))
            offset += len(trace.slots)
        self.slots, self.active, self.actions = (
            torch.from_numpy(np.concatenate(part)) for part in zip(*parts, strict=True)
        )
        self.starts, self.length = np.concatenate(starts), length
        if not len(self.starts):
            raise WorldModelError(f"training an agent needs episodes of at least {length} frames")

    def draw(self, rng: np.random.Generator, size: int) -> list[Tensor]:
        frames = torch.from_numpy(rng.choice(self.starts, size)[:, None] + np.arange(self.length))
        return [self.slots[frames], self.active[frames], self.actions[frames[:, :-1]]]


def _followed(slots: Tensor, active: Tensor) -> Tensor:
    """(B, K): the slot stays on one object for the whole run."""
    return active.all(1) & (slots[..., SIZE].diff(dim=1).abs() < RESIZED).all(1)


def fit_units(dynamics: ActingOCVP, moments: Moments) -> None:
    slots, active, _ = moments.draw(np.random.default_rng(0), 4096)
    runs = slots.transpose(1, 2)[_followed(slots, active)]
    changes = runs[:, 1] - runs[:, 0]
    changes = changes[length(changes[:, PLACE]) > STILL * runs[:, 0, SIZE].exp()]
    if not len(changes):
        raise WorldModelError("nothing that the camera shows moves in these episodes")
    dynamics.unit = runs[:, 0, SIZE].mean().exp()
    dynamics.mean, dynamics.spread = runs[:, 0].mean(0), runs[:, 0].std(0).clamp(min=0.1)
    form, place = (changes[:, part].norm(dim=-1).median().clamp(min=1e-3) for part in (FORM, PLACE))
    dynamics.step_size = torch.cat([form.expand(MOVING.stop - MOVING.start - 2) / 2, place.expand(2)])


class ActingObjective(Objective):
    def __init__(self, dynamics: ActingOCVP, context: int) -> None:
        super().__init__()
        self.dynamics, self.context = dynamics, context

    def forward(self, slots: Tensor, active: Tensor, actions: Tensor) -> dict[str, Tensor]:
        now = self.context
        imagine = self.dynamics.rollout(slots[:, :now], active[:, :now], actions[:, : now - 1])
        imagined = imagine(actions[:, now - 1 :])[0]
        truth, followed = slots[:, now:], _followed(slots, active)
        # Errors count against each run's own speed, or fast runs would drown the slow ones that end every task.
        speed = (length(slots[..., PLACE].diff(dim=1)).mean(1) * followed).amax(-1, keepdim=True)
        weight = (followed / (speed + self.dynamics.step_size[-1] / 2))[:, None]
        return {
            "place": (weight * length(imagined[..., PLACE] - truth[..., PLACE])).sum(-1).mean(),
            "form": (weight * form_distance(imagined, truth)).sum(-1).mean(),
        }


def journeys(slots: Tensor, active: Tensor) -> Tensor:
    """The runs (N, T, 20) of slots that move, forwards and backwards."""
    runs = slots.transpose(1, 2)[active.all(1)]
    runs = runs[slot_distance(runs[:, 0], runs[:, -1]) > MOVED * runs[:, 0, SIZE].exp()]
    return torch.cat([runs, runs.flip(1)])


class WaypointObjective(Objective):
    def __init__(self, waypoints: Waypoints) -> None:
        super().__init__()
        self.waypoints = waypoints

    def forward(self, slots: Tensor, active: Tensor, _: Tensor) -> dict[str, Tensor]:
        """The likelihood, under a mixture, of the state halfway along the way to a late frame of the run."""
        runs = journeys(slots, active)
        rows, frames = torch.arange(len(runs), device=runs.device), runs.shape[1]
        ends = torch.randint_like(rows, frames // 2, frames - 1)
        travelled = slot_distance(runs[:, 1:], runs[:, :-1]).cumsum(1)
        way = travelled[rows, ends, None]
        middle = runs[rows, 1 + (travelled - way / 2).abs().argmin(1), None]
        points, logits = self.waypoints.guesses(runs[:, 0], runs[rows, ends + 1])
        scatter = 0.2 * (way + middle[..., SIZE].exp())
        likelihood = (logits.log_softmax(1) - slot_distance(points, middle) / scatter).logsumexp(1)
        return {"waypoint": -likelihood.sum() / max(len(runs), 1)}
