"""Foreground and ground: patch features (B, N, D) and pixels (B, S, S, 3) -> which pixels are objects, and offsets.

The features decide what is an object. The pixels, compared with the ground's colour nearby, place its edge.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldmodel.devices import native_bfloat16
from worldmodel.perception.encoders.isee.offsets import VOTE
from worldmodel.perception.maps import as_image, coordinates

NEAR = 5  # Each patch is compared with those in a square of this side.


class Foreground(NamedTuple):
    fine: Tensor  # (B, S, S), the logit that a pixel is an object's
    coarse: Tensor  # (B, S, S), the same from the features isolated
    boundaries: Tensor  # (B, S / 2, S / 2), the logit that two objects meet here; it only guides training
    offsets: Tensor  # (B, S / 2, S / 2, 9)


def _convolution(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 2 + stride, stride, dilation, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _resized(image: Tensor, size: int) -> Tensor:
    return F.interpolate(image, size=size, mode="bilinear").contiguous(memory_format=torch.channels_last)


def _likeness(features: Tensor) -> Tensor:
    """Each patch's cosines (B, N, 25) with its neighbours. They carry over to real scenes better than features do."""
    unit = F.normalize(features, dim=-1)
    numbers = as_image(torch.arange(unit.shape[1], device=unit.device).float())[None, None]
    neighbours = F.unfold(F.pad(numbers, [NEAR // 2] * 4, "replicate"), NEAR).mT.long()
    return (unit @ unit.mT).gather(2, neighbours.expand(len(unit), -1, -1))


class ForegroundNet(nn.Module):
    def __init__(self, feature_width: int, width: int = 64) -> None:
        super().__init__()
        self.dropout = nn.Dropout1d(0.15)
        self.patch = nn.Linear(feature_width + NEAR**2, width)
        self.context = nn.Linear(feature_width, width, bias=False)
        self.neighbours, self.coarse = _convolution(width, width), nn.Conv2d(width, 4, 1)
        self.to_half = _convolution(6, 16, stride=2)
        self.to_quarter = nn.Sequential(_convolution(16, 32, stride=2), _convolution(32, 32))
        self.to_eighth = _convolution(32, width, stride=2)
        self.middle = nn.ModuleList(_convolution(width, width, dilation=dilation) for dilation in (1, 2, 3, 1))
        self.from_eighth = nn.Sequential(nn.Conv2d(width, 4 * 32, 1), nn.PixelShuffle(2))
        self.quarter = nn.Sequential(_convolution(32, 32), _convolution(32, 32, dilation=2))
        self.from_quarter = nn.Conv2d(32, 16 + 16, 1)
        self.half_size = nn.Sequential(_convolution(16, 16), nn.Conv2d(16, 16, 3, padding=1))

    def forward(self, features: Tensor, pixels: Tensor) -> Foreground:
        size, colours = pixels.shape[1], pixels.permute(0, 3, 1, 2) / 64 - 2
        features, likeness = self.dropout(features.mT).mT, 4 * _likeness(features) - 2
        with torch.autocast(pixels.device.type, torch.bfloat16, enabled=native_bfloat16()):
            patches = self.patch(torch.cat([features, likeness], -1)) + self.context(features.mean(1, keepdim=True))
            patches = _resized(as_image(patches.mT), size // 8)
            patches = patches + self.neighbours(patches)
            coarse = F.pixel_shuffle(self.coarse(patches), 2).float()
            ground = torch.sigmoid(-coarse.detach()) ** 4 + 1e-4
            sums = F.avg_pool2d(torch.cat([F.avg_pool2d(colours, 4) * ground, ground], 1), 7, 2, 3)
            contrast = colours - _resized(sums[:, :3] / sums[:, 3:], size)

            half = self.to_half(torch.cat([colours, 2 * contrast], 1))
            quarter = self.to_quarter(half)
            eighth = patches + self.to_eighth(quarter)
            for layer in self.middle:
                eighth = eighth + layer(eighth)
            quarter = quarter + self.from_eighth(eighth)
            guide, direct = _resized(self.from_quarter(quarter + self.quarter(quarter)), size // 2).chunk(2, 1)
            output = self.half_size(half + guide).float() + direct
        coarse, offsets = _resized(coarse, size), output[:, -VOTE:].permute(0, 2, 3, 1)
        centres = as_image(coordinates(size // 2, pixels.device).T).permute(1, 2, 0) + 0.1 * offsets[..., :2]
        offsets = torch.cat([centres, 0.3 * offsets[..., 2:3] - 2.5, 0.3 * offsets[..., 3:]], -1)
        return Foreground((coarse + F.pixel_shuffle(output[:, :4], 2))[:, 0], coarse[:, 0], output[:, 4], offsets)
