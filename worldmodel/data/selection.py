"""The clips that a run works on: some of the user's data, a cache, or generated scenes."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path

from worldmodel.data import generated
from worldmodel.data.caching import ClipSource, add_times, cache_features
from worldmodel.data.clips import Clip
from worldmodel.data.generated import ScenesConfig
from worldmodel.data.readers import find_clips, splits
from worldmodel.data.store import Store
from worldmodel.data.truth import LabelSource
from worldmodel.errors import WorldModelError
from worldmodel.frames import MASK_SIZE
from worldmodel.perception.backbones import Backbone, BackboneConfig


def _is_named(name: str, pattern: str) -> bool:
    """The pattern may leave out folders in front, and the suffix."""
    wildcards = re.escape(pattern).replace(re.escape("*"), ".*")
    return bool(re.fullmatch(rf"(.*/)?{wildcards}(\.\w+)?", name, re.S))


def _steps(clips: dict[str, Clip], size: int) -> ClipSource:
    return {key: partial(clip.steps, size) for key, clip in clips.items()}


@dataclass(frozen=True)
class Selection:
    """A choice of clips.

    Attributes:
        data: What `find_clips` takes, or a cache. None stands for generated scenes.
        split: The split of a dataset that has several.
        clip: Take only the clips of this name, in which * stands for anything.
        fps: Take the frames as evenly spaced at this rate.
        episodes: Take at most this many clips.
        seed: That of the first generated scene.
        usual_split: The split to read if none is named.
        held_out: Divide the clips, and take those that are held out for scoring (True) or the rest (False).
    """

    data: Path | None = None
    split: str | None = None
    clip: str | None = None
    fps: float | None = None
    episodes: int | None = None
    seed: int = 0
    usual_split: str = "train"
    held_out: bool | None = None

    @property
    def cache_kind(self) -> str | None:
        """What the data caches, or None if it is not a cache."""
        return Store.kind(self.data) if self.data else None

    def clips(self) -> Iterator[Clip]:
        """Return the chosen clips of the data. There is at least one."""
        assert self.data is not None
        found = find_clips(self.data, self.split, self.fps, self.usual_split)
        if self.held_out is not None:
            found = splits.share(found, self.held_out)
        chosen = (clip for clip in found if _is_named(clip.name, self.clip or "*"))
        first = next(chosen, None)
        if first is None:
            raise WorldModelError(f"{self.data} has no " + (f"clip named {self.clip}" if self.clip else "clips"))
        return islice(chain([first], chosen), self.episodes)

    def _keyed_clips(self) -> dict[str, Clip]:
        return {clip.key(): clip for clip in self.clips()}

    def frames(self, scenes: ScenesConfig, size: int) -> ClipSource:
        """Return the frames of the data's clips, stretched to a square of this size, or else those of `scenes`."""
        if self.data is None:
            return generated.frame_source(generated.scene_keys(scenes, self.seed))
        return _steps(self._keyed_clips(), size)

    def features(
        self, scenes: ScenesConfig, config: BackboneConfig, backbone: Callable[[], Backbone], folder: Path
    ) -> Store:
        """Return the data if it is a feature cache. Otherwise cache its clips, or else `scenes`, in `folder`."""
        if self.data is None:
            return cache_features(self.frames(scenes, config.size), config, backbone, folder)
        if self.cache_kind:
            return Store(self.data, "features")
        clips = self._keyed_clips()
        store = cache_features(_steps(clips, config.size), config, backbone, folder)
        add_times(store, clips)
        return store

    def labels(self, scenes: ScenesConfig) -> LabelSource:
        """Return the true masks of the clips that `features` caches. A cache has none."""
        if self.data is None:
            return generated.label_source(generated.scene_keys(scenes, self.seed))
        if self.cache_kind:
            return {}
        return {clip.key(): partial(clip.labels, MASK_SIZE) for clip in self.clips()}
