"""Time the caching of a video's features beside the backbone alone, on the same frames.

python benchmarks/caching.py VIDEO
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from worldmodel import find_clips
from worldmodel.data.caching import cache_features
from worldmodel.perception.backbone import Backbone
from worldmodel.perception.checkpoints import BackboneConfig


def seconds(work: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def main() -> None:
    clip, backbone = next(find_clips(sys.argv[1])), Backbone(BackboneConfig())
    frames = clip.read(backbone.config.size)
    with TemporaryDirectory() as folder:
        cache_features({}, backbone, Path(folder))  # What is done once per cache; it also warms the backbone up.
        cached = seconds(
            cache_features, {clip.key(): partial(clip.steps, backbone.config.size)}, backbone, Path(folder)
        )
    alone = seconds(backbone, frames)
    print(f"frames per second: {len(frames) / alone:.1f} for the backbone alone, {len(frames) / cached:.1f} cached")


if __name__ == "__main__":
    main()
