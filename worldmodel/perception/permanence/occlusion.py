"""Object permanence for any slot encoder (iSEE, Algorithm 1): TEN decides who is held, and the walker where they are.

It runs online: nothing is read from a later frame.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel.perception.maps import as_image
from worldmodel.perception.permanence import ten
from worldmodel.perception.permanence.config import PermanenceConfig
from worldmodel.perception.permanence.hypotheses import RIDING, WALKED, Hypotheses
from worldmodel.perception.permanence.inputs import WalkerInput
from worldmodel.perception.permanence.ten import GLOBAL, TENState
from worldmodel.perception.permanence.walker import RESTART, Walker, Walks
from worldmodel.slots import pad_slots

COVERED = 0.4  # The share of a cell that other slots must fill.


class OcclusionTracker:
    """Follows one batch of clips. On each frame, call `hold`, `settle` and then `walk`.

    An encoder may add slots after `hold`. They must be marked as new.

    Attributes:
        evidence: TEN's state.
        hidden: (B, K), after `settle`: the held slots that see too little of their object to know where it is.
        inputs: After `walk`: the frame as the walker saw it.
        walks: After `walk`: the walker's state, with one walk for each slot.
    """

    hidden: Tensor

    def __init__(self, config: PermanenceConfig, walker: Walker | None) -> None:
        self.config = config
        self.walker = walker if config.ten and config.walker else None
        self.evidence: TENState | None = None
        self.inputs: WalkerInput | None = None
        self.walks: Walks | None = None
        self._memory: Tensor | None = None
        # These take their shapes on the first frame.
        self._embedding = torch.zeros(())
        self._centres = torch.zeros(())
        self._streak = torch.zeros(())  # The frames in a row on which each slot has been updated.
        self._departed = torch.tensor(False)  # The hidden slots whose object has left the image.

    def hold(self, attention: Tensor, shift: Tensor) -> Tensor:
        """Return who is held (B, K), from the first attention (B, K, N) and each slot's expected motion (B, K, 2)."""
        state = ten.decide(self.evidence or TENState.initial(attention), attention, shift, self.config.evidence)
        self.evidence = state._replace(held=state.held & self.config.ten)
        return self.evidence.held

    def settle(self, attention: Tensor, new: Tensor, alone: Tensor, first: Tensor | None = None) -> TENState:
        """Finish TEN's step with the frame's last attention, and return its state. `ten.commit` has the arguments.

        `first` defaults to the last attention, for encoders whose slots are born after the first iteration.
        """
        first = attention if first is None else first
        if self.evidence is not None and attention.shape[1] > self.evidence.held.shape[1]:
            self._grow(attention.shape[1])
        state = self.evidence or TENState.initial(attention)
        self.evidence = ten.commit(state, first, attention, new, alone, self.config.evidence)
        self.hidden = self.evidence.held & (self.evidence.ratios[..., GLOBAL] < self.config.evidence.hold)
        return self.evidence

    def walk(self, now: WalkerInput) -> Tensor:
        """Return each slot's centre (B, K, 2) on this frame: the encoder's, or the walker's for a hidden one."""
        before = self.inputs
        self._centres = self._centres.where(self.hidden[..., None], now.centres)
        now = now._replace(centres=self._centres, visible=now.visible & ~self.hidden)
        self.inputs = now
        if self.walker is None:
            return self._centres

        self.walks = self._advance_walks(self.walker, before, now)
        if before is not None:
            hypotheses = Hypotheses(*(part[self.hidden] for part in self.walks.hypotheses))
            walked = hypotheses.best() if self.config.guesses else hypotheses.positions[:, WALKED]
            self._centres = now.centres.index_put((self.hidden,), walked)
            self._place_departed(before, now)
        return self._centres

    def covered(self) -> Tensor:
        """Return whether (B, K) another slot's object lies at each slot's centre."""
        return self._others_at(self._centres) > COVERED

    def _grow(self, count: int) -> None:
        """Add blank history for the slots that the encoder has added."""

        def padded(values: Tensor) -> Tensor:
            return pad_slots(values, count, dim=1) if values.ndim else values

        if self.evidence is not None:
            self.evidence = TENState(*map(padded, self.evidence))
        if self.inputs is not None:
            features, points, *per_slot = self.inputs
            self.inputs = WalkerInput(features, points, *map(padded, per_slot))
        if self.walks is not None:
            weights, positions, velocity = map(padded, self.walks.hypotheses)
            hypotheses = Hypotheses(
                pad_slots(weights, RIDING + count, dim=2), pad_slots(positions, RIDING + count, dim=2), velocity
            )
            self.walks = Walks(padded(self.walks.distribution), padded(self.walks.offset), hypotheses)
        self._centres = padded(self._centres)
        self._streak = padded(self._streak)
        self._departed = padded(self._departed)

    def _advance_walks(self, walker: Walker, before: WalkerInput | None, now: WalkerInput) -> Walks:
        batch, count = now.new.shape
        slots = torch.arange(count, device=now.new.device).expand(batch, -1)
        earlier = self._embedding
        self._embedding, self._memory = walker.encode(now.features, self._memory)
        self._streak = (self._streak * ~now.new + 1) * now.updated

        begun = walker.begin(slots, now, now)
        if before is None or self.walks is None:
            return begun
        restart = (self._streak >= RESTART) | now.new
        continued = walker(self.walks, restart, slots, (before, now), (earlier, self._embedding))
        return begun.where(now.new, continued)

    def _place_departed(self, before: WalkerInput, now: WalkerInput) -> None:
        """An object that vanishes at the image's edge, with nothing over it, has left. It waits just outside."""
        radii = 2 * now.extents
        at_edge = now.centres.abs() + radii > 1
        leaves = before.visible & at_edge.any(-1) & (self._others_at(now.centres) < COVERED)
        self._departed = self.hidden & (self._departed | leaves)
        outside = torch.where(at_edge, now.centres.sign() * (1 + radii), now.centres)
        self._centres = outside.where(self._departed[..., None], self._centres)

    def _others_at(self, points: Tensor) -> Tensor:
        """Return how much (B, K) of other slots' masks lies at a point (B, K, 2) for each slot."""
        assert self.inputs is not None
        masks = F.grid_sample(as_image(self.inputs.masks), points[:, None], align_corners=False)[:, :, 0]
        return masks.sum(1) - masks.diagonal(0, 1, 2)
