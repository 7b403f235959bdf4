"""Slots."""

import math

import torch
from torch import Tensor

POSE = 4
WHOLE_IMAGE = (0.0, 0.0, -0.5 * math.log(3), -0.5 * math.log(3))


def either(chosen: Tensor, these: Tensor, others: Tensor) -> Tensor:
    """`torch.where`, per slot (B, K)."""
    return torch.where(chosen[(..., *[None] * (others.ndim - 2))], these, others)


def centres(slots: Tensor) -> Tensor:
    return slots[..., -POSE : -POSE + 2]


def extents(slots: Tensor) -> Tensor:
    """Standard deviations x, y. A disc's radius is twice this."""
    return slots[..., -2:].exp()


def to_pixels(points: Tensor, width: int, height: int) -> Tensor:
    """Coordinates in [-1, 1] -> x, y in pixels, the top-left pixel's centre being 0, 0."""
    return (points + 1) * points.new_tensor([width, height]) / 2 - 0.5


def from_pixels(points: Tensor, width: int, height: int) -> Tensor:
    return (points + 0.5) * 2 / points.new_tensor([width, height]) - 1
