"""The share of tracking time that TEN and the walker take: `python -m benchmarks.permanence`."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.timing import seconds
from worldmodel import WorldModel
from worldmodel.envs.scenes import generate
from worldmodel.perception.encoders.isee import encoder
from worldmodel.perception.permanence.occlusion import OcclusionTracker

# All that runs for TEN and the walker alone.
TIMED = (
    (OcclusionTracker, "hold"),
    (OcclusionTracker, "settle"),
    (OcclusionTracker, "walk"),
    (encoder, "_walker_input"),
)


def timed(function: Callable[..., Any], durations: list[float]) -> Callable[..., Any]:
    """Wrap a function so that the seconds of each call are added to `durations`."""

    def call(*arguments: Any) -> Any:
        began = time.perf_counter()
        result = function(*arguments)
        durations.append(time.perf_counter() - began)
        return result

    return call


def main() -> None:
    """Track a scene with occlusions, and print the time per step."""
    model = WorldModel.load()
    frames = generate("cones", "test", 0).frames
    model.track(frames[:8])  # It loads the backbone.

    durations: list[float] = []
    for owner, name in TIMED:
        setattr(owner, name, timed(getattr(owner, name), durations))
    whole = 1000 * seconds(partial(model.track, frames)) / len(frames)
    own = 1000 * sum(durations) / len(frames)
    print(f"{whole:.1f} ms a step; TEN and the walker take {own:.1f} ms, which adds {own / (whole - own):.0%}")


if __name__ == "__main__":
    main()
