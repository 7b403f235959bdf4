"""Time the caching of a video's features beside the backbone alone, on the same frames.

python -m benchmarks.caching VIDEO
"""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import seconds
from worldmodel import find_clips
from worldmodel.data.caching import cache_features
from worldmodel.perception.backbones import BackboneConfig, build_backbone


def main() -> None:
    """Print the frames per second of both."""
    clip = next(find_clips(sys.argv[1]))
    backbone = build_backbone(BackboneConfig())
    frames = clip.read(backbone.config.size)
    with TemporaryDirectory() as folder:
        cache = partial(cache_features, config=backbone.config, backbone=lambda: backbone, folder=Path(folder))
        cache({})  # What is done once per cache; it also warms the backbone up.
        cached = seconds(partial(cache, {clip.key(): partial(clip.steps, backbone.config.size)}))
    alone = seconds(partial(backbone, frames))
    print(f"frames per second: {len(frames) / alone:.1f} for the backbone alone, {len(frames) / cached:.1f} cached")


if __name__ == "__main__":
    main()
