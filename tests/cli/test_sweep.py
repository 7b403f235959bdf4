"""`sweep`, `analyse`, and the scores that they print."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.spatial.distance import pdist

from worldmodel import WorldModel, WorldModelError
from worldmodel.data.truth import true_boxes
from worldmodel.envs.scenes import categories, generate
from worldmodel.evaluation.analysis import stream_scores
from worldmodel.evaluation.comparison import Comparison
from worldmodel.evaluation.recognition import Matches, match, recognition_scores
from worldmodel.evaluation.segmentation import box_overlap
from worldmodel.perception.decoder import Decoded
from worldmodel.perception.encoders.base import Trajectory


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


def test_the_table_holds_means_and_deviations_over_seeds():
    runs = [
        {"variant": "+a=1", "seed": seed, "scores": {"discovery": {"ari": {"mean": value}}}, "per_clip": []}
        for seed, value in enumerate([1, 2, 6])
    ]
    files = Comparison(runs).files()
    assert "| `+a=1` | 3 | 3.0 ± 2.6 |" in files["table.md"].decode()
    assert json.loads(files["result.json"])["discovery"]["ari"] == {"+a=1": [1, 2, 6]}
    assert [row[0] for row in csv.reader(files["table.csv"].decode().splitlines())][1:] == ["sweep +a=1"] * 3


def test_stream_scores_against_numpy():
    def decoder(slots, active, points, shown):
        return Decoded(slots[:, 1:, :2].mean(1, keepdim=True).expand(-1, 4, -1), slots, slots)

    slots, active = torch.randn(1, 3, 4, 9), torch.ones(1, 3, 4, dtype=torch.bool)
    backward = Trajectory(2 * slots[:, :2, [0, 3, 1, 2]], active[:, :2], slots)
    scores, looks = (
        stream_scores(decoder, Trajectory(slots, active, slots), backward, torch.zeros(3, 4, 2)),
        slots[0, :, 1:, :5].numpy(),
    )
    error = 100 * (looks[0, :, :2].mean(0) ** 2).mean()
    assert scores == pytest.approx(
        {
            "variance": 100 * looks.var(0, ddof=1).mean(),
            "diversity": 100 * np.mean([pdist(frame, "cosine") for frame in looks]),
            "reconstruction_error": error,
            "latent_disagreement": 0,
            "reconstruction_disagreement": error,
        },
        abs=1e-3,
    )


def test_objects_are_matched_one_to_one_with_their_classes_and_boxes():
    truth, masks = np.zeros((2, 1, 8, 16), int)
    truth[0, :4, :4], truth[0, :4, 4:12], truth[0, 7, 15], masks[0, :4, :12] = 1, 2, 3, 2
    found = match(np.arange(3.0)[None, :, None], masks, truth, np.array([-1, 7, 8, 9]))
    assert [part.tolist() for part in found] == [[[2]], [8], [[0.25, 0, 0.75, 0.5]]]
    assert true_boxes(truth, 5)[0, 3:].tolist() == [[15 / 16, 7 / 8, 1, 1], [0, 0, 0, 0]]
    assert box_overlap(np.array([0, 0, 2, 2]), np.array([1, 1, 3, 3])) == pytest.approx(1 / 7)


def test_the_probe_reads_what_a_code_holds_and_nothing_from_noise():
    rng = np.random.default_rng(0)
    classes, corner = rng.integers(8, size=(2, 400)), rng.uniform(0, 0.6, (2, 400, 2))
    boxes, telling = np.dstack([corner, corner + 0.3]).astype("f"), np.dstack([np.eye(8)[classes], corner])
    good, noise = (
        recognition_scores(list(map(Matches, codes.astype("f"), classes, boxes)))
        for codes in (telling, rng.normal(size=telling.shape))
    )
    assert (good["top_1"], good["matches"], good["box_iou"] > 90) == (100, 400, True)
    assert [noise["top_1"], noise["top_3"]] == pytest.approx([12.5, 37.5], abs=7)
    assert noise["box_iou"] < 25


def test_every_thrown_object_has_a_class():
    assert set(np.unique(generate("thrown", "tune", 1, 2, 64, masks=True).masks)) <= {
        0,
        *categories("thrown", "tune", 1),
    }
    assert categories("tabletop", "tune", 1) == {}
