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
from worldmodel.evaluation.scores import HORIZON, Scores, dynamics_scores, first_boxes
from worldmodel.evaluation.segmentation import count_table, segmentation_scores
from worldmodel.evaluation.summary import Summary, by_section, summarise
from worldmodel.model import WorldModel
from worldmodel.perception.decoder import Decoder
from worldmodel.perception.encoders.base import Trajectory
from worldmodel.perception.encoders.features import with_backbone
from worldmodel.perception.maps import as_image, coordinates
from worldmodel.slots import POSE
from worldmodel.training.objectives.slot_losses import diversity, paired
from worldmodel.viz.streams import side_by_side

SHOWN_CLIPS, EVERY = 4, 3  # Both streams are decoded on every third frame.


class Analysis(NamedTuple):
    sections: dict[str, Summary]
    streams: list[Scores]  # For each clip.
    picture: np.ndarray  # The first clips, with the masks of the forward and of the backward stream.


def _decoded(decoder: Decoder, trail: Trajectory, targets: Tensor) -> Tensor:
    points = coordinates(as_image(targets[0].T).shape[-1], targets.device)[None]
    frames = range(0, len(targets), EVERY)
    return torch.cat(
        [decoder(trail.slots[:, t], trail.active[:, t], points, targets[None, t]).features for t in frames]
    )


def stream_scores(decoder: Decoder, forward: Trajectory, backward: Trajectory, targets: Tensor) -> Scores:
    """Of one clip, times 100. The streams' slots are matched first, since their order means nothing."""
    looks, active = forward.slots[0, :, 1:, :-POSE], forward.active[0, :, 1:]
    there, back = (_decoded(decoder, trail, targets[:-1]) for trail in (forward, backward))
    variances = [
        own[shown].var(0).mean() for own, shown in zip(looks.unbind(1), active.T, strict=True) if shown.sum() > 1
    ]
    values = {
        "variance": torch.stack(variances) if variances else torch.empty(0),
        "diversity": diversity(forward),
        "reconstruction_error": (there - targets[:-1:EVERY]).square(),
        "latent_disagreement": 1 - F.cosine_similarity(*paired(forward, backward, match=True)),
        "reconstruction_disagreement": (there - back).square(),
    }
    return {name: 100 * float(value.mean()) for name, value in values.items() if value.numel()}


@torch.no_grad()
def _clip(model: WorldModel, features: Store, truth: Store, clip: str) -> tuple[dict[str, Scores], Matches, np.ndarray]:
    inputs, masks, sections = read_inputs(features, clip), np.array(truth.read(clip, "masks")), {}
    boxes = first_boxes(model, masks)
    encoder = with_backbone(model.encoder)
    seen = model.tracker(boxes=boxes).follow(embedded(encoder, features, clip))[0]
    found = seen.masks.cpu().numpy()
    if (masks > 0).any():
        sections["discovery" + "_from_true_boxes" * (boxes is not None)] = segmentation_scores(
            count_table(masks, found)
        )
    if model.dynamics is not None and len(masks) >= HORIZON + 2 and (masks[-HORIZON:] > 0).any():
        sections["dynamics"] = dynamics_scores(model, seen, masks)
    forward, backward, targets = encoder.both_ways(*inputs, boxes)
    sections["streams"] = stream_scores(model.decoder, forward, backward, targets)
    matches = match(seen.slots.vectors.cpu().numpy(), found, masks, np.array(truth.read(clip, "categories")))
    return sections, matches, side_by_side(inputs[1].numpy(), forward, backward)


def analyse(model: WorldModel, features: Store, truth: Store) -> Analysis:
    check_backbone(features, with_backbone(model.encoder))
    clips = [clip for clip in features.clips() if features.length(clip) > 1]
    own = [_clip(model, features, truth, clip) for clip in tqdm(ranks.jobs(clips), "analyse", unit="clip")]
    rows, matches, pictures = zip(*ranks.collected(own), strict=True)
    sections = by_section(rows) | {"recognition": summarise([recognition_scores(matches)])}
    return Analysis(sections, [row["streams"] for row in rows], np.vstack(pictures[:SHOWN_CLIPS]))
