"""The settings of object permanence."""

from dataclasses import dataclass, field

from worldmodel.perception.permanence.ten import EvidenceConfig


@dataclass
class PermanenceConfig:
    ten: bool = True  # False holds nothing, so the walker has no work either.
    walker: bool = True  # False leaves a held slot where it was.
    guesses: bool = True  # False trusts the walk over patches alone, as the paper does.
    evidence: EvidenceConfig = field(default_factory=EvidenceConfig)
