"""The choices that tell the published encoders apart. The defaults are iSEE's."""

from dataclasses import dataclass

from worldmodel.errors import WorldModelError, check_choice
from worldmodel.schema import added
from worldmodel.slots import POSE


@dataclass
class PartsConfig:
    """Which parts a published encoder is built from, and their sizes."""

    # The position stream: "learned" by a GRU; the "moments" of the attention; or "none", for one vector per slot.
    position: str = "learned"
    # The first queries: "learned"; from a shared "gaussian"; or from the true "boxes" of the first frame, a label.
    start: str = "learned"
    preheat: bool = False  # SmoothSA's preheater, and its gradient through the first frame's last iteration only.
    first_iterations: int = 3
    iterations: int = 2
    raw_state: bool = False  # As in RandSF.Q: the GRU takes the slot without its norm, and the MLPs have GELU.
    reduce: bool = False  # Read and reconstruct `feature_width` principal components instead of the features.
    embed_width: int = 768
    grid_width: int = 64
    decoder: str = "object_frame"  # Or "broadcast", or "transformer".
    decoder_depth: int = 3
    # How boxes become queries. "randsfq": the objects' boxes, padded with 0, through an MLP as wide as a slot.
    # "smoothsa": padded with -1, and with a final LayerNorm. "with_background": its box first, and twice the width.
    box_style: str = added("with_background")
    # As in RandSF.Q: the transformer decoder normalises its input, and drops its first layer's first norm.
    decoder_input_norm: bool = added(False)

    def __post_init__(self) -> None:
        check_choice("perception.parts.position", self.position, ("learned", "moments", "none"))
        check_choice("perception.parts.start", self.start, ("learned", "gaussian", "boxes"))
        check_choice("perception.parts.decoder", self.decoder, ("object_frame", "broadcast", "transformer"))
        check_choice("perception.parts.box_style", self.box_style, ("randsfq", "smoothsa", "with_background"))
        if (self.decoder == "object_frame") == (self.position == "none"):
            raise WorldModelError("the object_frame decoder goes with a position stream, and the others with none")
        if min(self.first_iterations, self.iterations, self.decoder_depth) < 1:
            raise WorldModelError("an encoder needs at least one iteration, and a decoder at least one layer")

        # The setting of a part that is not built must not tell two equal encoders apart, in their records.
        if self.start != "boxes":
            self.box_style = "with_background"
        if self.decoder != "transformer":
            self.decoder_input_norm = False

    @property
    def streams(self) -> int:
        """2 if a slot is an appearance and a position, and 1 if it is one vector."""
        return 1 if self.position == "none" else 2

    @property
    def box_padding(self) -> float:
        """What all four values of a box are, for a slot that no object is left for."""
        return -1.0 if self.box_style == "smoothsa" else 0.0

    def slot_width(self, appearance_width: int) -> int:
        """Return the width of a whole slot, with its position stream if it has one."""
        return appearance_width + POSE * (self.streams - 1)
