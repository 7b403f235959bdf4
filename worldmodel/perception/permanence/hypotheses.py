"""Motion hypotheses: rival accounts of where a hidden object is, weighed frame by frame.

The walk over patches goes with whatever is in front, so a thing that merely passes takes it away. It is therefore one
hypothesis among H = 3 + K: the object has also perhaps stayed, or coasted on, or it rides with one of the K slots.
A hypothesis loses weight where no object would hide it. It passes some weight to the slots that lie on it, the more
so if they move as it does ("boarding"), and from open ground to the slots that are near ("leaping").
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldmodel.perception.maps import as_image
from worldmodel.perception.permanence.inputs import WalkerInput

WALKED, STAYED, COASTED, RIDING = range(4)  # Riding with slot k has the index RIDING + k.
AGREEING = 0.06  # Hypotheses this close support one another.
LEAST_ROOM = 0.01
TINY = 1e-9
# These gains bring distances, in image half-widths, and log ratios of size to the scale of logits.
SPEED_GAIN = 20
MISMATCH_GAIN = 50
GAP_GAIN = 20
SIZE_GAIN = 8


def _length(vectors: Tensor) -> Tensor:
    """A norm whose gradient is finite at zero."""
    return (vectors.square().sum(-1) + TINY).sqrt()


class Hypotheses(NamedTuple):
    """H hypotheses for each of W walks."""

    weights: Tensor  # (B, W, H), which sum to one
    positions: Tensor  # (B, W, H, 2)
    velocity: Tensor  # (B, W, 2), of coasting

    def best(self) -> Tensor:
        """Return the position (B, W, 2) with most support: the mean of the heaviest cluster of hypotheses."""
        distances = torch.cdist(self.positions, self.positions)
        support = self.weights[..., None, :] * (-(distances / AGREEING).square() / 2).exp()
        heaviest = support.sum(-1).argmax(-1)
        cluster = support.take_along_dim(heaviest[..., None, None], -2)
        return (F.normalize(cluster, p=1, dim=-1) @ self.positions)[..., 0, :]


class _Covers(NamedTuple):
    """How each of the K slots could hide the object at each of the H hypotheses."""

    eligible: Tensor  # (B, W, 1, K), from 0 to 1: it is another slot, and larger than the object
    offsets: Tensor  # (B, W, H, K, 2), from the slot's centre to the hypothesis
    hiding: Tensor  # (B, W, H, K, 2), the nearest offset at which the slot would hide the object
    over: Tensor  # (B, W, H, K), the slot's mask at the hypothesis
    covered: Tensor  # (B, W, H), all slots' masks there


class MotionHypotheses(nn.Module):
    """A filter over the hypotheses, with a few learned rates."""

    def __init__(self) -> None:
        super().__init__()
        # The logits of having walked, stayed and coasted, and how they change with the object's last speed.
        self.prior = nn.Parameter(torch.tensor([-1.0, 1.0, 0.0]))
        self.prior_per_speed = nn.Parameter(torch.tensor([0.0, -1.0, 1.0]))
        # The logit of boarding, from each kind of hypothesis, and its fall with the difference in motion.
        self.boarding = nn.Parameter(torch.tensor([-0.5, -0.5, -0.5, -4.0]))
        self.mismatch = nn.Parameter(torch.tensor(1.0))
        # The logit of a leap, and its fall with the gap.
        self.leap = nn.Parameter(torch.tensor([2.0, 2.0]))
        # How much room a cover's size gives, and the object's takes.
        self.fit = nn.Parameter(torch.tensor([1.3, 1.0]))
        # As logits: the velocity kept per step, a rider's pull to its slot's centre, the chance of a cover that is
        # not an object, and the trust in a glimpse.
        self.rates = nn.Parameter(torch.tensor([-2.0, -3.5, -3.0, 1.0]))

    def start(self, before: WalkerInput, now: WalkerInput, slots: Tensor) -> Hypotheses:
        """Return the first hypotheses for slots (B, W) that show on both frames. None of them rides yet."""
        earlier = before.centres_of(slots)
        centre = now.centres_of(slots)
        velocity = centre - earlier
        speed = SPEED_GAIN * velocity.norm(dim=-1, keepdim=True)
        weights = (self.prior + self.prior_per_speed * speed).softmax(-1)
        weights = F.pad(weights, (0, now.centres.shape[1]))
        positions = centre[:, :, None].repeat(1, 1, weights.shape[-1], 1)
        positions[:, :, STAYED] = earlier
        return Hypotheses(weights, positions, velocity)

    def forward(
        self, hypotheses: Hypotheses, walked: Tensor, slots: Tensor, before: WalkerInput, now: WalkerInput
    ) -> Hypotheses:
        """Advance the hypotheses by one frame.

        Args:
            hypotheses: On the frame `before`.
            walked: (B, W, 2), where the walks over patches have got to.
            slots: (B, W), the slot that each walk is for.
            before: The previous frame.
            now: This frame.
        """
        drag, pull, unseen_cover, trust = self.rates.sigmoid()
        weights, earlier, velocity = hypotheses

        # Move each hypothesis. Riding with a slot that has just been reused makes no sense.
        slot_steps = (now.centres - before.centres)[:, None]
        centres = now.centres[:, None]
        riding = (earlier[:, :, RIDING:] + slot_steps).lerp(centres, pull * now.updated[:, None, :, None])
        free = torch.stack([walked, earlier[:, :, STAYED], earlier[:, :, COASTED] + velocity], 2)
        moves = torch.cat([free, riding], 2) - earlier
        positions = torch.cat([free, riding], 2)
        weights = weights * F.pad(~now.new, (RIDING, 0), value=True)[:, None]

        # Pass weight to the slots that could hide the object. What stays behind needs a cover of some kind.
        covers = self._covers(positions, slots, now)
        boards = self._boarding(covers, moves, slot_steps)
        leaps = self._leaping(covers, now)
        flow = weights[..., None] * (boards + (1 - covers.covered[..., None]) * leaps * covers.eligible)
        kept = weights * (unseen_cover + covers.covered - boards.sum(-1)).relu() + TINY

        # A slot's old and new riders merge at their weighted mean.
        riders = kept[..., RIDING:] + flow.sum(-2)
        old_riders = kept[..., RIDING:, None] * riding
        new_riders = (flow[..., None] * (centres[:, :, None] + covers.hiding)).sum(2)
        riding = (old_riders + new_riders) / riders[..., None]
        weights = F.normalize(torch.cat([kept[..., :RIDING], riders], -1), p=1, dim=-1)

        # A glimpse of the object, too brief for a restart, takes over the hypotheses that it has stayed or coasted.
        glimpsed = now.visible.gather(1, slots)[..., None]
        centre = now.centres_of(slots)
        step = (centre - before.centres_of(slots)) * before.visible.gather(1, slots)[..., None]
        afresh = F.pad(self._stay_or_coast(step), (STAYED, now.centres.shape[1]))
        replaced = (glimpsed & (afresh > 0))[..., None]
        positions = centre[:, :, None].where(replaced, torch.cat([free, riding], 2))
        return Hypotheses(weights.lerp(afresh, trust * glimpsed), positions, step.where(glimpsed, drag * velocity))

    def _covers(self, positions: Tensor, slots: Tensor, now: WalkerInput) -> _Covers:
        """Compare hypotheses' positions (B, W, H, 2) with every slot."""
        extents = now.extents.clamp(min=TINY)  # A slot that has yet to be added has none.
        extent = extents.take_along_dim(slots[..., None], 1)[:, :, None]
        larger = (SIZE_GAIN * (extents[:, None] / extent).log().mean(-1)).sigmoid()
        is_other = torch.arange(now.centres.shape[1], device=slots.device) != slots[..., None]
        eligible = (larger * is_other)[:, :, None]

        room = (self.fit[0] * extents[:, None] - self.fit[1] * extent).clamp(min=LEAST_ROOM)[:, :, None]
        offsets = positions[..., None, :] - now.centres[:, None, None]
        hiding = offsets / _length(offsets / room).clamp(min=1)[..., None]

        over = F.grid_sample(as_image(now.masks), positions, align_corners=False).permute(0, 2, 3, 1)
        return _Covers(eligible, offsets, hiding, over, over.sum(-1).clamp(max=1))

    def _boarding(self, covers: _Covers, moves: Tensor, slot_steps: Tensor) -> Tensor:
        """Return the share (B, W, H, K) of each hypothesis that starts to ride with each slot that lies on it."""
        count = slot_steps.shape[2]
        logits = torch.cat([self.boarding[:RIDING], self.boarding[RIDING].expand(count)])[:, None]
        beneath = covers.over * covers.eligible
        penalty = MISMATCH_GAIN * self.mismatch * _length(moves[..., None, :] - slot_steps[:, :, None])
        return beneath * (logits - penalty).sigmoid()

    def _leaping(self, covers: _Covers, now: WalkerInput) -> Tensor:
        """Return the chance (B, W, H, K) that an object missing from open ground is behind each visible slot."""
        logits = self.leap[0] - GAP_GAIN * self.leap[1] * _length(covers.offsets - covers.hiding)
        return logits.sigmoid() * now.visible[:, None, None]

    def _stay_or_coast(self, step: Tensor) -> Tensor:
        """Return the chances (B, W, 2) that an object stays or coasts, after a step (B, W, 2)."""
        logits = self.prior + SPEED_GAIN * self.prior_per_speed * step.norm(dim=-1, keepdim=True)
        return logits[..., STAYED:].softmax(-1)
