"""What one slot's motion does to a slot beside it: a push (x, y) and a turn.

A network reads each close pair in the pair's own frame: the axis runs from one centre to the other, and the mover
goes left. So a contact learnt once holds at every place, heading and mirror image.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldmodel.perception.encoders.layers import zeroed
from worldmodel.perception.shape import FORM, OUTLINE, PLACE, SIZE, as_complex

REACH, STILL = 1.9, 0.06  # How far an outline may lie from its centre, in radii; motion that is noise, in `unit`s.


class Contact(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        layers = [nn.Linear(9 + 4 * OUTLINE, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU()]
        self.mlp = nn.Sequential(*layers, nn.Linear(width, width), nn.SiLU())
        self.head = zeroed(width, 3)

    def _pair(self, receiver: Tensor, mover: Tensor, motions: Tensor, flags: Tensor, unit: Tensor) -> Tensor:
        """Slots (P, 20), and the mover's and the receiver's own motion (P, 4) -> effects (P, 3)."""
        offset = as_complex(receiver[:, PLACE] - mover[:, PLACE]) + 1e-7
        distance, radii = offset.abs(), torch.stack([receiver[:, SIZE], mover[:, SIZE]], -1).exp()
        axis = offset / distance
        back = axis.conj().expand(-1, OUTLINE).cumprod(-1)
        shapes = [3 * as_complex(slot[:, FORM][:, : 2 * OUTLINE]) * back for slot in (receiver, mover)]
        local = torch.cat([as_complex(motions) * back[:, :1] / unit, *shapes], -1)
        hand = torch.where(local[:, :1].imag < 0, -1.0, 1.0)
        gap = 2 * (distance - 1.4 * radii.sum(-1, keepdim=True)) / unit
        inputs = torch.cat([local.real, hand * local.imag, gap, radii / unit - 1, flags], -1)
        along, across, turn = (self.head(self.mlp(inputs)) * local[:, :1].abs()).split(1, -1)
        push = torch.complex(along, hand * across) * axis * unit
        return torch.cat([push.real, push.imag, hand * turn * unit / radii[:, :1]], -1)

    def forward(self, slots: Tensor, active: Tensor, motion: Tensor, driven: Tensor, unit: Tensor) -> Tensor:
        """Slots (M, K, 20) with their own motion (M, K, 2) -> pushes and turns (M, K, 3). `unit` is a usual radius.

        In a second round, the slots that were pushed pass it on.
        """
        count = slots.shape[1]
        with torch.no_grad():
            places, radii = as_complex(slots[..., PLACE]), REACH * slots[..., SIZE, None].exp()
            gaps = (places - places.mT).abs() - radii - radii.mT
            pairs = active[:, :, None] & active[:, None] & ~torch.eye(count, dtype=torch.bool, device=slots.device)
        slots, driven, own = slots.flatten(0, 1), driven.flatten(), motion.flatten(0, 1)
        effect, moving = own.new_zeros(len(own), 3), own
        for later in (0, 1):
            speed = moving.detach().norm(dim=-1).view(-1, 1, count)
            frame, to, source = (pairs & (gaps < speed) & (speed > STILL * unit)).nonzero(as_tuple=True)
            to, source = frame * count + to, frame * count + source
            motions = torch.cat([moving[source], own[to]], -1)
            flags = F.pad(driven[to, None].to(own.dtype), (0, 1), value=later)
            effect = effect.index_add(0, to, self._pair(slots[to], slots[source], motions, flags, unit))
            moving = effect[:, :2] * ~driven[:, None]
        return effect.view(-1, count, 3)
