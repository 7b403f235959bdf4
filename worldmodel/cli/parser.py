"""Every command's flags."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace, _ActionsContainer
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

OVERRIDES = "Trailing key=value words are Hydra overrides, such as plan.horizon=16; `worldmodel info` lists the keys."
DATA = "a video, an array, a folder of frames or of clips, a dataset, or movi_a to movi_f"
ENV = "[MODULE:]ID"
FILM = "or film random play in an environment; default for an agent: its own"


def _at_least(least: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if not least <= int(text) < 2**32:
            raise ArgumentTypeError(f"must be at least {least} and below 2^32")
        return int(text)

    return integer


# Flags that several commands share.


def _count(command: ArgumentParser, flag: str, purpose: str, default: int | None = None) -> None:
    command.add_argument(flag, type=_at_least(1), default=default, metavar="N", help=purpose)


def _data(command: _ActionsContainer, purpose: str) -> None:
    command.add_argument("--data", type=Path, metavar="PATH", help=purpose)


def _model(command: ArgumentParser) -> None:
    command.add_argument("--model", metavar="NAME|DIR", help="a model folder, or else a bundled model or agent")


def _config(command: ArgumentParser) -> None:
    command.add_argument("--config", type=Path, metavar="FILE", help="settings in YAML, such as a run's config.yaml")


def _run_flags(command: ArgumentParser, has_config: bool = True) -> None:
    _model(command)
    if has_config:
        _config(command)
    out = Path("runs", command.prog.split()[-1])
    command.add_argument("--out", type=Path, default=out, metavar="DIR", help="default: %(default)s")
    command.add_argument("--seed", type=_at_least(0), default=0, metavar="N", help="default: %(default)s")
    command.add_argument("--device", default="auto", help="cpu, cuda, cuda:1, ...; default: CUDA if present")
    command.add_argument("--backbone", type=Path, metavar="DIR", help="a local copy of the backbone")


def _clip_flags(command: ArgumentParser, usual_split: str, splits_scenes: bool = False) -> None:
    command.set_defaults(usual_split=usual_split)
    of_scenes = "; of generated scenes, test (default) or tune" if splits_scenes else ""
    command.add_argument("--split", metavar="NAME", help=f"of a dataset, by default {usual_split}{of_scenes}")
    command.add_argument("--clip", metavar="NAME", help="take only this clip of the data; * stands for anything")
    command.add_argument("--fps", type=float, metavar="N", help="default: the data's own; 12 for folders and arrays")


def _first_clips(command: ArgumentParser) -> None:
    _count(command, "--episodes", "take only the first N clips of the data")


def _camera(command: ArgumentParser) -> None:
    command.add_argument("--camera", metavar="NAME", help="which image of an environment or a log to use, or render")


def _gif(command: ArgumentParser) -> None:
    command.add_argument("--gif", action="store_true", help="also write the recording as a GIF")


def _scored_scenes(command: ArgumentParser) -> None:
    command.add_argument("--scene", default="thrown", help="the generated scenes that are scored; default: thrown")


def _imagination_flags(command: ArgumentParser) -> None:
    _count(command, "--slow", "slow motion, with dynamics=ode", default=1)
    source = command.add_mutually_exclusive_group()
    source.add_argument("--video", "--data", dest="data", type=Path, metavar="PATH", help=DATA)
    source.add_argument("--scene", help="or generate: tabletop (default), thrown or novel")
    source.add_argument("--env", metavar=ENV, help=FILM)
    _camera(command)
    _gif(command)
    _clip_flags(command, "validation")


# Each command's flags.


def _plan(command: ArgumentParser) -> None:
    _run_flags(command)
    command.add_argument("--goal", default="star", help="star (default), circle, line, grid, JSON points or an image")
    command.add_argument("--planner", default="gradient", help="gradient (default), cem, icem, mppi or hybrid")
    _count(command, "--episodes", "plans: of as many clips, or seeds", default=1)
    _imagination_flags(command)


def _predict(command: ArgumentParser) -> None:
    _run_flags(command)
    command.add_argument("--actions", type=Path, metavar="FILE", help="a plan.npz, or a .npy of actions (H, K, A)")
    _count(command, "--horizon", "steps without --actions", default=10)
    _imagination_flags(command)


def _track(command: ArgumentParser) -> None:
    _run_flags(command)
    source = command.add_mutually_exclusive_group()
    source.add_argument("data", nargs="?", type=Path, metavar="PATH", help=DATA)
    source.add_argument("--scene", help="a generated scene instead: cones, cones-moving, tabletop or thrown")
    source.add_argument("--env", metavar=ENV, help=FILM)
    _camera(command)
    _first_clips(command)
    _clip_flags(command, "validation")


def _control(command: ArgumentParser) -> None:
    _run_flags(command)
    command.add_argument("--env", required=True, metavar=ENV, help="such as worldmodel/Push-v0")
    command.add_argument("--goal", help="a shape, points or an image; default: the environment's, or from play")
    command.add_argument("--planner", default="icem", help="icem (default), cem, mppi, gradient or hybrid")
    _count(command, "--episodes", "with consecutive seeds", default=1)
    _count(command, "--steps", "default: 50, or until a goal task ends")
    command.add_argument("--split", choices=["test", "tune"], default="test", help="of the seeds")
    _gif(command)
    _camera(command)


def _collect(command: ArgumentParser) -> None:
    _run_flags(command)
    command.add_argument("--masks", action="store_true", help="also store the true masks, for `eval --data`")
    command.add_argument("--env", metavar=ENV, help="record play in this environment, with its actions")
    _count(command, "--episodes", "of --env; default: 200", default=200)
    _camera(command)


def _cache(command: ArgumentParser) -> None:
    _run_flags(command)
    _data(command, "clips or a cache; default: generated scenes")
    _first_clips(command)
    _clip_flags(command, "train")


def _train(command: ArgumentParser) -> None:
    _run_flags(command)
    command.add_argument("stage", choices=["encoder", "walker", "dynamics", "all"])
    command.add_argument("--from", dest="start", metavar="NAME|DIR", help="fine-tune this model on --data, with `all`")
    source = command.add_mutually_exclusive_group()
    _data(source, "clips, a cache or episodes; default: generated scenes")
    source.add_argument("--env", metavar=ENV, help="train an agent by play in a Gymnasium environment")
    _camera(command)
    _first_clips(command)
    _clip_flags(command, "train")


def _eval(command: ArgumentParser) -> None:
    _run_flags(command)
    _data(command, "clips; default: generated test scenes")
    command.add_argument("--scene", action="append", help="default: tabletop, thrown, novel; or cones, cones-moving")
    command.add_argument("--planner", action="append", help="default: gradient and cem")
    _count(command, "--episodes", "default: 20 per family, or all of --data")
    _clip_flags(command, "validation", splits_scenes=True)


def _analyse(command: ArgumentParser) -> None:
    _run_flags(command)
    _data(command, "clips with masks; default: generated test scenes")
    _count(command, "--episodes", "default: 40 scenes, or all of --data")
    _scored_scenes(command)
    _clip_flags(command, "validation", splits_scenes=True)


def _sweep(command: ArgumentParser) -> None:
    _run_flags(command, has_config=False)
    _data(command, "clips or a cache; default: generated scenes")
    command.add_argument(
        "--score-on", type=Path, metavar="PATH", help="clips with masks; default: the validation split"
    )
    _count(command, "--seeds", "runs of each variant; default: 1", default=1)
    _scored_scenes(command)
    _first_clips(command)
    _clip_flags(command, "train")


def _convert(command: ArgumentParser) -> None:
    command.epilog = None
    command.add_argument("encoder", type=Path, metavar="FILE", help="such as checkpoints/isee_movi_c.safetensors")
    command.add_argument("--out", type=Path, required=True, metavar="DIR", help="the new model folder")
    command.add_argument("--walker", type=Path, action="append", metavar="FILE", help="default: those beside it")
    _count(command, "--size", "of its input; default: by the file's name")
    command.add_argument("--anchor-distance", type=float, metavar="D", help="the walkers' dmax; default: by the names")


def _info(command: ArgumentParser) -> None:
    _model(command)
    _config(command)
    command.add_argument("--data", type=Path, metavar="DIR", help="a cache")


COMMANDS = {
    "plan": (_plan, "Arrange a clip's objects in imagination, and record it."),
    "predict": (_predict, "Forecast a clip's future, and record it."),
    "track": (_track, "Find a video's objects, follow them through occlusions, and record it."),
    "control": (_control, "Drive a Gymnasium environment from pixels, and record it."),
    "collect": (_collect, "Record generated clips, or episodes of play."),
    "cache": (_cache, "Turn clips into cached features or, with --model, slots."),
    "train": (_train, "Train a model into --out, or resume there."),
    "eval": (_eval, "Score a model's masks, dynamics and plans, or its object permanence."),
    "analyse": (_analyse, "Score an encoder as the ICC paper does, and draw its two streams."),
    "sweep": (_sweep, "Train and compare encoders, such as encoder=isee,randsfq cycle=none,icc."),
    "convert": (_convert, "Turn an encoder of the iSEE authors' release, with its walkers, into a model."),
    "info": (_info, "Describe a model or a cache, the settings and this machine."),
}


def _parser() -> ArgumentParser:
    parser = ArgumentParser("worldmodel", description="Find the objects in a video, learn how they move, and plan.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (add_flags, purpose) in COMMANDS.items():
        add_flags(commands.add_parser(name, help=purpose, description=purpose, epilog=OVERRIDES, allow_abbrev=False))
    return parser


def _overrides_of_track(words: list[str]) -> list[str]:
    """`track` takes a path, for which argparse would mistake an override. A word that names a file is no override."""
    return [
        word
        for previous, word in pairwise(words)
        if re.match(r"[\w.+]+=", word) and previous not in ("--out", "--clip", "--config") and not Path(word).exists()
    ]


def parse(words: list[str]) -> Namespace:
    """Return a command line's flags, with its `key=value` words as `overrides`. A usage error ends the program."""
    parser = _parser()
    taken_out = _overrides_of_track(words) if words[:1] == ["track"] else []
    arguments, rest = parser.parse_known_args([word for word in words if word not in taken_out])
    unknown = [word for word in rest if word.startswith("-") or "=" not in word]
    if unknown:
        parser.exit(2, f"worldmodel: error: unrecognised arguments: {' '.join(unknown)}\n")
    if arguments.command == "convert" and rest:
        parser.exit(2, f"worldmodel: error: convert takes no settings: {' '.join(rest)}\n")
    arguments.overrides = rest + taken_out
    return arguments
