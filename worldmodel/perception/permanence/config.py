"""The settings of object permanence."""

from dataclasses import dataclass, field, replace

from worldmodel.perception.permanence.ten import EvidenceConfig


@dataclass
class PermanenceConfig:
    """How hidden objects are kept track of. These settings apply when a model runs, and are not stored with it."""

    ten: bool = True  # False holds nothing, so the walker has no work either.
    walker: bool = True  # False leaves a held slot where it was.
    guesses: bool = True  # False leaves out the motion hypotheses, and trusts the walk over patches as the paper does.
    evidence: EvidenceConfig = field(default_factory=EvidenceConfig)

    def with_default_dilation(self, dilation: int) -> "PermanenceConfig":
        """Return these settings with an encoder's own dilation of TEN's window, unless they give one."""
        return replace(self, evidence=replace(self.evidence, dilation=self.evidence.dilation or dilation))
