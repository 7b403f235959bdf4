"""The cache of copy-paste images, made from a feature cache's own frames and objects."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator

from worldmodel.data.caching import clip_inputs, embedded, fill
from worldmodel.data.store import Store
from worldmodel.perception.backbones import Backbone
from worldmodel.perception.encoders.isee.encoder import ISEEEncoder
from worldmodel.training.pseudo_labels.copy_paste import CROWD, UNKNOWN, copy_paste
from worldmodel.training.pseudo_labels.cutouts import Cutout, cut_out, single_regions, whole_objects
from worldmodel.training.pseudo_labels.motion import BACKGROUND, FOREGROUND
from worldmodel.training.pseudo_labels.photometric import printed
from worldmodel.training.windows import frame_picker

IMAGES_PER_ENTRY = 32
STYLES = ("camouflage", "plain", "prints", "plain", "plain", "prints")  # Of the cache's entries, in turn.
FEWEST_PASTED, MOST_PASTED = 3, 9
PRINT_CHANCE = 0.6  # That an object has a print, in the style "prints".
PRINT_CANDIDATES = 4
SIMILAR_CLIPS = 40  # Clips this close in the data's order are taken to show one kind of scene.
SOURCES = ("own scene", "other scene", "anywhere")  # Of one image's objects.
AREA = 2  # The column of `whole_objects` that holds it.


def find_regions(features: Store, motion: Store, perception: ISEEEncoder, folder: Path) -> Store:
    """Cache each clip's foreground regions, and which of them can be cut out.

    Args:
        features: The clips.
        motion: Their motion labels.
        perception: The encoder whose foreground network finds the regions.
        folder: Where the cache is kept.
    """

    @torch.no_grad()
    def compute(clip: str) -> dict[str, np.ndarray]:
        frames = embedded(perception, features, clip)
        regions = np.stack([frame.regions[0].byte().cpu() for frame in frames])
        single = single_regions(regions)
        objects = whole_objects(regions, single, moving=motion.read(clip, "labels") == FOREGROUND)
        return {"objects": objects, "single": single, "regions": regions}

    return fill(Store.create(folder, "regions"), features.clips(), compute)


class CopyPasteSampler:
    """Draws copy-paste images from clips' features, their motion labels and their `find_regions`.

    Attributes:
        clip_weights: How often each clip gives an object. All are zero if there is nothing to cut out.
    """

    def __init__(self, features: Store, motion: Store, regions: Store) -> None:
        self.features = features
        self.motion = motion
        self.regions = regions
        self.clips = regions.clips()
        self.pick_frames = frame_picker(regions)
        self.clip_weights = np.sqrt([regions.read(clip, "objects")[:, AREA].sum() for clip in self.clips])

    def compose(self, rng: Generator, size: int, style: str) -> tuple[np.ndarray, np.ndarray]:
        """One image (size, size, 3) in one of the `STYLES`, and its pixels' owners (S, S)."""
        (clip, frame), (other_clip, _) = self.pick_frames(rng, 2)
        weights = self._source_weights(rng, clip, other_clip)
        count = rng.integers(FEWEST_PASTED, MOST_PASTED + 1)
        cutouts = [self._draw_cutout(rng, weights) for _ in range(count)]
        if style == "prints":
            cutouts = [self._maybe_printed(rng, cutout) for cutout in cutouts]
        pixels = self.features.read(clip, "pixels")[frame]
        return copy_paste(rng, pixels, self._owners(clip, frame), cutouts, size, camouflage=style == "camouflage")

    def cache(
        self, count: int, backbone: Callable[[], Backbone], perception: ISEEEncoder, folder: Path, seed: int
    ) -> Store:
        """Cache images with their reduced features and owners.

        Args:
            count: The least number of images.
            backbone: Gives the backbone. It is called only if some entry is missing.
            perception: The encoder whose reducer and image size are used.
            folder: Where the cache is kept.
            seed: Each entry depends on this and on its own number alone.
        """

        def compute(entry: str) -> dict[str, np.ndarray]:
            rng = np.random.default_rng([seed, int(entry)])
            style = STYLES[int(entry) % len(STYLES)]
            samples = [self.compose(rng, perception.config.backbone.size, style) for _ in range(IMAGES_PER_ENTRY)]
            images, owners = zip(*samples, strict=True)
            inputs = clip_inputs(np.stack(images), backbone())
            features = perception.reducer(torch.from_numpy(inputs["features"]).to(perception.device))
            return {"features": features.half().cpu().numpy(), "pixels": inputs["pixels"], "owners": np.stack(owners)}

        entries = [f"{number:05d}" for number in range(math.ceil(count / IMAGES_PER_ENTRY))]
        return fill(Store.create(folder, "collages"), entries, compute)

    def _owners(self, clip: str, frame: int) -> np.ndarray:
        """A frame's own owners (S, S). They are unknown where the foreground network and motion disagree."""
        regions = self.regions.read(clip, "regions")[frame]
        in_single_region = self.regions.read(clip, "single")[frame][regions]
        numbered = in_single_region & (regions < CROWD - MOST_PASTED)  # The pasted objects need numbers too.
        crowds = CROWD + np.minimum(regions, UNKNOWN - CROWD - 1)
        owners = np.where(numbered | (regions == 0), regions, crowds)
        is_still = self.motion.read(clip, "labels")[frame] == BACKGROUND
        owners[(regions > 0) == is_still] = UNKNOWN
        return owners.astype(np.uint8)

    def _source_weights(self, rng: Generator, own_clip: str, other_clip: str) -> np.ndarray:
        """Each clip's weight as the source of one image's objects."""
        source = SOURCES[rng.integers(len(SOURCES))]
        if source == "anywhere":
            return self.clip_weights
        anchor = self.clips.index(own_clip if source == "own scene" else other_clip)
        similar = abs(np.arange(len(self.clips)) - anchor) <= SIMILAR_CLIPS
        return self.clip_weights * np.where(similar, 1, 1e-6)  # Other clips serve if the similar ones have no object.

    def _draw_cutout(self, rng: Generator, weights: np.ndarray) -> Cutout:
        """The larger of two of a clip's objects, since large ones have more detail."""
        clip = self.clips[rng.choice(len(weights), p=weights / weights.sum())]
        candidates = rng.choice(self.regions.read(clip, "objects"), 2)
        frame, region, _ = candidates[candidates[:, AREA].argmax()]
        mask = self.regions.read(clip, "regions")[frame] == region
        return cut_out(self.features.read(clip, "pixels")[frame], mask)

    def _maybe_printed(self, rng: Generator, cutout: Cutout) -> Cutout:
        """The cut-out as it is, or printed with the most textured of a few frames."""
        if rng.random() >= PRINT_CHANCE:
            return cutout
        frames = [self.features.read(clip, "pixels")[frame] for clip, frame in self.pick_frames(rng, PRINT_CANDIDATES)]
        return printed(rng, cutout, max(frames, key=_texture))


def _texture(frame: np.ndarray) -> float:
    """The median change of brightness between rows."""
    return float(np.median(abs(np.diff(frame.mean(-1), axis=0))))
