"""Rival guesses at where a hidden object is, weighed frame by frame.

The walk over patches goes with whatever is in front, so a thing that merely passes takes it away. It is therefore one
guess among others: the object has stayed, it has coasted on, or it rides with one of the K slots. A guess loses weight
where no object would hide it, and passes some to the slots that lie on it, the more so if they move as it does.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldmodel.perception.maps import as_image
from worldmodel.perception.permanence.inputs import WalkerInput

WALKED, STAYED, COASTED, RIDING = range(4)  # Slot k's guess has the index RIDING + k.
AGREEING = 0.06  # Hypotheses this close support one another.
TINY = 1e-9


def _length(vectors: Tensor) -> Tensor:
    return (vectors.square().sum(-1) + TINY).sqrt()


class Hypotheses(NamedTuple):
    weights: Tensor  # (B, W, 3 + K)
    places: Tensor  # (B, W, 3 + K, 2)
    velocity: Tensor  # (B, W, 2), of coasting

    def best(self) -> Tensor:
        """The place (B, W, 2) with most support."""
        near = self.weights[..., None, :] * (-(torch.cdist(self.places, self.places) / AGREEING).square() / 2).exp()
        chosen = near.take_along_dim(near.sum(-1).argmax(-1)[..., None, None], -2)
        return (F.normalize(chosen, p=1, dim=-1) @ self.places)[..., 0, :]


class MotionHypotheses(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.prior = nn.Parameter(torch.tensor([-1.0, 1.0, 0.0]))
        self.prior_per_speed = nn.Parameter(torch.tensor([0.0, -1.0, 1.0]))
        self.boarding = nn.Parameter(torch.tensor([-0.5, -0.5, -0.5, -4.0]))  # From each kind of guess.
        self.mismatch = nn.Parameter(torch.tensor(1.0))
        self.leap = nn.Parameter(
            torch.tensor([2.0, 2.0])
        )  # The logit of a leap from open ground; its fall with the gap.
        self.fit = nn.Parameter(torch.tensor([1.3, 1.0]))  # How much room a cover's size gives, and the object's takes.
        # As logits: the velocity kept per step, a rider's pull to its slot's centre, the chance of a cover that is
        # not an object, and the trust in a glimpse.
        self.rates = nn.Parameter(torch.tensor([-2.0, -3.5, -3.0, 1.0]))

    def start(self, before: WalkerInput, now: WalkerInput, slots: Tensor) -> Hypotheses:
        """For slots (B, W) that show on both frames."""
        earlier, place = before.of(slots), now.of(slots)
        speed = 20 * (place - earlier).norm(dim=-1, keepdim=True)
        weights = F.pad((self.prior + self.prior_per_speed * speed).softmax(-1), (0, now.centres.shape[1]))
        places = place[:, :, None].repeat(1, 1, weights.shape[-1], 1)
        places[:, :, STAYED] = earlier
        return Hypotheses(weights, places, place - earlier)

    def forward(
        self, guesses: Hypotheses, walked: Tensor, slots: Tensor, before: WalkerInput, now: WalkerInput
    ) -> Hypotheses:
        """One step for slots (B, W), whose walks over patches have reached `walked` (B, W, 2)."""
        drag, pull, unseen, trust = self.rates.sigmoid()
        (weights, places, velocity), count = guesses, now.centres.shape[1]
        steps, centres = (now.centres - before.centres)[:, None], now.centres[:, None]
        riding = (places[:, :, RIDING:] + steps).lerp(centres, pull * now.updated[:, None, :, None])
        own = torch.stack([walked, places[:, :, STAYED], places[:, :, COASTED] + velocity], 2)
        moves, places = torch.cat([own, riding], 2) - places, torch.cat([own, riding], 2)
        weights = weights * F.pad(~now.new, (RIDING, 0), value=True)[:, None]

        # From here, (B, W, H, K) compares each guess with each slot.
        size = now.extents.take_along_dim(slots[..., None], 1)[:, :, None]
        larger = (8 * (now.extents[:, None] / size).log().mean(-1)).sigmoid()
        others = (larger * (torch.arange(count, device=slots.device) != slots[..., None]))[:, :, None]
        room = (self.fit[0] * now.extents[:, None] - self.fit[1] * size).clamp(min=0.01)[:, :, None]
        offsets = places[..., None, :] - centres[:, :, None]
        inside = offsets / _length(offsets / room).clamp(min=1)[..., None]  # The nearest place that it would hide.
        under = F.grid_sample(as_image(now.masks), places, align_corners=False).permute(0, 2, 3, 1)
        covered = under.sum(-1).clamp(max=1)

        boarding = torch.cat([self.boarding[:RIDING], self.boarding[RIDING].expand(count)])[:, None]
        boards = (
            under
            * others
            * (boarding - 50 * self.mismatch * _length(moves[..., None, :] - steps[:, :, None])).sigmoid()
        )
        leaps = (self.leap[0] - 20 * self.leap[1] * _length(offsets - inside)).sigmoid() * now.visible[:, None, None]
        flow = weights[..., None] * (boards + (1 - covered[..., None]) * leaps * others)
        left = weights * (unseen + covered - boards.sum(-1)).relu() + TINY
        riders = left[..., RIDING:] + flow.sum(-2)
        riding = (
            left[..., RIDING:, None] * riding + (flow[..., None] * (centres[:, :, None] + inside)).sum(2)
        ) / riders[..., None]
        weights = F.normalize(torch.cat([left[..., :RIDING], riders], -1), p=1, dim=-1)

        # A glimpse of the object, too brief for a restart, takes over the guesses that it has stayed or coasted on.
        glimpse, place = now.visible.gather(1, slots)[..., None], now.of(slots)
        step = (place - before.of(slots)) * before.visible.gather(1, slots)[..., None]
        afresh = F.pad(
            (self.prior + 20 * self.prior_per_speed * step.norm(dim=-1, keepdim=True))[..., STAYED:].softmax(-1),
            (STAYED, count),
        )
        places = place[:, :, None].where((glimpse & (afresh > 0))[..., None], torch.cat([own, riding], 2))
        return Hypotheses(weights.lerp(afresh, trust * glimpse), places, step.where(glimpse, drag * velocity))
