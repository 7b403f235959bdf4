"""Building either form of perception, and its tracker."""

from dataclasses import replace

from torch import Tensor

from worldmodel.perception.config import PerceptionConfig
from worldmodel.perception.permanence import PermanenceConfig
from worldmodel.perception.pipeline import Perception
from worldmodel.perception.published.pipeline import PublishedPerception
from worldmodel.perception.published.tracker import PublishedTracker
from worldmodel.perception.tracker import Tracker
from worldmodel.perception.walker import Walker

AnyPerception = Perception | PublishedPerception
AnyTracker = Tracker | PublishedTracker


def build_perception(config: PerceptionConfig) -> AnyPerception:
    return PublishedPerception(config) if config.form == "published" else Perception(config)


def build_tracker(
    perception: AnyPerception,
    walker: Walker | None = None,
    config: PermanenceConfig | None = None,
    boxes: Tensor | None = None,
) -> AnyTracker:
    """`boxes` (1, M, 4) are for the encoders that start from the first frame's true boxes."""
    config = config or PermanenceConfig()
    config = replace(config, ten=config.ten and perception.config.ten)
    if isinstance(perception, PublishedPerception):
        return PublishedTracker(perception, walker, config, boxes)
    return Tracker(perception, walker, config)
