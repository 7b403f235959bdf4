"""The interface of a backbone: frames (N, H, W, 3) -> patch features (N, P, D)."""

from abc import ABC, abstractmethod

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldmodel.frames import resize
from worldmodel.perception.backbones.config import BackboneConfig

NOISE_IMAGES = 16  # Enough for their mean features to show position and not content.


class Backbone(nn.Module, ABC):
    """A frozen network that describes each patch of a frame. An implementation defines `forward`."""

    def __init__(self, config: BackboneConfig) -> None:
        super().__init__()
        self.config = config

    @property
    def device(self) -> torch.device:
        """Where the weights are, and so where features are returned."""
        return next(self.parameters()).device

    @abstractmethod
    def forward(self, images: np.ndarray | Tensor) -> Tensor:
        """Compute patch features.

        Args:
            images: RGB frames (N, H, W, 3) on the scale 0 to 255: a uint8 array, or a uint8 or float tensor.
                They are stretched to the backbone's size. Gradients reach float tensors.

        Returns:
            Features (N, P, D) of the P patches, row by row.
        """

    def resized(self, images: np.ndarray | Tensor) -> Tensor:
        """Stretch frames, as `forward` takes them, to (N, size, size, 3) on the backbone's device."""
        size = self.config.size
        if isinstance(images, np.ndarray):
            return torch.from_numpy(resize(images, size)).to(self.device)
        if images.shape[1:3] == (size, size):
            return images.to(self.device)
        if not images.is_floating_point():
            return self.resized(images.cpu().numpy())
        channels_first = images.to(self.device, torch.float32).permute(0, 3, 1, 2)
        stretched = F.interpolate(channels_first, (size, size), mode="bicubic", antialias=True)
        return stretched.permute(0, 2, 3, 1)

    def position_directions(self) -> Tensor:
        """Find the feature directions (rank, D) that encode a patch's position, strongest first.

        They are the principal directions along which images of noise differ from patch to patch.
        """
        shape = (NOISE_IMAGES, self.config.size, self.config.size, 3)
        noise = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
        per_patch = self(noise).mean(0)
        return torch.linalg.svd(per_patch - per_patch.mean(0), full_matrices=False).Vh
