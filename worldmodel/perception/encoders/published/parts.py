"""The choices that tell the published encoders apart. The defaults are iSEE's."""

from dataclasses import dataclass

from worldmodel.errors import WorldModelError, check_choice


@dataclass
class PartsConfig:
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

    def __post_init__(self) -> None:
        check_choice("perception.parts.position", self.position, ("learned", "moments", "none"))
        check_choice("perception.parts.start", self.start, ("learned", "gaussian", "boxes"))
        check_choice("perception.parts.decoder", self.decoder, ("object_frame", "broadcast", "transformer"))
        if (self.decoder == "object_frame") == (self.position == "none"):
            raise WorldModelError("the object_frame decoder goes with a position stream, and the others with none")
        if min(self.first_iterations, self.iterations, self.decoder_depth) < 1:
            raise WorldModelError("an encoder needs at least one iteration, and a decoder at least one layer")

    @property
    def streams(self) -> int:
        return 1 if self.position == "none" else 2
