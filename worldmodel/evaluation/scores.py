"""One clip's scores for discovery, dynamics and planning, beside trivial baselines. FG-ARI and mBO are in percent."""

import cv2
import numpy as np
import torch
from torch import Tensor

from worldmodel.control.measures import Outcome
from worldmodel.control.open_loop import PlanConfig
from worldmodel.data.truth import start_boxes
from worldmodel.dynamics.base import observed_changes
from worldmodel.errors import NoObjectError
from worldmodel.evaluation.segmentation import count_table, segmentation_scores
from worldmodel.frames import MASK_SIZE
from worldmodel.model import CONTEXT, WorldModel
from worldmodel.perception.tracker import Observation
from worldmodel.planners import Planner
from worldmodel.results import Plan
from worldmodel.slots import Slots

Scores = dict[str, float | bool]
HORIZON = 10
LIVELY = 15  # A clip tests the dynamics if frozen slots lose this much FG-ARI on it.
LEAST_TRUE_AREA = 16  # Pixels at 128 px that an object must show to be counted.


def at_mask_size(truth: np.ndarray) -> np.ndarray:
    return np.stack(
        [cv2.resize(m.astype(np.int32), (MASK_SIZE,) * 2, interpolation=cv2.INTER_NEAREST_EXACT) for m in truth]
    )


def first_boxes(model: WorldModel, truth: np.ndarray | None) -> Tensor | None:
    """For an encoder that starts from true boxes. Any other is told nothing."""
    encoder = model.require_encoder()
    config = encoder.config
    if truth is None or not encoder.needs_boxes:
        return None
    return torch.from_numpy(start_boxes(truth, config)[:1]).to(encoder.device)


@torch.no_grad()
def observe_whole(model: WorldModel, frames: np.ndarray, truth: np.ndarray | None) -> Observation:
    """Track every frame of a clip (T, H, W, 3). Only an encoder that starts from true boxes is told of `truth`."""
    return model.tracker(boxes=first_boxes(model, truth)).observe(torch.tensor(np.asarray(frames))[None])[0]


def discovery_scores(model: WorldModel, seen: Observation, truth: np.ndarray) -> Scores:
    tracked = seen.masks.cpu().numpy()
    decoded = torch.stack([model.decoder.masks(seen.slots[index]) for index in range(len(seen))])
    scores: Scores = {}
    for name, masks in {
        "": tracked,
        "decoded_": decoded.cpu().numpy(),
        "first_frame_": tracked[:1].repeat(len(truth), 0),
    }.items():
        scores |= {name + score: value for score, value in segmentation_scores(count_table(truth, masks)).items()}
    return scores


def dynamics_scores(model: WorldModel, seen: Observation, truth: np.ndarray) -> Scores:
    """The last ten frames, from the frames before them. The oracle decodes the slots of the true future."""
    past = seen.slots[None, :-HORIZON]
    future = seen.slots[-HORIZON:]
    actions = model.require_dynamics().infer_actions(seen.slots[None])[:, -HORIZON:]
    frozen = past[:, -1].expand_batch(HORIZON)
    velocity = observed_changes(past.centres, past.visible)[0, -1].nan_to_num(0)
    times = torch.arange(1, HORIZON + 1).to(velocity)[:, None, None]
    imagined = {
        "with_actions": model.imagine_actions(past, actions)[0],
        "forecast": model.imagine_actions(past, None, HORIZON)[0],
        "constant_velocity": frozen.with_centres(frozen.centres + times * velocity),
        "frozen": frozen,
    }

    def score(slots: Slots) -> dict[str, float]:
        return segmentation_scores(count_table(truth[-HORIZON:], model.decoder.masks(slots).cpu().numpy()))

    found = {"oracle": score(future)} | {name: score(slots) for name, slots in imagined.items()}
    ari = {name: own["fg_ari"] for name, own in found.items()}
    scores: Scores = {f"{name}_{kind}": own[kind] for kind in ("fg_ari", "mbo") for name, own in found.items()}
    scores |= {f"forecast_minus_{name}": ari["forecast"] - ari[name] for name in ("frozen", "constant_velocity")}
    if ari["oracle"] - ari["frozen"] >= LIVELY:
        scores |= {f"lively_oracle_minus_{name}": ari["oracle"] - ari[name] for name in ("with_actions", "frozen")}
    followed = (seen.slots.visible & seen.is_object)[-HORIZON - 1 :].all(0)
    for name, slots in imagined.items() if followed.any() and model.require_encoder().has_positions else ():
        scores[f"{name}_error_px"] = float(
            (slots.centres - future.centres)[:, followed].norm(dim=-1).mean() * MASK_SIZE / 2
        )
    return scores


def plan_scores(plan: Plan) -> Scores:
    def scored(outcome: Outcome) -> Scores:
        return {
            "error_after_px": outcome.error_after_px,
            "objects_lost": outcome.objects_lost,
            "overlaps": outcome.overlaps,
        }

    return {
        "objects": len(plan.object_ids),
        "error_before_px": plan.outcome.error_before_px,
        **scored(plan.outcome),
        "all_objects_kept": plan.outcome.objects_lost == 0,
        "plan_seconds": plan.seconds,
        **{f"straight_line_{name}": value for name, value in scored(plan.straight_line).items()},
    }


@torch.no_grad()
def score_clip(
    model: WorldModel,
    seen: Observation,
    truth: np.ndarray | None,
    planners: dict[str, Planner],
    seed: int,
    config: PlanConfig,
) -> dict[str, Scores]:
    """Every score that applies, by section. Without true masks, only planning can be scored."""
    sections: dict[str, Scores] = {}
    if truth is not None:
        truth = at_mask_size(truth)
        if (truth > 0).any():  # With no object to find, any answer would score in full.
            sections["discovery" + "_from_true_boxes" * model.require_encoder().needs_boxes] = discovery_scores(
                model, seen, truth
            )
        if model.dynamics is not None and len(truth) >= HORIZON + 2 and (truth[-HORIZON:] > 0).any():
            sections["dynamics"] = dynamics_scores(model, seen, truth)
    for name, planner in planners.items():
        try:
            scores = {
                "planned": True,
                **plan_scores(model.plan(seen[-CONTEXT:], "star", planner, seed, config)),
            }
        except NoObjectError:
            scores = {"planned": False, "objects": 0}
        if truth is not None and (truth[-1] >= 0).any():
            scores["true_count"] = scores["objects"] == int(
                (np.bincount(truth[-1].clip(0).ravel())[1:] >= LEAST_TRUE_AREA).sum()
            )
        sections[f"star_{name}"] = scores
    return sections
