"""OCVP's contact head: what one slot's motion does to a slot beside it, as a push (x, y) and a turn.

A network reads each close pair in the pair's own frame: the axis runs from one centre to the other, and the mover
goes left. So a contact that is learnt once holds at every place, heading and mirror image.

A tilted camera breaks that symmetry: it foreshortens the table, and shows a tall body above the point at which it
touches things. `Perspective` learns to undo both, so that contact seen on one side also holds where the body hides it.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldmodel.perception.encoders.layers import zeroed
from worldmodel.perception.shape import OUTLINE, as_complex, rotate_moments
from worldmodel.slots import MOMENTS, POSE, Slots

REACH = 1.9  # How far an outline may lie from its centre, in radii.
DISC_REACH = 1.4  # How far a disc's does.
STILL = 0.06  # Motion below this share of a usual radius is noise.


class ContactEffect(NamedTuple):
    """What its neighbours do to each slot in one step."""

    push: Tensor  # (..., K, 2)
    turn: Tensor  # (..., K), in radians

    def apply(self, slots: Slots) -> Slots:
        """Return the slots, pushed and turned."""
        pose = slots.pose
        position = [slots.centres + self.push, pose[..., -2:]]
        if not slots.has_shape:
            return slots.replace(pose=torch.cat(position, -1))
        orientation = pose[..., :1] + self.turn[..., None]
        learned = pose[..., 1 : -POSE - MOMENTS]
        return slots.replace(
            pose=torch.cat([orientation, learned, rotate_moments(slots.moments, self.turn), *position], -1)
        )


class Perspective(nn.Module):
    """A learnt map, which keeps areas, from the image to the plane in which things touch."""

    def __init__(self) -> None:
        super().__init__()
        self.distortion = nn.Parameter(torch.zeros(2))  # Its logarithm's stretch and shear.
        self.body_offset = nn.Parameter(torch.zeros(2))  # From a driven slot's centre to its foot, in diameters.

    def matrices(self) -> tuple[Tensor, Tensor]:
        """Return the map (2, 2) into the plane, and its inverse. Both are symmetric."""
        stretch, shear = self.distortion
        diagonal = (1 + shear.square()).sqrt()
        forward = torch.stack([diagonal * stretch.exp(), shear, shear, diagonal / stretch.exp()])
        inverse = torch.stack([forward[3], -shear, -shear, forward[0]])
        return forward.view(2, 2), inverse.view(2, 2)

    def feet(self, slots: Slots, driven: Tensor) -> Tensor:
        """Return where (..., K, 2) in the image each slot touches others."""
        return slots.centres + 2 * (driven * slots.radii)[..., None] * self.body_offset


class Contact(nn.Module):
    """The contact head, with hidden layers of this width. If `oblique`, it has a `Perspective`.

    Attributes:
        unit: A usual radius, which is the unit of length.
    """

    unit: Tensor

    def __init__(self, width: int, oblique: bool = False) -> None:
        super().__init__()
        self.perspective = Perspective() if oblique else None
        self.register_buffer("unit", torch.tensor(1.0))
        self.mlp = nn.Sequential(
            nn.Linear(9 + 4 * OUTLINE, width),
            nn.SiLU(),
            nn.Linear(width, width),
            nn.SiLU(),
            nn.Linear(width, width),
            nn.SiLU(),
        )
        self.head = zeroed(width, 3)

    def _pair_effects(self, receivers: Tensor, movers: Tensor, motions: Tensor, flags: Tensor) -> Tensor:
        """Each pair's push and turn (P, 3).

        `receivers` and `movers` are rows of centre, radius and outline moments. `motions` (P, 4) holds the mover's
        step and then the receiver's.
        """
        offset = as_complex(receivers[:, :2] - movers[:, :2]) + 1e-7
        distance = offset.abs()
        axis = offset / distance
        radii = torch.stack([receivers[:, 2], movers[:, 2]], -1)

        # Into the pair's frame. A moment of order m turns m times as far.
        unturn = axis.conj().expand(-1, OUTLINE).cumprod(-1)
        outlines = [3 * as_complex(rows[:, 3:]) * unturn for rows in (receivers, movers)]
        local = torch.cat([as_complex(motions) * unturn[:, :1] / self.unit, *outlines], -1)
        mover_step = local[:, :1]
        mirror = torch.where(mover_step.imag < 0, -1.0, 1.0)

        gap = 2 * (distance - DISC_REACH * radii.sum(-1, keepdim=True)) / self.unit
        inputs = torch.cat([local.real, mirror * local.imag, gap, radii / self.unit - 1, flags], -1)
        along, across, turn = (self.head(self.mlp(inputs)) * mover_step.abs()).split(1, -1)

        # Back into the image's frame.
        push = torch.complex(along, mirror * across) * axis * self.unit
        return torch.cat([push.real, push.imag, mirror * turn * self.unit / radii[:, :1]], -1)

    @staticmethod
    @torch.no_grad()
    def _gaps(geometry: Tensor, visible: Tensor) -> Tensor:
        """The least room (M, K, K) that there may be between two outlines. Infinite for pairs that cannot meet."""
        centres = as_complex(geometry[..., :2])
        reach = REACH * geometry[..., 2:3]
        gaps = (centres - centres.mT).abs() - reach - reach.mT
        itself = torch.eye(visible.shape[1], dtype=torch.bool, device=visible.device)
        return gaps.masked_fill(~(visible[:, :, None] & visible[:, None]) | itself, torch.inf)

    def forward(self, slots: Slots, motion: Tensor, driven: Tensor) -> ContactEffect:
        """Predict the contacts of one step. In a second round, the slots that were pushed pass it on.

        Args:
            slots: (..., K).
            motion: (..., K, 2), each slot's own step.
            driven: (..., K), the slots whose step is set by an action. They pass nothing on.
        """
        if self.perspective is None:
            return self._in_plane(slots, slots.centres, motion, driven)
        into_plane, into_image = self.perspective.matrices()
        effect = self._in_plane(slots, self.perspective.feet(slots, driven) @ into_plane, motion @ into_plane, driven)
        return effect._replace(push=effect.push @ into_image)

    def _in_plane(self, slots: Slots, centres: Tensor, motion: Tensor, driven: Tensor) -> ContactEffect:
        count = slots.shape[-1]
        geometry = torch.cat([centres, slots.radii[..., None], slots.moments[..., : 2 * OUTLINE]], -1)
        gaps = self._gaps(geometry.flatten(0, -3), slots.visible.flatten(0, -2))
        geometry = geometry.flatten(0, -2)
        own_motion = motion.flatten(0, -2)
        driven = driven.flatten()

        effect = own_motion.new_zeros(len(own_motion), 3)
        moving = own_motion
        for round_number in range(2):
            speed = moving.detach().norm(dim=-1).view(-1, 1, count)
            frame, receiver, mover = ((gaps < speed) & (speed > STILL * self.unit)).nonzero(as_tuple=True)
            if not len(frame) and not torch.is_grad_enabled():  # As is usual in the second round.
                break
            receiver = frame * count + receiver
            mover = frame * count + mover

            motions = torch.cat([moving[mover], own_motion[receiver]], -1)
            flags = F.pad(driven[receiver, None].to(own_motion.dtype), (0, 1), value=round_number)
            pair_effects = self._pair_effects(geometry[receiver], geometry[mover], motions, flags)
            effect = effect.index_add(0, receiver, pair_effects)
            moving = effect[:, :2] * ~driven[:, None]

        effect = effect.view(*slots.shape, 3)
        return ContactEffect(effect[..., :2], effect[..., 2])
