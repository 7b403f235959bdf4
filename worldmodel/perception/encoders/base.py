"""The interface of a slot encoder: `initial_state`, and then one `step` for each frame."""

import hashlib
from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel import schema
from worldmodel.frames import MASK_SIZE, resize
from worldmodel.perception.decoder import Decoder, ShapeDecoder
from worldmodel.perception.permanence.inputs import WalkerInput
from worldmodel.perception.permanence.ten import DILATION
from worldmodel.perception.permanence.walker import Walker
from worldmodel.registry import Part, Registry
from worldmodel.slots import Slots, object_slots

SMALLEST_OBJECT = 12  # In pixels of a mask at 128 px.
SETTLING_FRAMES = 3  # A slot that has been seen on fewer may be a flicker.

# TEN. Given a frame's first attention (B, K, N) and each slot's expected motion (B, K, 2), it says who is held (B, K).
Hold = Callable[[Tensor, Tensor], Tensor]


class OcclusionCues(NamedTuple):
    """What TEN and the walker read of one step."""

    attention: Tensor  # (B, K, N), the frame's last attention over a square grid
    isolated: Tensor  # (B, K): no other object touches the slot's, so none can be hiding it
    walker_input: WalkerInput
    first_attention: Tensor | None = (
        None  # What `Hold` was given, if new slots took part. Their history starts from it.
    )


class PositionWalk(Protocol):
    """A walk in an encoder's own position coordinates, which takes the place of the walk in the image's."""

    def steer(self, state: Any, frame: Any) -> Any:
        """Return the state from which to encode this frame, with the held slots moved."""

    def locate(self, state: Any, held: Tensor) -> Tensor:
        """Take in the state after a step and who is held (B, K). Return where the walk has each slot (B, K, 2)."""


class Step(NamedTuple):
    """The result of encoding one frame."""

    state: Any  # For the next step.
    slots: Slots  # (B, K)
    cues: OcclusionCues | None = None  # Without them, TEN and the walker are off.


class Whereabouts(NamedTuple):
    """Where object permanence puts each slot."""

    centres: Tensor  # (B, K, 2), the encoder's own, except for hidden slots
    hidden: Tensor  # (B, K): held, and showing too little for the encoder to know where it is
    walked: bool  # The walker moves hidden slots. Otherwise they stay where they were last seen.


class Readout(NamedTuple):
    """One frame as it is reported."""

    slots: Slots  # (B, K)
    masks: Tensor  # (B, S, S) uint8, the slot of each pixel
    is_object: Tensor  # (B, K): the slot stands for an object, visible or held; not the background, a speck or nothing
    centres: Tensor  # (B, K, 2), each object's centre, hidden or not
    reuses: Tensor | None = None  # (B, K): how many other objects each slot has stood for, if slots are reused


class Trajectory(NamedTuple):
    """One stream's pass over clips during training, in the clips' order."""

    slots: Tensor  # (B, T, K, D)
    active: Tensor  # (B, T, K)
    attention: Tensor  # (B, T, K, N)


class SlotEncoder(Part):
    """Turns frames into slots, one frame at a time. A subclass implements `step`; the rest has defaults.

    Attributes:
        image_size: Frames are stretched to a square of this side.
        decoder: Draws slots as masks. The default draws each outline from the slot's pose.
        walker_width: The number of values per patch in the walker's input.
        has_positions: Whether a slot's pose says where its object is. Planning needs that.
        needs_boxes: Whether the first frame's true boxes must be given, so that the encoder serves for scoring only.
        uses_ten: False for a system that was published without TEN.
        ten_dilation: The size of TEN's window that suits it, in cells of its attention.
        every_frame: Whether tracking gives it every frame of a video, and not 12 a second.
        backbone_folder: A local copy of its backbone, if it has one, to use in place of the hub's.
        goal_looks: How often a still image is shown before its slots are read.
    """

    image_size = MASK_SIZE
    walker_width = 0
    has_positions = True
    needs_boxes = False
    uses_ten = True
    ten_dilation = DILATION
    every_frame = False
    backbone_folder: str | Path | None = None
    goal_looks = 1
    decoder: Decoder

    def __getattr__(self, name: str) -> Any:
        if name == "decoder" and name not in self._modules:
            return ShapeDecoder()
        return super().__getattr__(name)

    @property
    def device(self) -> torch.device:
        """Where the weights are."""
        return next(chain(self.parameters(), self.buffers()), torch.empty(0)).device

    def embed(self, frames: Tensor) -> Iterable[Any]:
        """Do the work that needs no state, for many frames at once.

        Args:
            frames: RGB (B, T, H, W, 3), uint8 or floats from 0 to 255.

        Returns:
            What `step` takes for each of the T frames. By default, images (B, S, S, 3) with values from 0 to 1.
        """
        return (stretch(frames, self.image_size).to(self.device) / 255).unbind(1)

    def initial_state(self, batch: int, boxes: Tensor | None = None) -> Any:
        """Return the state before the first frame. `boxes` (B, M, 4) are given only if `needs_boxes`."""
        return None

    def step(self, state: Any, frame: Any, hold: Hold) -> Step:
        """Encode one frame.

        Args:
            state: From `initial_state` or the last step. It is not used again, so it may be changed in place.
            frame: One item of `embed`.
            hold: An encoder that returns cues calls this once, and keeps the appearance of the slots that it names.
        """
        raise NotImplementedError

    def relocate(self, state: Any, whereabouts: Whereabouts) -> Any:
        """Return the state with hidden slots where the walker has them, so that the next step looks there."""
        return state

    def position_walk(self, walker: Walker) -> PositionWalk | None:
        """Return a new walk for one batch of clips, if this walker is to run in the encoder's own coordinates."""
        return None

    def readout(self, step: Step, frame: Any, whereabouts: Whereabouts) -> Readout:
        """Report a step. By default the masks are decoded, and every slot that is visible or held is an object."""
        slots = step.slots
        is_object = (slots.visible | slots.held) & object_slots(slots.shape[-1], slots.visible.device)
        return Readout(slots, self.decoder.masks(slots.detach()).byte(), is_object, whereabouts.centres)

    def restart(self, state: Any) -> Any:
        """Return a state for another image of the same scene, such as a goal. `state` must stay as it is."""
        return self.initial_state(1)

    def scenery(self, state: Any) -> Tensor | None:
        """Return the pixels (B, S, S) of still scenery that objects can pass under, if the encoder knows them."""
        return None

    def descriptors(self, appearance: Tensor) -> Tensor:
        """Map appearances (..., A) to vectors that lie under 1 apart if they show the same object."""
        return F.normalize(appearance, dim=-1)

    def same_scene(self, image: Tensor, other: Tensor) -> bool:
        """Whether two RGB images (H, W, 3) may show one scene. By default they may."""
        return True

    def describe(self, slots: Slots) -> Slots:
        """Return slots with descriptors as their appearance, for telling objects apart. Those have no gradient."""
        with torch.no_grad():
            return slots.replace(appearance=self.descriptors(slots.appearance.detach()))

    def fingerprint(self) -> str:
        """Return a mark that differs between any two encoders that could give different slots."""
        digest = hashlib.sha256(schema.as_text(self.config).encode())
        for tensor in self.state_dict().values():
            digest.update(tensor.cpu().numpy().tobytes())
        return digest.hexdigest()[:16]


ENCODERS = Registry[SlotEncoder]("encoder")


def stretch(frames: Tensor, size: int) -> Tensor:
    """Stretch frames (B, T, H, W, 3) to a square. Floats get the values of their uint8 form, and a gradient."""
    if frames.shape[2:4] == (size, size):
        return frames
    images = frames.flatten(0, 1)
    whole_numbers = images.detach().round().clamp(0, 255).byte() if images.is_floating_point() else images
    stretched = torch.from_numpy(resize(whole_numbers.cpu().numpy(), size)).to(frames.device)
    if images.is_floating_point():
        smooth = F.interpolate(images.movedim(-1, 1), (size, size), mode="bilinear", antialias=True).movedim(1, -1)
        stretched = straight_through(stretched.to(smooth), smooth)
    return stretched.unflatten(0, frames.shape[:2])


def straight_through(values: Tensor, surrogate: Tensor) -> Tensor:
    """Return `values` with the gradient of `surrogate`."""
    return values.detach() + (surrogate - surrogate.detach()) if surrogate.requires_grad else values
