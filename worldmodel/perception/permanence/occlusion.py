"""Object permanence for any slot encoder (iSEE, Algorithm 1): TEN decides who is held, and the walker where they are.

It runs online: nothing is read from a later frame.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel.perception.maps import as_image
from worldmodel.perception.permanence.config import PermanenceConfig
from worldmodel.perception.permanence.hypotheses import WALKED
from worldmodel.perception.permanence.inputs import WalkerInput
from worldmodel.perception.permanence.ten import Evidence, settle, weigh
from worldmodel.perception.permanence.walker import Walker, Walks

RESTART = 3  # A walk restarts once its slot has been updated on this many frames in a row, from the middle one.
COVERED = 0.4  # The share of a cell that other slots must fill.


class OcclusionTracker:
    """Follows one batch of clips. On each frame, an encoder calls `hold`, `settle` and then `walk`.

    After that, `hidden` (B, K) marks the held slots that see too little of their object to know where it is.
    """

    def __init__(self, config: PermanenceConfig, walker: Walker | None) -> None:
        self.config, self.walker = config, walker if config.ten and config.walker else None
        self.evidence: Evidence | None = None
        self.inputs: WalkerInput | None = None
        self.walks: Walks | None = None
        self._memory: Tensor | None = None
        self._streak = self._places = self._embedding = torch.zeros(())
        self._left = torch.tensor(False)

    def hold(self, attention: Tensor, shift: Tensor) -> Tensor:
        """Who is held (B, K), from the first attention (B, K, N) and each slot's expected motion (B, K, 2)."""
        evidence = weigh(self.evidence or Evidence.empty(attention), attention, shift, self.config.evidence)
        self.evidence = evidence._replace(held=evidence.held & self.config.ten)
        return self.evidence.held

    def settle(self, attention: Tensor, fresh: Tensor, alone: Tensor) -> Evidence:
        """Take in the last attention. `fresh` (B, K) marks slots that are new, or that stand for nothing."""
        self.evidence = settle(
            self.evidence or Evidence.empty(attention), attention, fresh, alone, self.config.evidence
        )
        self.hidden = self.evidence.held & (self.evidence.ratios[..., 0] < self.config.evidence.hold)
        return self.evidence

    def walk(self, now: WalkerInput) -> Tensor:
        """Each slot's place (B, K, 2): the encoder's, or the walker's for a hidden one."""
        places = self._places.where(self.hidden[..., None], now.centres)
        before, now = self.inputs, now._replace(centres=places, visible=now.visible & ~self.hidden)
        self.inputs, self._places = now, now.centres
        if self.walker is None:
            return self._places
        slots = torch.arange(now.centres.shape[1], device=now.centres.device).expand(len(now.centres), -1)
        earlier, (self._embedding, self._memory) = self._embedding, self.walker.see(now.features, self._memory)
        self._streak = (self._streak * ~now.new + 1) * now.updated
        first = self.walker.begin(slots, now, now)
        if before and self.walks:
            walks = self.walker(self.walks, self._streak >= RESTART, slots, (before, now), (earlier, self._embedding))
            self.walks = first.where(now.new, walks)
            guesses = self.walks.guesses
            walked = guesses.best() if self.config.guesses else guesses.places[:, :, WALKED]
            self._places = walked.where(self.hidden[..., None], now.centres)
            self._see_off(before, now)
        else:
            self.walks = first
        return self._places

    def _see_off(self, before: WalkerInput, now: WalkerInput) -> None:
        """An object that vanishes at the image's edge, with nothing over it, has left. It waits just outside."""
        touching = now.centres.abs() + 2 * now.extents > 1
        leaves = before.visible & touching.any(-1) & (self._under(now.centres) < COVERED)
        self._left = self.hidden & (self._left | leaves)
        outside = torch.where(touching, now.centres.sign() * (1 + 2 * now.extents), now.centres)
        self._places = outside.where(self._left[..., None], self._places)

    def _under(self, places: Tensor) -> Tensor:
        """How much (B, K) of other slots' objects lies at each slot's place (B, K, 2)."""
        assert self.inputs is not None
        under = F.grid_sample(as_image(self.inputs.masks), places[:, None], align_corners=False)[:, :, 0]
        return under.sum(1) - under.diagonal(0, 1, 2)

    def covered(self) -> Tensor:
        """Whether (B, K) another slot's object lies at each slot's place."""
        return self._under(self._places) > COVERED
