"""Training an agent: its backdrop, its body, its play, then its dynamics. It resumes from its work folder."""

import hashlib
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from worldmodel.control.agent_model import AgentConfig, AgentModel
from worldmodel.control.body import COMMANDS, FIXED, Trace, find_body
from worldmodel.data.caching import fill
from worldmodel.data.store import Store
from worldmodel.dynamics.acting import ActingConfig
from worldmodel.environment import to_commands
from worldmodel.errors import WorldModelError
from worldmodel.files import claim
from worldmodel.perception.backbone import resize
from worldmodel.perception.backdrop import Backdrop
from worldmodel.perception.pixel_slots import PixelSlots, appearance, colour_bins
from worldmodel.training.acting import ActingObjective, Moments, WaypointObjective, fit_units, journeys
from worldmodel.training.config import Schedule
from worldmodel.training.experience import FIRST_EPISODES, Experience, PlayConfig, as_trace
from worldmodel.training.loop import fit

WAYPOINT_FRAMES = 25
MOST_FIGURE = 0.3  # If more of the image than this changes, it is the camera that moves.


@dataclass
class Recipe:
    episodes: int
    imagined_steps: int  # Per training run.
    dynamics: ActingConfig
    schedule: Schedule


def _recipe(episodes: int, imagined_steps: int, steps: int, **dynamics: int) -> Recipe:
    return Recipe(episodes, imagined_steps, ActingConfig(**dynamics), Schedule(steps, 128, 4e-3, 0.01))


@dataclass
class AgentTraining:
    """One recipe for each thing that a body may turn out to do."""

    size: int = 224  # Images are stretched to this square.
    slots: int = 12
    play: PlayConfig = field(default_factory=PlayConfig)
    moves: Recipe = field(
        default_factory=lambda: _recipe(200, 2, 1500, width=32, depth=1, heads=2, hidden=64, band=1, contact_width=64)
    )
    pushes: Recipe = field(
        default_factory=lambda: _recipe(1000, 2, 10000, width=32, depth=1, heads=2, hidden=64, band=1)
    )
    commands: Recipe = field(default_factory=lambda: _recipe(600, 4, 6000, band=2, contact_width=32))
    waypoints: Schedule = field(default_factory=lambda: Schedule(12000, 64, 1.5e-2, 0))

    def __post_init__(self) -> None:
        if not (32 <= self.size <= 512 and 1 <= self.slots <= 64):
            raise WorldModelError(
                f"an agent needs a size from 32 to 512 and 1 to 64 slots, not {self.size} and {self.slots}"
            )


def first_look(experience: Experience, config: AgentTraining) -> tuple[AgentModel, Recipe]:
    """A model with its backdrop and its body, and the recipe for that body."""
    shown = tqdm(experience.first(), "first look", FIRST_EPISODES, unit="episode")
    episodes = [(resize(frames, config.size), actions) for frames, actions in shown]
    backdrop, rng = Backdrop(config.size), np.random.default_rng(0)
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
    model = AgentModel(AgentConfig(config.size, config.slots, body.config, replace(recipe.dynamics)))
    model.backdrop, model.body = backdrop, body
    return model, recipe


def train_agent(
    experience: Experience, config: AgentTraining, work: Path, seed: int, device: torch.device
) -> tuple[AgentModel, dict[str, float]]:
    torch.manual_seed(seed)
    model, recipe = first_look(experience, config)
    learnt = b"".join(part.numpy().tobytes() for part in (*model.backdrop.buffers(), *model.body.buffers()))
    made_with = {"scene": hashlib.sha256(learnt).hexdigest()[:16], "slots": config.slots, "steps": config.play.steps}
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
