"""Folders of frames. Each is written by another library than reads it, where there is one."""

import cv2
import numpy as np
import pytest
from clip_files import GREY, NOISE, frames_of
from dataset_files import png, put
from PIL import Image

from worldmodel import WorldModelError, find_clips


def _sideways(path, frame):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(frame)).save(path, exif=exif)


SAVERS = {
    "rgba": (NOISE, lambda path, frame: cv2.imwrite(path, cv2.cvtColor(frame, cv2.COLOR_RGB2BGRA))),
    "16 bits": (NOISE, lambda path, frame: cv2.imwrite(path, frame[..., ::-1] * np.uint16(257))),
    "grey": (GREY, lambda path, frame: cv2.imwrite(path, frame[..., 0])),
    "grey 16 bits": (GREY, lambda path, frame: cv2.imwrite(path, frame[..., 0] * np.uint16(257))),
    "palette": (GREY, lambda path, frame: Image.fromarray(frame[..., 0]).convert("P").save(path)),
    "sideways": (NOISE, _sideways),
}


@pytest.mark.parametrize("kind", SAVERS)
def test_a_folder_of_images_gives_its_frames_in_counting_order(tmp_path, kind):
    (folder := tmp_path / "mes vidéos").mkdir()
    frames, save = SAVERS[kind]
    for number, frame in enumerate(frames, 1):
        save(tmp_path / "frame.png", frame)
        (tmp_path / "frame.png").rename(folder / f"frame{number}.{'PNG' if number % 2 else 'png'}")
    for stray in (".DS_Store", "._frame1.PNG", "Thumbs.db"):
        (folder / stray).write_bytes(b"stray")
    assert np.array_equal(frames_of(folder), frames)


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_an_image_that_is_cut_short_is_named(tmp_path, suffix):
    for number, frame in enumerate(NOISE):
        cv2.imwrite(path := tmp_path / f"{number}.{suffix}", frame)
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(WorldModelError, match=path.name):
        frames_of(tmp_path)


@pytest.mark.parametrize("names", [("left1.png", "left2.png", "right1.png", "right2.png"), ("1.png", "1.jpg")])
def test_a_folder_with_no_one_order_is_refused(tmp_path, names):
    for name in names:
        cv2.imwrite(tmp_path / name, NOISE[0])
    with pytest.raises(WorldModelError, match=r"mixes|two images"):
        frames_of(tmp_path)


@pytest.mark.parametrize(
    ("names", "times"),
    [
        (["0", "0.05", "0.125", "0.5", "1", "1.25"], [0, 0.05, 0.125, 0.5, 1, 1.25]),
        ([f"cam2_170000000{t}" for t in (0.9, 0.95, 1.0, 1.15, 1.2, 1.25)], [0, 0.05, 0.1, 0.25, 0.3, 0.35]),
        (["0.0", "33.3", "66.67", "100.0", "133.3", "166.67"], np.arange(6) / 12),
        ([f"take1.{n}" for n in range(7, 13)], np.arange(6) / 12),
    ],
    ids=["seconds", "clock", "not seconds", "counters"],
)
def test_frames_named_by_decimals_come_in_order(tmp_path, names, times):
    for name, frame in zip(names, NOISE, strict=False):
        put(tmp_path / f"{name}.png", png(frame))
    assert np.array_equal(frames_of(tmp_path), NOISE[:6])
    assert next(find_clips(tmp_path)).times() == pytest.approx(times, abs=1e-5)
