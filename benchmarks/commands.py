"""Each command through the command line and through the API, at a usual size and at ten times it.

The command's time includes starting Python and loading the models; the API's does not. The clips are test scenes.

    python -m benchmarks.commands [WORD]    # Only the rows that have this word.
"""

import statistics
import sys
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import cv2
import gymnasium
import numpy as np

from benchmarks.timing import command, seconds
from worldmodel import Agent, WorldModel, find_clips
from worldmodel.data.caching import cache_features
from worldmodel.envs.scenes import generate
from worldmodel.perception.encoders.features import with_backbone
from worldmodel.settings import load_settings
from worldmodel.training.api import train
from worldmodel.viz.drawing import PALETTE
from worldmodel.viz.video import write_video

SIZE = 224
STEPS = {"figure": 80, "votes": 5, "encoder": 5, "walker": 4, "dynamics": 40}  # Of each stage, at the usual size.
START_UP = {"--help": 0, "plan --nonsense": 2, "plan --goal star": 0}  # Command lines, with their exit codes.


class Case(NamedTuple):
    """One row of the table."""

    name: str
    command_line: str
    call: Callable[[], object]  # The same work through the API.


def _video(name: str, frames: int) -> np.ndarray:
    write_video(Path(name), generate("tabletop", "test", 100, frames).frames, 12)
    return next(find_clips(name)).read(SIZE)


def _discs(count: int) -> np.ndarray:
    """A still clip of discs in rows of five."""
    image = np.full((SIZE, SIZE, 3), 190, np.uint8)
    for index in range(count):
        row, column = divmod(index, 5)
        cv2.circle(image, (24 + 44 * column, 24 + 44 * row), 8, (0.8 * PALETTE[1 + index]).tolist(), -1)
    return np.stack([image] * 24)


def planning(model: WorldModel) -> Iterator[Case]:
    """Plans and tracks."""
    short = _video("short.mp4", 24)
    long = _video("long.mp4", 240)
    yield Case("plan: 24 frames", "plan --video short.mp4", partial(model.plan, short))
    yield Case("plan: 240 frames", "plan --video long.mp4", partial(model.plan, long))
    for planner, override in (
        ("cem", "plan.cem.samples=64"),
        ("cem", "plan.cem.samples=640"),
        ("gradient", "plan.horizon=100"),
    ):
        call = partial(model.plan, short, planner=planner, config=load_settings([override]).plan)
        yield Case(f"plan: {override}", f"plan --video short.mp4 --planner {planner} {override}", call)
    for count in (5, 24):
        discs = _discs(count)
        np.save("discs.npy", discs)
        call = partial(model.plan, discs, "circle")
        yield Case(f"plan: {count} objects", "plan --video discs.npy --goal circle", call)
    yield Case("track: 24 frames", "track short.mp4", partial(model.track, short))
    yield Case("track: 240 frames", "track long.mp4", partial(model.track, long))


def _episode(agent: Agent, steps: int) -> None:
    with gymnasium.make("worldmodel/Push-v0", max_steps=steps, stop_at_goal=False) as env:
        observation, _ = env.reset(seed=0)
        for _ in range(steps):
            observation = env.step(agent.act(observation))[0]


def control() -> Iterator[Case]:
    """Episodes of Push."""
    for steps, samples in ((30, 64), (300, 64), (30, 640)):
        override = f"control.icem.samples={samples}"
        agent = Agent.load("push", config=load_settings([override]).control)
        line = f"control --env worldmodel/Push-v0 max_steps={steps} stop_at_goal=false {override}"
        yield Case(f"control: {steps} steps, {samples} samples", line, partial(_episode, agent, steps))


def training(model: WorldModel, scale: int) -> Iterator[Case]:
    """Caching and each stage of training, at `scale` times the usual size."""
    encoder = with_backbone(model.encoder)
    clips = Path(f"clips{scale}")
    clips.mkdir()
    for seed in range(2 * scale):
        np.save(clips / f"{seed}.npy", generate("tabletop", "test", 200 + seed).frames)
    source = {clip.key(): partial(clip.steps, SIZE) for clip in find_clips(clips)}
    cache = partial(cache_features, source, encoder.config.backbone, encoder.backbone, Path(f"features{scale}"))
    yield Case(f"cache: {2 * scale} clips of 24 frames", f"cache --data {clips}", cache)

    features = cache().folder
    overrides = [f"training.{stage}.steps={scale * steps}" for stage, steps in STEPS.items()]
    overrides.append(f"training.collages={32 * scale}")
    for stage, base in (("encoder", None), ("walker", "default"), ("dynamics", "default")):
        line = f"train {stage} --data {features} {' '.join(overrides)}" + (f" --model {base}" if base else "")
        call = partial(train, stage, out=f"{stage}{scale}", data=features, model=base, settings=overrides)
        yield Case(f"train {stage}: x{scale}", line, call)


def main(word: str) -> None:
    """Print the rows that have this word, as a Markdown table."""
    model = WorldModel.load()
    model.plan(generate("tabletop", "tune", 0, 4).frames)  # It loads the backbone.
    print("| Work | Command, s | API, s |\n| --- | --- | --- |")
    for line, code in START_UP.items():
        if word in line:
            print(f"| {line} | {statistics.median(command(line, code) for _ in range(3)):.2f} | |", flush=True)
    for number, case in enumerate(chain(planning(model), control(), training(model, 1), training(model, 10))):
        if word in case.name:
            as_command = command(f"{case.command_line} --out out{number}")
            print(f"| {case.name} | {as_command:.1f} | {seconds(case.call):.1f} |", flush=True)


if __name__ == "__main__":
    with TemporaryDirectory() as folder, chdir(folder):
        main(sys.argv[1] if len(sys.argv) > 1 else "")
