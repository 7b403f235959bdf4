"""`worldmodel train`. The output folder is the model; its `work` folder holds the caches and checkpoints."""

import time
from argparse import Namespace
from pathlib import Path

from worldmodel.cli import sources
from worldmodel.cli.output import write_result
from worldmodel.cli.settings import load_settings
from worldmodel.data.caching import cache_slots
from worldmodel.data.store import Store
from worldmodel.devices import choose_device
from worldmodel.errors import WorldModelError
from worldmodel.folder import Parts, read_parts, read_perception, write_parts
from worldmodel.perception.pipeline import Perception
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


def run(arguments: Namespace) -> None:
    settings, device, began = load_settings(arguments.overrides), choose_device(arguments.device), time.perf_counter()
    out: Path = arguments.out
    work = out / "work"
    terms: dict[str, float] = {}
    saved = read_parts(out) if (out / "model.json").exists() else Parts(None, None)
    adds_dynamics = arguments.stage == "dynamics" and saved.dynamics is None
    if any(saved) and not work.is_dir() and not adds_dynamics:
        raise WorldModelError(f"{out} already holds a model; train into a new folder")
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
    write_result(arguments, settings, {"seconds": time.perf_counter() - began, "losses": terms})
    print(f"model: {out}\ncurves: tensorboard --logdir {work}")
