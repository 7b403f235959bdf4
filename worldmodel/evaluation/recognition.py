"""The recognition probe (ICC, Table 3): a two-layer network names the class and the box of each slot's object."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from worldmodel.data.clips import NO_CATEGORY
from worldmodel.data.truth import true_boxes
from worldmodel.evaluation.probe import fit_probe
from worldmodel.evaluation.segmentation import box_overlap, count_table, overlaps
from worldmodel.evaluation.summary import Scores

LEAST_OVERLAP = 0.1  # The IoU of masks from which a slot is matched with an object.
BOX_SCALE = 0.2  # The probe gives a box's offset from the mean box in this unit.
BOX_WEIGHT = 10  # Of the box loss, beside the class loss.


class Matches(NamedTuple):
    """Slots, each with the truth of its object."""

    slots: np.ndarray  # (M, D)
    classes: np.ndarray  # (M,); -1 where it is not known
    boxes: np.ndarray  # (M, 4)


def _joined(parts: Sequence[Matches]) -> Matches:
    return Matches(*map(np.concatenate, zip(*parts, strict=True)))


def match(slots: np.ndarray, masks: np.ndarray, truth: np.ndarray, categories: np.ndarray) -> Matches:
    """Match a clip's slots with its true objects, frame by frame and one to one.

    Args:
        slots: (T, K, D).
        masks, truth: The slots' masks and the true ones, (T, H, W).
        categories: The class of each value of the true masks.
    """
    boxes = true_boxes(truth, len(categories))
    frames = []
    for frame in range(len(truth)):
        overlap = overlaps(count_table(truth[frame], masks[frame]))[1:]
        rows, owners = linear_sum_assignment(overlap, maximize=True)
        kept = overlap[rows, owners] > LEAST_OVERLAP
        objects = 1 + rows[kept]
        frames.append(Matches(slots[frame, owners[kept]], categories[objects], boxes[frame, objects]))
    return _joined(frames)


def _predictions(fitted: Matches, test_slots: np.ndarray) -> tuple[Tensor, Tensor]:
    """Fit the probe, and return its boxes (M, 4) and class logits (M, C) for other slots."""
    slots, classes, boxes = map(torch.from_numpy, fitted)
    class_count = max(int(classes.max()) + 1, 1)
    mean_box = boxes.mean(0)

    def split(outputs: Tensor) -> tuple[Tensor, Tensor]:
        return mean_box + BOX_SCALE * outputs[:, :4], outputs[:, 4:]

    def loss(outputs: Tensor, rows: Tensor) -> Tensor:
        predicted_boxes, logits = split(outputs)
        class_loss = F.cross_entropy(logits, classes[rows], ignore_index=NO_CATEGORY, reduction="sum") / len(rows)
        return BOX_WEIGHT * F.l1_loss(predicted_boxes, boxes[rows]) + class_loss

    probe = fit_probe(slots, 4 + class_count, loss)
    return split(probe(torch.from_numpy(test_slots)))


def _class_scores(logits: Tensor, classes: Tensor, fitted_classes: Tensor) -> Scores:
    """Top-1 and top-3 accuracy, beside that of always naming the commonest class."""
    is_right = logits.argsort(descending=True) == classes[:, None]
    scores: Scores = {f"top_{k}": 100 * float(is_right[:, :k].any(1).float().mean()) for k in (1, 3)}
    scores["commonest_class"] = 100 * float((classes == fitted_classes.mode().values).float().mean())
    return scores


def recognition_scores(clips: Sequence[Matches]) -> Scores:
    """Fit the probe on the first half of the clips, and score it on the rest. Classes count where they are known."""
    middle = len(clips) // 2
    scores: Scores = {"matches": sum(len(clip.slots) for clip in clips[middle:])}
    if not scores["matches"] or not any(len(clip.slots) for clip in clips[:middle]):
        return scores

    fitted = _joined(clips[:middle])
    test = _joined(clips[middle:])
    boxes, logits = _predictions(fitted, test.slots)
    scores["box_iou"] = 100 * float(box_overlap(boxes.numpy(), test.boxes).mean())

    known = test.classes != NO_CATEGORY
    fitted_classes = fitted.classes[fitted.classes != NO_CATEGORY]
    if known.any() and len(fitted_classes):
        scores |= _class_scores(logits[known], torch.from_numpy(test.classes[known]), torch.from_numpy(fitted_classes))
    return scores
