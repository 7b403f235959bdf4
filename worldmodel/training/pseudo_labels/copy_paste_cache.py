"""The cache of collages, made from a feature cache's own frames and objects."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator

from worldmodel.data.caching import clip_inputs, fill, read_inputs
from worldmodel.data.store import Store
from worldmodel.perception.backbones import Backbone
from worldmodel.perception.encoders.isee.encoder import ISEEEncoder
from worldmodel.training.pseudo_labels.copy_paste import CROWD, UNKNOWN, collage, printed
from worldmodel.training.pseudo_labels.cutouts import Cutout, cut_out, singles, whole_objects
from worldmodel.training.pseudo_labels.motion import BACKGROUND, FOREGROUND
from worldmodel.training.windows import frame_picker

GROUP = 32  # Collages per entry of the cache.
STYLES = ("camouflage", "plain", "prints", "plain", "plain", "prints")  # Of the entries, in turn.
NEIGHBOURS = 40  # Clips this close in the data's order are taken to show one kind of scene.


def find_regions(features: Store, motion: Store, perception: ISEEEncoder, folder: Path) -> Store:
    def compute(clip: str) -> dict[str, np.ndarray]:
        regions = np.stack([frame.regions.byte().cpu() for frame in perception.grids(*read_inputs(features, clip))])
        single = singles(regions)
        objects = whole_objects(regions, single, motion.read(clip, "labels") == FOREGROUND)
        return {"objects": objects, "single": single, "regions": regions}

    return fill(Store.create(folder, "regions"), features.clips(), compute)


class CopyPasteSampler:
    def __init__(self, features: Store, motion: Store, regions: Store) -> None:
        self.features, self.motion, self.regions = features, motion, regions
        self.clips, self.pick = regions.clips(), frame_picker(regions)
        self.clip_weights = np.sqrt([regions.read(clip, "objects")[:, 2].sum() for clip in self.clips])

    def _cutout(self, rng: Generator, chances: np.ndarray) -> Cutout:
        """Large objects are preferred, since they have more detail."""
        clip = self.clips[rng.choice(len(chances), p=chances / chances.sum())]
        frame, region, _ = max(rng.choice(self.regions.read(clip, "objects"), 2), key=lambda row: row[2])
        return cut_out(self.features.read(clip, "pixels")[frame], self.regions.read(clip, "regions")[frame] == region)

    def _print(self, rng: Generator) -> np.ndarray:
        """The busiest of a few frames."""
        frames = [self.features.read(clip, "pixels")[frame] for clip, frame in self.pick(rng, 4)]
        return max(frames, key=lambda frame: np.median(abs(np.diff(frame.mean(-1), axis=0))))

    def compose(self, rng: Generator, size: int, style: str) -> tuple[np.ndarray, np.ndarray]:
        """The pasted objects come from scenes like the frame's own, like another's, or from anywhere."""
        (clip, frame), (other, _) = self.pick(rng, 2)
        regions, labels = self.regions.read(clip, "regions")[frame], self.motion.read(clip, "labels")[frame]
        owners = np.where(regions > 0, regions + CROWD * ~self.regions.read(clip, "single")[frame][regions], 0)
        owners[(regions > 0) == (labels == BACKGROUND)] = UNKNOWN
        kind = rng.integers(3)
        gaps = abs(np.arange(len(self.clips)) - self.clips.index(other if kind else clip))
        chances = self.clip_weights * np.where((gaps <= NEIGHBOURS) | (kind == 2), 1, 1e-6)
        cutouts = [self._cutout(rng, chances) for _ in range(rng.integers(3, 10))]
        if style == "prints":
            cutouts = [printed(rng, one, self._print(rng)) if rng.random() < 0.6 else one for one in cutouts]
        return collage(
            rng,
            self.features.read(clip, "pixels")[frame],
            owners.astype(np.uint8),
            cutouts,
            size,
            style == "camouflage",
        )

    def cache(
        self, count: int, backbone: Callable[[], Backbone], perception: ISEEEncoder, folder: Path, seed: int
    ) -> Store:
        def compute(name: str) -> dict[str, np.ndarray]:
            rng, style = np.random.default_rng([seed, int(name)]), STYLES[int(name) % len(STYLES)]
            images, owners = zip(
                *(self.compose(rng, perception.config.backbone.size, style) for _ in range(GROUP)), strict=True
            )
            inputs = clip_inputs(np.stack(images), backbone())
            features = perception.reducer(torch.from_numpy(inputs["features"]).to(perception.device))
            return {"features": features.half().cpu().numpy(), "pixels": inputs["pixels"], "owners": np.stack(owners)}

        return fill(Store.create(folder, "collages"), [f"{n:05d}" for n in range(-(-count // GROUP))], compute)
