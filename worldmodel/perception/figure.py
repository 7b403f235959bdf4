"""Figure and ground: patch features (B, N, D) and pixels (B, S, S, 3) -> the logit (B, S, S) that a pixel is an object.

The features decide what is an object. The pixels, compared with the ground's colour nearby, place its edge.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

MASK_SIZE = 128


class FigureLogits(NamedTuple):
    fine: Tensor  # (B, S, S)
    coarse: Tensor  # (B, S, S), from the features alone


def _convolution(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 2 + stride, stride, dilation, dilation), nn.ReLU(inplace=True))


def _enlarge(image: Tensor, size: int) -> Tensor:
    return F.interpolate(image, size=size, mode="bilinear")


class FigureNet(nn.Module):
    def __init__(self, feature_width: int) -> None:
        super().__init__()
        self.dropout = nn.Dropout1d(0.1)
        self.patch, self.context = nn.Linear(feature_width, 64), nn.Linear(feature_width, 64, bias=False)
        self.neighbours = _convolution(64, 48)
        self.guide = nn.Conv2d(48, 4 * 16, 1)
        self.coarse = nn.Conv2d(48, 4, 1)
        self.down_half, self.down_quarter = _convolution(6, 16, stride=2), _convolution(16, 16, stride=2)
        self.middle = nn.Sequential(_convolution(32, 32), _convolution(32, 16, dilation=2))
        self.fine = nn.Sequential(_convolution(16, 16), nn.Conv2d(16, 4, 3, padding=1), nn.PixelShuffle(2))

    def forward(self, features: Tensor, pixels: Tensor) -> FigureLogits:
        side, size = round(features.shape[1] ** 0.5), pixels.shape[1]
        features = self.dropout(features.mT).mT
        patches = F.relu(self.patch(features) + self.context(features.mean(1, keepdim=True)))
        patches = self.neighbours(patches.unflatten(1, (side, side)).permute(0, 3, 1, 2))
        coarse = F.pixel_shuffle(self.coarse(patches), 2)

        colours = pixels.permute(0, 3, 1, 2) / 64 - 2
        ground = torch.sigmoid(-coarse.detach()) ** 4 + 1e-4
        sums = F.avg_pool2d(torch.cat([F.adaptive_avg_pool2d(colours, 2 * side) * ground, ground], 1), 7, 2, 3)
        contrast = colours - _enlarge(sums[:, :3] / sums[:, 3:], size)

        half = self.down_half(torch.cat([colours, 2 * contrast], 1).contiguous(memory_format=torch.channels_last))
        guide = _enlarge(F.pixel_shuffle(self.guide(patches), 2), size // 4)
        quarter = self.middle(torch.cat([self.down_quarter(half), guide], 1))
        coarse = _enlarge(coarse, size)
        return FigureLogits((coarse + self.fine(half + _enlarge(quarter, size // 2)))[:, 0], coarse[:, 0])
