"""Building either form of perception, and its tracker."""

from dataclasses import replace

from torch import Tensor

from worldmodel.perception.encoders.config import PerceptionConfig
from worldmodel.perception.encoders.isee.encoder import ISEEEncoder
from worldmodel.perception.encoders.published.encoder import PublishedEncoder
from worldmodel.perception.encoders.published.tracker import PublishedTracker
from worldmodel.perception.permanence import PermanenceConfig
from worldmodel.perception.permanence.walker import Walker
from worldmodel.perception.tracker import Tracker

AnyPerception = ISEEEncoder | PublishedEncoder
AnyTracker = Tracker | PublishedTracker


def build_perception(config: PerceptionConfig) -> AnyPerception:
    return PublishedEncoder(config) if config.form == "published" else ISEEEncoder(config)


def build_tracker(
    perception: AnyPerception,
    walker: Walker | None = None,
    config: PermanenceConfig | None = None,
    boxes: Tensor | None = None,
) -> AnyTracker:
    """`boxes` (1, M, 4) are for the encoders that start from the first frame's true boxes."""
    config = config or PermanenceConfig()
    config = replace(config, ten=config.ten and perception.config.ten)
    if isinstance(perception, PublishedEncoder):
        return PublishedTracker(perception, walker, config, boxes)
    return Tracker(perception, walker, config)
