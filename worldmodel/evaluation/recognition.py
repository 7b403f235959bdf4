"""The recognition probe (ICC, Table 3): a two-layer network names the class and the box of each slot's object."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from worldmodel.data.truth import true_boxes
from worldmodel.evaluation.probe import fit_probe
from worldmodel.evaluation.scores import Scores
from worldmodel.evaluation.segmentation import box_overlap, count_table, overlaps

LEAST_OVERLAP = 0.1  # The IoU of masks from which a slot is matched with an object.


class Matches(NamedTuple):
    slots: np.ndarray  # (M, D)
    classes: np.ndarray  # (M,); -1 where it is not known
    boxes: np.ndarray  # (M, 4)


def match(slots: np.ndarray, masks: np.ndarray, truth: np.ndarray, categories: np.ndarray) -> Matches:
    """Frame by frame and one to one. `categories` holds the class of each value of the true masks."""
    boxes, rows = true_boxes(truth, len(categories)), []
    for codes, found, true, own in zip(slots, masks, truth, boxes, strict=True):
        overlap = overlaps(count_table(true, found))[1:]
        objects, owners = linear_sum_assignment(overlap, maximize=True)
        kept = overlap[objects, owners] > LEAST_OVERLAP
        rows.append((codes[owners[kept]], categories[1 + objects[kept]], own[1 + objects[kept]]))
    return Matches(*map(np.concatenate, zip(*rows, strict=True)))


def recognition_scores(clips: Sequence[Matches]) -> Scores:
    """Fitted on the first half of the clips, and scored on the rest. Classes are scored where the data has them."""
    halves = clips[: len(clips) // 2], clips[len(clips) // 2 :]
    if not all(any(len(clip.slots) for clip in half) for half in halves):
        return {"matches": sum(len(clip.slots) for clip in halves[1])}
    (codes, classes, boxes), (test_codes, test_classes, test_boxes) = (
        [torch.from_numpy(np.concatenate(part)) for part in zip(*half, strict=True)] for half in halves
    )
    count, middle = max(int(classes.max()) + 1, 1), boxes.mean(0)

    def loss(outputs: Tensor, rows: Tensor) -> Tensor:
        naming = F.cross_entropy(outputs[:, 4:], classes[rows], ignore_index=-1, reduction="sum") / len(rows)
        return 10 * F.l1_loss(middle + 0.2 * outputs[:, :4], boxes[rows]) + naming

    outputs = fit_probe(codes, 4 + count, loss)(test_codes)
    scores: Scores = {"matches": len(test_codes)}
    scores["box_iou"] = 100 * float(box_overlap((middle + 0.2 * outputs[:, :4]).numpy(), test_boxes.numpy()).mean())
    if (known := test_classes >= 0).any() and (classes >= 0).any():
        hits = outputs[known, 4:].argsort(descending=True) == test_classes[known, None]
        scores |= {f"top_{k}": 100 * float(hits[:, :k].any(1).float().mean()) for k in (1, 3)}
        scores["commonest_class"] = 100 * float(
            (test_classes[known] == classes[classes >= 0].mode().values).float().mean()
        )
    return scores
