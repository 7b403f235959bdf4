"""A model's scores for discovery, dynamics and planning, beside trivial baselines. FG-ARI and mBO are in percent."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from worldmodel import ranks
from worldmodel.control.open_loop import PlanConfig
from worldmodel.data.truth import start_boxes
from worldmodel.dynamics.base import observed_changes
from worldmodel.errors import NoObjectError
from worldmodel.evaluation.planning import plan_scores
from worldmodel.evaluation.segmentation import at_mask_size, segmentation_scores
from worldmodel.evaluation.summary import Scores, Summary, by_section
from worldmodel.frames import MASK_SIZE
from worldmodel.model import CONTEXT, WorldModel
from worldmodel.perception.tracker import Observation
from worldmodel.planners import Planner
from worldmodel.slots import Slots
from worldmodel.timing import Steps

LabelledClip = tuple[np.ndarray, np.ndarray | None]  # Frames (T, H, W, 3), and their true masks if there are any.

HORIZON = 10  # The frames at a clip's end on which the dynamics are scored.
LIVELY = 15  # A clip tests the dynamics if frozen slots lose this much FG-ARI on it.
LEAST_TRUE_AREA = 16  # Pixels at 128 px that an object must show to be counted.


def first_boxes(model: WorldModel, truth: np.ndarray | None) -> Tensor | None:
    """Return the first frame's true boxes (1, M, 4) if the encoder starts from them. Any other is told nothing."""
    encoder = model.require_encoder()
    if truth is None or not encoder.needs_boxes:
        return None
    return torch.from_numpy(start_boxes(truth, encoder.config)[:1]).to(encoder.device)


@torch.no_grad()
def observe_whole(model: WorldModel, frames: np.ndarray, truth: np.ndarray | None) -> Observation:
    """Track every frame of a clip (T, H, W, 3). Only an encoder that starts from true boxes is told of `truth`."""
    tracker = model.tracker(boxes=first_boxes(model, truth))
    seen = tracker.observe(torch.tensor(np.asarray(frames))[None])[0]
    if isinstance(frames, Steps):
        return replace(seen, times=frames.times, input_size=frames.input_size or seen.input_size)
    return seen


def discovery_section(model: WorldModel) -> str:
    """Return the name of a model's discovery scores, which says if its encoder was given true boxes."""
    return "discovery_from_true_boxes" if model.require_encoder().needs_boxes else "discovery"


def discovery_scores(model: WorldModel, seen: Observation, truth: np.ndarray) -> Scores:
    """Score the tracked masks, the decoded ones, and the first frame's as a baseline. `truth` is (T, 128, 128)."""
    tracked = at_mask_size(seen.masks.cpu().numpy())  # An encoder's own masks may have any size.
    decoded = torch.stack([model.decoder.masks(seen.slots[index]) for index in range(len(seen))])
    masks_by_prefix = {
        "": tracked,
        "decoded_": decoded.cpu().numpy(),
        "first_frame_": tracked[:1].repeat(len(truth), 0),
    }
    return {
        prefix + name: value
        for prefix, masks in masks_by_prefix.items()
        for name, value in segmentation_scores(truth, masks).items()
    }


def tests_dynamics(model: WorldModel, truth: np.ndarray) -> bool:
    """Whether there are dynamics to score, on a clip that is long enough and ends with an object in view."""
    return model.dynamics is not None and len(truth) >= HORIZON + 2 and bool((truth[-HORIZON:] > 0).any())


def _imagined_ends(model: WorldModel, slots: Slots) -> dict[str, Slots]:
    """A clip's last slots (HORIZON, K), as the model and the baselines imagine them from the earlier ones."""
    dynamics = model.require_dynamics()
    past = slots[None, :-HORIZON]
    imagined = {}
    if dynamics.action != "command":  # A clip does not show an agent's commands.
        actions = dynamics.infer_actions(slots[None])[:, -HORIZON:]
        imagined["with_actions"] = model.imagine_actions(past, actions)[0]
    imagined["forecast"] = model.imagine_actions(past, None, HORIZON)[0]

    frozen = past[:, -1].expand_batch(HORIZON)
    velocity = observed_changes(past.centres, past.visible)[0, -1].nan_to_num(0)
    steps = torch.arange(1, HORIZON + 1).to(velocity)[:, None, None]
    imagined["constant_velocity"] = frozen.with_centres(frozen.centres + steps * velocity)
    imagined["frozen"] = frozen
    return imagined


def _mask_scores(model: WorldModel, futures: Mapping[str, Slots], truth: np.ndarray) -> Scores:
    """The scores of each future's decoded masks, and the differences between them."""
    by_future = {
        name: segmentation_scores(truth, model.decoder.masks(slots).cpu().numpy()) for name, slots in futures.items()
    }
    scores: Scores = {f"{name}_{kind}": own[kind] for kind in ("fg_ari", "mbo") for name, own in by_future.items()}

    fg_ari = {name: own["fg_ari"] for name, own in by_future.items()}
    for baseline in ("frozen", "constant_velocity"):
        scores[f"forecast_minus_{baseline}"] = fg_ari["forecast"] - fg_ari[baseline]
    if fg_ari["oracle"] - fg_ari["frozen"] >= LIVELY:
        compared = [name for name in ("with_actions", "frozen") if name in fg_ari]
        scores |= {f"lively_oracle_minus_{name}": fg_ari["oracle"] - fg_ari[name] for name in compared}
    return scores


def dynamics_scores(model: WorldModel, seen: Observation, truth: np.ndarray, in_input_pixels: bool = True) -> Scores:
    """Score the last ten frames, as imagined from those before them. The oracle decodes the true future's slots.

    Args:
        model: Its dynamics and its decoder are used.
        seen: (T, K), of the whole clip.
        truth: (T, 128, 128).
        in_input_pixels: Also give the centres' errors in the input's pixels. A cached clip does not know them.
    """
    future = seen.slots[-HORIZON:]
    imagined = _imagined_ends(model, seen.slots)
    scores = _mask_scores(model, {"oracle": future, **imagined}, truth[-HORIZON:])

    followed = (seen.slots.visible & seen.is_object)[-HORIZON - 1 :].all(0)
    if not followed.any() or not model.require_encoder().has_positions:
        return scores
    for name, slots in imagined.items():
        misses = (slots.centres - future.centres)[:, followed]  # The image is 2 wide and 2 high.
        scores[f"{name}_error_px"] = float(misses.norm(dim=-1).mean() * MASK_SIZE / 2)
        if in_input_pixels:
            input_misses = misses * misses.new_tensor(seen.input_size) / 2
            scores[f"{name}_error_input_px"] = float(input_misses.norm(dim=-1).mean())
    return scores


def star_scores(
    model: WorldModel, seen: Observation, truth: np.ndarray | None, planner: Planner, seed: int, config: PlanConfig
) -> Scores:
    """Plan a star from a clip's last frame, and score it. With true masks, also check the number of objects."""
    scores: Scores
    try:
        scores = {"planned": True, **plan_scores(model.plan(seen[-CONTEXT:], "star", planner, seed, config))}
    except NoObjectError:
        scores = {"planned": False, "objects": 0}
    if truth is not None and (truth[-1] >= 0).any():
        true_areas = np.bincount(truth[-1].clip(0).ravel())[1:]
        scores["true_count"] = scores["objects"] == int((true_areas >= LEAST_TRUE_AREA).sum())
    return scores


@torch.no_grad()
def score_clip(
    model: WorldModel, clip: LabelledClip, planners: Mapping[str, Planner], seed: int, config: PlanConfig
) -> dict[str, Scores]:
    """Return every score that applies to one clip, by section. Without true masks, only planning can be scored."""
    frames, truth = clip
    seen = observe_whole(model, frames, truth)
    sections: dict[str, Scores] = {}
    if truth is not None:
        truth = at_mask_size(truth)
        if (truth > 0).any():  # With no object to find, any answer would score in full.
            sections[discovery_section(model)] = discovery_scores(model, seen, truth)
        if tests_dynamics(model, truth):
            sections["dynamics"] = dynamics_scores(model, seen, truth)
    for name, planner in planners.items():
        sections[f"star_{name}"] = star_scores(model, seen, truth, planner, seed, config)
    return sections


def score_clips(
    model: WorldModel,
    clips: Sequence[Callable[[], LabelledClip]],
    planners: Sequence[str] | None = None,
    seed: int = 0,
    config: PlanConfig | None = None,
) -> dict[str, Summary]:
    """Score a model on many clips, which several ranks share.

    Args:
        model: Any model with an encoder.
        clips: Functions that each read one.
        planners: Their names. By default, gradient descent and CEM, if the model can plan.
        seed: Of the planners' random numbers.
        config: The settings of the plans.

    Returns:
        The means with their intervals, by section.
    """
    config = config or PlanConfig()
    if planners is None:
        planners = ["gradient", "cem"] if model.can_plan else []
    solvers = {name: config.planner(name) for name in planners}
    rows = [score_clip(model, read(), solvers, seed, config) for read in tqdm(ranks.jobs(clips), "eval", unit="clip")]
    return by_section(ranks.collected(rows))
