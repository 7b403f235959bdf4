"""A long clip's scores for object permanence, with and without TEN and the walker."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from worldmodel.evaluation.identity import has_trackeval, hota, occluded_objects
from worldmodel.evaluation.occlusions import SHORTEST, Occlusion, Target
from worldmodel.evaluation.permanence import occlusion_scores
from worldmodel.evaluation.probe import Path, object_paths
from worldmodel.evaluation.scores import Scores, at_mask_size
from worldmodel.model import WorldModel
from worldmodel.perception.encoders.features import with_backbone
from worldmodel.perception.tracker import Observation, Tracker
from worldmodel.slots import to_pixels
from worldmodel.streaming import enlarge

VARIANTS = {"walker": {}, "patches_alone": {"guesses": False}, "ten_alone": {"walker": False}, "no_ten": {"ten": False}}
EVERY = 2  # The model sees every second frame of a clip at 24 fps.


def _occlusions(seen: Observation, truth: np.ndarray, target: Target, occlusions: Sequence[Occlusion]) -> list[Scores]:
    height, width = truth.shape[1:]
    places, masks = to_pixels(seen.centres, width, height).cpu().numpy(), seen.masks.cpu().numpy()
    centres = places.repeat(EVERY, 0)
    centres[1:-1:EVERY] = (places[:-1] + places[1:]) / 2
    frames = {frame for occlusion in occlusions for frame in (occlusion.before, occlusion.after) if frame is not None}
    ends = {frame: (enlarge(masks[frame // EVERY], width, height), truth[frame // EVERY] == 1) for frame in frames}
    return [occlusion_scores(occlusion, target, ends, centres) for occlusion in occlusions]


def _identity(masks: np.ndarray, truth: np.ndarray) -> Scores:
    groups = {"": range(1, truth.max() + 1), "occluded_": occluded_objects(truth, -(-SHORTEST // EVERY))}
    return {
        prefix + name: value
        for prefix, objects in groups.items()
        if objects
        for name, value in hota(truth, masks, objects).items()
    }


@torch.no_grad()
def score_film(
    model: WorldModel, inputs: tuple[Tensor, Tensor], truth: np.ndarray, target: Target, occlusions: Sequence[Occlusion]
) -> tuple[dict[str, list[Scores]], list[Path]]:
    """By variant, a row for each occlusion and one for the clip; and the objects' paths, for the probe.

    `inputs` are the features and pixels of the frames that the model sees, and `truth` those frames' masks.
    """
    encoder = with_backbone(model.encoder)
    frames = list(encoder.embed_features(inputs[0][None], inputs[1][None]))
    rows, paths, small = {}, [], at_mask_size(truth)
    for name, changes in VARIANTS.items():
        tracker = Tracker(encoder, model.walker, replace(model.permanence, **changes))  # type: ignore[arg-type]
        seen = tracker.follow(frames)[0]
        rows[name], masks = _occlusions(seen, truth, target, occlusions), seen.masks.cpu().numpy()
        if has_trackeval():
            rows[name].append(_identity(masks, small))
        if changes:
            rows[name] = [{key: value for key, value in row.items() if "frozen" not in key} for row in rows[name]]
        else:
            paths = object_paths(small[::5], masks[::5], seen.slots[::5].vectors.cpu().numpy())
    return rows, paths
