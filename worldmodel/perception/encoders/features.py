"""What the encoders that read a backbone's patch features have in common."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from worldmodel.errors import WorldModelError
from worldmodel.frames import MASK_SIZE
from worldmodel.perception.backbones import Backbone, build_backbone
from worldmodel.perception.decoder import FeatureDecoder
from worldmodel.perception.encoders.base import SlotEncoder, Trajectory, stretch
from worldmodel.perception.encoders.config import PerceptionConfig
from worldmodel.perception.encoders.reducer import Reducer

CHUNK = 24  # Frames of each clip whose features are in memory at once.
# The least cosine between the mean features of two images of one scene. On generated scenes it is over 0.7, also
# after a shift, dimming and compression; against photographs of other things it is up to 0.53.
SAME_SCENE = 0.55


class FeatureEncoder(SlotEncoder):
    """A slot encoder on a frozen backbone, which is loaded on first use and is not part of its state dict."""

    config: PerceptionConfig
    decoder: FeatureDecoder
    reducer: Reducer | None
    goal_looks = 2  # The second look lets slots merge.

    def __init__(self, config: PerceptionConfig) -> None:
        super().__init__(config)
        self.image_size = config.backbone.size
        self.has_positions = config.has_positions
        self.needs_boxes = config.needs_boxes
        self.uses_ten = config.ten
        self.ten_dilation = config.ten_dilation
        self.every_frame = config.every_frame

    @cached_property
    def _backbone(self) -> Backbone:
        return build_backbone(self.config.backbone, self.backbone_folder)

    def backbone(self) -> Backbone:
        """Return the backbone, on this encoder's device."""
        if self._backbone.device != self.device:
            self._backbone.to(self.device)
        return self._backbone

    def embed(self, frames: Tensor) -> Iterator[Any]:
        """Run the backbone, and then `embed_features`."""
        for chunk in frames.split(CHUNK, 1):
            images = stretch(chunk, self.image_size)
            features = self.backbone()(images.flatten(0, 1)).unflatten(0, images.shape[:2])
            yield from self.embed_features(features, stretch(images, MASK_SIZE))

    def embed_features(self, features: Tensor, pixels: Tensor) -> Iterator[Any]:
        """As `embed`, from what a feature cache holds: features (B, T, N, D) and pixels (B, T, 128, 128, 3)."""
        raise NotImplementedError

    def same_scene(self, image: Tensor, other: Tensor) -> bool:
        """Compare the means of the backbone's features, which do not depend on where the objects are."""
        first, second = (F.normalize(self.backbone()(one[None])[0], dim=-1).mean(0) for one in (image, other))
        return bool(F.cosine_similarity(first, second, 0) >= SAME_SCENE)

    def both_ways(
        self, features: Tensor, pixels: Tensor, boxes: Tensor | None
    ) -> tuple[Trajectory, Trajectory, Tensor]:
        """Run ICC's two streams over one cached clip.

        Returns:
            The forward stream, the backward stream that starts from its end and so lacks the last frame, and the
            features (T, N, F) that both reconstruct.
        """
        raise NotImplementedError


def with_backbone(encoder: SlotEncoder | None) -> FeatureEncoder:
    """Return an encoder if it reads a backbone's features, as work on feature caches needs. Otherwise refuse it."""
    if not isinstance(encoder, FeatureEncoder):
        raise WorldModelError(
            "this needs a model whose encoder reads a backbone's features, as the bundled `default` does"
        )
    return encoder
