from itertools import permutations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn.metrics import adjusted_rand_score, jaccard_score

from worldmodel.control.measures import outcome
from worldmodel.evaluation.segmentation import ari, count_table, fg_ari, mbo, miou
from worldmodel.evaluation.summary import summarise


@given(seed=st.integers(0, 1000), objects=st.integers(1, 5), noise=st.floats(0, 1))
def test_segmentation_scores_match_scikit_learn(seed, objects, noise):
    rng = np.random.default_rng(seed)
    truth = rng.integers(objects + 1, size=300)
    masks = np.where(rng.random(300) < noise, rng.integers(6, size=300), truth)
    table = count_table(truth, masks)
    assert fg_ari(table) == pytest.approx(adjusted_rand_score(truth[truth > 0], masks[truth > 0]))
    best = [max(jaccard_score(truth == i, masks == k) for k in range(6)) for i in np.unique(truth[truth > 0])]
    assert mbo(table) == pytest.approx(np.mean(best))
    assert ari(table) == pytest.approx(adjusted_rand_score(truth, masks))
    ious = [[jaccard_score(truth == i, masks == k) for k in range(6)] for i in np.unique(truth[truth > 0])]
    pairings = permutations(range(6), len(ious))
    assert miou(table) == pytest.approx(
        max(np.mean([row[k] for row, k in zip(ious, ks, strict=True)]) for ks in pairings)
    )


def test_intervals():
    summary = summarise({"won": index < 17, "value": float(index % 2)} for index in range(100))
    assert summary["won"]["interval"] == pytest.approx(binomtest(17, 100).proportion_ci(method="wilson"), abs=1e-4)
    assert summary["value"]["interval"] == pytest.approx([0.5 - 0.098, 0.5 + 0.098], abs=0.015)
    assert summary["value"]["episodes"] == 100


def test_a_plan_is_scored_on_mask_centres_areas_and_overlaps():
    bodies = torch.zeros(2, 2, 32, 32, dtype=torch.bool)
    bodies[0, 0, 0:4, 0:4] = bodies[1, 0, 10:14, 10:14] = bodies[:, 1, 10:14, 12:16] = True
    masks = torch.where(bodies[:, 0], 1, 2 * bodies[:, 1])
    ids, targets = torch.tensor([1, 2]), torch.tensor([[11.5, 11.5], [13.5, 11.5]])
    assert outcome(masks, bodies, ids, targets) == pytest.approx((200**0.5 / 2, 0.5, 1, 1))
    masks[1][masks[1] == 2] = 0
    assert outcome(masks, bodies, ids, targets).error_after_px == pytest.approx(32 * 2**0.5 / 2)
