"""Training an agent: its encoder's background, its adapter, play, dynamics, cost and walker. It resumes by stage."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from worldmodel.control.adapters import ADAPTERS, ActionAdapter, FixedAdapter, Trace
from worldmodel.control.adapters.identification import fit_adapter, pushes_objects
from worldmodel.control.adapters.linear import LinearAdapter
from worldmodel.control.costs import Cost, PushingCost, ReachingCost
from worldmodel.control.costs.pushing import PushingConfig
from worldmodel.control.costs.reaching import ReachingConfig
from worldmodel.data.caching import fill
from worldmodel.data.episodes import Episode
from worldmodel.data.store import Store
from worldmodel.dynamics import OCVP, DynamicsConfig
from worldmodel.environment import to_commands
from worldmodel.errors import WorldModelError
from worldmodel.files import claim
from worldmodel.folder import Parts
from worldmodel.frames import resize
from worldmodel.perception.encoders.base import SlotEncoder
from worldmodel.perception.encoders.color.encoder import ColorConfig, ColorEncoder
from worldmodel.perception.permanence.walker import Walker, WalkerConfig
from worldmodel.perception.tracker import Observation, Tracker
from worldmodel.slots import Slots
from worldmodel.training import migration
from worldmodel.training.config import AgentTraining, Recipe
from worldmodel.training.distillation.stage import distil_encoder
from worldmodel.training.experience import Experience, observe_episode
from worldmodel.training.loop import Terms, fit
from worldmodel.training.objectives.agent_dynamics import AgentDynamicsObjective, PlayWindows, fit_units
from worldmodel.training.objectives.walker import fit_walker, record_inputs
from worldmodel.training.objectives.waypoints import WaypointObjective, journeys
from worldmodel.training.previews import show_masks

WAYPOINT_FRAMES = 25
SHOWN_EPISODES = 4
PRECISE_PUSHING = PushingConfig(far=0.45, near=0.25, approach=0.5)  # Coming back to a hidden object costs many steps.
BACKGROUND_FRAMES = 120
MOST_FOREGROUND = 0.3  # If more of the image than this changes, it is the camera that moves.


def _mark(encoder: SlotEncoder, adapter: ActionAdapter) -> str:
    """A mark of the encoder and the adapter, on which every cache rests."""
    learnt = b"".join(buffer.cpu().numpy().tobytes() for buffer in adapter.buffers())
    return hashlib.sha256(encoder.fingerprint().encode() + learnt).hexdigest()[:16]


def _fit_color_encoder(episodes: Sequence[Episode], config: AgentTraining) -> ColorEncoder:
    encoder = ColorEncoder(ColorConfig(config.size, config.slots + 1))
    rng = np.random.default_rng(0)
    per_episode = max(1, BACKGROUND_FRAMES // len(episodes))
    sample = [frames[rng.integers(len(frames), size=per_episode)] for frames, _ in episodes]
    encoder.background.fit(np.concatenate(sample))
    changing = encoder.background.usual_foreground
    if changing > MOST_FOREGROUND:
        raise WorldModelError(f"{changing:.0%} of the image keeps changing; an agent needs a fixed camera")
    return encoder


def _body_colours(frame: np.ndarray, seen: Observation, encoder: SlotEncoder, adapter: FixedAdapter) -> np.ndarray:
    """The colours (N, 3) of the body's pixels in one frame."""
    body = adapter.find(encoder.describe(seen.slots))
    return frame[body.numpy()[seen.masks.numpy()]]


def warm_up(
    experience: Experience, config: AgentTraining, encoder: SlotEncoder | None = None
) -> tuple[SlotEncoder, ActionAdapter]:
    """Fit an action adapter to a few episodes of random commands, and a colour encoder too if none is given."""
    size = config.size if encoder is None else encoder.image_size
    shown = tqdm(experience.warm_up(config.warm_up), "warm-up", config.warm_up, unit="episode")
    episodes = [Episode(resize(frames, size), actions) for frames, actions in shown]
    color_encoder = None
    if encoder is None:
        encoder = color_encoder = _fit_color_encoder(episodes, config)

    traces, last_frames = [], []
    for frames, actions in episodes:
        seen = observe_episode(encoder, frames)
        traces.append(Trace(encoder.describe(seen.slots), to_commands(actions, experience.actions)))
        last_frames.append((frames[-1], seen[[-1]][0]))
    if not any(trace.visible[:, 1:].any() for trace in traces):
        raise WorldModelError("nothing that the camera shows moves in these episodes")

    adapter = fit_adapter(traces, experience.actions.low.ravel(), experience.actions.high.ravel(), config.body.kind)
    adapter.config.bounds_declared = experience.bounds_declared
    if color_encoder is not None and isinstance(adapter, FixedAdapter):
        color_encoder.fit_prior(_body_colours(frame, seen, encoder, adapter) for frame, seen in last_frames)
    return encoder, adapter


def _own_encoder(
    experience: Experience, config: AgentTraining, work: Path, seed: int, device: torch.device
) -> tuple[SlotEncoder | None, Terms]:
    """The iSEE encoder, or None where the colour encoder is to be fitted instead."""
    begun_with_color = (work / "play").exists() and not (work / "clips").exists()
    if config.encoder == "color" or begun_with_color:
        return None, {}
    encoder, terms = distil_encoder(experience, config, work, seed, device)
    if encoder is None:
        print("encoder: color. The iSEE encoder needs resting objects, and a part that follows the commands.")
    return encoder, terms


def describe_body(adapter: ActionAdapter) -> str:
    """Say what play found about the body, in the words of the settings that override it."""
    return f"body: agent.body.kind={ADAPTERS.name_of(adapter)} agent.body.pushes={str(adapter.config.pushes).lower()}"


def recipe_for(adapter: ActionAdapter, config: AgentTraining) -> Recipe:
    """Return the recipe for this kind of body. One that has anything else in its scene learns contact."""
    if adapter.action == "command":
        return config.commands
    return config.pushes if adapter.config.pushes else config.moves


def _play(
    experience: Experience, encoder: SlotEncoder, adapter: ActionAdapter, names: list[str], store: Store
) -> list[Trace]:
    """The episodes of play, which are cached as slots."""

    def play(name: str) -> dict[str, np.ndarray]:
        slots, commands = experience.trace(name, encoder, adapter)
        arrays = {"appearance": slots.appearance, "pose": slots.pose, "visible": slots.visible}
        return {field: tensor.numpy() for field, tensor in arrays.items()} | {"commands": commands}

    def read(name: str) -> Trace:
        appearance, pose, visible = (
            torch.tensor(store.read(name, field)) for field in ("appearance", "pose", "visible")
        )
        return Trace(
            Slots(appearance, pose, visible, torch.zeros_like(visible)), np.array(store.read(name, "commands"))
        )

    fill(store, names, play)
    return [read(name) for name in names]


def _untrained_dynamics(recipe: Recipe, encoder: SlotEncoder, adapter: ActionAdapter, slots: Slots) -> OCVP:
    config = DynamicsConfig(
        **asdict(recipe.dynamics),
        slot_width=slots.vectors.shape[-1],
        pose_width=slots.pose.shape[-1],
        window=recipe.dynamics.band + 1,
        action=adapter.action,
        commands=adapter.config.commands if adapter.action == "command" else 0,
        oblique=not isinstance(encoder, ColorEncoder),
        rigid=True,
    )
    dynamics = OCVP(config)
    if isinstance(adapter, LinearAdapter):
        dynamics.speed_limit.copy_(adapter.speed)
    return dynamics


def _untrained_cost(encoder: SlotEncoder, adapter: ActionAdapter, slots: Slots) -> Cost:
    if adapter.action != "command":
        return PushingCost(PushingConfig() if isinstance(encoder, ColorEncoder) else replace(PRECISE_PUSHING))
    return ReachingCost(ReachingConfig(slots.appearance.shape[-1], slots.pose.shape[-1]))


def train_agent(
    experience: Experience,
    config: AgentTraining,
    work: Path,
    seed: int,
    device: torch.device,
    encoder: SlotEncoder | None = None,
) -> tuple[Parts, Terms]:
    """Train all of an agent but its walker, and return its parts and the last loss terms.

    Args:
        experience: The agent's own play, or a log.
        work: The folder for caches and checkpoints.
        encoder: A trained one, which stays as it is. By default, the settings choose one, and it is trained too.
    """
    terms = Terms()
    if encoder is None:
        encoder, terms = _own_encoder(experience, config, work, seed, device)
    torch.manual_seed(seed)
    encoder, adapter = warm_up(experience, config, encoder)
    show_masks(work / "masks.png", encoder, experience.warm_up(SHOWN_EPISODES))
    recipe = recipe_for(adapter, config)
    names = experience.names(recipe.episodes)
    scene = migration.stored_mark(work / "play", encoder, adapter) or _mark(encoder, adapter)
    store = Store.create(work / "play", "play", scene=scene, slots=config.slots, steps=config.play.steps)
    migration.upgrade_play(store)
    traces = _play(experience, encoder, adapter, names, store)
    described = [trace._replace(slots=encoder.describe(trace.slots)) for trace in traces]
    actions = [adapter.label(trace) for trace in described]
    pushes = config.body.pushes
    adapter.config.pushes = adapter.config.pushes and pushes_objects(described, actions) if pushes is None else pushes
    adapter.fit_limits(described, actions)
    print(describe_body(adapter))

    dynamics = _untrained_dynamics(recipe, encoder, adapter, traces[0].slots)
    cost = _untrained_cost(encoder, adapter, traces[0].slots)
    claim(work / "dynamics" / "settings.json", {**asdict(recipe), "episodes": len(names), "seed": seed})
    windows = PlayWindows(traces, actions, dynamics.history_length() + recipe.imagined_steps)
    fit_units(dynamics, windows)
    terms |= fit(AgentDynamicsObjective(dynamics), windows.draw, recipe.schedule, work / "dynamics", seed, device)

    if isinstance(cost, ReachingCost):
        claim(work / "waypoints" / "settings.json", asdict(config.waypoints))
        span = int(np.clip(np.median([len(trace.slots) for trace in traces]), 3, WAYPOINT_FRAMES))
        runs = PlayWindows(traces, actions, span)
        sample = journeys(runs.sample(1024)).map(lambda tensor: tensor.flatten(0, 1))
        cost.waypoints.fit_units(sample if len(sample) else runs.slots[runs.slots.visible])
        terms |= fit(WaypointObjective(cost.waypoints), runs.draw, config.waypoints, work / "waypoints", seed, device)
    return Parts(encoder, dynamics.cpu().eval(), None, adapter, cost.cpu().eval()), terms


def train_agent_walker(
    experience: Experience, agent: Parts, config: AgentTraining, work: Path, seed: int, device: torch.device
) -> tuple[Walker, Terms]:
    """Train an agent's walker on the warm-up episodes, which are first tracked with an untrained one."""
    assert agent.encoder is not None and agent.adapter is not None
    torch.manual_seed(seed)
    walker = Walker(WalkerConfig(agent.encoder.walker_width))
    scene = migration.stored_mark(work / "glances", agent.encoder, agent.adapter)
    store = Store.create(work / "glances", "glances", scene=scene or _mark(agent.encoder, agent.adapter))
    for index, (frames, _) in enumerate(experience.warm_up(config.warm_up)):
        name = f"{index:03d}"
        if name not in store:
            tracker = Tracker(agent.encoder, walker)
            with torch.no_grad():
                steps = map(tracker.advance, agent.encoder.embed(torch.tensor(frames)[None]))
                store.write(name, record_inputs(tracker.occlusions, steps))
    terms = fit_walker(walker, store, config.walker, config.walker_loss, work, seed, device)
    return walker.cpu(), terms
