"""Filling the caches: clips -> backbone features -> slots."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from worldmodel.data.clips import find_clips, read_clip
from worldmodel.data.store import Store
from worldmodel.errors import WorldModelError
from worldmodel.files import atomic, digest
from worldmodel.perception.backbone import Backbone, resize
from worldmodel.perception.figure import MASK_SIZE
from worldmodel.perception.pipeline import Perception
from worldmodel.perception.tracker import Tracker

ClipSource = Mapping[str, Callable[[], np.ndarray]]  # By a name that changes when the clip does: its frames, on demand.
POSITION_FILE = "position_directions.npy"


def file_source(path: Path, size: int) -> ClipSource:
    """The clips in a file or folder."""
    return {f"{name}-{digest(file)}": partial(read_clip, file, size) for name, file in find_clips(path).items()}


def fill(store: Store, clips: Sequence[str], compute: Callable[[str], Mapping[str, np.ndarray]]) -> Store:
    """Compute the clips that the cache lacks."""
    if stale := sorted(set(store.clips()) - set(clips)):
        raise WorldModelError(
            f"{store.folder} holds {stale[0]}, which has changed or is not in the data; use a new folder"
        )
    if missing := [clip for clip in clips if clip not in store]:
        for clip in tqdm(missing, store.meta["kind"], unit="episode" if store.meta["kind"] == "play" else "clip"):
            store.write(clip, compute(clip))
    return store


def read_inputs(features: Store, clip: str) -> tuple[torch.Tensor, torch.Tensor]:
    """A cached clip's backbone features and pixels."""
    return torch.tensor(features.read(clip, "features")), torch.tensor(features.read(clip, "pixels"))


def clip_inputs(frames: np.ndarray, backbone: Backbone) -> dict[str, np.ndarray]:
    """What a feature cache holds of a clip."""
    frames = resize(frames, backbone.config.size)
    return {"pixels": resize(frames, MASK_SIZE), "features": backbone(frames).half().cpu().numpy()}


def cache_features(source: ClipSource, backbone: Backbone, folder: Path) -> Store:
    store = Store.create(folder, "features", backbone=asdict(backbone.config))
    if not (folder / POSITION_FILE).exists():
        with atomic(folder / POSITION_FILE) as partial_file:
            np.save(partial_file, backbone.position_directions().cpu().numpy())
    return fill(store, list(source), lambda clip: clip_inputs(source[clip](), backbone))


def check_backbone(features: Store, perception: Perception) -> None:
    if (wanted := asdict(perception.config.backbone)) != features.meta["backbone"]:
        raise WorldModelError(
            f"{features.folder} was cached with the backbone {features.meta['backbone']}, not {wanted}"
        )


def cache_slots(features: Store, perception: Perception, folder: Path) -> Store:
    check_backbone(features, perception)

    def compute(clip: str) -> dict[str, np.ndarray]:
        seen = Tracker(perception).observe(*read_inputs(features, clip))
        return {"slots": seen.slots.cpu().numpy(), "active": seen.active.cpu().numpy()}

    return fill(Store.create(folder, "slots", encoder=perception.fingerprint()), features.clips(), compute)
