from pathlib import Path

import numpy as np
import pytest
import torch

from worldmodel import WorldModelError, find_clips
from worldmodel.data.caching import PIECE, cache_features, fill
from worldmodel.data.store import Store
from worldmodel.files import atomic
from worldmodel.perception.backbones import BackboneConfig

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
