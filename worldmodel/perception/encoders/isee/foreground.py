"""The foreground network: which pixels are objects, and each one's instance offsets.

The patch features decide what is an object. The pixels, compared with the background's colour nearby, place its edge.
The network is a small U-Net over the pixels, which takes in the patches at an eighth of the image's size.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldmodel.devices import native_bfloat16
from worldmodel.perception.encoders.isee.grid import scaled_colour
from worldmodel.perception.encoders.isee.offsets import CENTRE, EMBEDDING, LOG_SIZE, OFFSET_WIDTH
from worldmodel.perception.maps import as_image, coordinates, full_precision

NEIGHBOURHOOD = 5  # Each patch is compared with those in a square of this side.
FEATURE_DROPOUT = 0.15
BACKGROUND_POWER = 4  # A pixel counts towards the background's colour by this power of its chance of being background.

# The output's channels, at half size: a logit for each of 2 x 2 pixels, the boundary's logit, and the offsets.
PIXEL_LOGITS, BOUNDARY, OFFSETS = slice(0, 4), 4, slice(-OFFSET_WIDTH, None)
CENTRE_SCALE, EMBEDDING_SCALE = 0.1, 0.3  # From those channels to offsets. The second is the log size's too.
TYPICAL_LOG_SIZE = -2.5


class Foreground(NamedTuple):
    """The foreground network's output for images of side S."""

    fine: Tensor  # (B, S, S), the logit that a pixel is an object's
    coarse: Tensor  # (B, S, S), the same from the features alone
    boundaries: Tensor  # (B, S / 2, S / 2), the logit that two objects meet here; it only guides training
    offsets: Tensor  # (B, S / 2, S / 2, 9)


class ForegroundNet(nn.Module):
    """The network, for patches of `feature_width` values, with `width` channels at its smallest size."""

    def __init__(self, feature_width: int, width: int = 64) -> None:
        super().__init__()
        self.dropout = nn.Dropout1d(FEATURE_DROPOUT)
        self.patch = nn.Linear(feature_width + NEIGHBOURHOOD**2, width)
        self.context = nn.Linear(feature_width, width, bias=False)
        self.neighbours = _convolution(width, width)
        self.coarse = nn.Conv2d(width, 4, 1)

        self.to_half = _convolution(6, 16, stride=2)
        self.to_quarter = nn.Sequential(_convolution(16, 32, stride=2), _convolution(32, 32))
        self.to_eighth = _convolution(32, width, stride=2)
        self.middle = nn.ModuleList(_convolution(width, width, dilation=dilation) for dilation in (1, 2, 3, 1))
        self.from_eighth = nn.Sequential(nn.Conv2d(width, 4 * 32, 1), nn.PixelShuffle(2))
        self.quarter = nn.Sequential(_convolution(32, 32), _convolution(32, 32, dilation=2))
        self.from_quarter = nn.Conv2d(32, 16 + 16, 1)
        self.half_size = nn.Sequential(_convolution(16, 16), nn.Conv2d(16, 16, 3, padding=1))

    def forward(self, features: Tensor, pixels: Tensor) -> Foreground:
        """Find the foreground of frames, from their patch features (B, N, D) and pixels (B, S, S, 3) from 0 to 255."""
        size = pixels.shape[1]
        colours = scaled_colour(pixels.permute(0, 3, 1, 2))
        similarities = _neighbour_similarities(features)
        features = self.dropout(features.mT).mT
        with self._precision(pixels.device):
            patches = self._embed_patches(features, similarities, size // 8)
            coarse = F.pixel_shuffle(self.coarse(patches), 2).float()
            contrast = colours - _background_colour(colours, coarse.detach())
            output = self._u_net(torch.cat([colours, 2 * contrast], 1), patches)

        coarse = _resized(coarse, size)
        offsets = _instance_offsets(output[:, OFFSETS].permute(0, 2, 3, 1))
        fine = coarse + F.pixel_shuffle(output[:, PIXEL_LOGITS], 2)
        return Foreground(fine[:, 0], coarse[:, 0], output[:, BOUNDARY], offsets)

    def _precision(self, device: torch.device) -> AbstractContextManager[object]:
        """Training runs in the caller's precision. Inference takes bfloat16 on a CPU that has it, for speed."""
        if self.training or not native_bfloat16():
            return nullcontext()
        return torch.autocast(device.type, torch.bfloat16)

    def _embed_patches(self, features: Tensor, similarities: Tensor, side: int) -> Tensor:
        """The patches as an image (B, width, side, side), each with the whole frame's mean as context."""
        own = self.patch(torch.cat([features, similarities], -1))
        patches = own + self.context(features.mean(1, keepdim=True))
        image = _resized(as_image(patches.mT), side)
        return image + self.neighbours(image)

    def _u_net(self, image: Tensor, patches: Tensor) -> Tensor:
        """The output's channels (B, 16, S / 2, S / 2), from colours and contrast (B, 6, S, S) and embedded patches."""
        half = self.to_half(image)
        quarter = self.to_quarter(half)
        eighth = patches + self.to_eighth(quarter)
        for layer in self.middle:
            eighth = eighth + layer(eighth)
        quarter = quarter + self.from_eighth(eighth)
        quarter = quarter + self.quarter(quarter)
        guide, direct = _resized(self.from_quarter(quarter), half.shape[-1]).chunk(2, 1)
        return self.half_size(half + guide).float() + direct


def _convolution(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 2 + stride, stride, padding=dilation, dilation=dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _resized(image: Tensor, size: int) -> Tensor:
    return F.interpolate(image, size=size, mode="bilinear").contiguous(memory_format=torch.channels_last)


def _neighbour_similarities(features: Tensor) -> Tensor:
    """Each patch's scaled cosines (B, N, 25) with its neighbours. They suit real scenes better than features do."""
    with full_precision(features):
        unit = F.normalize(features.float(), dim=-1)
        indices = as_image(torch.arange(unit.shape[1], device=unit.device).float())[None, None]
        padded = F.pad(indices, [NEIGHBOURHOOD // 2] * 4, "replicate")
        neighbours = F.unfold(padded, NEIGHBOURHOOD).mT.long()
        cosines = (unit @ unit.mT).gather(2, neighbours.expand(len(unit), -1, -1))
        return 4 * cosines - 2


def _background_colour(colours: Tensor, coarse: Tensor) -> Tensor:
    """The background's mean colour (B, 3, S, S) round each pixel, given foreground logits (B, 1, S / 4, S / 4)."""
    weight = torch.sigmoid(-coarse) ** BACKGROUND_POWER + 1e-4
    weighted = torch.cat([F.avg_pool2d(colours, 4) * weight, weight], 1)
    sums = F.avg_pool2d(weighted, kernel_size=7, stride=2, padding=3)
    return _resized(sums[:, :3] / sums[:, 3:], colours.shape[-1])


def _instance_offsets(channels: Tensor) -> Tensor:
    """Offsets (B, H, H, 9) from the output's channels for them, which give a centre relative to each pixel."""
    points = as_image(coordinates(channels.shape[1], channels.device).T).permute(1, 2, 0)
    centre = points + CENTRE_SCALE * channels[..., CENTRE]
    log_size = EMBEDDING_SCALE * channels[..., LOG_SIZE] + TYPICAL_LOG_SIZE
    return torch.cat([centre, log_size, EMBEDDING_SCALE * channels[..., EMBEDDING]], -1)
