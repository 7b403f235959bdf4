"""Two processes under `torchrun` against one."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rank_gradients
import torch

from worldmodel.cli import main
from worldmodel.folder import read_parts

LINES = [
    "collect preset=tiny scenes.tabletop=3 --masks --out {0}/clips",
    "cache --data {0}/clips --out {0}/features",
    "train all encoder=isee-moments preset=tiny training.mixed_precision=no --data {0}/features --out {0}/model",
    "eval --data {0}/clips --planner gradient plan.rounds=1 --out {0}/eval",
]


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    """The folders of one process and of two, after the same work."""
    one, two = (tmp_path_factory.mktemp(name) for name in ("one", "two"))
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    subprocess.run(
        [*launcher, rank_gradients.__file__, two, *(line.format(two) for line in LINES)], check=True, timeout=400
    )
    assert not any(main(line.format(one).split()) for line in LINES)
    return one, two


def test_two_processes_give_the_gradients_of_one_with_the_same_batch(both):
    expected = rank_gradients.gradients(both[0])
    for rank in range(2):
        for name, (terms, gradients) in torch.load(both[1] / f"rank{rank}.pt").items():
            assert terms == pytest.approx(expected[name][0], rel=1e-4), name
            ours, theirs = (torch.cat([g.ravel() for g in side.values()]) for side in (gradients, expected[name][1]))
            assert (ours - theirs).norm() < 1e-4 * theirs.norm(), name


def test_ranks_share_out_the_caching(both):
    files = sorted(path.name for path in (both[0] / "features").glob("*.npy"))
    assert len(files) == 3 * 3 + 1
    for name in files:
        one, two = (np.load(folder / "features" / name) for folder in both)
        assert one.shape == two.shape
        assert name.startswith("position") or np.allclose(one, two, atol=0.2)


def test_ranks_train_one_model_and_write_one_result(both):
    one, two = (json.loads(Path(folder, "model/result.json").read_text())["losses"] for folder in both)
    assert two["reconstruction"] == pytest.approx(one["reconstruction"], rel=0.01)
    assert read_parts(both[1] / "model").dynamics is not None
    assert not list(both[1].rglob("previous"))


def test_ranks_share_out_the_scoring(both):
    one, two = (json.loads(Path(f, "eval/result.json").read_text())["scores"][f"{f}/clips"]["discovery"] for f in both)
    assert (two["mbo"]["episodes"], two["mbo"]["mean"]) == (3, pytest.approx(one["mbo"]["mean"], abs=0.5))
