"""Shape moments: how a mask is turned and bent, for any shape.

With z a pixel's offset from the mask's centre as a complex number, in units of the mask's r.m.s. radius, they are

    mean(z |z|^2), mean(z^2), mean(z^3), mean(z^4), and mean(z (c - mean c)) for each colour channel c.

Turning an object by an angle a multiplies a moment of order m by exp(i m a), and bending it changes them smoothly.
So they hold orientation and joint angles, and a plain disc's are zero. They are stored as 14 real numbers.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from worldmodel.slots import Slots

ORDERS = (1, 2, 3, 4, 1, 1, 1)
OUTLINE = 4  # The first four moments describe the outline, and the rest the colours within it.
DIAMETER = 2 * math.sqrt(2)  # Of a disc, in r.m.s. radii.
COLOUR_GAIN = 4  # Brings the colour moments to the size of the outline's.


class MaskMeasures(NamedTuple):
    """What `measure_masks` finds for each of K masks."""

    areas: np.ndarray  # (K,) in pixels
    colours: np.ndarray  # (K, 3), from 0 to 1
    poses: np.ndarray  # (K, 19), as in `Slots`, with an orientation of zero and equal extents in x and y


def measure_masks(image: np.ndarray, masks: np.ndarray, count: int) -> MaskMeasures:
    """Measure the slots 0 to `count` - 1 in masks (S, S) of an RGB image. The background counts as empty."""
    side = len(masks)
    pixels = np.flatnonzero(masks.ravel() > 0)
    owners = masks.ravel()[pixels].astype(np.intp)
    areas = np.bincount(owners, minlength=count)
    averaging = (owners == np.arange(count)[:, None]) / areas.clip(1)[:, None]

    points = (np.stack([pixels % side, pixels // side], -1) + 0.5) * 2 / side - 1
    colours = image.reshape(-1, 3)[pixels] / 255
    centres = averaging @ points
    mean_colours = averaging @ colours

    offsets = (points - centres[owners]).view(complex)[:, 0]
    pixel_variance = 2 / 3 / side**2
    radii = np.sqrt(averaging @ np.abs(offsets) ** 2 + pixel_variance)
    z = offsets / radii[owners]
    square = z * z
    colour_terms = COLOUR_GAIN * z[:, None] * (colours - mean_colours[owners])
    terms = np.column_stack([square * z.conj(), square, square * z, square * square, colour_terms])

    log_extents = np.log(radii / math.sqrt(2))
    poses = np.column_stack([np.zeros(count), averaging @ terms.view(float), centres, log_extents, log_extents])
    return MaskMeasures(areas, mean_colours.astype(np.float32), poses.astype(np.float32))


def as_complex(pairs: Tensor) -> Tensor:
    """Convert (..., 2 N) real numbers into (..., N) complex ones."""
    return torch.complex(pairs[..., 0::2], pairs[..., 1::2])


def rotate_moments(moments: Tensor, angles: Tensor) -> Tensor:
    """Return the moments (..., 14) that objects have once they are turned by `angles` (...)."""
    phases = angles[..., None] * angles.new_tensor(ORDERS)
    rotated = as_complex(moments) * torch.complex(phases.cos(), phases.sin())
    return torch.view_as_real(rotated).flatten(-2)


def safe_norm(vectors: Tensor) -> Tensor:
    """The norm along the last axis, with a gradient at zero."""
    return (vectors.square().sum(-1) + 1e-8).sqrt()


def shape_distance(slots: Slots, others: Slots) -> Tensor:
    """Estimate how far (..., K) each object's pixels must move about its centre to take the other's shape."""
    change = (slots.moments - others.moments).unflatten(-1, (-1, 2))
    return others.radii * (safe_norm(change) / change.new_tensor(ORDERS)).sum(-1)


def pose_distance(slots: Slots, others: Slots) -> Tensor:
    """The distance (..., K) between centres, plus that between shapes."""
    return safe_norm(slots.centres - others.centres) + shape_distance(slots, others)


def best_rotation(slots: Slots, others: Slots) -> tuple[Tensor, Tensor]:
    """Find the least rotation that turns each object's outline into the other's.

    Returns:
        The angles (..., K) in radians, and how clearly each shows: from 0 for a disc to 1.
    """
    angles = torch.linspace(-torch.pi, torch.pi, 361, device=slots.pose.device)
    differences = rotate_moments(slots.moments[..., None, :], angles) - others.moments[..., None, :]
    misfit = differences[..., : 2 * OUTLINE].norm(dim=-1)
    best = (misfit + 0.01 * angles.abs()).argmin(-1)  # Among symmetric fits, the smallest turn wins.
    clarity = (misfit.amax(-1) - misfit.amin(-1)) / 0.5 - 0.3
    return angles[best], clarity.clamp(0, 1)
