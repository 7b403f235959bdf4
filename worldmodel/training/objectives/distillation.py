"""The objective of an agent's network: each pixel's class, its thing's centre and size, and which objects are the same.

Identity is learnt through the slot module's own keys, so that they serve its attention and the matching of goals.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel.perception.encoders.embodied.network import BACKGROUND, CLASSES, OFFSET_PIXELS, Maps, SceneNet
from worldmodel.perception.encoders.isee.corrector import Corrector
from worldmodel.perception.encoders.isee.grid import scaled_colour
from worldmodel.perception.maps import full_precision
from worldmodel.training.distillation.scenes import CROP, MOST_THINGS, NO_IDENTITY
from worldmodel.training.distillation.teacher import CHANGED, UNKNOWN
from worldmodel.training.loop import Objective
from worldmodel.viz.drawing import overlay

CHANGED_WEIGHT = 0.15  # Of a pixel that the video model calls background although it changes.
THING_WEIGHT = 2.0  # Of a pixel that is not background.
CLASS_WEIGHT, CENTRE_WEIGHT, IDENTITY_WEIGHT = 10.0, 2.0, 0.15
TEMPERATURE = 0.1
CELL = 4  # Pixels.


def _class_loss(logits: Tensor, classes: Tensor) -> Tensor:
    weights = torch.where(classes == BACKGROUND, 1.0, THING_WEIGHT)
    weights = weights.masked_fill(classes == CHANGED, CHANGED_WEIGHT).masked_fill(classes == UNKNOWN, 0)
    targets = classes.long().masked_fill(classes >= len(CLASSES), BACKGROUND)
    return (weights * F.cross_entropy(logits, targets, reduction="none")).mean()


def _contrast(queries: Tensor, keys: Tensor, same: Tensor, allowed: Tensor) -> Tensor:
    """InfoNCE over the keys that are `allowed` (Q, N) for each query. Queries with no match are left out."""
    matched = (same & allowed).any(1)
    logits = (queries @ keys.T / TEMPERATURE).masked_fill(~allowed, -1e4)[matched]
    matches = (same & allowed)[matched]
    return -((logits.log_softmax(1) * matches).sum(1) / matches.sum(1)).sum() / matched.sum().clamp(min=1)


class DistillationObjective(Objective):
    """Takes the batches of `SceneSampler`."""

    wide = True

    def __init__(self, network: SceneNet, corrector: Corrector) -> None:
        super().__init__()
        self.network = network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.corrector = corrector

    def _identity_loss(self, maps: Maps, images: Tensor, numbers: Tensor, table: Tensor) -> Tensor:
        """Each object must be like its other sightings, and so must each of its cells."""
        cell_numbers = numbers[:, CELL // 2 :: CELL, CELL // 2 :: CELL].long()
        things = cell_numbers + MOST_THINGS * torch.arange(len(images), device=images.device)[:, None, None]
        identities = table[..., -1].flatten()
        chosen = identities[things] != NO_IDENTITY

        foreground = (numbers > 0).float()[:, None]
        colours = F.avg_pool2d(scaled_colour(images.permute(0, 3, 1, 2)) * foreground, CELL)
        colours = colours / F.avg_pool2d(foreground, CELL).clamp(min=1e-3)
        features = F.interpolate(maps.features, scale_factor=2, mode="bilinear")
        cells = self.corrector.embed(features.movedim(1, -1)[chosen], colours.movedim(1, -1)[chosen])

        objects, owners = things[chosen].unique(return_inverse=True)
        members = F.one_hot(owners, max(1, len(objects)))[:, : len(objects)].float()
        keys = self.corrector.keys(F.normalize(members.T, p=1) @ cells)
        same = identities[objects, None] == identities[objects]
        others = ~torch.eye(len(objects), dtype=torch.bool, device=same.device)
        of_objects = _contrast(keys, keys, same, others)
        return of_objects + _contrast(self.corrector.keys(cells), keys, same[owners], torch.ones_like(same[owners]))

    def forward(self, images: Tensor, classes: Tensor, numbers: Tensor, table: Tensor) -> dict[str, Tensor]:
        """Labels are read on every second pixel, where the network has its logits."""
        maps = self.network(images)
        with full_precision(images):
            sample, row, column = numbers[:, ::2, ::2].nonzero(as_tuple=True)
            truth = table[sample, numbers[sample, 2 * row, 2 * column].long()]
            missed = (maps.centres[sample, :, row // 2, column // 2] - truth[:, :2]) * CROP / (2 * OFFSET_PIXELS)
            missized = maps.log_radii[sample, 0, row // 2, column // 2] - truth[:, 2]
            count = max(1, len(sample))
            return {
                "class": CLASS_WEIGHT * _class_loss(maps.logits, classes[:, ::2, ::2]),
                "centre": CENTRE_WEIGHT * missed.abs().sum() / count,
                "radius": missized.abs().sum() / count,
                "identity": IDENTITY_WEIGHT * self._identity_loss(maps, images, numbers, table),
            }

    def picture(self, *batch: Tensor) -> np.ndarray:
        """Some images, above the classes that the network gives their pixels."""
        images = batch[0][:8]
        logits = self.network.eval()(images).logits  # In training mode, it would move the batch statistics.
        self.network.train(self.training)
        found = logits.argmax(1).repeat_interleave(2, 1).repeat_interleave(2, 2)
        pixels = images.cpu().numpy()
        return np.vstack([np.hstack(list(pixels)), np.hstack(list(overlay(pixels, found.cpu().numpy())))])
