"""Training the figure network to tell from one frame what motion tells from a clip, and what a collage knows."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel.data.store import Store
from worldmodel.perception.encoders.isee.foreground import Foreground, ForegroundNet
from worldmodel.perception.encoders.isee.offsets import offset_affinity
from worldmodel.perception.encoders.reducer import Reducer
from worldmodel.perception.maps import coordinates, position_code
from worldmodel.training.loop import Batches, Objective
from worldmodel.training.pseudo_labels.copy_paste import CROWD, UNKNOWN
from worldmodel.training.pseudo_labels.motion import FOREGROUND, UNSURE
from worldmodel.training.windows import frame_picker
from worldmodel.viz.drawing import overlay

VOTERS = 176  # Pixels compared per collage.
DOUBT = 0.1  # That a pixel labelled as ground is so: motion takes a grey object on a grey floor for a shadow.
COLLAGE_SHARE = 2 / 3


def _augmented(features: Tensor, pixels: Tensor, owners: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Mirrored, with shuffled channels and another exposure, so that no colour stands for an object."""
    side = round(features.shape[1] ** 0.5)
    gain = 1 + 0.15 * torch.randn(len(pixels), 1, 1, 1, device=pixels.device)
    images = [features.unflatten(1, (side, side)), (pixels[..., torch.randperm(3)] * gain).clamp(0, 255), owners]
    if torch.rand(()) < 0.5:
        images = [image.flip(2) for image in images]
    return images[0].flatten(1, 2), images[1], images[2]


def _vote_terms(seams: Tensor, votes: Tensor, owners: Tensor) -> dict[str, Tensor]:
    """Votes should be for their object's centre and size, and agree only within an object."""
    figure = (owners > 0) & (owners < UNKNOWN)
    highest, lowest = (
        F.max_pool2d(sign * owners.float().where(figure, -sign * 999), 4, 2, 1) * sign for sign in (1, -1)
    )
    owner = owners[:, ::2, ::2].flatten(1).long()
    inside = figure[:, ::2, ::2].flatten(1) & (owners[:, 1::2, 1::2].flatten(1) == owner)
    seam = (highest > lowest).flatten(1)
    known = seam | inside & (owner < CROWD)
    seam_loss = F.binary_cross_entropy_with_logits(seams.flatten(1), seam.float(), known.float(), reduction="sum")

    points = coordinates(votes.shape[1], votes.device)
    values = F.pad(position_code(points), (1, 0), value=1) * inside[..., None]
    sums = values.new_zeros(len(owner), UNKNOWN + 1, 5).scatter_add_(1, owner[..., None].expand_as(values), values)
    area = sums[..., 0].gather(1, owner).clamp(min=10)
    chosen = (inside * torch.rand_like(area) ** (area.sqrt() / 8)).topk(VOTERS).indices  # Small objects count for more.
    owner, inside = owner.gather(1, chosen), inside.gather(1, chosen)
    votes, single = votes.flatten(1, 2).take_along_dim(chosen[..., None], 1), inside & (owner < CROWD)
    means = sums[..., 1:] / sums[..., :1].clamp(min=1)
    centre, squares = means.take_along_dim(owner[..., None], 1).chunk(2, -1)
    size = ((squares - centre.square()).mean(-1) + 2e-4).sqrt()
    missed = ((votes[..., :2] - centre).square().sum(-1) / size**2 + 0.02).sqrt() + (votes[..., 2] - size.log()).abs()

    same = owner[..., None] == owner[:, None]
    weight = torch.where(same, single[..., None], inside[..., None]) * inside[:, None]
    weight = weight * torch.exp(-3 * torch.cdist(points[chosen], points[chosen]))
    pairs = F.binary_cross_entropy_with_logits(offset_affinity(votes, votes), same.float(), weight, reduction="sum")
    return {
        "seams": seam_loss / (known.sum() + 1),
        "votes": 0.4 * (missed * single).sum() / (single.sum() + 1),
        "offset_affinity": 1.5 * pairs / (weight.sum() + 1),
    }


def _figure_terms(found: Foreground, owners: Tensor) -> dict[str, Tensor]:
    target = ((owners > 0) & (owners < UNKNOWN)).float()
    # Frames with little figure count for more, or small objects would hardly matter to the loss.
    weight = (owners != UNKNOWN) * (0.1 / (target.mean((1, 2), keepdim=True) + 0.01)).sqrt()

    def loss(logits: Tensor) -> Tensor:
        on_ground = -torch.log(DOUBT + (1 - DOUBT) * torch.sigmoid(-logits))
        return (weight * torch.where(target > 0, F.softplus(-logits), on_ground)).mean()

    return {"fine": 8 * loss(found.fine), "coarse": 2 * loss(found.coarse)}


class ForegroundObjective(Objective):
    """A batch is features, pixels and owners of plain frames; then, if there are any, the same of collages."""

    def __init__(self, reducer: Reducer, figure: ForegroundNet) -> None:
        super().__init__()
        self.reducer, self.figure = reducer, figure

    def _joined(self, features: Tensor, pixels: Tensor, owners: Tensor, *collages: Tensor) -> list[Tensor]:
        plain = [self.reducer(features), pixels, owners]
        return [torch.cat(pair) for pair in zip(plain, collages, strict=True)] if collages else plain

    def forward(self, *batch: Tensor) -> dict[str, Tensor]:
        features, pixels, owners = _augmented(*self._joined(*batch))
        found, pasted = self.figure(features, pixels), slice(len(batch[0]), None)
        terms = _figure_terms(found, owners)
        return (
            terms | _vote_terms(found.boundaries[pasted], found.offsets[pasted], owners[pasted]) if batch[3:] else terms
        )

    def picture(self, *batch: Tensor) -> np.ndarray:
        features, pixels, owners = (part[-8:] for part in self._joined(*batch))
        found = self.figure.eval()(features, pixels).fine > 0
        self.figure.train()
        rows = [overlay(pixels.cpu().numpy(), masks.long().cpu().numpy()) for masks in (owners, found)]
        return np.concatenate([np.concatenate(row, 1) for row in rows])


def foreground_batches(features: Store, motion: Store, collages: Store | None = None) -> Batches:
    pick_frames, pick_collages = frame_picker(motion), collages and frame_picker(collages)

    def read(store: Store, field: str, picks: list[tuple[str, int]]) -> Tensor:
        return torch.from_numpy(np.stack([store.read(clip, field)[t] for clip, t in picks]))

    def draw(rng: np.random.Generator, size: int) -> list[Tensor]:
        pasted = int(COLLAGE_SHARE * size) if collages else 0
        picks = pick_frames(rng, size - pasted)
        labels = read(motion, "labels", picks)
        owners = (CROWD * (labels == FOREGROUND) + UNKNOWN * (labels == UNSURE)).byte()
        batch = [read(features, "features", picks), read(features, "pixels", picks), owners]
        if collages and pick_collages and pasted:
            picks = pick_collages(rng, pasted)
            batch += [read(collages, field, picks) for field in collages.fields]
        return batch

    return draw
