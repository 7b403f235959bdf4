import math

import torch
from hypothesis import given
from hypothesis import strategies as st
from random_models import scrambled

from worldmodel import Slots
from worldmodel.dynamics.contact import Contact
from worldmodel.perception.shape import rotate_moments
from worldmodel.slots import MOMENTS, SHAPED_POSE

CENTRES = torch.tensor([[0, 0], [0.2, 0.05], [0.9, -0.9]])  # Of a mover, a slot beside it and one far away.
MOTION = torch.tensor([[0.05, 0.02], [0, 0], [0, 0]])


def effect(moments, centres, motion):
    contact = scrambled(Contact(16)).requires_grad_(False)
    contact.unit.fill_(0.1)
    poses = torch.cat([torch.zeros(3, 1), moments, centres, torch.full((3, 2), -2.65)], -1)
    slots = Slots.from_vectors(poses[None], pose_width=SHAPED_POSE)
    push, turn = contact(slots, motion[None], torch.tensor([[True, False, False]]))
    return push[0], turn[0]


@given(angle=st.floats(-3, 3), seed=st.integers(0, 100))
def test_contact_turns_with_the_scene_and_needs_a_near_mover(angle, seed):
    moments = 0.1 * torch.randn(3, MOMENTS, generator=torch.Generator().manual_seed(seed))
    push, turn = effect(moments, CENTRES, MOTION)
    assert max(push[1].abs().max(), turn[1].abs()) > 1e-3
    assert not push[2].any()
    assert not turn[2]

    rotation = torch.tensor([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    rotated = effect(rotate_moments(moments, torch.tensor(angle)), CENTRES @ rotation + 0.3, MOTION @ rotation)
    torch.testing.assert_close(rotated, (push @ rotation, turn), atol=1e-5, rtol=0)


@given(stretch=st.floats(-0.4, 0.4), shear=st.floats(-0.3, 0.3), lift=st.floats(-0.5, 0.5))
def test_a_perspective_undoes_a_tilted_view_of_the_same_contact(stretch, shear, lift):
    plain = scrambled(Contact(16)).requires_grad_(False)
    plain.unit.fill_(0.1)
    oblique = Contact(16, oblique=True).requires_grad_(False)
    view = {
        "perspective.distortion": torch.tensor([stretch, shear]),
        "perspective.body_offset": torch.tensor([0, lift]),
    }
    oblique.load_state_dict(plain.state_dict() | view)

    camera = torch.linalg.inv(oblique.perspective.matrices()[0])
    assert abs(torch.det(camera) - 1) < 1e-5
    slots = Slots.from_vectors(torch.cat([CENTRES, torch.full((3, 2), -2.65)], -1)[None])
    driven = torch.tensor([[True, False, False]])
    seen = slots.centres @ camera
    seen[0, 0, 1] -= 2 * lift * slots.radii[0, 0]

    push = plain(slots, MOTION[None], driven).push
    assert push[0, 1].abs().max() > 1e-3
    seen_push = oblique(slots.with_centres(seen), MOTION[None] @ camera, driven).push
    torch.testing.assert_close(seen_push, push @ camera, atol=1e-5, rtol=0)
