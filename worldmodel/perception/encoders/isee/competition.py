"""The slots' competition for one frame's figure. Only the M cells that hold some of it take part."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel.perception.encoders.isee.color_model import likelihood
from worldmodel.perception.encoders.isee.corrector import Corrector
from worldmodel.perception.encoders.isee.grid import Grid
from worldmodel.perception.encoders.isee.lifecycle import LifecycleConfig
from worldmodel.perception.encoders.isee.offsets import consensus, offset_affinity
from worldmodel.perception.encoders.isee.regions import MAX_REGIONS
from worldmodel.slots import either

LONG_AWAY = 8  # Frames.
NEVER = -1e4  # The logit of a slot that takes no part.


class Outcome(NamedTuple):
    shares: Tensor  # (B, K, M); slot 0 stands for "none of them"
    home: Tensor  # (B, K), the region in which a slot has most
    visible: Tensor  # (B, K)


def _compete(logits: Tensor, taking_part: Tensor, no_slot: float) -> Tensor:
    return F.pad(logits.masked_fill(~taking_part[..., None], NEVER)[:, 1:], (0, 0, 1, 0), value=no_slot).softmax(1)


class SlotCompetition:
    def __init__(self, corrector: Corrector, rules: LifecycleConfig, grid: Grid, appearance_grid: Tensor) -> None:
        self.corrector, self.rules, self._count = corrector, rules, grid.mass.shape[1]
        self.cells, self._numbers = grid.on_figure()
        self.appearance = appearance_grid.take_along_dim(self._numbers[..., None], 1)
        self.keys, self.mass = corrector.keys(self.appearance), self.cells.mass[:, None]
        self._regions = F.one_hot(self.cells.regions, MAX_REGIONS).float()

    def spread(self, maps: Tensor) -> Tensor:
        """(B, K, M) -> (B, K, N)."""
        return maps.new_zeros(*maps.shape[:2], self._count).scatter(2, self._numbers[:, None].expand_as(maps), maps)

    def presence(self, shares: Tensor) -> Tensor:
        """The objects' shares (B, K, N), with a cell that is half figure counting in full."""
        return F.pad(self.spread(shares[:, 1:] * (2 * self.mass).clamp(max=1)), (0, 0, 1, 0))

    def read(self, attention: Tensor) -> tuple[Tensor, Tensor]:
        return self.corrector.read(attention, self.appearance, self.cells)

    def fit(self, looks: Tensor, pose: Tensor, color_model: Tensor, lost: Tensor, away: Tensor) -> Tensor:
        """Logits (B, K, M). A slot that has lost its object looks everywhere, but only for a likeness."""
        corrector, rules = self.corrector, self.rules
        affinity = corrector.affinity(corrector.keys(looks), self.keys) + rules.colour * likelihood(
            color_model, self.cells
        )
        spotlight = corrector.spotlight(pose, self.cells)
        wanted = rules.recall + rules.rival * (away / LONG_AWAY).clamp(max=1)[..., None]
        return affinity + either(lost, spotlight.clamp(min=-rules.furthest) - (wanted - affinity).relu(), spotlight)

    def attend(self, logits: Tensor, taking_part: Tensor, no_slot: float) -> Outcome:
        """Each slot is kept to the region, and within it to the vote, that it has most of."""
        rules, offsets = self.rules, self.cells.offsets
        with torch.no_grad():
            first = _compete(logits, taking_part, no_slot) * self.mass
            support, home = (first @ self._regions).max(-1)
            visible, outside = support > rules.least_visible, self.cells.regions[:, None] != home[..., None]
            visible[:, 0] = True
            dissent = rules.dissent * (rules.kin - offset_affinity(consensus(first * ~outside, offsets), offsets))
            doubt = rules.other_region * outside + dissent.clamp(0, rules.most_dissent)
        return Outcome(_compete(logits - doubt, visible, no_slot), home, visible)
