"""Every command's flags."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

OVERRIDES = "Trailing key=value words are Hydra overrides, such as plan.horizon=16; `worldmodel info` lists the keys."
CONVERT = "Turn an encoder of the iSEE authors' release, with its walkers, into a model."
DATA = "a video, an array, a folder of frames or of clips, a dataset, or movi_a to movi_f"


def _at_least(least: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if not least <= int(text) < 2**32:
            raise ArgumentTypeError(f"must be at least {least} and below 2^32")
        return int(text)

    return integer


def _parser() -> ArgumentParser:
    parser = ArgumentParser("worldmodel", description="Find the objects in a video, learn how they move, and plan.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, computes: bool = True) -> ArgumentParser:
        sub = commands.add_parser(name, help=purpose, description=purpose, epilog=OVERRIDES, allow_abbrev=False)
        sub.add_argument("--model", metavar="NAME|DIR", help="a bundled model or a model folder")
        if name != "sweep":
            sub.add_argument(
                "--config", type=Path, metavar="FILE", help="settings in YAML, such as a run's config.yaml"
            )
        if computes:
            sub.add_argument("--out", type=Path, default=Path("runs", name), metavar="DIR", help="default: %(default)s")
            sub.add_argument("--seed", type=_at_least(0), default=0, metavar="N", help="default: %(default)s")
            sub.add_argument("--device", default="auto", help="cpu, cuda, cuda:1, ...; default: CUDA if present")
            sub.add_argument("--backbone", type=Path, metavar="DIR", help="a local copy of the backbone")
        return sub

    plan = command("plan", "Arrange a clip's objects in imagination, and record it.")
    plan.add_argument("--goal", default="star", help="star (default), circle, line, grid, JSON points or an image")
    plan.add_argument("--planner", default="gradient", help="gradient (default), cem, icem, mppi or hybrid")
    plan.add_argument("--episodes", type=_at_least(1), default=1, metavar="N", help="plans: of as many clips, or seeds")
    predict = command("predict", "Forecast a clip's future, and record it.")
    predict.add_argument("--actions", type=Path, metavar="FILE", help="a plan.npz, or a .npy of actions (H, K, 4)")
    predict.add_argument("--horizon", type=_at_least(1), default=10, metavar="N", help="steps without --actions")
    for sub in (plan, predict):
        sub.add_argument("--slow", type=_at_least(1), default=1, metavar="N", help="slow motion, with dynamics=ode")
        source = sub.add_mutually_exclusive_group()
        source.add_argument("--video", "--data", dest="data", type=Path, metavar="PATH", help=DATA)
        source.add_argument("--scene", default="tabletop", help="or generate: tabletop (default), thrown or novel")

    track = command("track", "Find a video's objects, follow them through occlusions, and record it.")
    source = track.add_mutually_exclusive_group(required=True)
    source.add_argument("data", nargs="?", type=Path, metavar="PATH", help=DATA)
    source.add_argument("--scene", help="a generated scene instead: cones, cones-moving, tabletop or thrown")

    control = command("control", "Drive a Gymnasium environment from pixels, and record it.")
    control.add_argument("--env", required=True, metavar="[MODULE:]ID", help="such as worldmodel/Push-v0")
    control.add_argument("--goal", help="a shape, points or an image; default: the environment's, or from play")
    control.add_argument("--planner", default="icem", help="icem (default), cem, mppi, gradient or hybrid")
    control.add_argument("--episodes", type=_at_least(1), default=1, metavar="N", help="with consecutive seeds")
    control.add_argument("--steps", type=_at_least(1), metavar="N", help="default: 50, or until a goal task ends")
    control.add_argument("--split", choices=["test", "tune"], default="test", help="of the seeds")
    for sub in (plan, predict, control):
        sub.add_argument("--gif", action="store_true", help="also write the recording as a GIF")

    collect = command("collect", "Record generated clips, or episodes of play.")
    collect.add_argument("--masks", action="store_true", help="also store the true masks, for `eval --data`")
    collect.add_argument("--env", metavar="[MODULE:]ID", help="record play in this environment, with its actions")
    collect.add_argument("--episodes", type=_at_least(1), default=200, metavar="N", help="of --env; default: 200")
    cache = command("cache", "Turn clips into cached features or, with --model, slots.")
    train = command("train", "Train a model into --out, or resume there.")
    train.add_argument("stage", choices=["encoder", "walker", "dynamics", "all"])
    train.add_argument("--from", dest="start", metavar="NAME|DIR", help="fine-tune this model on --data, with `all`")
    cache.add_argument("--data", type=Path, metavar="PATH", help="clips or a cache; default: generated scenes")
    source = train.add_mutually_exclusive_group()
    source.add_argument(
        "--data", type=Path, metavar="PATH", help="clips, a cache or episodes; default: generated scenes"
    )
    source.add_argument("--env", metavar="[MODULE:]ID", help="train an agent by play in a Gymnasium environment")
    for sub in (control, collect, train):
        sub.add_argument("--camera", metavar="NAME", help="which image of an environment or a log to use, or render")
    evaluate = command("eval", "Score a model's masks, dynamics and plans, or its object permanence.")
    evaluate.add_argument("--data", type=Path, metavar="PATH", help="clips; default: generated test scenes")
    evaluate.add_argument("--scene", action="append", help="default: tabletop, thrown, novel; or cones, cones-moving")
    evaluate.add_argument("--planner", action="append", help="default: gradient and cem")
    evaluate.add_argument("--episodes", type=_at_least(1), metavar="N", help="default: 20 per family, or all of --data")
    analyse = command("analyse", "Score an encoder as the ICC paper does, and draw its two streams.")
    analyse.add_argument("--data", type=Path, metavar="PATH", help="clips with masks; default: generated test scenes")
    analyse.add_argument("--episodes", type=_at_least(1), metavar="N", help="default: 40 scenes, or all of --data")
    sweep = command("sweep", "Train and compare encoders, such as encoder=isee,randsfq cycle=none,icc.")
    sweep.add_argument("--data", type=Path, metavar="PATH", help="clips or a cache; default: generated scenes")
    sweep.add_argument("--score-on", type=Path, metavar="PATH", help="clips with masks; default: the validation split")
    sweep.add_argument("--seeds", type=_at_least(1), default=1, metavar="N", help="runs of each variant; default: 1")
    for sub in (analyse, sweep):
        sub.add_argument("--scene", default="thrown", help="the generated scenes that are scored; default: thrown")
    for sub in (track, cache, train, sweep):
        sub.add_argument("--episodes", type=_at_least(1), metavar="N", help="take only the first N clips of the data")
    for sub in (plan, predict, track, cache, train, evaluate, analyse, sweep):
        usual = "train" if sub in (cache, train, sweep) else "validation"
        sub.set_defaults(usual_split=usual)
        scenes = "; of generated scenes, test (default) or tune" if sub in (evaluate, analyse) else ""
        sub.add_argument("--split", metavar="NAME", help=f"of a dataset, by default {usual}{scenes}")
        sub.add_argument("--clip", metavar="NAME", help="take only this clip of the data; * stands for anything")
        sub.add_argument("--fps", type=float, metavar="N", help="default: the data's own; 12 for folders and arrays")
    convert = commands.add_parser("convert", help=CONVERT, description=CONVERT, allow_abbrev=False)
    convert.add_argument("encoder", type=Path, metavar="FILE", help="such as checkpoints/isee_movi_c.safetensors")
    convert.add_argument("--out", type=Path, required=True, metavar="DIR", help="the new model folder")
    convert.add_argument("--walker", type=Path, action="append", metavar="FILE", help="default: those beside it")
    convert.add_argument("--size", type=_at_least(1), metavar="N", help="of its input; default: by the file's name")
    convert.add_argument("--anchor-distance", type=float, metavar="D", help="the walkers' dmax; default: by the names")
    info = command("info", "Describe a model or a cache, the settings and this machine.", computes=False)
    info.add_argument("--data", type=Path, metavar="DIR", help="a cache")
    return parser


def parse(words: list[str]) -> Namespace:
    parser = _parser()
    # `track` takes a path, which is not to be mistaken for an override.
    overrides = [
        w
        for flag, w in pairwise(words)
        if words[0] == "track"
        and flag not in ("--out", "--clip", "--config")
        and re.match(r"[\w.+]+=", w)
        and not Path(w).exists()
    ]
    arguments, rest = parser.parse_known_args([word for word in words if word not in overrides])
    if unknown := [word for word in rest if word.startswith("-") or "=" not in word]:
        parser.exit(2, f"worldmodel: error: unrecognised arguments: {' '.join(unknown)}\n")
    if arguments.command == "convert" and rest:
        parser.exit(2, f"worldmodel: error: convert takes no settings: {' '.join(rest)}\n")
    arguments.overrides = rest + overrides
    return arguments
