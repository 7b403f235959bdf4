"""Each command through the command line and through the API, at a usual size and at ten times it.

The command's time includes starting Python and loading the models; the API's does not. The clips are test scenes.

    python -m benchmarks.commands [WORD]    # Only the rows that have this word.
"""

import json
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import gymnasium
import numpy as np

from benchmarks.timing import command, seconds
from worldmodel import Agent, WorldModel, find_clips
from worldmodel.data.caching import cache_features, cache_slots
from worldmodel.data.store import Store
from worldmodel.envs.scenes import generate
from worldmodel.folder import locate
from worldmodel.settings import load_settings
from worldmodel.training.perception_stage import train_perception
from worldmodel.training.run import Run
from worldmodel.training.stages import train_dynamics, train_walker
from worldmodel.viz.drawing import PALETTE
from worldmodel.viz.video import write_video

Case = tuple[str, str, Callable[[], object]]  # What it is, its command line, and the same work through the API.
STEPS = {"figure": 80, "votes": 5, "encoder": 5, "walker": 4, "dynamics": 40}


def _video(name: str, frames: int) -> np.ndarray:
    write_video(Path(name), generate("tabletop", "test", 100, frames).frames, 12)
    return next(find_clips(name)).read(224)


def _discs(count: int) -> np.ndarray:
    image = np.full((224, 224, 3), 190, np.uint8)
    for index in range(count):
        cv2.circle(image, (24 + 44 * (index % 5), 24 + 44 * (index // 5)), 8, (0.8 * PALETTE[1 + index]).tolist(), -1)
    return np.stack([image] * 24)


def planning(model: WorldModel) -> Iterator[Case]:
    short, long = _video("short.mp4", 24), _video("long.mp4", 240)
    yield "plan: 24 frames", "plan --video short.mp4", partial(model.plan, short)
    yield "plan: 240 frames", "plan --video long.mp4", partial(model.plan, long)
    for planner, key, size in (("cem", "cem.samples", 64), ("cem", "cem.samples", 640), ("gradient", "horizon", 100)):
        config, line = load_settings([word := f"plan.{key}={size}"]).plan, f"plan --video short.mp4 --planner {planner}"
        yield f"plan: {word}", f"{line} {word}", partial(model.plan, short, planner=planner, config=config)
    # No weight depends on the number of slots.
    description = json.loads((file := shutil.copytree(locate("default"), Path("roomy")) / "model.json").read_text())
    description["perception"]["slots"] = 32
    file.write_text(json.dumps(description))
    roomy = WorldModel.load("roomy")
    roomy.backbone = model.backbone
    for count in (5, 24):
        np.save("discs.npy", discs := _discs(count))
        line = "plan --video discs.npy --goal circle --model roomy"
        yield f"plan: {count} objects", line, partial(roomy.plan, discs, "circle")
    yield "track: 24 frames", "track short.mp4", partial(model.track, short)
    yield "track: 240 frames", "track long.mp4", partial(model.track, long)


def _episode(agent: Agent, steps: int) -> None:
    with gymnasium.make("worldmodel/Push-v0", max_steps=steps, stop_at_goal=False) as env:
        observation, _ = env.reset(seed=0)
        for _ in range(steps):
            observation = env.step(agent.act(observation))[0]


def control(_: WorldModel) -> Iterator[Case]:
    for steps, samples in ((30, 64), (300, 64), (30, 640)):
        config = load_settings([word := f"control.icem.samples={samples}"]).control
        line = f"control --env worldmodel/Push-v0 max_steps={steps} stop_at_goal=false {word}"
        yield (
            f"control: {steps} steps, {samples} samples",
            line,
            partial(_episode, Agent.load("push", config=config), steps),
        )


def training(model: WorldModel) -> Iterator[Case]:
    for size in (1, 10):
        (clips := Path(f"clips{size}")).mkdir()
        for seed in range(2 * size):
            np.save(clips / f"{seed}.npy", generate("tabletop", "test", 200 + seed).frames)
        source, api = {clip.key(): partial(clip.steps, 224) for clip in find_clips(clips)}, Path(f"api{size}")
        cache = partial(cache_features, source, model.backbone.config, model.encoder.backbone, api / "features")
        yield f"cache: {2 * size} clips of 24 frames", f"cache --data {clips}", cache

        words = [f"training.{stage}.steps={size * steps}" for stage, steps in STEPS.items()] + [
            f"training.collages={32 * size}"
        ]
        settings, features = load_settings(words), cache()
        run, rest = (
            Run(settings.training, api, 0, model.encoder.device),
            f"--data {features.folder} {' '.join(words)}",
        )
        encoder = partial(train_perception, [features], settings.perception, model.encoder.backbone, run)
        yield f"train encoder: x{size}", f"train encoder {rest}", encoder
        walker = partial(train_walker, [features], model.encoder, settings.walker, run)
        yield f"train walker: x{size}", f"train walker --model default {rest}", walker
        yield (
            f"train dynamics: x{size}",
            f"train dynamics --model default {rest}",
            partial(_dynamics, model, features, run),
        )


def _dynamics(model: WorldModel, features: Store, run: Run) -> None:
    train_dynamics(cache_slots(features, model.encoder, run.work / "slots"), model.dynamics.config, run)


def main(word: str) -> None:
    model = WorldModel.load()
    model.plan(generate("tabletop", "tune", 0, 4).frames)
    print("| Work | Command, s | API, s |\n| --- | --- | --- |")
    for line, code in {"--help": 0, "plan --nonsense": 2, "plan --goal star": 0}.items():
        if word in line:
            print(f"| {line} | {sorted(command(line, code) for _ in range(3))[1]:.2f} | |", flush=True)
    cases = (case for make in (planning, control, training) for case in make(model))
    for number, (name, line, call) in enumerate(cases):
        if word in name:
            print(f"| {name} | {command(f'{line} --out out{number}'):.1f} | {seconds(call):.1f} |", flush=True)


if __name__ == "__main__":
    with TemporaryDirectory() as folder, chdir(folder):
        main(sys.argv[1] if sys.argv[1:] else "")
