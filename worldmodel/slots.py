"""Slots: the one type that passes between the encoder, the dynamics, the costs and the decoder.

A slot stands for one object, and slot 0 for the background. Its pose always ends in iSEE's position stream:

    centre x, centre y, log standard deviation x, log standard deviation y

Coordinates run from -1 to 1 between the image's edges. A longer pose also says how the object is turned and bent:

    orientation, any learned state, 14 shape moments, the position stream

The orientation is an angle in radians, from any fixed start. `worldmodel.perception.shape` defines the moments.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from worldmodel.errors import WorldModelError

POSE = 4  # Values in the position stream.
MOMENTS = 14
SHAPED_POSE = 1 + MOMENTS + POSE  # The shortest pose that has an orientation and shape moments.
WHOLE_IMAGE = (0.0, 0.0, -0.5 * math.log(3), -0.5 * math.log(3))  # The background's position stream.


@dataclass(frozen=True)
class Slots:
    """K slots, with any leading axes: usually a batch and time, (B, T, K).

    Indexing applies to those axes, so `slots[:, -1]` is each clip's last frame and `slots[..., 1:]` the objects.

    Attributes:
        appearance: (..., K, A), what each object looks like, wherever it is.
        pose: (..., K, P), where it is. P is 4, or at least 19.
        visible: (..., K) bool. The slot shows in the frame. The dynamics leave the others where they are.
        held: (..., K) bool. Its object is hidden, wholly or mostly, and the slot is kept for it.
    """

    appearance: Tensor
    pose: Tensor
    visible: Tensor
    held: Tensor

    def __post_init__(self) -> None:
        width = self.pose.shape[-1]
        if width != POSE and width < SHAPED_POSE:
            raise WorldModelError(f"a pose has {POSE} values, or at least {SHAPED_POSE}, not {width}")

    @classmethod
    def from_vectors(
        cls, vectors: Tensor | np.ndarray, visible: Tensor | np.ndarray | None = None, pose_width: int = POSE
    ) -> "Slots":
        """Build slots from the layout of a slot cache. None of them is held.

        Args:
            vectors: (..., K, D), each slot's appearance followed by its pose.
            visible: (..., K). By default, every slot is visible.
            pose_width: How many of the D values are the pose.
        """
        vectors = torch.as_tensor(vectors)
        visible = torch.ones_like(vectors[..., 0], dtype=torch.bool) if visible is None else torch.as_tensor(visible)
        if vectors.shape[-1] < pose_width or visible.shape != vectors.shape[:-1] or visible.dtype != torch.bool:
            raise WorldModelError(
                f"slots need vectors (..., K, D >= {pose_width}) and booleans (..., K), "
                f"not {tuple(vectors.shape)} and {visible.dtype} {tuple(visible.shape)}"
            )
        return cls(vectors[..., :-pose_width], vectors[..., -pose_width:], visible, torch.zeros_like(visible))

    @staticmethod
    def cat(parts: Sequence["Slots"], dim: int = 0) -> "Slots":
        """Join slots along one of the axes of their `shape`."""
        dim = dim if dim >= 0 else dim + len(parts[0].shape)
        return Slots(*(torch.cat(tensors, dim) for tensors in zip(*(part._tensors for part in parts), strict=True)))

    @staticmethod
    def stack(parts: Sequence["Slots"], dim: int = 0) -> "Slots":
        """Join slots along a new axis of their `shape`."""
        dim = dim if dim >= 0 else dim + len(parts[0].shape) + 1
        return Slots(*(torch.stack(tensors, dim) for tensors in zip(*(part._tensors for part in parts), strict=True)))

    @property
    def _tensors(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        return self.appearance, self.pose, self.visible, self.held

    @property
    def shape(self) -> torch.Size:
        """The leading axes, and K."""
        return self.visible.shape

    @property
    def vectors(self) -> Tensor:
        """(..., K, A + P): the appearance followed by the pose."""
        return torch.cat([self.appearance, self.pose], -1)

    @property
    def centres(self) -> Tensor:
        """(..., K, 2): x and y, from -1 to 1 across the image."""
        return centres(self.pose)

    @property
    def extents(self) -> Tensor:
        """(..., K, 2): the mask's standard deviations in x and y."""
        return extents(self.pose)

    @property
    def radii(self) -> Tensor:
        """(..., K): the mask's root-mean-square distance from its centre."""
        return self.extents.norm(dim=-1)

    @property
    def has_shape(self) -> bool:
        """Whether the pose carries an orientation and shape moments."""
        return self.pose.shape[-1] > POSE

    @property
    def orientation(self) -> Tensor:
        """(..., K), in radians. It is zero if the pose has none."""
        return self.pose[..., 0] if self.has_shape else torch.zeros_like(self.pose[..., 0])

    @property
    def moments(self) -> Tensor:
        """(..., K, 14) shape moments. If the pose has none, they are zero, as a disc's are."""
        if self.has_shape:
            return self.pose[..., -POSE - MOMENTS : -POSE]
        return self.pose.new_zeros(*self.pose.shape[:-1], MOMENTS)

    @property
    def rigid_vectors(self) -> Tensor:
        """What a model of rigid objects reads: the appearance, the pose's moving part and the radius's logarithm."""
        moving = self.pose[..., moving_part(self.pose.shape[-1])]
        return torch.cat([self.appearance, moving, self.radii.log()[..., None]], -1)

    def __len__(self) -> int:
        return len(self.visible)

    def __getitem__(self, index: Any) -> "Slots":
        index = index if isinstance(index, tuple) else (index,)
        whole_vectors = (*index, slice(None))
        return Slots(self.appearance[whole_vectors], self.pose[whole_vectors], self.visible[index], self.held[index])

    def map(self, function: Callable[[Tensor], Tensor]) -> "Slots":
        """Apply a function to each of the four tensors."""
        return Slots(*map(function, self._tensors))

    def to(self, device: torch.device | str) -> "Slots":
        """Return these slots on a device."""
        return self.map(lambda tensor: tensor.to(device))

    def detach(self) -> "Slots":
        """Return these slots without their gradient."""
        return self.map(Tensor.detach)

    def expand_batch(self, size: int) -> "Slots":
        """Repeat a batch of one, without copying. Tensors that already have this size stay as they are."""
        return self.map(lambda tensor: tensor if len(tensor) == size else tensor.expand(size, *tensor.shape[1:]))

    def replace(self, **tensors: Tensor) -> "Slots":
        """Return a copy with some of `appearance`, `pose`, `visible` and `held` replaced."""
        return replace(self, **tensors)

    def with_vectors(self, vectors: Tensor) -> "Slots":
        """Return a copy whose appearance and pose come from `vectors` (..., K, A + P)."""
        width = self.pose.shape[-1]
        return Slots(vectors[..., :-width], vectors[..., -width:], self.visible, self.held)

    def with_centres(self, new_centres: Tensor) -> "Slots":
        """Return a copy with the objects at other centres (..., K, 2). A batch of one is repeated to fit them."""
        pose = self.pose.expand(*new_centres.shape[:-1], -1)
        moved = self.replace(pose=torch.cat([pose[..., :-POSE], new_centres, pose[..., -2:]], -1))
        return moved.expand_batch(len(new_centres))

    def where(self, chosen: Tensor, others: "Slots") -> "Slots":
        """Take these slots where `chosen` (..., K) is true, and the others elsewhere."""
        return Slots(
            self.appearance.where(chosen[..., None], others.appearance),
            self.pose.where(chosen[..., None], others.pose),
            self.visible.where(chosen, others.visible),
            self.held.where(chosen, others.held),
        )


def either(chosen: Tensor, these: Tensor, others: Tensor) -> Tensor:
    """`torch.where` for tensors (B, K, ...), with one choice (B, K) per slot."""
    return torch.where(chosen[(..., *[None] * (others.ndim - 2))], these, others)


def centres(vectors: Tensor) -> Tensor:
    """Return a view of the centres (..., 2) in poses, or in any vectors that end in the position stream."""
    return vectors[..., -POSE : -POSE + 2]


def extents(vectors: Tensor) -> Tensor:
    """Return the standard deviations (..., 2) of such vectors. A disc's radius is twice its standard deviation."""
    return vectors[..., -2:].exp()


def moving_part(pose_width: int) -> slice:
    """Return the part of a pose that says how an object lies: all but its extents and its relative orientation."""
    return slice(int(pose_width > POSE), -2)


def object_slots(count: int, device: torch.device) -> Tensor:
    """Return (K,) booleans that are true for every slot but the background."""
    return torch.arange(count, device=device) > 0


def to_pixels(points: Tensor, width: int, height: int) -> Tensor:
    """Convert coordinates from -1 to 1 into x, y in pixels, where the top-left pixel's centre is 0, 0."""
    return (points + 1) * points.new_tensor([width, height]) / 2 - 0.5


def from_pixels(points: Tensor, width: int, height: int) -> Tensor:
    """Convert x, y in pixels into coordinates from -1 to 1."""
    return (points + 0.5) * 2 / points.new_tensor([width, height]) - 1


def pad_slots(values: Tensor, count: int, dim: int) -> Tensor:
    """Return values with zeros added along their slot axis `dim`, so that there are `count` slots."""
    if values.shape[dim] == count:
        return values
    shape = list(values.shape)
    shape[dim] = count - shape[dim]
    return torch.cat([values, values.new_zeros(shape)], dim)


def pad_to(array: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Return an array with zeros added at the end of each axis, so that it has this shape."""
    if array.shape == tuple(shape):
        return array
    return np.pad(array, [(0, wanted - size) for wanted, size in zip(shape, array.shape, strict=True)])


def largest_shape(shapes: Iterable[tuple[int, ...]]) -> tuple[int, ...]:
    """Return the least shape that holds each of these."""
    return tuple(map(max, zip(*shapes, strict=True)))


def stack_padded(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Stack arrays that may differ in their number of slots. Those with fewer get zeros for the others."""
    shape = largest_shape(array.shape for array in arrays)
    return np.stack([pad_to(array, shape) for array in arrays])
