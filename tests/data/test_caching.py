from pathlib import Path

import numpy as np
import pytest
import torch

from worldmodel import WorldModelError, find_clips
from worldmodel.data.caching import PIECE, cache_features, cache_slots, fill, read_times
from worldmodel.data.generated import ScenesConfig
from worldmodel.data.selection import Selection
from worldmodel.data.store import Store
from worldmodel.files import atomic
from worldmodel.perception.backbones import BackboneConfig
from worldmodel.perception.encoders.base import Step
from worldmodel.perception.encoders.config import PerceptionConfig
from worldmodel.perception.encoders.features import FeatureEncoder
from worldmodel.slots import Slots
from worldmodel.timing import Frame

RAMP = np.arange(0, 240, 20, dtype=np.uint8)[:, None, None, None] + np.zeros((12, 32, 48, 3), np.uint8)


def test_a_cache_resumes_and_never_serves_a_changed_clip(tmp_path):
    (clips := tmp_path / "clips").mkdir()
    store, computed = Store.create(tmp_path / "cache", "motion", size=1), []

    def cache(fps=None):
        names = [clip.key() for clip in find_clips(clips, fps=fps)]
        fill(store, names, lambda clip: computed.append(clip[0]) or {"labels": RAMP})

    for name in "ab":
        np.save(clips / f"{name}.npy", RAMP)
        cache()
    assert computed == ["a", "b"]
    with pytest.raises(WorldModelError, match="has changed"):
        cache(fps=24)
    np.save(clips / "a.npy", RAMP + 1)
    with pytest.raises(WorldModelError, match=r"a\.npy.*has changed"):
        cache()
    with pytest.raises(WorldModelError, match="size was 1, is now 2"):
        Store.create(tmp_path / "cache", "motion", size=2)


class MeanColour:
    """Stands in for the backbone, and counts its frames."""

    config, frames = BackboneConfig(size=56), 0

    def __call__(self, frames):
        self.frames += len(frames)
        return torch.from_numpy(frames.mean((1, 2)))

    def position_directions(self):
        return torch.zeros(1, 3)


def numbered(count, fault=None):
    for number in range(count):
        yield np.full((8, 8, 3), (number % 256, number // 256, 0), np.uint8)
    if fault:
        raise fault


def test_a_long_clip_is_cached_in_pieces_and_resumes_by_piece(tmp_path):
    backbone, count = MeanColour(), 3 * PIECE + 5
    with pytest.raises(KeyboardInterrupt):
        cache_features({"a": lambda: numbered(count, KeyboardInterrupt)}, backbone.config, lambda: backbone, tmp_path)
    for _ in range(2):
        store = cache_features({"a": lambda: numbered(count)}, backbone.config, lambda: backbone, tmp_path)
    pieces = [store.read(clip, "features") @ [1, 256, 0] for clip in store.clips()]
    assert [len(piece) for piece in pieces] == [PIECE, PIECE, PIECE + 5]
    assert np.concatenate(pieces).tolist() == list(range(count))
    assert backbone.frames == count


class FrameNumber(FeatureEncoder):
    """Its one slot has the number of the frame as its appearance."""

    def __init__(self):
        super().__init__(PerceptionConfig(backbone=MeanColour.config))

    def embed_features(self, features, pixels):
        return (features.float() @ torch.tensor([1.0, 256, 0])).unbind(1)

    def step(self, state, frame, hold):
        return Step(state, Slots.from_vectors(torch.nn.functional.pad(frame[:, None, None], (0, 4))))


def frame_numbers(features, folder):
    """For each piece of a slot cache, the frame that each of its steps shows."""
    slots = cache_slots(features, FrameNumber(), folder)
    return [slots.read(clip, "slots")[:, 0, 0] for clip in slots.clips()]


def test_slots_of_a_variable_rate_are_cached_at_even_times(tmp_path):
    times = [0, 1 / 12, 3 / 12, 7 / 12, 8 / 12]
    frames = [Frame.at(frame, time, 6) for frame, time in zip(numbered(5), times, strict=True)]
    features = cache_features({"a": lambda: frames}, MeanColour.config, MeanColour, tmp_path / "features")
    assert read_times(features, "a").tolist() == times
    (steps,) = frame_numbers(features, tmp_path / "slots")
    assert steps == pytest.approx([0, 1, 1.5, 2, 2.25, 2.5, 2.75, 3, 4], abs=1e-5)


def test_caches_of_format_1_stay_valid_and_gain_their_times_from_the_clips(tmp_path):
    np.save(tmp_path / "slow.npy", np.stack(list(numbered(PIECE + 30))))
    backbone = MeanColour()

    def cache():
        clips = Selection(tmp_path / "slow.npy", fps=11)
        return clips.features(ScenesConfig(), backbone.config, lambda: backbone, tmp_path / "features")

    features = cache()
    for file in features.folder.glob("*.times.npy"):
        file.unlink()
    assert np.concatenate(frame_numbers(features, tmp_path / "slots")).tolist() == list(range(PIECE + 30))

    first, second = frame_numbers(cache(), tmp_path / "slots")
    assert (first[-1], second[-1], backbone.frames) == (PIECE - 1, PIECE + 29, PIECE + 30)
    assert np.concatenate([np.diff(first), np.diff(second)]) == pytest.approx(11 / 12, abs=1e-3)


def test_pieces_that_format_1_left_unfinished_are_not_mixed_with_new_ones(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        cache_features({"a": lambda: numbered(4 * PIECE, KeyboardInterrupt)}, MeanColour.config, MeanColour, tmp_path)
    for file in tmp_path.glob("*.times.npy"):
        file.unlink()
    store = cache_features({"a": lambda: numbered(PIECE + 30)}, MeanColour.config, MeanColour, tmp_path)
    assert {clip: store.length(clip) for clip in store.clips()} == {"a": PIECE, "a~1": 30}


def test_nothing_of_a_damaged_clip_stays_in_a_cache(tmp_path):
    with pytest.raises(WorldModelError):
        cache_features({"a": lambda: numbered(3 * PIECE, WorldModelError)}, MeanColour.config, MeanColour, tmp_path)
    assert Store(tmp_path, "features").clips() == []


def test_caches_of_other_preprocessing_are_refused(run, refusal):
    np.save("a.npy", RAMP[:2])
    run("cache --data a.npy --model default --out slots")
    assert "size was 224, is now 112" in refusal("cache --data a.npy --out slots/features perception.backbone.size=112")
    for file in Path("slots").rglob("store.json"):
        file.write_text(file.read_text().replace("stretch", "crop"))
    assert "other preprocessing" in refusal("train dynamics --model default --data slots")
    assert "cached with the preprocessing" in refusal("train dynamics --model default --data slots/features")
    assert "other settings" in refusal("cache --data a.npy --model default --out slots")


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic(path) as partial:
        partial.write_text("half")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
