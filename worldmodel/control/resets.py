"""Noticing that an environment has been reset, from what the agent sees.

Within an episode each object is found near where it was, or near where the dynamics model expected it. Objects also
hide and come into view, but not both at once for most of the scene. After a reset they do.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from worldmodel.perception.shape import DIAMETER
from worldmodel.slots import Slots, object_slots

SAME_OBJECT = 1.0  # The largest distance between two descriptors of one object.
MOST = 0.5  # Of the objects' area.


def _objects(slots: Slots) -> Slots:
    """The object slots (M,) that show or are held."""
    return slots[slots.visible & object_slots(len(slots), slots.visible.device)]


def _matches(earlier: Slots, now: Slots) -> Tensor:
    """(M, N): whether an earlier object looks like a present one, and lay within a width of it."""
    widths = DIAMETER * torch.maximum(earlier.radii[:, None], now.radii)
    near = torch.cdist(earlier.centres, now.centres) < widths
    return near & (torch.cdist(earlier.appearance, now.appearance) < SAME_OBJECT)


def _share_of_area(slots: Slots, chosen: Tensor) -> float:
    areas = slots.radii.square()
    return float(areas[chosen].sum() / areas.sum())


def _replaced_share(before: Slots, now: Slots, matches: Tensor) -> float:
    """The share of the objects that has gone, or of the present ones that is new, whichever is less."""
    return min(_share_of_area(before, ~matches.any(1)), _share_of_area(now, ~matches.any(0)))


def was_reset(before: Slots, now: Slots, expect: Callable[[], Slots], new_goal: bool) -> bool:
    """Whether most objects have been replaced in one step or, if the goal has changed in that step too, any.

    Args:
        before: (K,), the belief at the last frame, with descriptors as appearance.
        now: (K,), what this frame shows, in the same form.
        expect: Gives `before` as the dynamics model has it after the last command. It is called only if needed.
        new_goal: Whether the goal image has changed since the last frame.
    """
    earlier = _objects(before)
    present = _objects(now)
    if not len(earlier) or not len(present):
        return False
    limit = 0 if new_goal else MOST
    matches = _matches(earlier, present)
    if _replaced_share(earlier, present, matches) <= limit:
        return False
    expected = _objects(before.with_centres(expect().centres))
    return _replaced_share(earlier, present, matches | _matches(expected, present)) > limit
