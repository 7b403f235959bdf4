"""An agent's slots: each mask's colour, position, size and form, measured from its pixels.

With z a pixel's offset from the centre as a complex number, in units of the mask's r.m.s. radius, the form is

    mean(z |z|^2), mean(z^2), mean(z^3), mean(z^4), and mean(z (c - mean c)) for each colour channel c.

Turning an object by an angle a multiplies a harmonic of order m by exp(i m a), and bending it changes them smoothly.
So the form holds orientation and joint angles for any shape, and a round object's is zero.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

ORDERS, OUTLINE = (1, 2, 3, 4, 1, 1, 1), 4  # The first four describe the outline.
COLOUR, FORM, PLACE, SIZE = slice(0, 3), slice(3, 17), slice(17, 19), 19  # The last is the log of the radius.
MOVING, SLOT_WIDTH = slice(3, 19), 20
WIDTH = 2 * 2**0.5  # A disc's diameter, in r.m.s. radii.


class Sight(NamedTuple):
    slots: np.ndarray  # (K, 20), in coordinates from -1 to 1 across the image
    active: np.ndarray  # (K,): the slot shows
    masks: np.ndarray  # (S, S) uint8: each pixel's slot plus one; 0 for the background


def measure(image: np.ndarray, masks: np.ndarray, count: int) -> Sight:
    """Describe the masks 1 to `count` of an image (S, S, 3)."""
    side, where = len(masks), np.flatnonzero(masks.ravel() > 0)
    owner = masks.ravel()[where].astype(np.intp) - 1
    area = np.bincount(owner, minlength=count)
    mean = (owner == np.arange(count)[:, None]) / area.clip(1)[:, None]
    points = (np.stack([where % side, where // side], -1) + 0.5) * 2 / side - 1
    colours = image.reshape(-1, 3)[where] / 255
    colour, place = mean @ colours, mean @ points
    z = (points - place[owner]).view(complex)[:, 0]
    radius = np.sqrt(mean @ np.abs(z) ** 2 + 2 / 3 / side**2)  # The last term is a pixel's own spread.
    z = z / radius[owner]
    square = z * z
    terms = np.column_stack(
        [square * z.conj(), square, square * z, square * square, 4 * z[:, None] * (colours - colour[owner])]
    )
    slots = np.column_stack([colour, mean @ terms.view(float), place, np.log(radius)])
    return Sight(slots.astype(np.float32), area > 0, masks)


def as_complex(pairs: Tensor) -> Tensor:
    """(..., 2 N) -> (..., N)."""
    return torch.complex(pairs[..., 0::2], pairs[..., 1::2])


def as_pairs(numbers: Tensor) -> Tensor:
    return torch.view_as_real(numbers).flatten(-2)


def turned(form: Tensor, angle: Tensor) -> Tensor:
    """Forms (..., 14) of objects turned by angles (...)."""
    phase = angle[..., None] * angle.new_tensor(ORDERS)
    return as_pairs(as_complex(form) * torch.complex(phase.cos(), phase.sin()))


def length(vectors: Tensor) -> Tensor:
    """The norm along the last axis, with a gradient at zero."""
    return (vectors.square().sum(-1) + 1e-8).sqrt()


def form_distance(slots: Tensor, others: Tensor) -> Tensor:
    """About how far the pixels of one slot must move about its centre to take the other's form."""
    change = (slots - others)[..., FORM].unflatten(-1, (-1, 2))
    return others[..., SIZE].exp() * (length(change) / slots.new_tensor(ORDERS)).sum(-1)


def best_turn(slots: Tensor, others: Tensor) -> tuple[Tensor, Tensor]:
    """The least angle (...) that turns one slot's outline into the other's; and from 0 to 1, how plainly it shows."""
    angles, outline = torch.linspace(-torch.pi, torch.pi, 361, device=slots.device), slice(0, 2 * OUTLINE)
    own = slots[..., None, FORM]
    misfit = (turned(own, angles) - others[..., None, FORM])[..., outline].norm(dim=-1)
    return angles[(misfit + 0.01 * angles.abs()).argmin(-1)], ((misfit.amax(-1) - misfit.amin(-1)) / 0.5 - 0.3).clamp(
        0, 1
    )


def slot_distance(slots: Tensor, others: Tensor) -> Tensor:
    return length((slots - others)[..., PLACE]) + form_distance(slots, others)
