"""`worldmodel collect`."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from gymnasium.spaces import Box
from tqdm import tqdm

from worldmodel import ranks
from worldmodel.cli.output import write_arrays, write_result
from worldmodel.data import generated
from worldmodel.environment import to_action
from worldmodel.environment.opening import open_world
from worldmodel.errors import WorldModelError
from worldmodel.files import claim
from worldmodel.settings import Settings, load_settings
from worldmodel.training.agent import warm_up
from worldmodel.training.experience import OwnPlay


def _write_episode(path: Path, frames: Sequence[np.ndarray], commands: Sequence[np.ndarray], space: Box) -> None:
    """As `read_log` reads it. The command at the last frame was never sent."""
    actions = [to_action(command, space) for command in commands[:-1]]
    write_arrays(path, frames=frames, actions=actions, action_low=space.low, action_high=space.high)


def _collect_episodes(arguments: Namespace, settings: Settings) -> int:
    """Record the same play as `train all --env`, with its images. Return the number of episodes."""
    if arguments.masks:
        raise WorldModelError("--masks is for generated scenes, not for --env")
    with open_world(arguments.env, settings.env, arguments.camera) as world:
        made_with = {"env": world.name, **settings.env, "steps": settings.agent.play.steps}
        if arguments.camera:
            made_with["--camera"] = arguments.camera
        claim(arguments.out / "clips.json", made_with)

        play = OwnPlay(world, replace(settings.agent.play, episodes=arguments.episodes), arguments.seed)
        encoder, adapter = warm_up(play, settings.agent)
        names = play.names(arguments.episodes)
        for name in tqdm(ranks.jobs(names), "collect", unit="episode"):
            path = arguments.out / f"{name}.npz"
            if not path.exists():
                frames, _, commands = zip(*play.play(int(name), encoder, adapter), strict=True)
                _write_episode(path, frames, commands, world.actions)
    return len(names)


def _collect_scenes(arguments: Namespace, settings: Settings) -> int:
    """Record generated scenes. Return their number."""
    claim(arguments.out / "clips.json", {"masks": arguments.masks})
    scenes = generated.scene_keys(settings.scenes, arguments.seed)
    for family, split, seed, length in tqdm(ranks.jobs(scenes), "collect", unit="clip"):
        path = arguments.out / f"{generated.scene_name(family, split, seed, length)}.npz"
        if not path.exists():
            frames, masks = generated.scene(family, split, seed, length, arguments.masks)
            labels = {} if masks is None else {"masks": masks}
            write_arrays(path, frames=frames, **labels)
    return len(scenes)


def run(arguments: Namespace) -> None:
    """Record clips or episodes as `.npz` files. Those that are already there are kept, so a run resumes."""
    settings = load_settings(arguments.overrides, has_env=bool(arguments.env))
    collect = _collect_episodes if arguments.env else _collect_scenes
    count = collect(arguments, settings)
    ranks.wait()
    write_result(arguments, settings, {"clips": count})
    print(f"{count} clips in {arguments.out}")
