"""The walker's objective (iSEE, Eq. 8): a walk must end where its slot is seen again.

    loss = -log( sum_n pi_n exp(-|x_n - x|^2 / (2 sigma^2)) / sigma^2 + stray )

x_n are the positions at which the walk may end, and x is the slot's centre just after its release. The mean over walks
is weighted by the length of each occlusion.
"""

from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from worldmodel.data.store import FIELDS, Store
from worldmodel.files import claim, digest_names
from worldmodel.perception.permanence.inputs import WalkerInput
from worldmodel.perception.permanence.occlusion import OcclusionTracker
from worldmodel.perception.permanence.walker import Walker, Walks
from worldmodel.schema import as_record
from worldmodel.slots import stack_padded
from worldmodel.training.config import Schedule, WalkerLoss
from worldmodel.training.loop import Objective, fit
from worldmodel.training.pseudo_labels.occlusions import PSEUDO, REAL, OcclusionBatches

STRAY = 5.0  # The density of returns that no walk explains, such as TEN's mistakes; a hit has about 400.


def record_inputs(occlusions: OcclusionTracker, steps: Iterable[object]) -> dict[str, np.ndarray]:
    """Return a clip's fields for the walker's cache.

    Args:
        occlusions: The occlusion tracker of a tracker with a batch of one.
        steps: An iterator that advances that tracker by one frame for each item.
    """
    frames = [occlusions.inputs or () for _ in steps]
    clip = WalkerInput(
        *(
            torch.from_numpy(stack_padded([part[0].cpu().numpy() for part in parts]))
            for parts in zip(*frames, strict=True)
        )
    )
    clip = clip._replace(features=clip.features.half(), masks=clip.masks.half())
    return {name: part.numpy() for name, part in zip(FIELDS["glances"], clip, strict=True)}


class WalkerObjective(Objective):
    """The losses of the walk over patches, on real and pseudo-occlusions, and of the motion hypotheses."""

    def __init__(self, walker: Walker) -> None:
        super().__init__()
        self.walker = walker

    def forward(self, *batch: Tensor) -> dict[str, Tensor]:
        """Return the losses of a batch from `OcclusionBatches`."""
        clips = WalkerInput(*batch[:-1])
        occlusions = batch[-1]
        slots, begun, released, kinds = occlusions.unbind(-1)
        ends, last_frames = self._walk(clips, occlusions)

        rows = torch.arange(len(slots), device=slots.device)[:, None]
        sigma = self.walker.sigma
        after_release = (released + 1).clamp(max=clips.centres.shape[1] - 1)
        target = clips.centres[rows, after_release, slots, None]
        lengths = released - begun - 1  # One more than the frames for which the slot is hidden.

        def loss(probabilities: Tensor, positions: Tensor, kind: int) -> Tensor:
            closeness = (-(positions - target).square().sum(-1) / (2 * sigma**2)).exp()
            density = (probabilities * closeness).sum(-1) / sigma**2
            weights = ((kinds == kind) & (last_frames > 0)) * lengths
            return -(weights * (density + STRAY).log()).sum() / weights.sum().clamp(min=1)

        patches = clips.points[rows, last_frames] + ends.offset[:, :, None]
        return {
            "return": loss(ends.distribution.mean(2), patches, REAL),
            "pseudo": loss(ends.distribution.mean(2), patches, PSEUDO),
            "guesses": loss(ends.hypotheses.weights, ends.hypotheses.positions, REAL),
        }

    def _walk(self, clips: WalkerInput, occlusions: Tensor) -> tuple[Walks, Tensor]:
        """Walk through each occlusion. Return the walks as they end, and the frame (B, W) of that; 0 if none."""
        slots, begun, released, kinds = occlusions.unbind(-1)
        frames = [WalkerInput(*parts) for parts in zip(*(part.unbind(1) for part in clips), strict=True)]
        earlier, memory = self.walker.encode(frames[0].features, None)
        walks = self.walker.begin(slots, frames[0], frames[0])
        ends = walks
        last_frames = torch.zeros_like(slots)
        for index in range(1, int(released.max())):
            later, memory = self.walker.encode(frames[index].features, memory)
            walks = self.walker(walks, begun == index - 1, slots, (frames[index - 1], frames[index]), (earlier, later))
            earlier = later

            # A real walk ends on the last frame that gives nothing away.
            unseen = (kinds == PSEUDO) | ~frames[index].visible.gather(1, slots)
            may_end = unseen & (begun < index) & (index < released)
            ends = walks.where(may_end, ends)
            last_frames = last_frames.masked_fill(may_end, index)
        return ends, last_frames


def fit_walker(
    walker: Walker, inputs: Store, schedule: Schedule, weights: WalkerLoss, work: Path, seed: int, device: torch.device
) -> dict[str, float]:
    """Train a walker in place, and return its last losses.

    Args:
        walker: What is trained.
        inputs: A cache of clips from `record_inputs`.
        schedule: The steps and the learning rate.
        weights: Which occlusions are drawn.
        work: Training resumes from the folder `walker` in this one.
        seed: Of the batches.
        device: Where to train.
    """
    settings = {
        "walker": as_record(walker.config),
        "schedule": asdict(schedule),
        "loss": asdict(weights),
        "seed": seed,
        "glances": inputs.meta,
        "clips": digest_names(inputs.clips()),
    }
    claim(work / "walker" / "settings.json", settings)
    return fit(WalkerObjective(walker), OcclusionBatches(inputs, weights), schedule, work / "walker", seed, device)
