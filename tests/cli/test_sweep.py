"""`sweep` and `analyse`."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from worldmodel import WorldModel, WorldModelError


def test_a_sweep_shares_its_work_resumes_and_adds_to_one_table(run, refusal, tabletop):
    Path("clips").mkdir()
    line = "sweep --data clips --out my$sweep preset=tiny"
    np.savez("clips/a.npz", frames=tabletop.frames[:12], masks=tabletop.masks[:12])
    assert "too few clips to hold one out" in refusal(line)
    np.savez("clips/b.npz", frames=tabletop.frames[12:], masks=tabletop.masks[12:])
    run(f"{line} encoder=slotcontrast,slotcontrast-ten --seeds 2")
    out = Path("my$sweep")
    assert [len(list(out.glob(f"work/{kind}-*"))) for kind in ("features", "encoder")] == [1, 2]
    cached = {
        kind: [path.name[0] for path in out.glob(f"work/{kind}-*/**/*.pixels.npy")] for kind in ("features", "labelled")
    }
    assert cached == {"features": ["a"], "labelled": ["b"]}
    finished = {path: path.stat().st_mtime_ns for path in out.glob("runs/*/*/result.json")}
    run(f"{line} encoder=slotcontrast,compact")
    assert len(finished) == 4
    assert finished == {path: path.stat().st_mtime_ns for path in finished}
    result = run(f"{line} encoder=isee sweep.dynamics=true dynamics.action=position,slot hydra/launcher=submitit_local")
    assert len(result["dynamics"]["with_actions_fg_ari"]) == 2
    assert result["discovery"]["fg_ari"]["preset=tiny encoder=compact"][0] > 50
    assert (out / "table.md").read_text().count("encoder=slotcontrast-ten` | 2 |") == 3
    assert min(Image.open(out / "scores.png").size) > 100
    with pytest.raises(WorldModelError, match="position changes"):
        WorldModel.load(next(out.glob("runs/*action=slot*/seed0"))).plan(tabletop.frames)
    assert "did you mean" in refusal(f"{line} encoder=isee training.encoder.step=3,4")
    shutil.copytree("clips", "others")
    assert "data was clips" in refusal("sweep --data others --out my$sweep preset=tiny")


def test_a_start_from_true_boxes_is_labelled_and_only_scored(run, refusal, tabletop):
    np.savez("clip.npz", frames=tabletop.frames[:4], masks=tabletop.masks[:4])
    np.savez("plain.npz", frames=tabletop.frames[:4])
    line = "train encoder encoder=randsfq preset=tiny perception.parts.start=boxes perception.parts.decoder=transformer"
    assert "true masks are needed" in refusal(f"{line} --data plain.npz")
    run(f"{line} --data clip.npz --out model")
    assert "discovery_from_true_boxes" in run("analyse --model model --data clip.npz")["scores"]
    assert list(run("eval --model model --data clip.npz")["scores"]["clip.npz"]) == ["discovery_from_true_boxes"]
    assert "true boxes" in refusal("track clip.npz --model model")
