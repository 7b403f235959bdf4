import numpy as np
import pytest
from scipy.spatial.distance import pdist

from worldmodel import WorldModelError
from worldmodel.control.goal_files import read_goal
from worldmodel.control.goals import SHAPES, star


def test_five_objects_make_a_regular_star_with_a_tip_straight_up():
    points = star(5).points
    assert points[0] == pytest.approx([63.5, 23.5])
    assert np.linalg.norm(points - 63.5, axis=1) == pytest.approx([40] * 5)
    assert sorted(pdist(points)) == pytest.approx([47.02] * 5 + [76.08] * 5, abs=0.01)


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("count", [1, 2, 3, 7, 15])
def test_every_shape_has_a_place_in_the_image_for_each_object(name, count):
    points = read_goal(name)(count).points
    assert len(np.unique(points.round(), axis=0)) == count
    assert 10 < points.min() <= points.max() < 118


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_points_are_read_however_the_file_was_saved(tmp_path, encoding):
    path = tmp_path / "goal.JSON"
    path.write_text("[[10, 20.5],\r\n [30, 40]]\r\n", encoding)
    assert read_goal(path)(9).points.tolist() == [[10, 20.5], [30, 40]]


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        ("heart", "unknown goal 'heart'"),
        ("[[1, 2], [3]]", "list of"),
        ("[]", "list of"),
        ("[[1, 2],]", "not valid JSON"),
        ([[10, 300]], "outside"),
        ([[10, float("nan")]], "outside"),
        ([[1, 2], [1, 2]], "twice"),
        ("missing.json", "cannot read missing.json"),
        ("missing.png", "cannot read the goal image"),
    ],
)
def test_bad_goals_are_named(goal, message):
    with pytest.raises(WorldModelError, match=message):
        read_goal(goal)
