"""The frozen backbone: frames (T, H, W, 3) -> DINOv2 patch features (T, N, 384), after the final LayerNorm."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from worldmodel.devices import native_bfloat16
from worldmodel.errors import WorldModelError

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
REVISION = "0d9846e56b43a21fa46d7f3f5070f0506a5795a9"
REGISTER_SUM = 21.6164  # Of that revision's absolute register values. Unlike a checksum, it survives saving a copy.
FILES = ["config.json", "model.safetensors"]


@dataclass
class BackboneConfig:
    name: str = "facebook/dinov2-with-registers-small"  # A repository on the Hugging Face hub, or a local folder.
    revision: str = REVISION
    size: int = 224  # Frames are stretched to this square.
    mean_position: bool = False  # Replace the position embedding by its mean.


def resize(frames: np.ndarray, size: int) -> np.ndarray:
    """Stretch frames (T, H, W, 3) to a square."""
    method = cv2.INTER_AREA if min(frames.shape[1:3]) >= size else cv2.INTER_CUBIC
    return np.stack([cv2.resize(np.ascontiguousarray(frame), (size, size), interpolation=method) for frame in frames])


def _folder(config: BackboneConfig) -> Path:
    """Where the weights are. A copy already on disk is used without asking the hub."""
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    if Path(config.name).is_dir():
        return Path(config.name)
    try:
        cached = [try_to_load_from_cache(config.name, file, revision=config.revision) for file in FILES]
        if all(isinstance(path, str) for path in cached):
            return Path(str(cached[0])).parent
        return Path(snapshot_download(config.name, revision=config.revision, allow_patterns=FILES))
    except Exception as error:  # The hub's client raises a different type for each network fault.
        raise WorldModelError(
            f"cannot get the backbone {config.name} from huggingface.co ({type(error).__name__}); "
            f"put its {' and '.join(FILES)} in a folder and pass --backbone FOLDER"
        ) from error


class Backbone(nn.Module):
    def __init__(self, config: BackboneConfig, local_copy: str | Path | None = None) -> None:
        from transformers import Dinov2WithRegistersModel
        from transformers.utils import logging

        super().__init__()
        logging.disable_progress_bar()
        logging.set_verbosity_error()
        self.config, folder = config, Path(local_copy) if local_copy else _folder(config)
        if not all((folder / file).is_file() for file in FILES):
            raise WorldModelError(f"{folder} does not hold a backbone's {' and '.join(FILES)}")
        loaded: Any = Dinov2WithRegistersModel.from_pretrained(folder, use_safetensors=True, output_loading_info=True)
        self.vit, report = loaded
        if report["missing_keys"]:
            raise WorldModelError(f"{folder} is not a DINOv2 with registers: it lacks {min(report['missing_keys'])}")
        registers = self.vit.eval().requires_grad_(False).embeddings.register_tokens
        if local_copy and config.revision == REVISION and abs(registers.abs().sum() / REGISTER_SUM - 1) > 1e-3:
            raise WorldModelError(f"{folder} is not a copy of {config.name}, which this model was trained on")
        if config.mean_position:
            patches = self.vit.embeddings.position_embeddings[:, 1:]
            patches.copy_(patches.mean(1, keepdim=True))
        if native_bfloat16():  # Nearly three times as fast, and the features move by under 2%.
            for layer in self.vit.modules():
                if isinstance(layer, nn.Linear):
                    layer.bfloat16()

    @torch.no_grad()
    def forward(self, frames: np.ndarray) -> Tensor:
        device, features = self.vit.device, []
        mean, std = torch.tensor([IMAGENET_MEAN, IMAGENET_STD], device=device)
        for start in range(0, len(frames), 4):
            images = torch.from_numpy(resize(frames[start : start + 4], self.config.size)).to(device)
            with torch.autocast(device.type, torch.bfloat16, enabled=native_bfloat16()):
                tokens = self.vit(((images / 255 - mean) / std).permute(0, 3, 1, 2)).last_hidden_state.float()
            features.append(tokens[:, 1 + self.vit.config.num_register_tokens :])
        return torch.cat(features)

    def position_directions(self) -> Tensor:
        """Feature directions (rank, 384), strongest first, along which images of noise differ from place to place."""
        noise = np.random.default_rng(0).integers(256, size=(16, self.config.size, self.config.size, 3), dtype=np.uint8)
        layout = self(noise).mean(0)
        return torch.linalg.svd(layout - layout.mean(0), full_matrices=False).Vh
