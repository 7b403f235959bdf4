"""Frozen backbones: frames to patch features."""

from pathlib import Path

from worldmodel.perception.backbones.base import Backbone
from worldmodel.perception.backbones.config import BackboneConfig
from worldmodel.perception.backbones.dinov2 import Dinov2

__all__ = ["Backbone", "BackboneConfig", "build_backbone"]


def build_backbone(config: BackboneConfig, local_copy: str | Path | None = None) -> Backbone:
    """Load the backbone that a config names, frozen and on the CPU.

    Args:
        config: Which backbone, and at what input size.
        local_copy: A folder that holds its files, to use in place of the Hugging Face hub.
    """
    return Dinov2(config, local_copy)
