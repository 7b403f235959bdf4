"""The scores of a plan in imagination, which are read from its decoded masks.

Distances come in pixels of the model's 128 px frame (`_px`) and in the input's own (`_input_px`).
"""

import math

import numpy as np
import torch

from worldmodel.control.goals import to_input
from worldmodel.control.measures import mask_centres, mask_errors
from worldmodel.evaluation.summary import Scores
from worldmodel.results import Plan


def goal_errors(masks: np.ndarray, plan: Plan) -> np.ndarray:
    """Return the mean distance (T,) from the objects in masks (T, 128, 128) to a plan's targets, at 128 px."""
    return mask_errors(*map(torch.from_numpy, (masks, plan.object_ids, plan.targets))).numpy()


def input_goal_errors(masks: np.ndarray, plan: Plan) -> np.ndarray:
    """As `goal_errors`, in the input's pixels. An object that has vanished counts as the input's diagonal."""
    centres, _ = mask_centres(torch.from_numpy(masks), torch.from_numpy(plan.object_ids))
    distances = np.linalg.norm(to_input(centres.numpy(), plan.input_size) - plan.targets_input, axis=-1)
    return np.nan_to_num(distances, nan=math.hypot(*plan.input_size)).mean(-1)


def plan_scores(plan: Plan) -> Scores:
    """Return a plan's scores, and those of moving every object in a straight line."""
    input_error_before, input_error_after = input_goal_errors(plan.masks[[0, -1]], plan).tolist()
    return {
        "objects": len(plan.object_ids),
        "error_before_px": plan.outcome.error_before_px,
        "error_after_px": plan.outcome.error_after_px,
        "error_before_input_px": input_error_before,
        "error_after_input_px": input_error_after,
        "objects_lost": plan.outcome.objects_lost,
        "overlaps": plan.outcome.overlaps,
        "all_objects_kept": plan.outcome.objects_lost == 0,
        "plan_seconds": plan.seconds,
        "straight_line_error_after_px": plan.straight_line.error_after_px,
        "straight_line_objects_lost": plan.straight_line.objects_lost,
        "straight_line_overlaps": plan.straight_line.overlaps,
    }
