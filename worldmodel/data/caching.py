"""Filling the caches: clips -> backbone features -> slots.

A feature cache holds the frames that the model sees, with their times. A slot cache has no times: its frames are 1/12 s
apart, which is one step of the dynamics, so the slots of other clips are resampled as they are cached.
"""

import hashlib
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import count, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from tqdm import tqdm

from worldmodel import ranks
from worldmodel.data.clips import Clip
from worldmodel.data.store import TIMES, Store
from worldmodel.dynamics.resampling import SAME_TIME, resample
from worldmodel.errors import WorldModelError
from worldmodel.files import atomic
from worldmodel.frames import MASK_SIZE, MODEL_FPS, check_rate, resize
from worldmodel.perception.backbones import Backbone, BackboneConfig
from worldmodel.perception.encoders.base import ENCODERS, SlotEncoder
from worldmodel.perception.encoders.features import FeatureEncoder
from worldmodel.perception.tracker import Tracker
from worldmodel.schema import as_record
from worldmodel.slots import Slots
from worldmodel.timing import STEP_SECONDS, with_times

# By a name that changes when the clip does, a function that gives the frames that the model sees.
ClipSource = Mapping[str, Callable[[], Iterable[np.ndarray]]]
Arrays = Mapping[str, np.ndarray]  # One clip's fields in a cache.

POSITION_FILE = "position_directions.npy"
PREPROCESSING = {"resize": "stretch to a square", "normalisation": "ImageNet", "mask_size": MASK_SIZE, "fps": MODEL_FPS}
PIECE = 160  # Frames. A longer clip is cached in pieces, so that no stage's memory grows with it.
LEAST_PIECE = 24  # A shorter remainder stays with the piece before it.


class Piece(NamedTuple):
    """Consecutive frames (T, H, W, 3) of a clip, and their times (T,) in seconds."""

    frames: np.ndarray
    times: np.ndarray


# Any cache.


def piece_name(clip: str, number: int) -> str:
    """Return the name of a clip's piece. The first, number 0, has the clip's own."""
    return f"{clip}~{number}" if number else clip


def _later_pieces(store: Store, clip: str) -> list[str]:
    """The names of the pieces after a clip's first that a cache holds."""
    names = (piece_name(clip, number) for number in count(1))
    return list(takewhile(lambda name: name in store, names))


def _missing(store: Store, clips: Collection[str], outdated: Collection[str] = ()) -> Iterator[str]:
    """Yield this rank's share of the clips to compute. At the end, the other ranks have written theirs."""
    for name in store.clips():
        if name not in clips and re.sub(r"~\d+$", "", name) not in clips:
            raise WorldModelError(
                f"{store.folder} holds {name}, which has changed or is not in the data; use a new folder"
            )
    missing = [clip for clip in clips if clip not in store or clip in outdated]
    ranks.wait()
    if missing:
        kind = store.meta["kind"]
        yield from tqdm(ranks.jobs(missing), kind, unit="episode" if kind == "play" else "clip")
    ranks.wait()


def fill(store: Store, clips: Sequence[str], compute: Callable[[str], Arrays], outdated: Collection[str] = ()) -> Store:
    """Compute the clips that a cache lacks, and those that are `outdated`, and return the cache."""
    for clip in _missing(store, dict.fromkeys(clips), outdated):
        store.write(clip, compute(clip))
    return store


def homes(stores: Sequence[Store]) -> dict[str, Store]:
    """Return the cache that holds each clip of several caches."""
    return {clip: store for store in stores for clip in store.clips()}


def _pieces(frames: Iterable[np.ndarray]) -> Iterator[Piece]:
    waiting: list[np.ndarray] = []
    times: list[float] = []
    for time, frame in with_times(frames):
        waiting.append(frame)
        times.append(time)
        if len(waiting) == PIECE + LEAST_PIECE:
            yield Piece(np.stack(waiting[:PIECE]), np.array(times[:PIECE]))
            del waiting[:PIECE], times[:PIECE]
    yield Piece(np.stack(waiting), np.array(times))


def _cache_in_pieces(store: Store, clip: str, frames: Iterable[np.ndarray], compute: Callable[[Piece], Arrays]) -> None:
    """The first piece is written last, to mark the clip as whole."""
    pieces = _pieces(frames)
    first = next(pieces)
    names = []
    try:
        for number, piece in enumerate(pieces, 1):
            name = piece_name(clip, number)
            names.append(name)
            if name not in store:
                store.write(name, compute(piece))
    except WorldModelError:  # The file is damaged, so its beginning is not to be trained on as if it were whole.
        store.remove(*names)
        raise
    store.write(clip, compute(first))


# Feature caches.


def clip_inputs(frames: np.ndarray, backbone: Backbone) -> dict[str, np.ndarray]:
    """Return the pixels (T, 128, 128, 3) and the backbone's features (T, N, D) of frames (T, H, W, 3)."""
    frames = resize(frames, backbone.config.size)
    return {"pixels": resize(frames, MASK_SIZE), "features": backbone(frames).half().cpu().numpy()}


def cache_features(source: ClipSource, config: BackboneConfig, backbone: Callable[[], Backbone], folder: Path) -> Store:
    """Cache the features of the clips that `folder` lacks. `backbone` is called only if there is work for it."""
    store = Store.create(folder, "features", backbone=as_record(config), preprocessing=PREPROCESSING)
    if not (folder / POSITION_FILE).exists():
        with atomic(folder / POSITION_FILE) as partial_file:
            np.save(partial_file, backbone().position_directions().cpu().numpy())

    def compute(piece: Piece) -> Arrays:
        return clip_inputs(piece.frames, backbone()) | {TIMES: piece.times}

    for clip in _missing(store, source):
        # Pieces without times, from an interrupted run of format 1, were cut from another choice of the clip's frames.
        untimed = [piece for piece in _later_pieces(store, clip) if not store.has(piece, TIMES)]
        store.remove(*reversed(untimed))
        _cache_in_pieces(store, clip, source[clip](), compute)
    return store


def add_times(features: Store, clips: Mapping[str, Clip]) -> None:
    """Give their times to the cached clips that have none, as in format 1.

    A slow clip was cached frame by frame, so those are its own. Any other was sampled at about 12 a second.
    """
    untimed = [name for name in clips if name in features and not features.has(name, TIMES)]
    ranks.wait()
    for name in ranks.jobs(untimed):
        pieces = [name, *_later_pieces(features, name)]
        ends = np.cumsum([features.length(piece) for piece in pieces])
        times = clips[name].times()
        if len(times) != ends[-1]:
            times = np.arange(ends[-1]) * STEP_SECONDS
        for piece, piece_times in reversed(list(zip(pieces, np.split(times, ends[:-1]), strict=True))):
            features.write_field(piece, TIMES, piece_times)
    ranks.wait()


def check_backbone(features: Store, encoder: FeatureEncoder) -> None:
    """Refuse features from another backbone, or other preprocessing, than the encoder's."""
    for name, wanted in {"backbone": as_record(encoder.config.backbone), "preprocessing": PREPROCESSING}.items():
        if features.meta.get(name) != wanted:
            raise WorldModelError(
                f"{features.folder} was cached with the {name} {features.meta.get(name)}, not {wanted}"
            )


def read_inputs(features: Store, clip: str) -> tuple[torch.Tensor, torch.Tensor]:
    """Return a cached clip's backbone features (T, N, D) and pixels (T, 128, 128, 3)."""
    return torch.tensor(features.read(clip, "features")), torch.tensor(features.read(clip, "pixels"))


def read_times(features: Store, clip: str) -> np.ndarray:
    """Return the times (T,) of a cached clip's frames, in seconds. Without any, they come at 12 a second."""
    if features.has(clip, TIMES):
        return np.array(features.read(clip, TIMES))
    return np.arange(features.length(clip)) * STEP_SECONDS


def even_length(features: Store, clip: str) -> int:
    """Return how many frames, 1/12 s apart, a cached clip's slots have."""
    times = read_times(features, clip)
    return int((times[-1] - times[0]) / STEP_SECONDS + SAME_TIME) + 1


def embedded(encoder: FeatureEncoder, features: Store, clip: str) -> Iterator[Any]:
    """Return a cached clip's frames as a tracker takes them, in a batch of one."""
    clip_features, pixels = read_inputs(features, clip)
    return encoder.embed_features(clip_features[None], pixels[None])


# Slot caches.


def made_by(encoder: SlotEncoder) -> dict[str, object]:
    """Return what a slot cache records of its making. The fingerprint covers the backbone and its input size."""
    record: dict[str, object] = {"encoder": encoder.fingerprint(), "preprocessing": PREPROCESSING}
    if not isinstance(encoder, FeatureEncoder):  # Two classes may have the same settings and weights, such as none.
        record["encoder_kind"] = ENCODERS.name_of(encoder)
    return record


def check_made_by(slots: Store, encoder: SlotEncoder) -> None:
    """Refuse a slot cache that another encoder made."""
    if any(slots.meta.get(key) != value for key, value in made_by(encoder).items()):
        raise WorldModelError(f"{slots.folder} was made by another encoder, or other preprocessing, than this model's")


def _slot_arrays(slots: Slots, times: np.ndarray) -> Arrays:
    """What a slot cache holds of slots (T, K) that were seen at these times."""
    even = resample(slots.detach().to("cpu"), times, STEP_SECONDS)
    return {"slots": even.vectors.float().numpy(), "active": even.visible.numpy()}


def _check_needs_no_boxes(encoder: SlotEncoder) -> None:
    if encoder.needs_boxes:
        raise WorldModelError(
            "an encoder that starts from true boxes cannot run without them, so it is for scoring only"
        )


def cache_slots(features: Store, encoder: FeatureEncoder, folder: Path) -> Store:
    """Track each clip of a feature cache, or each piece of one, and cache its slots in `folder`."""
    check_backbone(features, encoder)
    _check_needs_no_boxes(encoder)

    @torch.no_grad()
    def compute(clip: str) -> Arrays:
        seen = Tracker(encoder).follow(embedded(encoder, features, clip))
        return _slot_arrays(seen.slots[0], read_times(features, clip))

    store = Store.create(folder, "slots", **made_by(encoder))
    clips = features.clips()
    # Slots that were cached before their frames had times are at another rate than the rest.
    outdated = {clip for clip in clips if clip in store and store.length(clip) != even_length(features, clip)}
    return fill(store, clips, compute, outdated)


@torch.no_grad()
def _track_piece(encoder: SlotEncoder, piece: Piece) -> Arrays:
    seen = Tracker(encoder).observe(torch.from_numpy(np.asarray(piece.frames))[None])
    return _slot_arrays(seen.slots[0], piece.times)


def cache_slots_of_frames(source: ClipSource, encoder: SlotEncoder, folder: Path) -> Store:
    """Track clips with any encoder, and cache their slots in `folder`."""
    _check_needs_no_boxes(encoder)
    store = Store.create(folder, "slots", **made_by(encoder))
    for clip in _missing(store, source):
        _cache_in_pieces(store, clip, source[clip](), partial(_track_piece, encoder))
    return store


def _single_clips(clips: Slots | Iterable[Slots]) -> Iterator[Slots]:
    """Yield slots (T, K) from clips, or from batches of clips."""
    for slots in [clips] if isinstance(clips, Slots) or not isinstance(clips, Iterable) else clips:
        if not isinstance(slots, Slots) or len(slots.shape) not in (2, 3) or not slots.visible.numel():
            found = f"the shape {tuple(slots.shape)}" if isinstance(slots, Slots) else type(slots).__name__
            raise WorldModelError(f"data must be a path, or `Slots` of the shape (T, K) or (B, T, K), not {found}")
        yield from [slots] if len(slots.shape) == 2 else (slots[row] for row in range(len(slots)))


def write_slots(clips: Slots | Iterable[Slots], folder: Path, fps: float | None = None) -> Store:
    """Write a slot cache of any encoder's slots. A folder that holds other slots is refused.

    Args:
        clips: The slots (T, K) of each clip, or batches (B, T, K).
        folder: Where the cache goes.
        fps: The rate of their frames; 12 by default.
    """
    rate = MODEL_FPS if fps is None else check_rate(fps)
    named = {}
    for index, slots in enumerate(_single_clips(clips)):
        arrays = _slot_arrays(slots, np.arange(len(slots)) / rate)
        content = hashlib.sha256(arrays["slots"].tobytes() + arrays["active"].tobytes())
        named[f"{index:06d}-{content.hexdigest()[:10]}"] = arrays
    return fill(Store.create(folder, "slots"), list(named), named.__getitem__)
