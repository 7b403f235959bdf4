"""The walker's objective (iSEE, Eq. 8): a walk must end where its slot is seen again.

Real occlusions are those that TEN finds. Pseudo-occlusions declare a slot hidden while it shows, so that the walk must
follow it. In some, other patches' features replace the slot's, as if something stood in front of it.
"""

from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from worldmodel.data.store import FIELDS, Store
from worldmodel.files import claim, digest_names
from worldmodel.perception.maps import to_patches
from worldmodel.perception.permanence.inputs import WalkerInput
from worldmodel.perception.permanence.occlusion import RESTART, OcclusionTracker
from worldmodel.perception.permanence.walker import Walker
from worldmodel.training.config import Schedule, WalkerLoss
from worldmodel.training.loop import Batches, Objective, fit

NONE, REAL, PSEUDO = range(3)
STRAY = 5.0  # The density of returns that no walk explains, such as TEN's mistakes; a hit has about 400.
FAST, FAST_WEIGHT = 0.25, 5  # Stretches over which a slot moves two patches are drawn this much more often.


def record_inputs(keeper: OcclusionTracker, steps: Iterable[object]) -> dict[str, np.ndarray]:
    """A clip's fields in the cache: what a keeper sees after each of an encoder's steps."""
    parts = (torch.cat(part).cpu() for part in zip(*(keeper.inputs or () for _ in steps), strict=True))
    named = dict(zip(FIELDS["glances"], parts, strict=True))
    return {name: (part.half() if name in ("looks", "owners") else part).numpy() for name, part in named.items()}


def returns(updated: np.ndarray, fresh: np.ndarray) -> np.ndarray:
    """Rows of slot, the frame of its last restart, and the frame of its release. Both arguments are (T, K)."""
    found = []
    for slot in np.flatnonzero(updated.any(0)):
        streak, restart = 0, None
        for frame, (shows, new) in enumerate(zip(updated[:, slot], fresh[:, slot], strict=True)):
            streak, restart = (streak * (not new) + 1) * shows, None if new else restart
            stays = frame + 1 < len(updated) and updated[frame + 1, slot] and not fresh[frame + 1, slot]
            if streak == 1 and restart is not None and stays:
                found.append((slot, restart, frame))
            if streak >= RESTART:
                restart = frame - 1
    return np.array(found, int).reshape(-1, 3)


def _pseudo(rng: Generator, clip: WalkerInput, weights: WalkerLoss) -> np.ndarray:
    """Rows like those of `returns`, on stretches where the slot is updated throughout."""
    hidden = int(rng.integers(1, weights.longest_pseudo + 1))
    span = hidden + 5
    if len(clip.new) < span:
        return np.empty((0, 3), int)
    firsts, slots = (
        (clip.updated & ~clip.new & (clip.masks.sum(-1) > 0)).unfold(0, span, 1).all(-1).nonzero(as_tuple=True)
    )
    moved = (clip.centres[firsts + span - 1, slots] - clip.centres[firsts + 1, slots]).norm(dim=-1)
    order = np.argsort(rng.exponential(size=len(slots)) / np.where(moved > FAST, FAST_WEIGHT, 1))[: weights.pseudo]
    return np.stack([slots, firsts + 1, firsts + span - 2], -1)[order]


def _replace(rng: Generator, clip: WalkerInput, slot: int, frames: slice) -> None:
    for frame in range(frames.start, frames.stop):
        owned = to_patches(clip.masks[None, frame])[0, slot] > 0.05
        if not owned.all():
            clip.features[frame, owned] = clip.features[frame, rng.choice(np.flatnonzero(~owned), int(owned.sum()))]


def walker_batches(store: Store, weights: WalkerLoss) -> Batches:
    """Runs of frames, each with its walks (W, 4): slot, start, release and kind. Long occlusions are sought out."""
    clips = store.clips()
    real = [returns(store.read(clip, "updated"), store.read(clip, "fresh")) for clip in clips]
    real = [rows[rows[:, 2] - rows[:, 1] + 2 <= weights.frames] for rows in real]
    lengths = np.array([len(store.read(clip, "fresh")) for clip in clips])
    length, most = min(weights.frames, lengths.max()), weights.real + weights.pseudo

    def one(rng: Generator) -> list[Tensor]:
        index = rng.choice(len(clips), p=lengths / lengths.sum())
        rows, first = real[index], rng.integers(lengths[index])
        if len(rows):
            _, begun, released = rng.choice(rows, p=(spans := rows[:, 2] - rows[:, 1]) / spans.sum())
            first = rng.integers(released + 2 - length, begun + 1)
        frames = np.clip(first, 0, max(0, lengths[index] - length)) + np.arange(length)
        kept = frames.clip(max=lengths[index] - 1)
        parts = (torch.from_numpy(store.read(clips[index], field)[kept]) for field in store.fields)
        clip = WalkerInput(*(part.float() if part.is_floating_point() else part for part in parts))
        clip.updated[frames > kept] = False
        rows = rows[(rows[:, 1] >= frames[0]) & (rows[:, 2] < frames[-1])] - (0, frames[0], frames[0])
        walks = [(*row, REAL) for row in rows[np.argsort(rows[:, 1] - rows[:, 2], kind="stable")[: weights.real]]]
        for slot, begun, released in _pseudo(rng, clip, weights):
            walks.append((slot, begun, released, PSEUDO))
            if rng.random() < weights.replaced:
                _replace(rng, clip, slot, slice(begun + 2, released))
        return [*clip, torch.tensor(walks + [(0, 0, 1, NONE)] * (most - len(walks)))]

    return lambda rng, size: [torch.stack(parts) for parts in zip(*(one(rng) for _ in range(size)), strict=True)]


class WalkerObjective(Objective):
    def __init__(self, walker: Walker) -> None:
        super().__init__()
        self.walker = walker

    def forward(self, *batch: Tensor) -> dict[str, Tensor]:
        clips, (slots, begun, released, kinds) = WalkerInput(*batch[:-1]), batch[-1].unbind(-1)
        frames = [WalkerInput(*parts) for parts in zip(*(part.unbind(1) for part in clips), strict=True)]
        earlier, memory = self.walker.see(frames[0].features, None)
        walks = ends = self.walker.begin(slots, frames[0], frames[0])
        last = torch.zeros_like(slots)
        for index in range(1, int(released.max())):
            later, memory = self.walker.see(frames[index].features, memory)
            walks = self.walker(walks, begun == index - 1, slots, (frames[index - 1], frames[index]), (earlier, later))
            # A real walk ends on the last frame that gives nothing away.
            blind = (kinds == PSEUDO) | ~frames[index].visible.gather(1, slots)
            ended = blind & (begun < index) & (index < released)
            ends, last, earlier = walks.where(ended, ends), last.masked_fill(ended, index), later

        rows, sigma = torch.arange(len(slots), device=slots.device)[:, None], self.walker.sigma
        target = clips.centres[rows, (released + 1).clamp(max=len(frames) - 1), slots, None]

        def loss(chances: Tensor, places: Tensor, kind: int) -> Tensor:
            density = (chances * (-(places - target).square().sum(-1) / (2 * sigma**2)).exp()).sum(-1) / sigma**2
            weights = ((kinds == kind) & (last > 0)) * (
                released - begun - 1
            )  # One more than the frames for which it is hidden.
            return -(weights * (density + STRAY).log()).sum() / weights.sum().clamp(min=1)

        patches = clips.points[rows, last] + ends.offset[:, :, None]
        return {
            "return": loss(ends.chances.mean(2), patches, REAL),
            "pseudo": loss(ends.chances.mean(2), patches, PSEUDO),
            "guesses": loss(ends.guesses.weights, ends.guesses.places, REAL),
        }


def fit_walker(
    walker: Walker, glances: Store, schedule: Schedule, weights: WalkerLoss, work: Path, seed: int, device: torch.device
) -> dict[str, float]:
    settings = {"walker": asdict(walker.config), "schedule": asdict(schedule), "loss": asdict(weights), "seed": seed}
    claim(
        work / "walker" / "settings.json", {**settings, "glances": glances.meta, "clips": digest_names(glances.clips())}
    )
    return fit(WalkerObjective(walker), walker_batches(glances, weights), schedule, work / "walker", seed, device)
