"""The settings of the encoders that read a backbone's features."""

from dataclasses import dataclass, field

from worldmodel.errors import WorldModelError, check_choice
from worldmodel.perception.backbones import BackboneConfig
from worldmodel.perception.encoders.isee.lifecycle import LifecycleConfig
from worldmodel.perception.encoders.layers import HEADS
from worldmodel.perception.encoders.published.parts import PartsConfig
from worldmodel.perception.encoders.transition import TransitionConfig
from worldmodel.perception.permanence.ten import DILATION
from worldmodel.schema import added

MOST_SLOTS = 256  # A mask has one byte per pixel.


@dataclass
class PerceptionConfig:
    """The iSEE encoder, or a published one, with its backbone and its decoder."""

    form: str = "compact"  # Ours, with slots that are born and merged; or "published", with a fixed number.
    backbone: BackboneConfig = field(default_factory=BackboneConfig)
    backbone_width: int = 384
    appearance_width: int = 60
    slots: int = 16  # The background included. The compact form adds more while it tracks, if it needs them.
    decoder_width: int = 96
    position_rank: int = 32  # Position directions that the reducer projects out; 0 keeps the stock features.
    feature_width: int = 128  # After the reducer.
    ten: bool = True  # False is for a system that was published without TEN: it never holds a slot.
    transition: TransitionConfig = field(default_factory=TransitionConfig)
    lifecycle: LifecycleConfig = field(default_factory=LifecycleConfig)  # Of the compact form.
    parts: PartsConfig = field(default_factory=PartsConfig)  # Of the published form.
    ten_dilation: int = added(DILATION)  # Of TEN's window, unless `permanence.evidence.dilation` is given.
    every_frame: bool = added(False)  # Track on every frame of a video, as iSEE's authors do, and not on 12 a second.

    def __post_init__(self) -> None:
        if not 2 <= self.slots <= MOST_SLOTS:
            raise WorldModelError(f"slots must be from 2 to {MOST_SLOTS}, not {self.slots}")
        check_choice("perception.form", self.form, ("compact", "published"))
        if self.form == "compact" and self.parts != PartsConfig():
            raise WorldModelError("perception.parts are those of the published form; see `encoder=` in the docs")
        if self.ten_dilation not in range(1, 32, 2):
            raise WorldModelError(f"ten_dilation must be odd and from 1 to 31, not {self.ten_dilation}")
        if self.appearance_width % HEADS or self.appearance_width < HEADS:
            raise WorldModelError(f"appearance_width must be a multiple of {HEADS}, not {self.appearance_width}")

    @property
    def has_positions(self) -> bool:
        """Whether slots have a position stream."""
        return self.parts.streams == 2

    @property
    def needs_boxes(self) -> bool:
        """Whether slots start from the first frame's true boxes."""
        return self.parts.start == "boxes"
