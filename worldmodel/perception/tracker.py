"""The one tracker: any slot encoder, with TEN and the walker to follow objects while they are hidden."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from worldmodel.frames import MASK_SIZE
from worldmodel.perception.encoders.base import SlotEncoder, Step, Whereabouts
from worldmodel.perception.permanence import PermanenceConfig
from worldmodel.perception.permanence.occlusion import OcclusionTracker
from worldmodel.perception.permanence.walker import Walker
from worldmodel.slots import Slots, pad_slots


@dataclass(frozen=True)
class Observation:
    """What the tracker reports. Indexing applies to the leading axes, which are (B, T) or, for one clip, (T,).

    Attributes:
        slots: (..., K). The pose is that of what shows, or else the walker's.
        masks: (..., S, S) uint8, the slot of each pixel.
        is_object: (..., K). The slot stands for an object, visible or held; not the background, a speck or nothing.
        centres: (..., K, 2), each object's centre, hidden or not.
        evidence: (..., K, 2), TEN's global and local evidence, each over its reference.
        reuses: (..., K), how many other objects each slot has stood for. It is 0 until slots run out.
        input_size: The width and height of the frames before they were stretched.
        times: (T,) in seconds, for one clip whose frames came with times.
        last_frame: (H, W, 3) of the first clip, with which a goal image is compared.
    """

    slots: Slots
    masks: Tensor
    is_object: Tensor
    centres: Tensor
    evidence: Tensor
    reuses: Tensor
    input_size: tuple[int, int] = (MASK_SIZE, MASK_SIZE)
    times: np.ndarray | None = None
    last_frame: Tensor | None = None

    def __len__(self) -> int:
        return len(self.masks)

    def __getitem__(self, index: Any) -> "Observation":
        tensors = (self.masks, self.is_object, self.centres, self.evidence, self.reuses)
        masks, is_object, centres, evidence, reuses = (tensor[index] for tensor in tensors)
        times = self.times[index] if self.times is not None and isinstance(index, slice) else None
        return Observation(
            self.slots[index], masks, is_object, centres, evidence, reuses, self.input_size, times, self.last_frame
        )

    def with_slots(self, count: int) -> "Observation":
        """Return the observation with unused slots added, to make this many. An encoder may add slots as it goes."""
        axis = len(self.slots.shape) - 1
        pad = partial(pad_slots, count=count, dim=axis)
        return replace(
            self,
            slots=self.slots.map(pad),
            is_object=pad(self.is_object),
            centres=pad(self.centres),
            evidence=pad(self.evidence),
            reuses=pad(self.reuses),
        )

    @staticmethod
    def stack(frames: list["Observation"], dim: int) -> "Observation":
        """Join observations (B, K) along a new axis. Those with fewer slots than the last get unused ones."""
        frames = [frame.with_slots(frames[-1].slots.shape[-1]) for frame in frames]
        return Observation(
            Slots.stack([frame.slots for frame in frames], dim),
            torch.stack([frame.masks for frame in frames], dim),
            torch.stack([frame.is_object for frame in frames], dim),
            torch.stack([frame.centres for frame in frames], dim),
            torch.stack([frame.evidence for frame in frames], dim),
            torch.stack([frame.reuses for frame in frames], dim),
        )


class Tracker:
    """Follows a batch of clips. Give it their frames in order, in any number of pieces.

    It never reads a later frame, and under `torch.no_grad` its memory does not grow.

    Args:
        encoder: Any slot encoder.
        walker: Moves hidden slots. Without one, they stay where they were last seen.
        config: The settings of TEN and the walker.
        batch: The number of clips.
        boxes: (B, M, 4), for an encoder that starts from the first frame's true boxes.
    """

    def __init__(
        self,
        encoder: SlotEncoder,
        walker: Walker | None = None,
        config: PermanenceConfig | None = None,
        batch: int = 1,
        boxes: Tensor | None = None,
    ) -> None:
        config = (config or PermanenceConfig()).with_default_dilation(encoder.ten_dilation)
        config = replace(config, ten=config.ten and encoder.uses_ten)
        self.encoder = encoder
        self._position_walk = encoder.position_walk(walker) if walker and config.ten and config.walker else None
        self.occlusions = OcclusionTracker(config, None if self._position_walk else walker)
        self.state = encoder.initial_state(batch, boxes)

    @torch.no_grad()
    def _hold(self, attention: Tensor, motion: Tensor) -> Tensor:
        return self.occlusions.hold(attention, motion)

    def _locate(self, step: Step) -> tuple[Whereabouts, Tensor]:
        """Run TEN and the walker on a step. Also returns the evidence."""
        if step.cues is None:
            slots = step.slots
            return Whereabouts(slots.centres, torch.zeros_like(slots.held), False), torch.ones_like(slots.centres)

        cues = step.cues
        with torch.no_grad():
            evidence = self.occlusions.settle(
                cues.attention, cues.walker_input.new, cues.isolated, cues.first_attention
            )
            centres = self.occlusions.walk(cues.walker_input)
            hidden = self.occlusions.hidden
            if self._position_walk:  # It places every held slot, however much of its object shows.
                hidden = evidence.held
                centres = self._position_walk.locate(step.state, hidden).where(hidden[..., None], centres)
        return Whereabouts(centres, hidden, self.occlusions.walker is not None), evidence.ratios

    def advance(self, frame: Any) -> tuple[Step, Whereabouts, Tensor]:
        """Take in one embedded frame, and return the encoder's step, the slots' whereabouts and TEN's evidence."""
        if self._position_walk:
            self.state = self._position_walk.steer(self.state, frame)
        step = self.encoder.step(self.state, frame, self._hold)
        whereabouts, evidence = self._locate(step)
        self.state = self.encoder.relocate(step.state, whereabouts)
        return step._replace(state=self.state), whereabouts, evidence

    def steps(self, frames: Iterable[Any]) -> Iterator[Observation]:
        """Report (B, K) on each embedded frame in turn."""
        for frame in frames:
            step, whereabouts, evidence = self.advance(frame)
            slots, masks, is_object, centres, reuses = self.encoder.readout(step, frame, whereabouts)
            reuses = torch.zeros_like(is_object, dtype=torch.long) if reuses is None else reuses
            yield Observation(slots, masks, is_object, centres, evidence, reuses)

    def follow(self, frames: Iterable[Any]) -> Observation:
        """Report (B, T, K) on the next frames, as the encoder's `embed` or `embed_features` gives them."""
        return Observation.stack(list(self.steps(frames)), 1)

    def observe(self, frames: Tensor) -> Observation:
        """Report (B, T, K) on the next RGB frames (B, T, H, W, 3), which run from 0 to 255."""
        height, width = frames.shape[2:4]
        seen = self.follow(self.encoder.embed(frames))
        return replace(seen, input_size=(width, height), last_frame=frames[0, -1].detach().clone())

    def elsewhere(self, image: Tensor) -> Observation:
        """Report (K,) on another image (H, W, 3) of the scene, such as a goal. This tracker stays as it is."""
        other = Tracker(self.encoder, self.occlusions.walker, self.occlusions.config)
        other.state = self.encoder.restart(self.state)
        return other.observe(image.expand(1, self.encoder.goal_looks, -1, -1, -1))[0, -1]

    def covered(self) -> Tensor:
        """Return whether (B, K) another slot's object lies over each slot's centre, on the last frame."""
        return self.occlusions.covered() if self.occlusions.inputs else torch.tensor([[False]])
