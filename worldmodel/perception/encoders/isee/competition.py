"""The slots' competition for one frame's foreground. Only the M cells that hold some of it take part."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel.perception.encoders.isee.color_model import color_likelihood
from worldmodel.perception.encoders.isee.corrector import Corrector
from worldmodel.perception.encoders.isee.grid import Grid
from worldmodel.perception.encoders.isee.lifecycle import LifecycleConfig
from worldmodel.perception.encoders.isee.offsets import consensus, offset_affinity
from worldmodel.perception.encoders.isee.state import State
from worldmodel.perception.maps import dilated
from worldmodel.slots import either, pad_slots

LONG_AWAY = 8  # Frames after which a lost slot needs all of `LifecycleConfig.rival`.
OWNED = 0.15  # The attention from which a cell counts as a slot's, in telling which slots touch.
NEVER = -1e4  # The logit of a slot that takes no part.


class Queries(NamedTuple):
    """What each slot searches a frame with."""

    appearance: Tensor  # (B, K, A)
    pose: Tensor  # (B, K, 4)
    visible: Tensor  # (B, K): it found something when it last attended
    held: Tensor  # (B, K): TEN takes its object to be hidden
    lost: Tensor  # (B, K): it is held or was out of sight, so its pose says little

    def grown(self, count: int) -> "Queries":
        """The queries with blank ones added, to make this many."""
        return Queries(*(pad_slots(part, count, dim=1) for part in self))


class Assignment(NamedTuple):
    """The result of one competition."""

    shares: Tensor  # (B, K, M), each slot's share of each cell; slot 0 stands for "none of them"
    region: Tensor  # (B, K), the region in which a slot has most
    visible: Tensor  # (B, K): it has enough there


class SlotCompetition:
    """Slot attention over one frame.

    Args:
        corrector: The learned parts.
        config: The rules of the competition.
        grid: The frame (B, N, ...).
        appearance_grid: Its `corrector.embed` (B, N, A).

    Attributes:
        cells: The grid's foreground cells (B, M, ...).
        keys: Their keys (B, M, W).
        mass: Their shares of foreground (B, 1, M).
    """

    def __init__(self, corrector: Corrector, config: LifecycleConfig, grid: Grid, appearance_grid: Tensor) -> None:
        self.corrector = corrector
        self.config = config
        self.grid = grid
        self.appearance_grid = appearance_grid
        self.cells, self._indices = grid.on_foreground()
        self._appearance = appearance_grid.take_along_dim(self._indices[..., None], 1)
        self.keys = corrector.keys(self._appearance)
        self.mass = self.cells.mass[:, None]
        self._in_region = F.one_hot(self.cells.regions).float()

    def attend(self, queries: Queries, state: State, taking_part: Tensor, unexplained: float) -> Assignment:
        """Share the cells among the slots. Each is kept to the region, and the instance in it, that it has most of.

        Args:
            queries: What the slots search with.
            state: Their history.
            taking_part: The slots (B, K) that compete.
            unexplained: The logit of belonging to none of them.
        """
        logits = self._logits(queries, state)
        with torch.no_grad():
            claimed = _softmax_over_slots(logits, taking_part, unexplained) * self.mass
            support, region = (claimed @ self._in_region).max(-1)
            visible = (support > self.config.least_visible) | state.is_background
            penalty = self._other_instance_penalty(claimed, region)
        return Assignment(_softmax_over_slots(logits - penalty, visible, unexplained), region, visible)

    def read(self, attention: Tensor) -> tuple[Tensor, Tensor]:
        """The appearance (B, K, A) and the pose (B, K, 4) under attention (B, K, M) on the foreground cells."""
        return self.corrector.read(attention, self._appearance, self.cells)

    def on_all_cells(self, maps: Tensor) -> Tensor:
        """Maps over the foreground cells (B, K, M) as maps over all cells (B, K, N)."""
        zeros = maps.new_zeros(*maps.shape[:2], self.grid.mass.shape[1])
        return zeros.scatter(2, self._indices[:, None].expand_as(maps), maps)

    def full_attention(self, shares: Tensor) -> Tensor:
        """Each slot's share (B, K, N) of each cell's area, of which slot 0 has all that is not foreground."""
        background = F.pad(1 - self.grid.mass[:, None], (0, 0, 0, shares.shape[1] - 1))
        return self.on_all_cells(shares * self.mass) + background

    def presence(self, shares: Tensor) -> Tensor:
        """The objects' shares (B, K, N), with a cell that is half foreground counting in full. Slot 0 has none."""
        objects = shares[:, 1:] * (2 * self.mass).clamp(max=1)
        return F.pad(self.on_all_cells(objects), (0, 0, 1, 0))

    def neighbourhoods(self, shares: Tensor) -> tuple[Tensor, Tensor]:
        """The cells (B, K, N) that each slot owns, as 0 or 1; and those with the ring of cells round them."""
        owned = (self.on_all_cells(shares * self.mass) > OWNED).float()
        return owned, dilated(owned, 3)

    def boundaries(self, shares: Tensor) -> Tensor:
        """The foreground cells (B, M) that lie on or beside two objects."""
        _, neighbourhoods = self.neighbourhoods(shares)
        return neighbourhoods[:, 1:].sum(1).gather(1, self._indices) >= 2

    def _logits(self, queries: Queries, state: State) -> Tensor:
        """The attention logits (B, K, M). A slot that has lost its object looks everywhere, but only for its like."""
        config = self.config
        learned = self.corrector.affinity(self.corrector.keys(queries.appearance), self.keys)
        affinity = learned + config.colour * color_likelihood(state.color_model, self.cells)
        spotlight = self.corrector.spotlight(queries.pose, self.cells)

        needed_affinity = config.recall + config.rival * (state.away / LONG_AWAY).clamp(max=1)[..., None]
        wide_search = spotlight.clamp(min=-config.furthest) - (needed_affinity - affinity).relu()
        return affinity + either(queries.lost, wide_search, spotlight)

    def _other_instance_penalty(self, claimed: Tensor, region: Tensor) -> Tensor:
        """What is taken off the logits (B, K, M) outside a slot's region, and where the offsets differ from its own."""
        config = self.config
        outside = self.cells.regions[:, None] != region[..., None]
        own_offsets = consensus(claimed * ~outside, self.cells.offsets)
        disagreement = config.dissent * (config.kin - offset_affinity(own_offsets, self.cells.offsets))
        return config.other_region * outside + disagreement.clamp(0, config.most_dissent)


def _softmax_over_slots(logits: Tensor, taking_part: Tensor, unexplained: float) -> Tensor:
    """Shares (B, K, M) among the slots `taking_part` (B, K), and slot 0, whose logit is `unexplained`."""
    objects = logits.masked_fill(~taking_part[..., None], NEVER)[:, 1:]
    return F.pad(objects, (0, 0, 1, 0), value=unexplained).softmax(1)
