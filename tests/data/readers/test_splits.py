"""Training and scoring never share clips."""

import numpy as np
import pytest
from clip_files import NOISE, touch
from dataset_files import png, put

from worldmodel import WorldModelError, find_clips
from worldmodel.data.readers import find_splits, held_out_split


def names(data, **options):
    return [clip.name for clip in find_clips(data, **options)]


def test_splits_are_never_mixed(tmp_path):
    touch(tmp_path, "train/a.npy", "val/b.npy", "test/c.npy")
    assert find_splits(tmp_path) == ["test", "train", "validation"]
    assert find_splits(tmp_path / "train") == []
    assert [held_out_split(tmp_path, split) for split in (None, "val")] == ["validation", "test"]
    assert names(tmp_path) == ["val/b.npy"]
    assert names(tmp_path, usual_split="train") == ["train/a.npy"]
    assert names(tmp_path, split="test") == ["test/c.npy"]
    with pytest.raises(WorldModelError, match="choose from test, train, validation"):
        find_clips(tmp_path, "tune")


def test_lacater_as_released(tmp_path):
    training = [f"train_data_part_{n}/videos_{n}/a.npy" for n in (1, 2)]
    touch(tmp_path, "test_data/videos/b.npy", *training)
    assert names(tmp_path, usual_split="train") == training
    assert names(tmp_path) == ["test_data/videos/b.npy"]


def test_a_test_split_never_joins_other_clips_for_training(tmp_path):
    touch(tmp_path, "test/b.npy", "monday/a.npy")
    assert names(tmp_path, usual_split="train") == ["monday/a.npy"]
    assert held_out_split(tmp_path) == "test"
    assert held_out_split(tmp_path, "test") is None


@pytest.mark.parametrize("masks", ["Annotations", "Annotations_unsupervised"])
@pytest.mark.parametrize(
    ("edition", "line"), [("2017", "{0}"), ("480p", "/JPEGImages/480p/{0}/00000.jpg /Annotations/480p/{0}/00000.png ")]
)
def test_davis(tmp_path, masks, edition, line):
    mask = (np.arange(20) > 9).astype(np.uint8)[None].repeat(20, 0)
    for sequence in ("bear", "camel", "dog"):
        for number in range(2):
            put(tmp_path / f"JPEGImages/480p/{sequence}/{number:05d}.png", png(NOISE[number, :20, :20]))
            put(tmp_path / f"{masks}/480p/{sequence}/{number:05d}.png", png(mask))
    assert len(names(tmp_path)) == 3
    put(tmp_path / f"ImageSets/{edition}/train.txt", f"{line.format('bear')}\n".encode())
    put(tmp_path / f"ImageSets/{edition}/val.txt", f"{line.format('camel')}\r\n\r\n".encode())
    assert names(tmp_path, usual_split="train") == ["JPEGImages/480p/bear"]
    assert names(tmp_path) == ["JPEGImages/480p/camel"]
    assert np.array_equal(next(find_clips(tmp_path / "JPEGImages/480p/dog")).truth(20), [mask, mask])
