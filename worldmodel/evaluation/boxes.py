"""Object permanence on clips that have a target's boxes and no masks, as LA-CATER's do."""

from collections.abc import Iterator, Sequence

import numpy as np
from tqdm import tqdm

from worldmodel import ranks
from worldmodel.data.clips import Boxes, Clip
from worldmodel.errors import WorldModelError
from worldmodel.evaluation.occlusions import Occlusion, Target, choose, find_occlusions
from worldmodel.evaluation.permanence import occlusion_scores
from worldmodel.evaluation.scores import Scores
from worldmodel.evaluation.summary import Summary, summarise
from worldmodel.model import WorldModel

FILLED, GLIMPSED = 0.6, 0.15  # The share of its box that a target is taken to fill; of that, what shows in a glimpse.


def as_target(labels: Boxes) -> Target:
    corner, size = np.hsplit(labels.boxes, 2)
    area = FILLED * size.prod(1)
    shown = area * np.maximum(labels.plain, GLIMPSED * labels.visible)
    return Target(shown, area, np.hstack([corner, corner + size - 1]), np.maximum(labels.contained, 2 * labels.carried))


def pixels_of(masks: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Stands in for the target's visible pixels: those in its box of the slot whose mask fits the box best."""
    left, top, right, bottom = box.clip(0).astype(int)
    inside = np.zeros(masks.shape, bool)
    inside[top : bottom + 1, left : right + 1] = True
    areas = np.bincount(masks.ravel())
    shared = np.bincount(masks[inside], minlength=len(areas))
    fit = shared / (areas + inside.sum() - shared).clip(1) * (np.arange(len(areas)) > 0)
    return inside & (masks == fit.argmax())


def _scores(model: WorldModel, clip: Clip, target: Target, occlusions: Sequence[Occlusion]) -> Iterator[Scores]:
    wanted, ends, centres = {frame for one in occlusions for frame in (one.before, one.after)}, {}, []
    for frame, (_, tracks) in enumerate(model.stream(clip.frames(), clip.fps)):
        centres.append(tracks.centres)
        if frame in wanted:
            ends[frame] = tracks.masks, pixels_of(tracks.masks, target.boxes[frame])
    if len(centres) < len(target.boxes):
        raise WorldModelError(f"{clip.name} has {len(centres)} frames, but labels for {len(target.boxes)}")
    return (occlusion_scores(occlusion, target, ends, np.stack(centres)) for occlusion in occlusions)


def score_targets(model: WorldModel, clips: Sequence[Clip]) -> dict[str, Summary]:
    targets = {index: as_target(clip.target()) for index, clip in enumerate(clips) if clip.target}
    occlusions = choose([one for index, target in targets.items() for one in find_occlusions(target, index)])
    rows: list[Scores] = []
    for index in tqdm(ranks.jobs(sorted({one.clip for one in occlusions})), "occlusions", unit="clip"):
        rows += _scores(model, clips[index], targets[index], [one for one in occlusions if one.clip == index])
    facts: Scores = {"clips": len(targets), "occlusions": len(occlusions)}
    return {
        "scenes": summarise([facts]),
        "walker": summarise(dict(sorted(row.items())) for row in ranks.collected(rows)),
    }
