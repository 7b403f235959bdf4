"""`worldmodel sweep`: a Hydra multirun. Its runs share their caches, and all that the folder holds share one table."""

import os
import re
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf

from worldmodel import outputs
from worldmodel.cli import sources
from worldmodel.cli.analyse import write_pictures
from worldmodel.cli.output import SUMMARIES, write_result
from worldmodel.devices import choose_device
from worldmodel.errors import WorldModelError
from worldmodel.evaluation.comparison import Comparison
from worldmodel.evaluation.sweep import Sweep, divide
from worldmodel.files import claim, digest_names, read_json, turn, write_bytes
from worldmodel.folder import write_parts
from worldmodel.schema import as_record
from worldmodel.settings import CONFIGS, Settings, combinations, load_settings, with_preset

FOLDER = "WORLDMODEL_SWEEP"  # Hydra reads its folder from this variable, so that no character of a path is syntax.
INPUTS = ("data", "score_on", "scene", "split", "clip", "fps", "episodes", "model")  # One table has the same in all.
LONGEST_NAME = 150  # Of a variant's folder.
HYDRA = [
    "hydra/job_logging=disabled",
    "hydra/hydra_logging=disabled",
    "hydra.output_subdir=null",
    "hydra.job.chdir=false",
]


def _variant_label(words: list[str]) -> str:
    """A run's overrides, without those that the command itself adds."""
    return " ".join(word for word in words if not re.match(r"preset=sweep$|sweep\.seed=", word)) or "default"


def _run_folder(out: Path, label: str, seed: int) -> Path:
    name = re.sub(r"[^\w=.,-]", "_", label.replace(" ", ","))[:LONGEST_NAME]
    return out / "runs" / f"{name}-{digest_names([label])[:4]}" / f"seed{seed}"


def _run_variant(arguments: Namespace, sweep: Sweep, settings: Settings, label: str) -> None:
    """Train and score one variant with one seed, unless its folder already has the result."""
    settings.permanence = settings.permanence.with_default_dilation(settings.perception.ten_dilation)
    seed = settings.sweep.seed
    folder = _run_folder(arguments.out, label, seed)
    with turn(folder):
        claim(folder / "settings.json", as_record(settings))
        if (folder / outputs.RESULT).exists():
            return
        print(f"{label}, seed {seed}", flush=True)
        model, analysis = sweep.run(settings, folder / "work")
        write_parts(folder, model.parts(), [arguments.command_line])
        write_pictures(folder, label, analysis)
        result = {"variant": label, "seed": seed, "scores": analysis.sections, "per_clip": analysis.streams}
        write_result(Namespace(**vars(arguments) | {"out": folder}), settings, result)


@contextmanager
def _as_hydra_program(words: list[str], folder: Path) -> Iterator[None]:
    """Hydra reads the process's own arguments, and would print our errors instead of raising them."""
    argv = sys.argv
    environment = dict(os.environ)
    sys.argv = ["worldmodel", "--multirun", *HYDRA, f"hydra.sweep.dir=${{oc.env:{FOLDER}}}", *words]
    os.environ.update({FOLDER: str(folder.absolute()), "HYDRA_FULL_ERROR": "1"})
    try:
        yield
    finally:
        sys.argv = argv
        os.environ.clear()
        os.environ.update(environment)


def _write_comparison(out: Path) -> None:
    comparison = Comparison([read_json(path) for path in sorted(out.glob(f"runs/*/*/{outputs.RESULT}"))])
    if not comparison.variants:
        return
    files = comparison.files()
    with turn(out / "work" / "table"):
        outputs.reserve(out, files)
        for name, content in files.items():
            write_bytes(out / name, content)
        outputs.seal(out)
    print(comparison.markdown(), f"table and plots: {out}", sep="\n")


def _checked_overrides(arguments: Namespace) -> list[str]:
    """The words for Hydra. A mistake in any run's is reported before the first run, and not after hours."""
    seeds = ",".join(map(str, range(arguments.seed, arguments.seed + arguments.seeds)))
    words = [*with_preset("sweep", arguments.overrides), f"sweep.seed={seeds}"]
    for combination in combinations([word for word in words if not word.lstrip("+").startswith("hydra")]):
        load_settings(combination)
    return words


def _claim_folder(arguments: Namespace) -> None:
    """Tie the output folder to this sweep's inputs, so that its table compares like with like."""
    record = arguments.out / "work" / "sweep.json"
    if not record.exists():
        outputs.set_aside(arguments.out, [*outputs.FILES["sweep"], *SUMMARIES])
    claim(record, {flag: str(getattr(arguments, flag)) for flag in INPUTS})


def run(arguments: Namespace) -> None:
    """Run every combination of the overrides with every seed, and compare all the runs in the output folder."""
    sources.check_choices(arguments)
    words = _checked_overrides(arguments)
    work = arguments.out / "work"
    training, scored = divide(sources.selection(arguments), arguments.score_on)
    device = choose_device(arguments.device)
    sweep = Sweep(work, training, scored, arguments.scene, device, arguments.model, arguments.backbone)
    _claim_folder(arguments)

    def job(composed: DictConfig) -> None:
        settings = cast(Settings, OmegaConf.to_object(composed))
        _run_variant(arguments, sweep, settings, _variant_label(list(HydraConfig.get().overrides.task)))

    try:
        with _as_hydra_program(words, work / f"hydra-{digest_names(words)}"):
            hydra.main(str(CONFIGS), "config", version_base="1.3")(job)()
    except HydraException as error:
        raise WorldModelError(f"Hydra cannot run this sweep: {str(error).splitlines()[0]}") from error
    finally:
        _write_comparison(arguments.out)
