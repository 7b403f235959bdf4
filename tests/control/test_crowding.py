import torch

from worldmodel.control.crowding import make_room
from worldmodel.control.goals import NO_OUTLINE
from worldmodel.control.matching import Targets


def test_targets_are_traded_only_to_keep_an_object_in_view(model, seen):
    last = seen[-1]
    ids = (last.is_object & last.slots.visible).nonzero()[:3, 0]
    two_large_and_one_small = torch.tensor([[-0.5, -0.5, -1.7, -1.7], [0.5, -0.5, -1.7, -1.7], [0, 0.6, -3.2, -3.2]])
    visible = torch.zeros_like(last.slots.visible)
    visible[[0, *ids.tolist()]] = True
    slots = last.slots.replace(pose=last.slots.pose.index_copy(0, ids, two_large_and_one_small), visible=visible)

    def traded(points):
        return make_room(model.decoder, slots, Targets(ids, torch.tensor(points), None, NO_OUTLINE)).points.tolist()

    roomy = [[30.0, 30], [98, 30], [64, 100]]
    assert traded(roomy) == roomy
    tight = [[50.0, 40], [72, 40], [64, 100]]
    assert sorted(traded(tight)) == sorted(tight)
    assert [64, 100] in traded(tight)[:2]
