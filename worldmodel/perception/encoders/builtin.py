"""The encoders that come with the package. Importing this module registers them."""

from worldmodel.perception.encoders.color.encoder import ColorEncoder
from worldmodel.perception.encoders.config import PerceptionConfig
from worldmodel.perception.encoders.embodied.encoder import EmbodiedEncoder
from worldmodel.perception.encoders.features import FeatureEncoder
from worldmodel.perception.encoders.isee.encoder import ISEEEncoder
from worldmodel.perception.encoders.published.encoder import PublishedEncoder

__all__ = ["ColorEncoder", "EmbodiedEncoder", "ISEEEncoder", "PublishedEncoder", "build_encoder"]


def build_encoder(config: PerceptionConfig) -> FeatureEncoder:
    """Build the untrained encoder that these settings describe."""
    return {"compact": ISEEEncoder, "published": PublishedEncoder}[config.form](config)
