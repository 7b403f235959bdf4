"""`worldmodel sweep`: a Hydra multirun. Its runs share their caches, and all that the folder holds share one table."""

import os
import re
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import cast

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf

from worldmodel import outputs
from worldmodel.cli import sources
from worldmodel.cli.analyse import write_pictures
from worldmodel.cli.labelled import labelled, training_boxes
from worldmodel.cli.output import SUMMARIES, write_result
from worldmodel.data.caching import cache_slots
from worldmodel.data.readers import find_clips, held_out_split
from worldmodel.data.store import Store
from worldmodel.devices import choose_device
from worldmodel.errors import WorldModelError
from worldmodel.evaluation.analysis import analyse
from worldmodel.evaluation.comparison import Comparison
from worldmodel.files import claim, digest_names, read_json, turn, write_bytes
from worldmodel.folder import Parts, read_encoder, write_parts
from worldmodel.model import WorldModel
from worldmodel.perception.encoders.features import FeatureEncoder
from worldmodel.perception.encoders.isee.encoder import ISEEEncoder
from worldmodel.schema import as_record, as_text
from worldmodel.settings import CONFIGS, Settings, combinations, load_settings, with_preset
from worldmodel.training.perception_stage import train_slots, untrained
from worldmodel.training.run import Run
from worldmodel.training.stages import train_dynamics
from worldmodel.training.windows import check_length

FOLDER = "WORLDMODEL_SWEEP"  # Hydra reads its folder from this variable, so that no character of a path is syntax.
INPUTS = ("data", "score_on", "scene", "split", "clip", "fps", "episodes", "model")  # One table has the same in all.
HYDRA = [
    "hydra/job_logging=disabled",
    "hydra/hydra_logging=disabled",
    "hydra.output_subdir=null",
    "hydra.job.chdir=false",
]


def _place(arguments: Namespace, kind: str, *made_with: object) -> Path:
    """Runs that agree in all of `made_with` share this folder."""
    return Path(arguments.out, "work", f"{kind}-{digest_names(map(as_text, made_with))}")


def _encoder(arguments: Namespace, settings: Settings, features: Store, run: Run) -> FeatureEncoder:
    """The compact form takes the reducer and the figure network of `--model`, so only its slots are compared."""
    check_length(features, run.training.encoder_loss.frames)
    perception, given = untrained(settings.perception, features, run.seed), ""
    if isinstance(perception, ISEEEncoder):
        lender = read_encoder(arguments.model)
        shared = ("form", "backbone", "feature_width")
        if not isinstance(lender, ISEEEncoder) or any(
            getattr(lender.config, k) != getattr(perception.config, k) for k in shared
        ):
            raise WorldModelError(
                "a compact encoder takes its figure network from --model, whose backbone and width must fit"
            )
        perception.reducer, perception.foreground, given = lender.reducer, lender.foreground, lender.fingerprint()
    training, data = run.training, (features.meta, features.clips(), given)
    recipe = training.encoder, training.encoder_loss, training.mixed_precision, run.seed
    work = _place(arguments, "encoder", data, replace(perception.config, ten=True), *recipe)  # TEN is not trained.
    with turn(folder := _place(arguments, "boxes", data, perception.config.slots, perception.config.parts.box_style)):
        boxes = training_boxes(arguments, settings, features, folder)
    with turn(work):
        grids = _place(arguments, "grids", data)
        train_slots([features], perception.eval().to(run.device), run._replace(work=work), grids, boxes)
    return perception.requires_grad_(False)


def _divide(arguments: Namespace) -> tuple[Namespace, Namespace]:
    """The flags that choose the clips to train on, and those that choose other clips to score."""
    training = vars(arguments) | {"seed": 0}  # Every seed sees the same clips.
    scored = training | {"data": arguments.score_on, "split": None, "clip": None, "usual_split": "validation"}
    data = arguments.data
    scores_own_clips = data and not Store.kind(data) and (arguments.score_on or data).resolve() == data.resolve()
    if scores_own_clips:
        scored |= {"data": data, "split": held_out_split(data, arguments.split)}
    if scores_own_clips and scored["split"] is None:
        if len(list(islice(find_clips(data, arguments.split, usual_split="train"), 2))) < 2:
            raise WorldModelError(f"{data} has too few clips to hold one out for scoring; add more, or give --score-on")
        training |= {"held_out": False}
        scored |= {"held_out": True, "split": arguments.split, "usual_split": "train"}
    return Namespace(**training), Namespace(**scored)


def _job(arguments: Namespace, settings: Settings, words: list[str]) -> None:
    device = choose_device(arguments.device)
    label = " ".join(word for word in words if not re.match(r"preset=sweep$|sweep\.seed=", word)) or "default"
    name, seed = re.sub(r"[^\w=.,-]", "_", label.replace(" ", ","))[:150], settings.sweep.seed
    out = arguments.out / "runs" / f"{name}-{digest_names([label])[:4]}" / f"seed{seed}"
    settings.permanence = settings.permanence.with_default_dilation(settings.perception.ten_dilation)
    with turn(out):
        claim(out / "settings.json", as_record(settings))
        if (out / "result.json").exists():
            return
        print(f"{label}, seed {seed}", flush=True)
        backbone = sources.backbone_loader(arguments, config := settings.perception.backbone, device)
        training, scored = _divide(arguments)
        scored.episodes = settings.sweep.clips
        test = labelled(scored, config, backbone)
        with turn(folder := _place(arguments, "features", config, settings.scenes)):
            features = sources.features(training, settings.scenes, config, backbone, folder)
        run = Run(settings.training, out / "work", seed, device)
        parts = Parts(perception := _encoder(training, settings, features, run), None)
        if settings.sweep.dynamics:
            with turn(folder := _place(arguments, "slots", perception.fingerprint(), features.clips())):
                slots = cache_slots(features, perception, folder)
            parts = parts._replace(dynamics=train_dynamics(slots, settings.dynamics, run)[0])
        write_parts(out, parts, arguments.command_line)
        analysis = analyse(WorldModel(perception, parts.dynamics, permanence=settings.permanence), *test)
        write_pictures(out, label, analysis)
        result = {"variant": label, "seed": seed, "scores": analysis.sections, "per_clip": analysis.streams}
        write_result(Namespace(**vars(arguments) | {"out": out}), settings, result)


@contextmanager
def _as_hydra_program(words: list[str], folder: Path) -> Iterator[None]:
    """Hydra reads the process's own arguments, and would print our errors instead of raising them."""
    argv, environment = sys.argv, dict(os.environ)
    sys.argv = ["worldmodel", "--multirun", *HYDRA, f"hydra.sweep.dir=${{oc.env:{FOLDER}}}", *words]
    os.environ.update({FOLDER: str(folder.absolute()), "HYDRA_FULL_ERROR": "1"})
    try:
        yield
    finally:
        sys.argv = argv
        os.environ.clear()
        os.environ.update(environment)


def _compare(out: Path) -> None:
    comparison = Comparison([read_json(path) for path in sorted(out.glob("runs/*/*/result.json"))])
    if comparison.variants:
        files = comparison.files()
        with turn(out / "work" / "table"):
            outputs.reserve(out, files)
            for name, content in files.items():
                write_bytes(out / name, content)
            outputs.seal(out)
        print(comparison.markdown(), f"table and plots: {out}", sep="\n")


def run(arguments: Namespace) -> None:
    sources.check_choices(arguments)
    seeds = ",".join(map(str, range(arguments.seed, arguments.seed + arguments.seeds)))
    words = [*with_preset("sweep", arguments.overrides), f"sweep.seed={seeds}"]
    for combination in combinations([word for word in words if not word.lstrip("+").startswith("hydra")]):
        load_settings(combination)  # A mistake is reported before the first run, and not after hours.
    if not (record := arguments.out / "work" / "sweep.json").exists():
        _divide(arguments)  # Data that cannot be divided is refused before the folder is tied to it.
        outputs.set_aside(arguments.out, [*outputs.FILES["sweep"], *SUMMARIES])
    claim(record, {flag: str(getattr(arguments, flag)) for flag in INPUTS})

    def job(composed: DictConfig) -> None:
        _job(arguments, cast(Settings, OmegaConf.to_object(composed)), list(HydraConfig.get().overrides.task))

    try:
        with _as_hydra_program(words, arguments.out / "work" / f"hydra-{digest_names(words)}"):
            hydra.main(str(CONFIGS), "config", version_base="1.3")(job)()
    except HydraException as error:
        raise WorldModelError(f"Hydra cannot run this sweep: {str(error).splitlines()[0]}") from error
    finally:
        _compare(arguments.out)
