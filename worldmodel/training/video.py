"""Training a video model: which stages run, and on which caches.

clips -> features -> encoder -> walker
             |          |
             +-> slots <+  ->  dynamics
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from worldmodel import ranks
from worldmodel.data.caching import cache_slots, cache_slots_of_frames, check_backbone, check_made_by, even_length
from worldmodel.data.selection import Selection
from worldmodel.data.store import Store
from worldmodel.data.truth import cache_boxes
from worldmodel.dynamics import Dynamics, DynamicsConfig
from worldmodel.errors import WorldModelError
from worldmodel.folder import Parts
from worldmodel.perception.backbones import Backbone, build_backbone
from worldmodel.perception.encoders.base import SlotEncoder
from worldmodel.perception.encoders.config import PerceptionConfig
from worldmodel.perception.encoders.features import FeatureEncoder, with_backbone
from worldmodel.settings import Settings
from worldmodel.training.destination import Destination
from worldmodel.training.loop import Terms
from worldmodel.training.perception_stage import train_perception
from worldmodel.training.run import Run
from worldmodel.training.stages import train_dynamics, train_walker, window_length
from worldmodel.training.windows import check_length


@dataclass
class VideoTraining:
    """One run of training a video model.

    Attributes:
        stage: "encoder", "walker", "dynamics" or "all".
        out: Where the model and its work go.
        base: What the run builds on, and leaves as it is. If it has an encoder, none is trained.
        start: What the stages go on from, when fine-tuning.
        backbone_folder: A local copy of the backbone.
    """

    stage: str
    out: Destination
    base: Parts
    start: Parts
    settings: Settings
    run: Run
    backbone_folder: str | Path | None = None

    def on_slots(self, slots: Callable[[], Store]) -> Terms:
        """Train only the dynamics, on the cache that `slots` gives, and return the last losses."""
        self._prepare(["dynamics"])
        return self._train_dynamics(slots())

    def on_data(self, data: Selection, trusts_slots: bool = False) -> Terms:
        """Train on clips, on a cache or on generated scenes, and return the last losses.

        Args:
            data: What to train on.
            trusts_slots: Take a slot cache that the user wrote to be the encoder's.
        """
        encoder = self.base.encoder
        if data.cache_kind == "slots" and self.stage in ("dynamics", "all") and self.start.encoder is None:
            return self.on_slots(lambda: self._given_slots(data, trusts_slots))
        if encoder is None and self.stage in ("walker", "dynamics"):
            raise WorldModelError(f"{self.out.folder} has no encoder; run `train encoder` first, or pass --model")
        if encoder is not None and not isinstance(encoder, FeatureEncoder) and self.stage != "walker":
            return self.on_slots(lambda: self._tracked_slots(data, encoder))
        return self._on_features(data)

    def _prepare(self, stages: list[str]) -> None:
        """Refuse what can be refused before anything is cached."""
        self.out.prepare(stages, self.base)
        for name in {"encoder", "dynamics"}.intersection(stages):
            ranks.rows(getattr(self.run.training, name).batch)

    def _given_slots(self, data: Selection, trusted: bool) -> Store:
        assert data.data is not None
        slots = Store(data.data, "slots")
        encoder = self.base.encoder or self.out.parts.encoder
        is_users_own = "preprocessing" not in slots.meta
        if encoder is not None and not (trusted and is_users_own):
            check_made_by(slots, encoder)
        return slots

    def _tracked_slots(self, data: Selection, encoder: SlotEncoder) -> Store:
        """The slots of an encoder that has no backbone, and so reads the frames themselves."""
        if data.cache_kind:
            raise WorldModelError(f"{data.data} is a cache of {data.cache_kind}, but this encoder needs the clips")
        frames = data.frames(self.settings.scenes, encoder.image_size)
        return cache_slots_of_frames(frames, encoder.to(self.run.device), self.run.work / "slots")

    @property
    def _dynamics_start(self) -> DynamicsConfig | Dynamics:
        return self.start.dynamics or self.settings.dynamics

    def _train_dynamics(self, slots: Store) -> Terms:
        dynamics, losses = train_dynamics(slots, self._dynamics_start, self.run)
        self.out.add(Parts(dynamics=dynamics), self.base)
        return losses

    def _features(self, data: Selection, config: PerceptionConfig, backbone: Callable[[], Backbone]) -> list[Store]:
        """The data's features. Generated scenes are joined by those with occlusions, except for `train dynamics`."""
        groups = {"features": self.settings.scenes}
        if data.data is None and self.stage != "dynamics" and self.settings.occlusions.counts():
            groups["occlusions"] = self.settings.occlusions
        return [
            data.features(scenes, config.backbone, backbone, self.run.work / name) for name, scenes in groups.items()
        ]

    def _on_features(self, data: Selection) -> Terms:
        stages = ["encoder", "walker", "dynamics"] if self.stage == "all" else [self.stage]
        known = self.base.encoder or self.start.encoder
        encoder = with_backbone(known) if known else None
        config = encoder.config if encoder else self.settings.perception
        if self.base.encoder is not None:
            stages = [name for name in stages if name != "encoder"]
        if config.needs_boxes and self.stage != "encoder":
            raise WorldModelError("an encoder that starts from true boxes is for scoring only; use `train encoder`")
        self._prepare(stages)

        backbone = cache(lambda: build_backbone(config.backbone, self.backbone_folder).to(self.run.device))
        stores = self._features(data, config, backbone)
        features = stores[0]
        if encoder is not None:
            check_backbone(features, encoder)
        if "dynamics" in stages:  # Clips that are too short for the last stage are refused before the first.
            check_length(features, window_length(self._dynamics_start), even_length)

        losses = Terms()
        if encoder is None or "encoder" in stages:
            boxes = None
            if config.needs_boxes:
                boxes = cache_boxes(features, data.labels(self.settings.scenes), config, self.run.work / "boxes")
            encoder, losses = train_perception(stores, encoder or config, backbone, self.run, boxes)
            self.out.add(Parts(encoder=encoder), self.base)
        encoder.to(self.run.device)

        if "walker" in stages:
            walker, walker_losses = train_walker(stores, encoder, self.start.walker or self.settings.walker, self.run)
            self.out.add(Parts(walker=walker), self.base)
            losses = losses | walker_losses
        if "dynamics" in stages:
            losses = losses | self._train_dynamics(cache_slots(features, encoder, self.run.work / "slots"))
        return losses
