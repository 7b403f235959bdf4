"""Scene cuts. The objects of the scene before one are not hidden but gone, so their slots are retired.

A cut shows in the image, or, where the two scenes have one background, in the objects. If the next cut leads back to
the scene that was left, as after a flash or a covered lens, its slots are expected again.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel.perception.encoders.isee.state import State
from worldmodel.slots import either, pad_slots

# The typical patch's cosine with its best match in the other frame. Within a shot it is over 0.8 at 12 frames per
# second and over 0.7 at 3, however the camera moves. Between shots it is mostly under 0.5.
OTHER_SCENE = 0.6
SAME_SCENE = 0.85  # Between these two, the pixels decide.
CHANGE = 24  # Of a pixel's colour, out of 255.
MOST_PIXELS = 0.75
FEWEST_VANISHED = 2  # One object that goes as another comes is no sign of a cut.


class View(NamedTuple):
    """What is compared of one frame of B clips."""

    features: Tensor  # (B, P, D), of its patches
    pixels: Tensor  # (B, S, S, 3), from 0 to 255

    def where(self, chosen: Tensor, others: "View") -> "View":
        """This view in the clips `chosen` (B,), and the other elsewhere."""
        return View(*(either(chosen[:, None], ours, theirs) for ours, theirs in zip(self, others, strict=True)))


class SceneMemory(NamedTuple):
    """What is kept of B clips for finding their cuts."""

    last: View  # The frame before.
    left: View  # The last frame of the latest scene that had objects and was cut away from,
    left_slots: Tensor  # (B, K): and those objects' slots.

    @classmethod
    def first(cls, view: View, state: State) -> "SceneMemory":
        """The memory before the first frame, which is this one."""
        return cls(view, view, torch.zeros_like(state.alive))


def follow_cuts(memory: SceneMemory, view: View, state: State) -> tuple[SceneMemory, State, Tensor]:
    """Prepare the slots for a frame that may show another scene than the last.

    Returns:
        The memory with this frame, the slots to encode it with, and the clips (B,) in which it begins a scene.
    """
    cut = shows_another_scene(memory.last, view)
    if not cut.any():
        return memory._replace(last=view), state, cut

    objects = state.in_scene & ~state.is_background
    left_slots = pad_slots(memory.left_slots, objects.shape[1], dim=1)
    came_back = cut & ~shows_another_scene(memory.left, view)
    state = after_cut(state, cut, gone=objects)
    state = state._replace(retired=state.retired & ~(left_slots & came_back[:, None]))

    leaves_objects = cut & objects.any(-1)
    left = memory.last.where(leaves_objects, memory.left)
    return SceneMemory(view, left, objects.where(leaves_objects[:, None], left_slots)), state, cut


def after_cut(state: State, cut: Tensor, gone: Tensor) -> State:
    """The state of a new scene for the clips that have a `cut` (B,), in which the slots `gone` (B, K) are retired."""
    new_background = cut[:, None] & state.is_background
    state = state._replace(seen=state.seen.masked_fill(new_background, 0))
    return state.retiring(cut[:, None] & gone)


def changed_pixels(before: Tensor, now: Tensor) -> Tensor:
    """The pixels (B, S, S) whose colour differs between two frames (B, S, S, 3)."""
    return (now.short() - before.short()).abs().amax(-1) > CHANGE


def shows_another_scene(before: View, now: View) -> Tensor:
    """Whether (B,) a frame shows another place than the one before.

    Patches are matched anywhere in the image, so a camera's motion does not count, and their features hardly change
    with the light.
    """
    cosines = F.normalize(before.features, dim=-1) @ F.normalize(now.features, dim=-1).mT
    old_found = cosines.amax(2).median(-1).values
    new_known = cosines.amax(1).median(-1).values
    similarity = old_found.minimum(new_known)
    repainted = changed_pixels(before.pixels, now.pixels).float().mean((1, 2)) > MOST_PIXELS
    return (similarity < OTHER_SCENE) | ((similarity < SAME_SCENE) & repainted)


def objects_were_replaced(before: State, attention_before: Tensor, now: State, attention: Tensor) -> Tensor:
    """Whether (B,) most objects vanished at once, with nothing in front of them, and new ones took most foreground.

    Args:
        before: The slots after the frame before.
        attention_before: Their attention (B, K, N).
        now: The slots after this frame, of which there may be more.
        attention: Their attention (B, K', N).
    """
    count = attention_before.shape[1]
    in_view = before.visible & ~before.held & ~before.is_background
    lost = (~now.visible | now.held | (now.seen == 1))[:, :count]
    uncovered = (attention_before * attention[:, :1]).sum(-1) > attention_before.sum(-1) / 2
    vanished = (in_view & lost & uncovered).sum(-1)

    sizes = attention.sum(-1) * ~now.is_background
    mostly_new = (sizes * (now.seen == 1)).sum(-1) > sizes.sum(-1) / 2
    return (vanished >= FEWEST_VANISHED) & (vanished > in_view.sum(-1) / 2) & mostly_new
