"""What `track`, `predict` and `plan` work on: the user's clips, generated scenes, or random play in an environment."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice

import numpy as np

from worldmodel.cli import sources
from worldmodel.cli.own_environment import is_agent, own_environment
from worldmodel.data import generated
from worldmodel.data.clips import Clip, Picture
from worldmodel.environment import World, episode_seed
from worldmodel.environment.opening import open_world
from worldmodel.errors import WorldModelError
from worldmodel.frames import MODEL_FPS, check_rate
from worldmodel.model import CONTEXT, WorldModel
from worldmodel.results import Future
from worldmodel.settings import Settings, load_settings
from worldmodel.timing import Steps
from worldmodel.training.experience import random_episode

DEFAULT_SCENE = "tabletop"
PLAYED_STEPS = 23  # They give 24 frames, as a generated scene has.


def input_settings(arguments: Namespace) -> Settings:
    """Return a command's settings. An agent that was given no input gets its own environment, in `arguments`."""
    keywords: list[str] = []
    has_input = arguments.data or arguments.scene or arguments.env
    if not has_input and is_agent(arguments.model):
        environment = own_environment(arguments.model)
        arguments.env = environment.name
        arguments.camera = arguments.camera or environment.camera
        keywords = environment.keywords
    elif not has_input and arguments.command == "track":
        raise WorldModelError("give a video's path, --scene or --env")
    if arguments.camera and not arguments.env:
        raise WorldModelError("--camera applies to --env")
    return load_settings([*keywords, *arguments.overrides], has_env=bool(arguments.env))


def _rendered_clip(name: str, render: Callable[[], np.ndarray], fps: float) -> Clip:
    def pictures() -> list[Picture]:
        return [Picture(partial(np.asarray, frame)) for frame in render()]

    return Clip(name, pictures, fingerprint=lambda: name, fps=fps)


def _scene_clip(family: str, seed: int) -> Clip:
    return _rendered_clip(f"{family} {seed}", partial(generated.scene_frames, family, "test", seed), MODEL_FPS)


def _played_clip(world: World, seed: int) -> Clip:
    def play() -> np.ndarray:
        return random_episode(world, episode_seed("test", seed), PLAYED_STEPS).frames

    fps = check_rate(world.env.metadata.get("render_fps") or MODEL_FPS)
    return _rendered_clip(f"{world.name} {seed}", play, fps)


@contextmanager
def input_clips(arguments: Namespace, settings: Settings, count: int) -> Iterator[Iterator[Clip]]:
    """Yield the clips of the data, or else `count` generated ones with consecutive seeds."""
    seeds = range(arguments.seed, arguments.seed + count)
    if arguments.data:
        yield sources.selection(arguments).clips()
    elif arguments.env:
        with open_world(arguments.env, settings.env, arguments.camera) as world:
            yield (_played_clip(world, seed) for seed in seeds)
    else:
        yield (_scene_clip(arguments.scene or DEFAULT_SCENE, seed) for seed in seeds)


def one_per_episode(clips: Iterator[Clip], episodes: int) -> list[Clip]:
    """Return the first clips. Data of a single clip gives it for every episode."""
    found = list(islice(clips, episodes))
    if 1 < len(found) < episodes:
        raise WorldModelError(f"the data has {len(found)} clips, too few for {episodes} episodes")
    return found * (episodes // len(found))


def last_steps(model: WorldModel, clip: Clip) -> Steps:
    """Read the end of a clip as a model sees it. To an agent, every frame is one step of its environment."""
    size = model.require_encoder().image_size
    if model.keeps_time:
        return clip.read(size, CONTEXT)
    steps = clip.at_rate(MODEL_FPS).read(size, CONTEXT)
    steps.times = None
    return steps


def in_clip_time(future: Future, model: WorldModel, clip: Clip) -> Future:
    """Return what a model imagined after `last_steps`, with the duration that its steps have in the clip."""
    if model.keeps_time:
        return future
    return future._replace(step_seconds=future.step_seconds * MODEL_FPS / clip.fps)
