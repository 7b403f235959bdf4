"""A long clip's scores for object permanence, with and without TEN and the walker."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from worldmodel.evaluation.identity import has_trackeval, hota, occluded_objects
from worldmodel.evaluation.occlusions import SHORTEST, Occlusion, Target, end_frames
from worldmodel.evaluation.permanence import occlusion_scores
from worldmodel.evaluation.probe import ObjectPath, object_paths
from worldmodel.evaluation.segmentation import at_mask_size
from worldmodel.evaluation.summary import Scores
from worldmodel.model import WorldModel
from worldmodel.perception.encoders.features import with_backbone
from worldmodel.perception.tracker import Observation, Tracker
from worldmodel.slots import to_pixels
from worldmodel.streaming import enlarge

FULL_MODEL = "walker"
VARIANTS: dict[str, dict[str, Any]] = {  # What each changes in the settings of permanence.
    FULL_MODEL: {},
    "patches_alone": {"guesses": False},
    "ten_alone": {"walker": False},
    "no_ten": {"ten": False},
}
STRIDE = 2  # The model sees every second frame of a clip at 24 fps.
PROBE_STRIDE = 5  # Of those, the probe reads every fifth.
TARGET = 1  # The target's value in the true masks.


class FilmScores(NamedTuple):
    """The scores of one long clip."""

    rows: dict[str, list[Scores]]  # By variant: a row for each occlusion, and one for the whole clip.
    paths: list[ObjectPath]  # The full model's, for the probe.


def _centres_on_every_frame(seen: Observation, width: int, height: int) -> np.ndarray:
    """(2 T, K, 2) in pixels. A frame that the model did not see lies midway between its neighbours."""
    seen_centres = to_pixels(seen.centres, width, height).cpu().numpy()
    centres = seen_centres.repeat(STRIDE, 0)
    centres[1:-1:STRIDE] = (seen_centres[:-1] + seen_centres[1:]) / 2
    return centres


def _occlusion_rows(
    seen: Observation, truth: np.ndarray, target: Target, occlusions: Sequence[Occlusion]
) -> list[Scores]:
    height, width = truth.shape[1:]
    masks = seen.masks.cpu().numpy()
    ends = {
        frame: (enlarge(masks[frame // STRIDE], width, height), truth[frame // STRIDE] == TARGET)
        for frame in end_frames(occlusions)
    }
    centres = _centres_on_every_frame(seen, width, height)
    return [occlusion_scores(occlusion, target, ends, centres) for occlusion in occlusions]


def _identity_scores(masks: np.ndarray, truth: np.ndarray) -> Scores:
    """HOTA over all objects, and over those that are occluded at some time."""
    scores: Scores = {}
    every_object = range(1, truth.max() + 1)
    occluded = occluded_objects(truth, math.ceil(SHORTEST / STRIDE))
    for prefix, objects in (("", every_object), ("occluded_", occluded)):
        if objects:
            scores |= {prefix + name: value for name, value in hota(truth, masks, objects).items()}
    return scores


@torch.no_grad()
def score_film(
    model: WorldModel, inputs: tuple[Tensor, Tensor], truth: np.ndarray, target: Target, occlusions: Sequence[Occlusion]
) -> FilmScores:
    """Track one clip with each variant of the model, and score it.

    Args:
        model: One whose encoder reads a backbone's features.
        inputs: The features and the pixels of the frames that the model sees, as a feature cache holds them.
        truth: Those frames' true masks (T, H, W).
        target: The truth of the object that is followed, on every frame.
        occlusions: Those of its occlusions that are scored.
    """
    encoder = with_backbone(model.encoder)
    features, pixels = inputs
    frames = list(encoder.embed_features(features[None], pixels[None]))
    small_truth = at_mask_size(truth)

    rows_by_variant = {}
    paths: list[ObjectPath] = []
    for name, changes in VARIANTS.items():
        seen = Tracker(encoder, model.walker, replace(model.permanence, **changes)).follow(frames)[0]
        masks = seen.masks.cpu().numpy()
        rows = _occlusion_rows(seen, truth, target, occlusions)
        if has_trackeval():
            rows.append(_identity_scores(masks, small_truth))
        if name == FULL_MODEL:
            vectors = seen.slots[::PROBE_STRIDE].vectors.cpu().numpy()
            paths = object_paths(small_truth[::PROBE_STRIDE], masks[::PROBE_STRIDE], vectors)
        else:  # The frozen baseline is reported once.
            rows = [{score: value for score, value in row.items() if "frozen" not in score} for row in rows]
        rows_by_variant[name] = rows
    return FilmScores(rows_by_variant, paths)
