"""Animated images, stacks of pages, and images of over 8 bits."""

import cv2
import numpy as np
import pytest
from clip_files import GREY, NOISE, RAMP, frames_of, shades
from dataset_files import png, put
from PIL import Image

from worldmodel import find_clips


def save_pages(path, frames, **options):
    first, *rest = map(Image.fromarray, frames)
    first.save(path, save_all=True, append_images=rest, **options)


@pytest.mark.parametrize("suffix", ["webp", "png", "apng", "gif", "avif"])
def test_an_animation_gives_every_frame_at_its_time(tmp_path, suffix):
    save_pages(path := tmp_path / f"a.{suffix}", RAMP[:4], duration=[100, 300, 50, 100], lossless=True)
    (clip,) = find_clips(path)
    assert shades(clip.frames()) == [0, 1, 2, 3]
    assert clip.times() == pytest.approx([0, 0.1, 0.4, 0.45])


@pytest.mark.parametrize("count", [1, 3])
def test_each_animation_in_a_folder_is_a_clip(tmp_path, count):
    put(tmp_path / "below/poster.png", png(NOISE[0]))
    names = ["below/a.webp", "below/b.png", "below/c.tif"][:count]
    for name in names:
        save_pages(tmp_path / name, NOISE, lossless=True)
    assert [clip.name for clip in find_clips(tmp_path)] == names
    assert all(np.array_equal(list(clip.frames()), NOISE) for clip in find_clips(tmp_path))


def test_animations_do_not_hide_the_clips_beside_them(tmp_path):
    np.save(tmp_path / "a.npy", RAMP)
    for number in range(4):
        save_pages(tmp_path / f"{number}.webp", RAMP[:2])
    assert len(list(find_clips(tmp_path))) == 5


def test_a_thumbnail_is_not_a_frame(tmp_path):
    save_pages(tmp_path / "scan.tif", [NOISE[0], NOISE[0, :8, :8]])
    assert np.array_equal(frames_of(tmp_path), NOISE[:1])


@pytest.mark.parametrize("bits", [10, 12, 16])
@pytest.mark.parametrize("is_grey", [False, True])
@pytest.mark.parametrize("form", ["png", "tif", "stack", "npy"])
def test_a_clip_of_over_8_bits_has_one_scale(tmp_path, bits, is_grey, form):
    frames = (GREY if is_grey else NOISE).copy()
    frames[0] //= 16  # On its own, it would pass for fewer bits.
    deep = (frames[..., 0] if is_grey else frames).astype(np.uint16) << (bits - 8)
    for_opencv = list(deep if is_grey else deep[..., ::-1])
    if form == "npy":
        np.save(tmp_path / "a.npy", deep)
    elif form == "stack":
        cv2.imwritemulti(tmp_path / "a.tif", for_opencv)
    else:
        for number, frame in enumerate(for_opencv):
            cv2.imwrite(tmp_path / f"{number}.{form}", frame)
    assert np.array_equal(frames_of(tmp_path), frames)
