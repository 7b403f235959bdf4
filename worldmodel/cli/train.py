"""`worldmodel train`. The output folder is the model; its `work` folder holds the caches and checkpoints."""

import time
from argparse import Namespace
from pathlib import Path

import torch

from worldmodel.cli import sources
from worldmodel.cli.output import write_result
from worldmodel.cli.settings import Settings, load_settings
from worldmodel.cli.worlds import open_world
from worldmodel.data.caching import cache_slots
from worldmodel.data.episodes import read_log
from worldmodel.data.store import Store
from worldmodel.devices import choose_device
from worldmodel.errors import WorldModelError
from worldmodel.folder import Parts, read_parts, read_perception, write_parts
from worldmodel.perception.pipeline import Perception
from worldmodel.training.agent import train_agent
from worldmodel.training.experience import Experience, LoggedPlay, OwnPlay
from worldmodel.training.stages import train_dynamics, train_perception


def _given_encoder(arguments: Namespace, saved: Parts, slots: Store | None) -> Perception | None:
    """The encoder to build on: that of `--model`, or the one already in the output folder."""
    if arguments.model is None:
        if saved.perception is None and arguments.stage == "dynamics" and slots is None:
            raise WorldModelError(f"{arguments.out} has no encoder; run `train encoder` first, or pass --model")
        return saved.perception
    if arguments.stage == "encoder":
        raise WorldModelError("`train encoder` starts from nothing; --model names the encoder for `train dynamics`")
    return read_perception(arguments.model)


def _agent(arguments: Namespace, settings: Settings, experience: Experience, device: torch.device) -> dict[str, float]:
    if arguments.stage != "all" or arguments.model:
        raise WorldModelError("an agent is trained whole and from nothing: use `train all`, without --model")
    model, terms = train_agent(experience, settings.agent, arguments.out / "work", arguments.seed, device)
    write_parts(arguments.out, Parts(None, None, model), arguments.command_line)
    return terms


def _video_model(arguments: Namespace, settings: Settings, saved: Parts, device: torch.device) -> dict[str, float]:
    out: Path = arguments.out
    work = out / "work"
    terms: dict[str, float] = {}
    from_slots = arguments.stage != "encoder" and arguments.data and Store.kind(arguments.data) == "slots"
    slots = Store(arguments.data, "slots") if from_slots else None
    perception = _given_encoder(arguments, saved, slots)

    if slots is None:
        trains_encoder = arguments.stage != "dynamics" and arguments.model is None
        config = perception.config if perception and not trains_encoder else settings.perception
        features = sources.features(arguments, settings.scenes, config.backbone, work / "features", device)
        if perception is None or trains_encoder:
            perception, terms = train_perception(features, config, settings.training, work, arguments.seed, device)
        if saved.perception and saved.perception.fingerprint() != perception.fingerprint():
            raise WorldModelError(f"{out} already holds another encoder; train into a new folder")
        if not any(saved):
            write_parts(out, Parts(perception, None), arguments.command_line)
        if arguments.stage != "encoder":
            slots = cache_slots(features, perception.to(device), work / "slots")
    elif perception and slots.meta.get("encoder") != perception.fingerprint():
        raise WorldModelError(f"{slots.folder} was made by another encoder than this model's")

    if slots is not None:
        dynamics, last = train_dynamics(slots, settings.dynamics, settings.training, work, arguments.seed, device)
        write_parts(out, Parts(perception, dynamics), arguments.command_line)
        terms |= last
    return terms


def run(arguments: Namespace) -> None:
    settings, began = load_settings(arguments.overrides, bool(arguments.env)), time.perf_counter()
    out, work, device = arguments.out, arguments.out / "work", choose_device(arguments.device)
    saved = read_parts(out) if (out / "model.json").exists() else Parts(None, None)
    # The single stages take a log's frames as plain clips.
    may_be_log = arguments.stage == "all" and arguments.data and not Store.kind(arguments.data)
    log = read_log(arguments.data) if may_be_log else None
    adds_dynamics = arguments.stage == "dynamics" and saved.dynamics is None
    other_kind = bool(saved.agent) != bool(arguments.env or log)
    if any(saved) and (other_kind or not (work.is_dir() or adds_dynamics)):
        raise WorldModelError(f"{out} already holds a model; train into a new folder")
    if arguments.env:
        with open_world(arguments.env, settings.env) as world:
            terms = _agent(arguments, settings, OwnPlay(world, settings.agent.play, arguments.seed), device)
    elif log:
        terms = _agent(arguments, settings, LoggedPlay(log), device)
    else:
        terms = _video_model(arguments, settings, saved, device)
    write_result(arguments, settings, {"seconds": time.perf_counter() - began, "losses": terms})
    print(f"model: {out}\ncurves: tensorboard --logdir {work}")
