import numpy as np
import pytest

from worldmodel.data.truth import true_boxes
from worldmodel.envs.scenes import categories, generate
from worldmodel.evaluation.recognition import Matches, match, recognition_scores
from worldmodel.evaluation.segmentation import box_overlap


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
