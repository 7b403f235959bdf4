"""`worldmodel collect`."""

from argparse import Namespace
from dataclasses import replace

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


def _episodes(arguments: Namespace, settings: Settings) -> int:
    """The same play as `train all --env`, with its images."""
    if arguments.masks:
        raise WorldModelError("--masks is for generated scenes, not for --env")
    with open_world(arguments.env, settings.env, arguments.camera) as world:
        claim(arguments.out / "clips.json", {"env": world.name, **settings.env, "steps": settings.agent.play.steps})
        play = OwnPlay(world, replace(settings.agent.play, episodes=arguments.episodes), arguments.seed)
        encoder, adapter = warm_up(play, settings.agent)
        bounds = world.actions
        for name in tqdm(ranks.jobs(play.names(arguments.episodes)), "collect", unit="episode"):
            if not (path := arguments.out / f"{name}.npz").exists():
                frames, _, commands = zip(*play.play(int(name), encoder, adapter), strict=True)
                actions = [to_action(command, bounds) for command in commands[:-1]]
                write_arrays(path, frames=frames, actions=actions, action_low=bounds.low, action_high=bounds.high)
    return int(arguments.episodes)


def _scenes(arguments: Namespace, settings: Settings) -> int:
    claim(arguments.out / "clips.json", {"masks": arguments.masks})
    scenes = generated.scene_keys(settings.scenes, arguments.seed)
    for family, split, seed, length in tqdm(ranks.jobs(scenes), "collect", unit="clip"):
        if not (path := arguments.out / f"{generated.scene_name(family, split, seed, length)}.npz").exists():
            frames, masks = generated.scene(family, split, seed, length, arguments.masks)
            write_arrays(path, frames=frames, **({} if masks is None else {"masks": masks}))
    return len(scenes)


def run(arguments: Namespace) -> None:
    settings = load_settings(arguments.overrides, bool(arguments.env))
    count = (_episodes if arguments.env else _scenes)(arguments, settings)
    ranks.wait()
    write_result(arguments, settings, {"clips": count})
    print(f"{count} clips in {arguments.out}")
