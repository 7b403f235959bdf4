"""The settings that name a backbone."""

from dataclasses import dataclass

from worldmodel.errors import WorldModelError

PATCH = 14  # The side of a DINOv2 patch, in pixels.
REVISION = "0d9846e56b43a21fa46d7f3f5070f0506a5795a9"  # Of the default backbone.


@dataclass
class BackboneConfig:
    """Which backbone to load, and how to run it."""

    name: str = "facebook/dinov2-with-registers-small"  # A repository on the Hugging Face hub, or a local folder.
    revision: str = REVISION
    size: int = 224  # Frames are stretched to this square.
    mean_position: bool = False  # Replace the position embedding by its mean.
    final_norm: bool = True  # False takes the last block's output, as SlotContrast and RandSF.Q do.
    file: str | None = None  # A ViT-S/14 with four registers in timm's format, instead of transformers' two files.
    sha256: str | None = None  # Of that file.

    def __post_init__(self) -> None:
        if self.size % PATCH or not 56 <= self.size <= 1036:
            raise WorldModelError(f"the backbone's size must be a multiple of 14 from 56 to 1036, not {self.size}")


def nope(size: int) -> BackboneConfig:
    """The settings of NoPE, a DINOv2 with no position embedding, from DINO-SAW. The checksum pins its file."""
    checksum = "9a6e3e4a2359fc7227d70c6db1660566ec0c3ec0af995bb5cf058d94fad6f623"
    return BackboneConfig("rmdocherty/dino-saw", "main", size, file="nope_coco_dv2_vits14_reg4.pth", sha256=checksum)
