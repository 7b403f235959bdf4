"""The convolutional network that stands in for the backbone and the foreground network: a small U-Net.

For each pixel it says what lies there, and where the centre of that thing is, even if part of it is hidden.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldmodel.perception.encoders.isee.grid import scaled_colour
from worldmodel.perception.maps import as_image, coordinates

# What a pixel can show. The effector is the part of the body whose motion the commands set, such as a gripper.
BACKGROUND, OBJECT, BODY, EFFECTOR = CLASSES = range(4)
STRIDE = 16  # Of the smallest maps. An image's side must be a multiple of it.
OFFSET_PIXELS = 8.0  # The unit in which the network gives offsets and radii.


class Maps(NamedTuple):
    """The network's output for images of side S. Lengths are in the slots' coordinates, in which an image is 2 wide."""

    logits: Tensor  # (B, 4, S / 2, S / 2), of the classes
    centres: Tensor  # (B, 2, S / 4, S / 4), of the object or effector that covers each pixel
    log_radii: Tensor  # (B, 1, S / 4, S / 4), its root-mean-square radius
    features: Tensor  # (B, F, S / 8, S / 8), which tell objects apart


def _convolution(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 2 + stride, stride, padding=dilation, dilation=dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _upsampling(inputs: int, outputs: int) -> nn.Module:
    return nn.ConvTranspose2d(inputs, outputs, 2, 2, bias=False)


class SceneNet(nn.Module):
    """The network, with `width` channels at a quarter of the image's size and `feature_width` features."""

    def __init__(self, width: int, feature_width: int) -> None:
        super().__init__()
        self.to_quarter = nn.Sequential(
            _convolution(3, width // 2, stride=2), _convolution(width // 2, width, stride=2)
        )
        self.quarter_down = _convolution(width, width)
        self.to_eighth = _convolution(width, 2 * width, stride=2)
        self.eighth_down = _convolution(2 * width, 2 * width)
        self.to_sixteenth = _convolution(2 * width, 3 * width, stride=2)
        self.middle = nn.ModuleList(_convolution(3 * width, 3 * width, dilation=dilation) for dilation in (1, 2))
        self.from_sixteenth = _upsampling(3 * width, 2 * width)
        self.eighth_up = _convolution(2 * width, 2 * width)
        self.from_eighth = _upsampling(2 * width, width)
        self.quarter_up = _convolution(width, width)
        self.class_head = nn.Conv2d(width, 4 * len(CLASSES), 1)
        self.geometry_head = nn.Conv2d(width, 3, 1)
        self.feature_head = nn.Conv2d(2 * width, feature_width, 1)

    def forward(self, images: Tensor) -> Maps:
        """Read square RGB images (B, S, S, 3), from 0 to 255."""
        quarter = self.to_quarter(scaled_colour(images.permute(0, 3, 1, 2)))
        quarter = quarter + self.quarter_down(quarter)
        eighth = self.to_eighth(quarter)
        eighth = eighth + self.eighth_down(eighth)
        sixteenth = self.to_sixteenth(eighth)
        for layer in self.middle:
            sixteenth = sixteenth + layer(sixteenth)
        eighth = eighth + self.eighth_up(eighth + self.from_sixteenth(sixteenth))
        quarter = self.quarter_up(quarter + self.from_eighth(eighth))

        unit = 2 * OFFSET_PIXELS / images.shape[1]
        offsets, log_radii = self.geometry_head(quarter).float().split([2, 1], 1)
        points = as_image(coordinates(quarter.shape[-1], images.device).T)
        return Maps(
            logits=F.pixel_shuffle(self.class_head(quarter).float(), 2),
            centres=points + unit * offsets,
            log_radii=log_radii + torch.tensor(unit).log(),
            features=self.feature_head(eighth).float(),
        )
