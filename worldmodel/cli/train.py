"""`worldmodel train`. The output folder is the model; its `work` folder holds the caches and checkpoints."""

import time
from argparse import Namespace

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
from worldmodel.folder import Parts, locate, read_description, read_parts, write_parts
from worldmodel.perception.backbone import BackboneConfig
from worldmodel.training.agent import train_agent, train_agent_walker
from worldmodel.training.experience import Experience, LoggedPlay, OwnPlay
from worldmodel.training.stages import train_dynamics, train_perception, train_walker

Terms = dict[str, float]


def _write(arguments: Namespace, parts: Parts) -> None:
    """A model that is built on `--model` also lists the commands that trained that."""
    earlier = read_description(locate(arguments.model))["commands"] if arguments.model else []
    write_parts(arguments.out, parts, *earlier, arguments.command_line)


def _agent(
    arguments: Namespace, settings: Settings, base: Parts, experience: Experience, device: torch.device
) -> Terms:
    work, model, terms = arguments.out / "work", base.agent, Terms()
    if arguments.stage == "all" and not arguments.model:
        model, terms = train_agent(experience, settings.agent, work, arguments.seed, device)
    elif arguments.stage != "walker" or model is None:
        raise WorldModelError("to train an agent, use `train all` without --model; `train walker` needs a trained one")
    walker, last = train_agent_walker(experience, model, settings.agent, work, arguments.seed, device)
    _write(arguments, Parts(None, None, model, walker))
    return terms | last


def _features(arguments: Namespace, settings: Settings, backbone: BackboneConfig, device: torch.device) -> list[Store]:
    """The data's features. Generated scenes are joined by those with occlusions, except for `train dynamics`."""
    groups = {"features": settings.scenes}
    if arguments.data is None and arguments.stage != "dynamics" and settings.occlusions.counts():
        groups["occlusions"] = settings.occlusions
    return [
        sources.features(arguments, scenes, backbone, arguments.out / "work" / name, device)
        for name, scenes in groups.items()
    ]


def _video_model(arguments: Namespace, settings: Settings, saved: Parts, base: Parts, device: torch.device) -> Terms:
    """`saved` is what the output folder holds, and `base` what is built on: that, or `--model`."""
    out, stage, seed, training = arguments.out, arguments.stage, arguments.seed, settings.training
    work, parts, terms = out / "work", base, Terms()
    from_slots = stage in ("dynamics", "all") and arguments.data and Store.kind(arguments.data) == "slots"
    slots = Store(arguments.data, "slots") if from_slots else None
    if arguments.model and stage == "encoder":
        raise WorldModelError("`train encoder` starts from nothing; --model names the encoder for the later stages")
    if base.perception is None and (arguments.model or (stage in ("walker", "dynamics") and slots is None)):
        raise WorldModelError(f"{arguments.model or out} has no encoder; run `train encoder` first, or pass --model")

    if slots is None:
        perception = base.perception if arguments.model or stage in ("walker", "dynamics") else None
        stores = _features(
            arguments, settings, (perception.config if perception else settings.perception).backbone, device
        )
        if perception is None:
            perception, terms = train_perception(stores, settings.perception, training, work, seed, device)
        if saved.perception and saved.perception.fingerprint() != perception.fingerprint():
            raise WorldModelError(f"{out} already holds another encoder; train into a new folder")
        parts = base._replace(perception=perception.to(device))
        if not any(saved) and not arguments.model:
            _write(arguments, parts)
        if stage in ("walker", "all"):
            walker, last = train_walker(stores, perception, settings.walker, training, work, seed)
            _write(arguments, parts := parts._replace(walker=walker))
            terms |= last
        if stage in ("dynamics", "all"):
            slots = cache_slots(stores[0], perception, work / "slots")
    elif base.perception and slots.meta.get("encoder") != base.perception.fingerprint():
        raise WorldModelError(f"{slots.folder} was made by another encoder than this model's")

    if slots is not None:
        dynamics, last = train_dynamics(slots, settings.dynamics, training, work, seed, device)
        _write(arguments, parts._replace(dynamics=dynamics))
        terms |= last
    return terms


def run(arguments: Namespace) -> None:
    settings, began = load_settings(arguments.overrides, bool(arguments.env)), time.perf_counter()
    out, work, device = arguments.out, arguments.out / "work", choose_device(arguments.device)
    saved = read_parts(out) if (out / "model.json").exists() else Parts(None, None)
    base = read_parts(locate(arguments.model)) if arguments.model else saved
    # The single stages of a video model take a log's frames as plain clips.
    may_be_log = (arguments.stage == "all" or base.agent) and arguments.data and not Store.kind(arguments.data)
    log = read_log(arguments.data) if may_be_log else None
    adds_part = arguments.stage in ("walker", "dynamics") and getattr(saved, arguments.stage) is None
    other_kind = bool(saved.agent) != bool(arguments.env or log)
    if any(saved) and (other_kind or not (work.is_dir() or adds_part)):
        raise WorldModelError(f"{out} already holds a model; train into a new folder")
    if arguments.env:
        with open_world(arguments.env, settings.env) as world:
            terms = _agent(arguments, settings, base, OwnPlay(world, settings.agent.play, arguments.seed), device)
    elif log:
        terms = _agent(arguments, settings, base, LoggedPlay(log), device)
    else:
        terms = _video_model(arguments, settings, saved, base, device)
    write_result(arguments, settings, {"seconds": time.perf_counter() - began, "losses": terms})
    print(f"model: {out}\ncurves: tensorboard --logdir {work}")
