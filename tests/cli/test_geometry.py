"""Shapes, errors and recordings are true in the pixels of a clip that is not square."""

import numpy as np
import pytest
from moving_discs import discs_at, played, red_pixels

from worldmodel import find_clips
from worldmodel.viz.drawing import panel_size
from worldmodel.viz.recording import HEADER

WIDE = (640, 360)
TALL = (360, 640)
PLACES = np.array([[0.25, 0.25], [0.75, 0.3], [0.3, 0.75], [0.7, 0.7]])  # As shares of the width and the height.
RADIUS = 30


def still_clip(size):
    return np.stack([discs_at(PLACES * size, *size, RADIUS)] * 2)


def radii(points, size):
    return np.linalg.norm(points - (np.array(size) - 1) / 2, axis=1)


def assert_round(panel):
    width, height = np.ptp(red_pixels(panel), axis=0)
    assert width > 20
    assert width == pytest.approx(height, abs=2)


def first_panel(page, size):
    width, height = panel_size(size)
    return page[HEADER : HEADER + height, :width]


@pytest.mark.parametrize("size", [WIDE, TALL])
def test_a_circle_is_round_in_the_users_picture_and_in_the_recording(run, capsys, size):
    np.save("clip.npy", still_clip(size))
    result = run("plan --video clip.npy --goal circle --gif plan.rounds=1")
    plan = np.load("runs/plan/plan.npz")
    assert radii(plan["targets_input"], size) == pytest.approx([44 / 128 * 360] * 4, abs=0.01)

    for name, masks in {"before": plan["masks"][0], "after": plan["masks"][-1]}.items():
        centres = np.array([np.argwhere(masks == slot).mean(0)[::-1] for slot in plan["object_ids"]])
        distances = np.linalg.norm((centres + 0.5) * size / 128 - 0.5 - plan["targets_input"], axis=1)
        assert result[f"error_{name}_input_px"] == pytest.approx(distances.mean(), abs=0.01)
    assert distances.max() < 8
    assert f"in the input's pixels: {result['error_before_input_px']:.1f} before" in capsys.readouterr().out
    for suffix in ("mp4", "gif"):
        pages, _ = played(f"runs/plan/plan.{suffix}")
        assert_round(first_panel(pages[-1], size))


def test_a_circle_is_round_through_the_documented_calls(model, tmp_path):
    np.save(tmp_path / "clip.npy", still_clip(WIDE))
    (clip,) = find_clips(tmp_path / "clip.npy")
    for given in (still_clip(WIDE), model.observe(clip.read(224, last=48))):
        assert radii(model.plan(given, "circle").targets_input, WIDE) == pytest.approx([44 / 128 * 360] * 4, abs=0.01)


def test_points_can_be_given_in_the_inputs_pixels(run):
    np.save("clip.npy", still_clip(WIDE))
    run('plan --video clip.npy --goal {"input":[[320,180]]} plan.rounds=1')
    assert np.load("runs/plan/plan.npz")["targets_input"].tolist() == [pytest.approx([320, 180], abs=0.01)]


def test_a_forecast_and_the_video_of_eval_keep_the_inputs_proportions(run):
    frames = still_clip(TALL)
    np.savez("clip.npz", frames=frames, masks=(frames != 190).any(-1).astype(np.uint8))
    run("predict --video clip.npz --horizon 1")
    forecast = np.load("runs/predict/predict.npz")
    starts = forecast["centres_input"][0, forecast["object_ids"]]
    assert np.linalg.norm(starts[:, None] - PLACES * TALL, axis=-1).min(0).max() < 6
    assert_round(first_panel(played("runs/predict/predict.mp4")[0][0], TALL))

    run("eval --data clip.npz --planner gradient plan.rounds=1")
    page = played("runs/eval/eval.mp4")[0][0]
    assert_round(page[:, : page.shape[1] // 2])
