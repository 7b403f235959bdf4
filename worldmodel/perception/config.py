"""The settings of a video model's perception, and what both of its forms have in common."""

import hashlib
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from worldmodel.errors import WorldModelError
from worldmodel.perception.checkpoints import BackboneConfig
from worldmodel.perception.lifecycle import LifecycleConfig

FORMS = ("compact", "published")


@dataclass
class PerceptionConfig:
    form: str = "compact"  # Ours, which trains on a laptop; or "published", which ignores the last three settings.
    backbone: BackboneConfig = field(default_factory=BackboneConfig)
    backbone_width: int = 384
    appearance_width: int = 60
    slots: int = 16  # The background included.
    decoder_width: int = 96
    position_rank: int = 32  # Position directions projected out of the features; 0 keeps the stock features.
    feature_width: int = 128
    lifecycle: LifecycleConfig = field(default_factory=LifecycleConfig)

    def __post_init__(self) -> None:
        if not 2 <= self.slots <= 256:
            raise WorldModelError(f"slots must be from 2 to 256, not {self.slots}")
        if self.form not in FORMS:
            raise WorldModelError(f"the form of perception must be {' or '.join(FORMS)}, not {self.form}")


class Perceiver(nn.Module):
    grid_width: int  # Values per patch that the walker reads.

    def __init__(self, config: PerceptionConfig) -> None:
        super().__init__()
        self.config = config

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def fingerprint(self) -> str:
        """Differs between any two encoders that could give different slots."""
        digest = hashlib.sha256(repr(self.config).encode())
        for tensor in self.state_dict().values():
            digest.update(tensor.cpu().numpy().tobytes())
        return digest.hexdigest()[:16]

    def likeness_keys(self, appearance: Tensor) -> Tensor:
        """Unit vectors whose product says how alike two slots look."""
        raise NotImplementedError
