"""Training the foreground network to tell from one frame what motion tells from a clip, and what copy-paste knows.

    fine, coarse      cross-entropy of the foreground's logits, on every frame
    boundaries        cross-entropy of where two objects meet, on copy-paste images
    offsets           the error of each pixel's centre and log size for its object, on those
    offset_affinity   cross-entropy of whether two pixels lie on one object, on those

Labels are the owners of `pseudo_labels.copy_paste`.
"""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel.data.store import Store
from worldmodel.perception.encoders.isee.foreground import Foreground, ForegroundNet
from worldmodel.perception.encoders.isee.offsets import CENTRE, LOG_SIZE, offset_affinity
from worldmodel.perception.encoders.reducer import Reducer
from worldmodel.perception.maps import coordinates, full_precision, position_code
from worldmodel.training.loop import Batches, Objective
from worldmodel.training.objectives.grouping import closeness, noisy_label_loss
from worldmodel.training.pseudo_labels.copy_paste import CROWD, UNKNOWN
from worldmodel.training.pseudo_labels.motion import FOREGROUND, UNSURE
from worldmodel.training.windows import frame_picker
from worldmodel.viz.drawing import overlay

FINE_WEIGHT, COARSE_WEIGHT, OFFSET_WEIGHT, AFFINITY_WEIGHT = 8, 2, 0.4, 1.5
COPY_PASTE_SHARE = 2 / 3  # Of a batch.
EXPOSURE_SPREAD = 0.15
BACKGROUND_DOUBT = 0.1  # That a pixel labelled background is not: motion takes grey on a grey floor for a shadow.
USUAL_FOREGROUND_SHARE, LEAST_FOREGROUND_SHARE = 0.1, 0.01  # Of a frame; they set its weight.

SAMPLED_PIXELS = 176  # Per copy-paste image.
LEAST_AREA, USUAL_SIDE = 10, 8  # Of an object, in pixels at half size; they set its pixels' chance of being sampled.
LEAST_VARIANCE = 2e-4  # Added to an object's, so that its log size is finite.
ERROR_SMOOTHING = 0.02  # Added to a centre's squared error, so that its root has a gradient at zero.
PICTURED_FRAMES = 8


class ForegroundObjective(Objective):
    """The foreground network's loss.

    A batch is the backbone features, pixels and owners of plain frames; then, if there are any, the reduced features,
    pixels and owners of copy-paste images.
    """

    wide = True

    def __init__(self, reducer: Reducer, network: ForegroundNet) -> None:
        super().__init__()
        self.reducer = reducer
        self.figure = network  # Checkpoints store it under this name.

    def forward(self, *batch: Tensor) -> dict[str, Tensor]:
        """The weighted terms. Only the network runs in mixed precision."""
        features, pixels, owners = _augmented(*self._joined(*batch))
        output = self.figure(features, pixels)
        with full_precision(pixels):
            terms = _foreground_terms(output, owners)
            plain_frames = len(batch[0])
            if len(owners) > plain_frames:
                pasted = slice(plain_frames, None)
                terms |= _instance_terms(output.boundaries[pasted], output.offsets[pasted], owners[pasted])
        return terms

    def picture(self, *batch: Tensor) -> np.ndarray:
        """The batch's last frames with their labels, above the same with the foreground that is found."""
        features, pixels, owners = (part[-PICTURED_FRAMES:] for part in self._joined(*batch))
        self.figure.eval()
        found = self.figure(features, pixels).fine > 0
        self.figure.train()
        rows = [overlay(pixels.cpu().numpy(), masks.long().cpu().numpy()) for masks in (owners, found)]
        return np.concatenate([np.concatenate(row, 1) for row in rows])

    def _joined(self, features: Tensor, pixels: Tensor, owners: Tensor, *pasted: Tensor) -> list[Tensor]:
        """The reduced features, pixels and owners of the plain frames followed by the copy-paste images."""
        with full_precision(features):  # The reducer subtracts a large mean.
            plain = [self.reducer(features), pixels, owners]
            return [torch.cat(pair) for pair in zip(plain, pasted, strict=True)] if pasted else plain


def foreground_batches(features: Store, motion: Store, copy_paste: Store | None = None) -> Batches:
    """Batches for `ForegroundObjective`, from caches of features, of their motion labels and of copy-paste images."""
    pick_frames = frame_picker(motion)
    pick_pasted = frame_picker(copy_paste) if copy_paste else None

    def read(store: Store, field: str, picks: list[tuple[str, int]]) -> Tensor:
        return torch.from_numpy(np.stack([store.read(clip, field)[frame] for clip, frame in picks]))

    def draw(rng: np.random.Generator, size: int) -> list[Tensor]:
        pasted_count = int(COPY_PASTE_SHARE * size) if copy_paste else 0
        picks = pick_frames(rng, size - pasted_count)
        labels = read(motion, "labels", picks)
        owners = (CROWD * (labels == FOREGROUND) + UNKNOWN * (labels == UNSURE)).byte()
        batch = [read(features, "features", picks), read(features, "pixels", picks), owners]
        if copy_paste and pick_pasted and pasted_count:
            picks = pick_pasted(rng, pasted_count)
            batch += [read(copy_paste, field, picks) for field in copy_paste.fields]
        return batch

    return draw


def _augmented(features: Tensor, pixels: Tensor, owners: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """At times mirrored, and with shuffled channels and another exposure, so that no colour stands for an object."""
    exposure = 1 + EXPOSURE_SPREAD * torch.randn(len(pixels), 1, 1, 1, device=pixels.device)
    pixels = (pixels[..., torch.randperm(3)] * exposure).clamp(0, 255)
    if torch.rand(()) >= 0.5:
        return features, pixels, owners
    side = round(features.shape[1] ** 0.5)
    return features.unflatten(1, (side, side)).flip(2).flatten(1, 2), pixels.flip(2), owners.flip(2)


def _is_foreground(owners: Tensor) -> Tensor:
    return (owners > 0) & (owners < UNKNOWN)


def _foreground_terms(output: Foreground, owners: Tensor) -> dict[str, Tensor]:
    """The losses of the fine and the coarse logits."""
    foreground = _is_foreground(owners)
    # Frames with little foreground count for more, or small objects would hardly matter to the loss.
    share = foreground.float().mean((1, 2), keepdim=True)
    weight = (owners != UNKNOWN) * (USUAL_FOREGROUND_SHARE / (share + LEAST_FOREGROUND_SHARE)).sqrt()

    def loss(logits: Tensor) -> Tensor:
        as_background = noisy_label_loss(-logits, BACKGROUND_DOUBT)
        return (weight * torch.where(foreground, F.softplus(-logits), as_background)).mean()

    return {"fine": FINE_WEIGHT * loss(output.fine), "coarse": COARSE_WEIGHT * loss(output.coarse)}


class _Sample(NamedTuple):
    """P pixels of each image, at half size."""

    indices: Tensor  # (B, P)
    points: Tensor  # (B, P, 2)
    owner: Tensor  # (B, P)
    interior: Tensor  # (B, P): the pixel lies wholly on one owner's foreground
    single: Tensor  # (B, P): and that owner is one object
    centre: Tensor  # (B, P, 2), the owner's
    size: Tensor  # (B, P), the owner's standard deviation


def _instance_terms(boundaries: Tensor, offsets: Tensor, owners: Tensor) -> dict[str, Tensor]:
    """The losses of boundaries (B, S / 2, S / 2) and offsets (B, S / 2, S / 2, 9), given owners (B, S, S)."""
    owner = owners[:, ::2, ::2].flatten(1).long()
    interior = _is_foreground(owner) & (owners[:, 1::2, 1::2].flatten(1) == owner)
    boundary_loss = _boundary_loss(boundaries, owners, on_one_object=interior & (owner < CROWD))
    sample = _sample_pixels(owner, interior, side=offsets.shape[1])
    offsets = offsets.flatten(1, 2).take_along_dim(sample.indices[..., None], 1)
    return {
        "boundaries": boundary_loss,
        "offsets": _offset_loss(offsets, sample),
        "offset_affinity": _affinity_loss(offsets, sample),
    }


def _boundary_loss(logits: Tensor, owners: Tensor, on_one_object: Tensor) -> Tensor:
    """A boundary is where 4 x 4 pixels have two owners. It is known to be absent only `on_one_object`."""
    foreground = _is_foreground(owners)
    highest = F.max_pool2d(owners.float().where(foreground, -torch.inf), kernel_size=4, stride=2, padding=1)
    lowest = -F.max_pool2d(-owners.float().where(foreground, torch.inf), kernel_size=4, stride=2, padding=1)
    is_boundary = (highest > lowest).flatten(1)
    known = is_boundary | on_one_object
    total = F.binary_cross_entropy_with_logits(logits.flatten(1), is_boundary.float(), known.float(), reduction="sum")
    return total / (known.sum() + 1)


def _sample_pixels(owner: Tensor, interior: Tensor, side: int) -> _Sample:
    """Draw `interior` pixels (B, side * side), preferring those of small objects, and measure their owners."""
    points = coordinates(side, owner.device)
    values = F.pad(position_code(points), (1, 0), value=1) * interior[..., None]
    sums = values.new_zeros(len(owner), UNKNOWN + 1, values.shape[-1])
    sums.scatter_add_(1, owner[..., None].expand_as(values), values)

    area = sums[..., 0].gather(1, owner).clamp(min=LEAST_AREA)
    priority = interior * torch.rand_like(area) ** (area.sqrt() / USUAL_SIDE)
    indices = priority.topk(SAMPLED_PIXELS).indices
    owner = owner.gather(1, indices)
    interior = interior.gather(1, indices)

    mean_codes = sums[..., 1:] / sums[..., :1].clamp(min=1)
    centre, mean_squares = mean_codes.take_along_dim(owner[..., None], 1).chunk(2, -1)
    size = ((mean_squares - centre.square()).mean(-1) + LEAST_VARIANCE).sqrt()
    return _Sample(indices, points[indices], owner, interior, interior & (owner < CROWD), centre, size)


def _offset_loss(offsets: Tensor, sample: _Sample) -> Tensor:
    """Offsets (B, P, 9) should give their object's centre, to within a share of its size, and its log size."""
    squared_error = (offsets[..., CENTRE] - sample.centre).square().sum(-1) / sample.size**2
    centre_error = (squared_error + ERROR_SMOOTHING).sqrt()
    size_error = (offsets[..., LOG_SIZE].squeeze(-1) - sample.size.log()).abs()
    return OFFSET_WEIGHT * ((centre_error + size_error) * sample.single).sum() / (sample.single.sum() + 1)


def _affinity_loss(offsets: Tensor, sample: _Sample) -> Tensor:
    """Offsets (B, P, 9) should agree only within an object. Pairs within a crowd are left out."""
    same_owner = sample.owner[..., None] == sample.owner[:, None]
    known = torch.where(same_owner, sample.single[..., None], sample.interior[..., None]) * sample.interior[:, None]
    weight = known * closeness(sample.points, sample.points)
    logits = offset_affinity(offsets, offsets)
    total = F.binary_cross_entropy_with_logits(logits, same_owner.float(), weight, reduction="sum")
    return AFFINITY_WEIGHT * total / (weight.sum() + 1)
