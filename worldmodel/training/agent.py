"""Training an agent: its backdrop, body, play, dynamics and walker. It resumes from its work folder."""

import hashlib
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from worldmodel.control.agent_model import AgentConfig, AgentModel
from worldmodel.control.body import COMMANDS, FIXED, Trace, find_body
from worldmodel.data.caching import fill
from worldmodel.data.store import Store
from worldmodel.environment import to_commands
from worldmodel.errors import WorldModelError
from worldmodel.files import claim
from worldmodel.frames import resize
from worldmodel.perception.encoders.color.background import BackgroundModel
from worldmodel.perception.encoders.color.encoder import WALKER_INPUTS, PixelTracker
from worldmodel.perception.encoders.color.slot_module import PixelSlots, appearance, colour_bins
from worldmodel.perception.permanence import PermanenceConfig
from worldmodel.perception.permanence.occlusion import OcclusionTracker
from worldmodel.perception.permanence.walker import Walker, WalkerConfig
from worldmodel.training.config import AgentTraining, Recipe
from worldmodel.training.experience import FIRST_EPISODES, Experience, as_trace
from worldmodel.training.loop import fit
from worldmodel.training.objectives.agent_dynamics import (
    ActingObjective,
    Moments,
    WaypointObjective,
    fit_units,
    journeys,
)
from worldmodel.training.objectives.walker import fit_walker, record_inputs

WAYPOINT_FRAMES = 25
MOST_FIGURE = 0.3  # If more of the image than this changes, it is the camera that moves.


def _scene(model: AgentModel) -> str:
    """A mark of the backdrop and the body, on which every cache rests."""
    learnt = b"".join(part.numpy().tobytes() for part in (*model.backdrop.buffers(), *model.body.buffers()))
    return hashlib.sha256(learnt).hexdigest()[:16]


def first_look(experience: Experience, config: AgentTraining) -> tuple[AgentModel, Recipe]:
    """A model with its backdrop and its body, and the recipe for that body."""
    shown = tqdm(experience.first(), "first look", FIRST_EPISODES, unit="episode")
    episodes = [(resize(frames, config.size), actions) for frames, actions in shown]
    backdrop, rng = BackgroundModel(config.size), np.random.default_rng(0)
    each = 3 * FIRST_EPISODES // len(episodes)
    backdrop.fit(np.concatenate([frames[rng.integers(len(frames), size=each)] for frames, _ in episodes]))
    if backdrop.usual_figure > MOST_FIGURE:
        raise WorldModelError(f"{backdrop.usual_figure:.0%} of the image keeps changing; an agent needs a fixed camera")

    traces, masks = [], []
    for frames, actions in episodes:
        encoder = PixelSlots(backdrop, config.slots)
        sights = [encoder.step(frame) for frame in frames]
        traces.append(as_trace(sights, to_commands(actions, experience.actions)))
        masks.append(sights[-1].masks)
    if not any(trace.active.any() for trace in traces):
        raise WorldModelError("nothing that the camera shows moves in these episodes")
    body = find_body(traces, experience.actions.low.ravel(), experience.actions.high.ravel())
    if body.config.kind == FIXED:
        colours = [
            frames[-1][np.append(False, body.find(trace.slots[-1], trace.active[-1]))[mask]]
            for (frames, _), trace, mask in zip(episodes, traces, masks, strict=True)
        ]
        look = np.median([appearance(colour_bins(own)) for own in colours if len(own)], 0)
        body.look.copy_(torch.from_numpy(look / look.sum()))

    recipe = config.commands if body.config.kind == COMMANDS else config.pushes if body.config.pushes else config.moves
    model = AgentModel(AgentConfig(config.size, config.slots, body.config, recipe.dynamics))
    model.backdrop, model.body = backdrop, body
    return model, recipe


def train_agent(
    experience: Experience, config: AgentTraining, work: Path, seed: int, device: torch.device
) -> tuple[AgentModel, dict[str, float]]:
    torch.manual_seed(seed)
    model, recipe = first_look(experience, config)
    made_with = {"scene": _scene(model), "slots": config.slots, "steps": config.play.steps}
    names = experience.names(recipe.episodes)
    play = fill(
        Store.create(work / "play", "play", **made_with), names, lambda name: experience.trace(name, model)._asdict()
    )
    traces = [Trace(*(np.array(play.read(name, part)) for part in Trace._fields)) for name in names]
    actions = [model.body.actions(trace) for trace in traces]
    model.body.fit_limits(traces, actions)

    claim(work / "dynamics" / "settings.json", {**asdict(recipe), "episodes": len(names), "seed": seed})
    moments = Moments(traces, actions, model.context + recipe.imagined_steps)
    fit_units(model.dynamics, moments)
    objective = ActingObjective(model.dynamics, model.context)
    terms = fit(objective, moments.draw, recipe.schedule, work / "dynamics", seed, device)
    if model.waypoints is not None:
        claim(work / "waypoints" / "settings.json", asdict(config.waypoints))
        span = int(np.clip(np.median([len(trace.slots) for trace in traces]), 3, WAYPOINT_FRAMES))
        runs = Moments(traces, actions, span).draw
        sample = journeys(*runs(np.random.default_rng(0), 1024)[:2]).flatten(0, 1)
        model.waypoints.fit_units(sample if len(sample) else moments.slots[moments.active])
        terms |= fit(WaypointObjective(model.waypoints), runs, config.waypoints, work / "waypoints", seed, device)
    return model.cpu().eval().requires_grad_(False), terms


def train_agent_walker(
    experience: Experience, model: AgentModel, config: AgentTraining, work: Path, seed: int, device: torch.device
) -> tuple[Walker, dict[str, float]]:
    """From the same few episodes as the backdrop, tracked with an untrained walker."""
    torch.manual_seed(seed)
    walker, glances = (
        Walker(WalkerConfig(WALKER_INPUTS)),
        Store.create(work / "glances", "glances", scene=_scene(model)),
    )
    for index, (frames, _) in enumerate(experience.first()):
        if (name := f"{index:03d}") not in glances:
            tracker = PixelTracker(model.encoder(), OcclusionTracker(PermanenceConfig(), walker))
            glances.write(name, record_inputs(tracker.keeper, (tracker.step(model.fitted(frame)) for frame in frames)))
    terms = fit_walker(walker, glances, config.walker, config.walker_loss, work, seed, device)
    return walker.cpu().requires_grad_(False), terms
