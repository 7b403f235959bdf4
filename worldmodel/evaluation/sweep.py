"""Training and scoring the variants of a sweep, on the same clips and with as much shared work as they allow."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from pathlib import Path

import torch

from worldmodel.data.caching import cache_slots
from worldmodel.data.readers import find_clips, held_out_split
from worldmodel.data.selection import Selection
from worldmodel.data.store import Store
from worldmodel.data.truth import cache_boxes
from worldmodel.errors import WorldModelError
from worldmodel.evaluation.analysis import Analysis, analyse
from worldmodel.evaluation.labelled import cache_labelled
from worldmodel.files import digest_names, turn
from worldmodel.folder import read_encoder
from worldmodel.model import WorldModel
from worldmodel.perception.backbones import Backbone, build_backbone
from worldmodel.perception.encoders.features import FeatureEncoder
from worldmodel.perception.encoders.isee.encoder import ISEEEncoder
from worldmodel.schema import as_text
from worldmodel.settings import Settings
from worldmodel.training.perception_stage import train_slots, untrained
from worldmodel.training.run import Run
from worldmodel.training.stages import train_dynamics
from worldmodel.training.windows import check_length

MUST_MATCH = ("form", "backbone", "feature_width")  # For one encoder to take over another's foreground network.


def divide(clips: Selection, score_on: Path | None) -> tuple[Selection, Selection]:
    """Return the clips to train on, and other clips to score.

    Those are `score_on`'s. Without it they are the data's validation split or, if it has none, a share of its clips.
    """
    training = replace(clips, seed=0)  # Every seed sees the same clips.
    scored = replace(training, data=score_on, split=None, clip=None, usual_split="validation")
    data = clips.data
    if data is None or clips.cache_kind or (score_on or data).resolve() != data.resolve():
        return training, scored

    split = held_out_split(data, clips.split)
    if split is not None:
        return training, replace(scored, data=data, split=split)
    if len(list(islice(find_clips(data, clips.split, usual_split="train"), 2))) < 2:
        raise WorldModelError(f"{data} has too few clips to hold one out for scoring; add more, or give --score-on")
    return replace(training, held_out=False), replace(training, held_out=True, clip=None)


def _borrow_foreground(encoder: ISEEEncoder, model: str | None) -> str:
    """Give an encoder the reducer and the foreground network of a model's, and return that one's fingerprint."""
    lender = read_encoder(model)
    if not isinstance(lender, ISEEEncoder) or any(
        getattr(lender.config, name) != getattr(encoder.config, name) for name in MUST_MATCH
    ):
        raise WorldModelError(
            "a compact encoder takes its foreground network from --model, whose backbone and width must fit"
        )
    encoder.reducer = lender.reducer
    encoder.foreground = lender.foreground
    return lender.fingerprint()


@dataclass(frozen=True)
class Sweep:
    """What the runs of a sweep have in common.

    Attributes:
        work: The folder of their caches and of their encoders' checkpoints.
        training, scored: From `divide`.
        family: That of the scenes which are scored if `scored` has no data.
        device: Where they train.
        lender: The model from which compact encoders take all but their slots, so that only those are compared.
        backbone_folder: A local copy of the backbone.
    """

    work: Path
    training: Selection
    scored: Selection
    family: str
    device: torch.device
    lender: str | None = None
    backbone_folder: Path | None = None

    def _shared_folder(self, kind: str, *made_with: object) -> Path:
        """Runs that agree in all of `made_with` share this folder."""
        return self.work / f"{kind}-{digest_names(map(as_text, made_with))}"

    def _features(self, settings: Settings, backbone: Callable[[], Backbone]) -> Store:
        config = settings.perception.backbone
        folder = self._shared_folder("features", config, settings.scenes)
        with turn(folder):
            return self.training.features(settings.scenes, config, backbone, folder)

    def _boxes(self, settings: Settings, features: Store, inputs: object) -> Store | None:
        config = settings.perception
        if not config.needs_boxes:
            return None
        folder = self._shared_folder("boxes", inputs, config.slots, config.parts.box_style)
        with turn(folder):
            return cache_boxes(features, self.training.labels(settings.scenes), config, folder)

    def _train_encoder(self, settings: Settings, features: Store, run: Run) -> FeatureEncoder:
        training = run.training
        check_length(features, training.encoder_loss.frames)
        encoder = untrained(settings.perception, features, run.seed)
        borrowed = _borrow_foreground(encoder, self.lender) if isinstance(encoder, ISEEEncoder) else ""

        inputs = (features.meta, features.clips(), borrowed)
        architecture = replace(encoder.config, ten=True)  # TEN is not trained, so runs with and without it share.
        recipe = (training.encoder, training.encoder_loss, training.mixed_precision, run.seed)
        work = self._shared_folder("encoder", inputs, architecture, *recipe)
        boxes = self._boxes(settings, features, inputs)
        with turn(work):
            grids = self._shared_folder("grids", inputs)
            train_slots([features], encoder.eval().to(run.device), run._replace(work=work), grids, boxes)
        return encoder.requires_grad_(False)

    def run(self, settings: Settings, work: Path) -> tuple[WorldModel, Analysis]:
        """Train one variant with one seed, and score it. `work` is for the checkpoints that no other run shares."""
        config = settings.perception.backbone
        backbone = cache(lambda: build_backbone(config, self.backbone_folder).to(self.device))
        scored = replace(self.scored, episodes=settings.sweep.clips)
        test_features, truth = cache_labelled(scored, self.family, config, backbone, self.work)
        features = self._features(settings, backbone)

        run = Run(settings.training, work, settings.sweep.seed, self.device)
        encoder = self._train_encoder(settings, features, run)
        dynamics = None
        if settings.sweep.dynamics:
            folder = self._shared_folder("slots", encoder.fingerprint(), features.clips())
            with turn(folder):
                slots = cache_slots(features, encoder, folder)
            dynamics, _ = train_dynamics(slots, settings.dynamics, run)

        model = WorldModel(encoder, dynamics, permanence=settings.permanence)
        return model, analyse(model, test_features, truth)
