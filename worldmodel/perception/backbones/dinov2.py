"""The frozen backbone: frames (T, H, W, 3) -> DINOv2 patch features (T, N, 384)."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from worldmodel.devices import fast_bfloat16, native_bfloat16
from worldmodel.frames import resize
from worldmodel.perception.backbones.checkpoints import BackboneConfig, load_vit

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Backbone(nn.Module):
    def __init__(self, config: BackboneConfig, local_copy: str | Path | None = None) -> None:
        super().__init__()
        self.config = config
        self.vit = load_vit(config, Path(local_copy) if local_copy else None).eval().requires_grad_(False)
        if config.mean_position:
            patches = self.vit.embeddings.position_embeddings[:, 1:]
            patches.copy_(patches.mean(1, keepdim=True))
        if not config.final_norm:
            self.vit.layernorm = nn.Identity()
        if native_bfloat16():  # Nearly three times as fast, and the features move by under 2%.
            for layer in self.vit.modules():
                if isinstance(layer, nn.Linear):
                    layer.bfloat16()

    @torch.no_grad()
    def forward(self, frames: np.ndarray) -> Tensor:
        device, features = self.vit.device, []
        mean, std = torch.tensor([IMAGENET_MEAN, IMAGENET_STD], device=device)
        batch = 4 if device.type == "cpu" else 64  # More would fall out of a CPU's cache.
        for start in range(0, len(frames), batch):
            images = torch.from_numpy(resize(frames[start : start + batch], self.config.size)).to(device)
            with torch.autocast(device.type, torch.bfloat16, enabled=fast_bfloat16(device)):
                tokens = self.vit(((images / 255 - mean) / std).permute(0, 3, 1, 2)).last_hidden_state.float()
            features.append(tokens[:, -((self.config.size // 14) ** 2) :])
        return torch.cat(features)

    def position_directions(self) -> Tensor:
        """Feature directions (rank, 384), strongest first, along which images of noise differ from place to place."""
        noise = np.random.default_rng(0).integers(256, size=(16, self.config.size, self.config.size, 3), dtype=np.uint8)
        layout = self(noise).mean(0)
        return torch.linalg.svd(layout - layout.mean(0), full_matrices=False).Vh
