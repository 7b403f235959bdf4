"""A disc that moves at a known speed has that speed in forecasts and recordings, whatever the frames' times."""

from pathlib import Path

import numpy as np
import pytest
from clip_files import encode
from moving_discs import discs_at, played, red_pixels

from worldmodel.viz.drawing import panel_size
from worldmodel.viz.recording import HEADER

SIZE = (320, 240)
SPEED = 60  # Pixels per second, to the right.
TIMES = {
    "variable": np.r_[np.arange(6) / 10, 0.6 + np.arange(24) / 60, 1 + np.arange(4) / 7],
    "3 fps": np.arange(5) / 3,
    "30 fps": np.arange(31) / 30,
    "30 fps, a frame longer": np.arange(32) / 30,
}


def write_clip(times):
    """The red disc ends at x = 150, and a green one stands still."""
    frames = [discs_at([(150 + SPEED * (time - times[-1]), 80), (220, 180)], *SIZE, 20) for time in times]
    rate = round((len(times) - 1) / times[-1])
    Path("clip.mp4").write_bytes(encode(np.stack(frames), "mp4", "libx264", rate, milliseconds=np.round(1000 * times)))


def speed_on_screen(path, region, scale, until):
    """The red disc's, in input pixels per second, over a recording's first seconds."""
    pages, times = played(path)
    x = [red_pixels(page[region])[:, 0].mean() * scale for page, time in zip(pages, times, strict=True) if time < until]
    return np.polyfit(times[: len(x)], x, 1)[0]


@pytest.mark.parametrize("model_name", ["default", "ode"])
@pytest.mark.parametrize("name", TIMES)
def test_a_forecast_has_the_true_speed(run, name, model_name):
    write_clip(TIMES[name])
    run(f"predict --video clip.mp4 --model {model_name} --horizon 2")
    forecast = np.load("runs/predict/predict.npz")
    paths = forecast["centres_input"][:, forecast["object_ids"]]
    red = paths[0, :, 1].argmin()
    velocity = (paths[1, red] - paths[0, red]) / forecast["times"][1]
    assert velocity[0] == pytest.approx(SPEED, rel=0.15)

    width, height = panel_size(SIZE)
    input_panel = np.s_[HEADER : HEADER + height, :width]
    watched = speed_on_screen("runs/predict/predict.mp4", input_panel, SIZE[0] / width, until=TIMES[name][-1])
    assert watched == pytest.approx(SPEED, rel=0.1)


def test_tracks_and_their_recording_keep_each_frames_time(run):
    write_clip(TIMES["variable"])
    run("track clip.mp4")
    assert np.load("runs/track/tracks.npz")["times"] == pytest.approx(TIMES["variable"], abs=1e-3)
    assert played("runs/track/tracks.mp4")[1] == pytest.approx(TIMES["variable"], abs=2e-3)
