"""DINOv2 as a frozen backbone: frames (N, H, W, 3) -> patch features (N, P, D)."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from worldmodel.devices import fast_bfloat16, native_bfloat16
from worldmodel.perception.backbones.base import Backbone
from worldmodel.perception.backbones.checkpoints import load_vit
from worldmodel.perception.backbones.config import PATCH, BackboneConfig

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
CPU_BATCH = 4  # More frames at once would fall out of a CPU's cache.
GPU_BATCH = 64


class Dinov2(Backbone):
    """A DINOv2 vision transformer, with or without registers and a position embedding."""

    def __init__(self, config: BackboneConfig, local_copy: str | Path | None = None) -> None:
        super().__init__(config)
        self.vit = load_vit(config, Path(local_copy) if local_copy else None)
        self.vit.eval().requires_grad_(False)
        if config.mean_position:
            positions = self.vit.embeddings.position_embeddings[:, 1:]
            positions.copy_(positions.mean(1, keepdim=True))
        if not config.final_norm:
            self.vit.layernorm = nn.Identity()
        if native_bfloat16():  # Nearly three times as fast, and the features move by under 2%.
            for layer in self.vit.modules():
                if isinstance(layer, nn.Linear):
                    layer.bfloat16()

    def forward(self, images: np.ndarray | Tensor) -> Tensor:
        """Compute patch features (N, P, D) of frames (N, H, W, 3), a few frames at a time."""
        device = self.device
        mean, std = torch.tensor([IMAGENET_MEAN, IMAGENET_STD], device=device)
        batch = CPU_BATCH if device.type == "cpu" else GPU_BATCH
        patch_count = (self.config.size // PATCH) ** 2
        features = []
        for start in range(0, len(images), batch):
            pixels = self.resized(images[start : start + batch]).float()
            normalised = (pixels / 255 - mean) / std
            with torch.autocast(device.type, torch.bfloat16, enabled=fast_bfloat16(device)):
                tokens = self.vit(normalised.permute(0, 3, 1, 2)).last_hidden_state.float()
            features.append(tokens[:, -patch_count:])  # The class token and the registers come first.
        return torch.cat(features)
