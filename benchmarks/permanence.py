"""The share of tracking time that TEN and the walker take: `python -m benchmarks.permanence`."""

import time
from collections.abc import Callable
from typing import Any

from worldmodel import WorldModel
from worldmodel.envs.scenes import generate
from worldmodel.perception import tracker
from worldmodel.perception.permanence.occlusion import OcclusionTracker

spent: list[float] = []


def timed(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        began = time.perf_counter()
        result = function(*arguments)
        spent.append(time.perf_counter() - began)
        return result

    return call


def main() -> None:
    model, frames = WorldModel.load(), generate("cones", "test", 0).frames
    model.track(frames[:8])
    for owner, name in (
        (OcclusionTracker, "hold"),
        (OcclusionTracker, "settle"),
        (OcclusionTracker, "walk"),
        (tracker, "glance"),
    ):
        setattr(owner, name, timed(getattr(owner, name)))
    timed(model.track)(frames)
    whole, own = 1000 * spent[-1] / len(frames), 1000 * sum(spent[:-1]) / len(frames)
    print(f"{whole:.1f} ms a step; TEN and the walker take {own:.1f} ms, which adds {own / (whole - own):.0%}")


if __name__ == "__main__":
    main()
