"""Filling the caches: clips -> backbone features -> slots."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from worldmodel import ranks
from worldmodel.data.store import Store
from worldmodel.errors import WorldModelError
from worldmodel.files import atomic
from worldmodel.frames import MASK_SIZE, MODEL_FPS, resize
from worldmodel.perception.backbones import Backbone, BackboneConfig
from worldmodel.perception.encoders.base import SlotEncoder
from worldmodel.perception.encoders.features import FeatureEncoder
from worldmodel.perception.tracker import Tracker

# By a name that changes when the clip does: its frames at the model's rate, on demand.
ClipSource = Mapping[str, Callable[[], Iterable[np.ndarray]]]
POSITION_FILE = "position_directions.npy"
PREPROCESSING = {"resize": "stretch to a square", "normalisation": "ImageNet", "mask_size": MASK_SIZE, "fps": MODEL_FPS}
PIECE, LEAST_PIECE = 160, 24  # Frames. A longer clip is cached in pieces, so that no stage's memory grows with it.


def _missing(store: Store, clips: Collection[str]) -> Iterator[str]:
    """This rank's share of the clips that the cache lacks. At the end, the other ranks have written theirs."""
    if stale := [clip for clip in store.clips() if clip not in clips and re.sub(r"~\d+$", "", clip) not in clips]:
        raise WorldModelError(
            f"{store.folder} holds {stale[0]}, which has changed or is not in the data; use a new folder"
        )
    missing, kind = [clip for clip in clips if clip not in store], store.meta["kind"]
    ranks.wait()
    yield from tqdm(ranks.jobs(missing), kind, unit="episode" if kind == "play" else "clip") if missing else ()
    ranks.wait()


def fill(store: Store, clips: Sequence[str], compute: Callable[[str], Mapping[str, np.ndarray]]) -> Store:
    """Compute the clips that the cache lacks."""
    for clip in _missing(store, dict.fromkeys(clips)):
        store.write(clip, compute(clip))
    return store


def homes(stores: Sequence[Store]) -> dict[str, Store]:
    return {clip: store for store in stores for clip in store.clips()}


def read_inputs(features: Store, clip: str) -> tuple[torch.Tensor, torch.Tensor]:
    """A cached clip's backbone features and pixels."""
    return torch.tensor(features.read(clip, "features")), torch.tensor(features.read(clip, "pixels"))


def embedded(encoder: FeatureEncoder, features: Store, clip: str) -> Iterator[Any]:
    """A cached clip's frames as a tracker takes them, in a batch of one."""
    clip_features, pixels = read_inputs(features, clip)
    return encoder.embed_features(clip_features[None], pixels[None])


def clip_inputs(frames: np.ndarray, backbone: Backbone) -> dict[str, np.ndarray]:
    """What a feature cache holds of a clip."""
    frames = resize(frames, backbone.config.size)
    return {"pixels": resize(frames, MASK_SIZE), "features": backbone(frames).half().cpu().numpy()}


def _pieces(frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    waiting = []
    for frame in frames:
        waiting.append(frame)
        if len(waiting) == PIECE + LEAST_PIECE:
            yield np.stack(waiting[:PIECE])
            del waiting[:PIECE]
    yield np.stack(waiting)


def _cache_clip(store: Store, clip: str, frames: Iterable[np.ndarray], backbone: Backbone) -> None:
    """Its first piece has the clip's own name and is written last, to mark it as whole. The others end in `~N`."""
    pieces, names = _pieces(frames), []
    first = next(pieces)
    try:
        for number, piece in enumerate(pieces, 1):
            names.append(f"{clip}~{number}")
            if names[-1] not in store:
                store.write(names[-1], clip_inputs(piece, backbone))
    except WorldModelError:  # The file is damaged, so its beginning is not to be trained on as if it were whole.
        store.remove(*names)
        raise
    store.write(clip, clip_inputs(first, backbone))


def cache_features(source: ClipSource, config: BackboneConfig, backbone: Callable[[], Backbone], folder: Path) -> Store:
    """The backbone is loaded only if there is work for it."""
    store = Store.create(folder, "features", backbone=asdict(config), preprocessing=PREPROCESSING)
    if not (folder / POSITION_FILE).exists():
        with atomic(folder / POSITION_FILE) as partial_file:
            np.save(partial_file, backbone().position_directions().cpu().numpy())
    for clip in _missing(store, source):
        _cache_clip(store, clip, source[clip](), backbone())
    return store


def check_backbone(features: Store, perception: FeatureEncoder) -> None:
    for name, wanted in {"backbone": asdict(perception.config.backbone), "preprocessing": PREPROCESSING}.items():
        if features.meta.get(name) != wanted:
            raise WorldModelError(
                f"{features.folder} was cached with the {name} {features.meta.get(name)}, not {wanted}"
            )


def made_by(perception: SlotEncoder) -> dict[str, object]:
    """What a slot cache records of its making. The fingerprint covers the backbone and its input size."""
    return {"encoder": perception.fingerprint(), "preprocessing": PREPROCESSING}


def cache_slots(features: Store, perception: FeatureEncoder, folder: Path) -> Store:
    check_backbone(features, perception)
    if perception.config.needs_boxes:
        raise WorldModelError(
            "an encoder that starts from true boxes cannot run without them, so it is for scoring only"
        )

    @torch.no_grad()
    def compute(clip: str) -> dict[str, np.ndarray]:
        slots = Tracker(perception).follow(embedded(perception, features, clip)).slots[0].to("cpu")
        return {"slots": slots.vectors.numpy(), "active": slots.visible.numpy()}

    return fill(Store.create(folder, "slots", **made_by(perception)), features.clips(), compute)
