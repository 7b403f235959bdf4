"""ICC's analyses of an encoder, on cached clips with true masks: discovery, its two streams, and recognition."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm

from worldmodel import ranks
from worldmodel.data.caching import check_backbone, embedded, read_inputs
from worldmodel.data.store import Store
from worldmodel.evaluation.recognition import Matches, match, recognition_scores
from worldmodel.evaluation.scores import discovery_section, dynamics_scores, first_boxes, tests_dynamics
from worldmodel.evaluation.segmentation import segmentation_scores
from worldmodel.evaluation.summary import Scores, Summary, by_section, summarise
from worldmodel.model import WorldModel
from worldmodel.perception.decoder import Decoder
from worldmodel.perception.encoders.base import Trajectory
from worldmodel.perception.encoders.features import with_backbone
from worldmodel.perception.maps import as_image, coordinates
from worldmodel.slots import POSE
from worldmodel.training.objectives.slot_losses import diversity, paired
from worldmodel.viz.streams import side_by_side

SHOWN_CLIPS = 4
DECODING_STRIDE = 3  # Both streams are decoded on every third frame.


class Analysis(NamedTuple):
    """What `analyse` finds."""

    sections: dict[str, Summary]
    streams: list[Scores]  # For each clip.
    picture: np.ndarray  # The first clips, with the masks of the forward and of the backward stream.


class _ClipAnalysis(NamedTuple):
    sections: dict[str, Scores]
    matches: Matches
    picture: np.ndarray


def _reconstruction(decoder: Decoder, stream: Trajectory, targets: Tensor) -> Tensor:
    """The features (T', N, F) that a stream's slots decode to, on every third frame of `targets` (T, N, F)."""
    side = as_image(targets[0].T).shape[-1]
    points = coordinates(side, targets.device)[None]
    decoded = [
        decoder(stream.slots[:, frame], stream.active[:, frame], points, targets[None, frame]).features
        for frame in range(0, len(targets), DECODING_STRIDE)
    ]
    return torch.cat(decoded)


def _appearance_variances(stream: Trajectory) -> Tensor:
    """The variance over time (M,) of the appearance of each object's slot that is active on several frames."""
    appearances = stream.slots[0, :, 1:, :-POSE].unbind(1)
    actives = stream.active[0, :, 1:].unbind(1)
    variances = [
        appearance[active].var(0).mean()
        for appearance, active in zip(appearances, actives, strict=True)
        if active.sum() > 1
    ]
    return torch.stack(variances) if variances else torch.empty(0)


def stream_scores(decoder: Decoder, forward: Trajectory, backward: Trajectory, targets: Tensor) -> Scores:
    """Compare the two streams over one clip. Their slots are matched first, since their order means nothing.

    Args:
        decoder: The encoder's.
        forward, backward, targets: As `FeatureEncoder.both_ways` returns them.

    Returns:
        The scores, times 100.
    """
    shared_targets = targets[:-1]  # The backward stream lacks the last frame.
    from_forward = _reconstruction(decoder, forward, shared_targets)
    from_backward = _reconstruction(decoder, backward, shared_targets)
    values = {
        "variance": _appearance_variances(forward),
        "diversity": diversity(forward),
        "reconstruction_error": (from_forward - shared_targets[::DECODING_STRIDE]).square(),
        "latent_disagreement": 1 - F.cosine_similarity(*paired(forward, backward, match=True)),
        "reconstruction_disagreement": (from_forward - from_backward).square(),
    }
    return {name: 100 * float(value.mean()) for name, value in values.items() if value.numel()}


@torch.no_grad()
def _analyse_clip(model: WorldModel, features: Store, truth: Store, clip: str) -> _ClipAnalysis:
    encoder = with_backbone(model.encoder)
    true_masks = np.array(truth.read(clip, "masks"))
    boxes = first_boxes(model, true_masks)
    seen = model.tracker(boxes=boxes).follow(embedded(encoder, features, clip))[0]
    masks = seen.masks.cpu().numpy()

    sections: dict[str, Scores] = {}
    if (true_masks > 0).any():
        sections[discovery_section(model)] = segmentation_scores(true_masks, masks)
    if tests_dynamics(model, true_masks):
        sections["dynamics"] = dynamics_scores(model, seen, true_masks, in_input_pixels=False)

    clip_features, pixels = read_inputs(features, clip)
    forward, backward, targets = encoder.both_ways(clip_features, pixels, boxes)
    sections["streams"] = stream_scores(model.decoder, forward, backward, targets)

    categories = np.array(truth.read(clip, "categories"))
    matches = match(seen.slots.vectors.cpu().numpy(), masks, true_masks, categories)
    return _ClipAnalysis(sections, matches, side_by_side(pixels.numpy(), forward, backward))


def analyse(model: WorldModel, features: Store, truth: Store) -> Analysis:
    """Analyse a model's encoder on the clips of a feature cache, whose true masks are in the cache `truth`."""
    check_backbone(features, with_backbone(model.encoder))
    names = [clip for clip in features.clips() if features.length(clip) > 1]
    progress = tqdm(ranks.jobs(names), "analyse", unit="clip")
    clips = ranks.collected([_analyse_clip(model, features, truth, name) for name in progress])

    sections = by_section([clip.sections for clip in clips])
    sections["recognition"] = summarise([recognition_scores([clip.matches for clip in clips])])
    picture = np.vstack([clip.picture for clip in clips[:SHOWN_CLIPS]])
    return Analysis(sections, [clip.sections["streams"] for clip in clips], picture)
