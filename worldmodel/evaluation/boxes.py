"""Object permanence on clips that have a target's boxes and no masks, as LA-CATER's do."""

from collections.abc import Sequence

import numpy as np
from tqdm import tqdm

from worldmodel import ranks
from worldmodel.data.clips import Boxes, Clip
from worldmodel.errors import WorldModelError
from worldmodel.evaluation.occlusions import Occlusion, Target, choose, end_frames, find_occlusions
from worldmodel.evaluation.permanence import occlusion_scores, summarise_occlusions
from worldmodel.evaluation.summary import Scores, Summary, summarise
from worldmodel.model import WorldModel

FILLED = 0.6  # The share of its box that a target is taken to fill.
GLIMPSED = 0.15  # The share of a target that is taken to show where it is visible, but not plainly.


def as_target(labels: Boxes) -> Target:
    """Estimate a target's areas from its boxes and flags."""
    corner, size = np.hsplit(labels.boxes, 2)
    area = FILLED * size.prod(1)
    shown = area * np.maximum(labels.plain, GLIMPSED * labels.visible)
    inclusive_boxes = np.hstack([corner, corner + size - 1])
    kinds = np.maximum(labels.contained, 2 * labels.carried)  # Indices into `occlusions.LABELS`.
    return Target(shown, area, inclusive_boxes, kinds)


def pixels_of(masks: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Return what stands in for a target's visible pixels (H, W): those in its box of the slot that fits it best."""
    left, top, right, bottom = box.clip(0).astype(int)
    inside = np.zeros(masks.shape, bool)
    inside[top : bottom + 1, left : right + 1] = True

    areas = np.bincount(masks.ravel())
    shared = np.bincount(masks[inside], minlength=len(areas))
    overlap = shared / (areas + inside.sum() - shared).clip(1)
    overlap[0] = 0  # The background wins only if no slot touches the box.
    return inside & (masks == overlap.argmax())


def _score_clip(model: WorldModel, clip: Clip, target: Target, occlusions: Sequence[Occlusion]) -> list[Scores]:
    wanted = end_frames(occlusions)
    ends = {}
    centres = []
    for frame, (_, tracks) in enumerate(model.stream(clip.frames(), clip.fps)):
        centres.append(tracks.centres)
        if frame in wanted:
            ends[frame] = tracks.masks, pixels_of(tracks.masks, target.boxes[frame])
    if len(centres) < len(target.boxes):
        raise WorldModelError(f"{clip.name} has {len(centres)} frames, but labels for {len(target.boxes)}")
    return [occlusion_scores(occlusion, target, ends, np.stack(centres)) for occlusion in occlusions]


def score_targets(model: WorldModel, clips: Sequence[Clip]) -> dict[str, Summary]:
    """Score a model through the occlusions of the clips that have a target. Returns summaries by section."""
    targets = {index: as_target(clip.target()) for index, clip in enumerate(clips) if clip.target}
    occlusions = choose([one for index, target in targets.items() for one in find_occlusions(target, index)])
    rows: list[Scores] = []
    for index in tqdm(ranks.jobs(sorted({one.clip for one in occlusions})), "occlusions", unit="clip"):
        own = [one for one in occlusions if one.clip == index]
        rows += _score_clip(model, clips[index], targets[index], own)
    counts: Scores = {"clips": len(targets), "occlusions": len(occlusions)}
    return {"scenes": summarise([counts]), "walker": summarise_occlusions(ranks.collected(rows))}
