"""`worldmodel train`. The output folder is the model; its `work` folder holds the caches and checkpoints."""

import time
from argparse import Namespace
from collections.abc import Callable

import torch

from worldmodel import ranks
from worldmodel.cli import sources
from worldmodel.cli.labelled import training_boxes
from worldmodel.cli.output import leading, write_result
from worldmodel.data.caching import cache_slots, made_by
from worldmodel.data.episodes import read_log
from worldmodel.data.store import Store
from worldmodel.devices import choose_device
from worldmodel.environment.opening import open_world
from worldmodel.errors import WorldModelError
from worldmodel.folder import Parts, locate, read_description, read_parts, write_parts
from worldmodel.perception.backbones import Backbone
from worldmodel.perception.encoders.features import with_backbone
from worldmodel.settings import Settings, load_settings, refuse_sizes, with_preset
from worldmodel.training.agent import train_agent, train_agent_walker
from worldmodel.training.experience import Experience, LoggedPlay, OwnPlay
from worldmodel.training.loop import Terms
from worldmodel.training.perception_stage import train_perception
from worldmodel.training.run import Run
from worldmodel.training.stages import train_dynamics, train_walker
from worldmodel.training.windows import check_length


@leading
def _write(arguments: Namespace, parts: Parts) -> None:
    """A model that is built on another also lists the commands that trained that."""
    earlier = read_description(locate(other))["commands"] if (other := arguments.model or arguments.start) else []
    own = read_description(arguments.out)["commands"] if (arguments.out / "model.json").exists() else []
    write_parts(arguments.out, parts, [*own, *earlier, arguments.command_line])


def _agent(
    arguments: Namespace, settings: Settings, base: Parts, experience: Experience, device: torch.device
) -> Terms:
    work, model, terms = arguments.out / "work", base, Terms()
    if arguments.stage == "all" and not arguments.model:
        model, terms = train_agent(experience, settings.agent, work, arguments.seed, device)
    elif arguments.stage != "walker" or model.adapter is None:
        raise WorldModelError("to train an agent, use `train all` without --model; `train walker` needs a trained one")
    walker, last = train_agent_walker(experience, model, settings.agent, work, arguments.seed, device)
    _write(arguments, model._replace(walker=walker))
    return terms | last


def _features(arguments: Namespace, settings: Settings, backbone: Callable[[], Backbone]) -> list[Store]:
    """The data's features. Generated scenes are joined by those with occlusions, except for `train dynamics`."""
    groups = {"features": settings.scenes}
    if arguments.data is None and arguments.stage != "dynamics" and settings.occlusions.counts():
        groups["occlusions"] = settings.occlusions
    return [
        sources.features(arguments, scenes, settings.perception.backbone, backbone, arguments.out / "work" / name)
        for name, scenes in groups.items()
    ]


def _given_slots(arguments: Namespace, base: Parts) -> Store | None:
    if arguments.stage not in ("dynamics", "all") or not arguments.data or Store.kind(arguments.data) != "slots":
        return None
    slots = Store(arguments.data, "slots")
    if base.encoder and any(slots.meta.get(key) != value for key, value in made_by(base.encoder).items()):
        raise WorldModelError(f"{slots.folder} was made by another encoder, or other preprocessing, than this model's")
    return slots


def _video_model(arguments: Namespace, settings: Settings, saved: Parts, base: Parts, run: Run) -> Terms:
    """`saved` is what the output folder holds, and `base` what is built on: that, or `--model`."""
    out, stage, parts, terms = arguments.out, arguments.stage, base, Terms()
    start = read_parts(locate(arguments.start)) if arguments.start else Parts(None, None)
    slots, dynamics_start = (
        None if arguments.start else _given_slots(arguments, base),
        start.dynamics or settings.dynamics,
    )
    for name in ("encoder", "dynamics"):  # A batch that the ranks cannot share is refused before anything is cached.
        if stage in (name, "all"):
            ranks.rows(getattr(run.training, name).batch)
    if arguments.model and stage == "encoder":
        raise WorldModelError("`train encoder` starts from nothing; --model names the encoder for the later stages")
    if base.encoder is None and (arguments.model or (stage in ("walker", "dynamics") and slots is None)):
        raise WorldModelError(f"{arguments.model or out} has no encoder; run `train encoder` first, or pass --model")

    if saved.encoder and base.encoder and saved.encoder.fingerprint() != base.encoder.fingerprint():
        raise WorldModelError(f"{out} already holds another encoder; train into a new folder")

    if slots is None:
        perception = with_backbone(base.encoder) if arguments.model or stage in ("walker", "dynamics") else None
        source = with_backbone(start.encoder) if start.encoder else None
        if known := perception or source:
            settings.perception = known.config
        if settings.perception.needs_boxes and stage != "encoder":
            raise WorldModelError("an encoder that starts from true boxes is for scoring only; use `train encoder`")
        backbone = sources.backbone_loader(arguments, settings.perception.backbone, run.device)
        stores = _features(arguments, settings, backbone)
        if stage == "all":  # Clips too short for the last stage are refused before the first.
            check_length(stores[0], (start.dynamics.config if start.dynamics else settings.dynamics).window + 1)
        if perception is None:
            boxes = training_boxes(arguments, settings, stores[0], run.work / "boxes")
            perception, terms = train_perception(stores, source or settings.perception, backbone, run, boxes)
        if saved.encoder and saved.encoder.fingerprint() != perception.fingerprint():
            raise WorldModelError(f"{out} already holds another encoder; train into a new folder")
        parts = base._replace(encoder=perception.to(run.device))
        if not any(saved) and not arguments.model:
            _write(arguments, parts)
        if stage in ("walker", "all"):
            walker, last = train_walker(stores, perception, start.walker or settings.walker, run)
            _write(arguments, parts := parts._replace(walker=walker))
            terms |= last
        if stage in ("dynamics", "all"):
            slots = cache_slots(stores[0], perception, run.work / "slots")

    if slots is not None:
        dynamics, last = train_dynamics(slots, dynamics_start, run)
        _write(arguments, parts._replace(dynamics=dynamics))
        terms |= last
    return terms


def _settings(arguments: Namespace) -> Settings:
    sources.check_choices(arguments)
    if not arguments.start:
        return load_settings(arguments.overrides, bool(arguments.env))
    if arguments.stage != "all" or arguments.model or not arguments.data:
        raise WorldModelError("--from fine-tunes a whole video model: give it `train all` and --data, without --model")
    if "encoder" not in read_description(locate(arguments.start))["parts"]:
        raise WorldModelError(f"the model at {arguments.start} has no encoder")
    refuse_sizes([word for word in arguments.typed if not word.startswith("cycle=")])
    return load_settings(with_preset("finetune", arguments.overrides))


def run(arguments: Namespace) -> None:
    settings, began = _settings(arguments), time.perf_counter()
    out, work, device = arguments.out, arguments.out / "work", choose_device(arguments.device)
    saved = read_parts(out) if (out / "model.json").exists() else Parts(None, None)
    base = read_parts(locate(arguments.model)) if arguments.model else saved
    # The single stages of a video model take a log's frames as plain clips.
    may_be_log = (arguments.stage == "all" or base.adapter) and arguments.data and not Store.kind(arguments.data)
    log = read_log(arguments.data, arguments.camera) if may_be_log and not arguments.start else None
    adds_part = arguments.stage in ("walker", "dynamics") and getattr(saved, arguments.stage) is None
    other_kind = bool(saved.adapter) != bool(arguments.env or log)
    if any(saved) and (other_kind or not (work.is_dir() or adds_part)):
        raise WorldModelError(f"{out} already holds a model; train into a new folder")
    if log and (arguments.clip or arguments.split or arguments.fps or arguments.episodes):
        raise WorldModelError(
            "episodes with actions are used whole; --clip, --split, --fps and --episodes are for clips"
        )
    if arguments.env:
        with open_world(arguments.env, settings.env, arguments.camera) as world:
            terms = _agent(arguments, settings, base, OwnPlay(world, settings.agent.play, arguments.seed), device)
    elif log:
        terms = _agent(arguments, settings, base, LoggedPlay(log), device)
    else:
        terms = _video_model(arguments, settings, saved, base, Run(settings.training, work, arguments.seed, device))
    write_result(arguments, settings, {"seconds": time.perf_counter() - began, "losses": terms})
    print(f"model: {out}\ncurves: tensorboard --logdir {work}")
