"""Trading targets, where the shortest assignment would hide one object behind another."""

import torch
from torch import Tensor

from worldmodel.control.matching import Targets
from worldmodel.control.measures import KEPT_AREA
from worldmodel.frames import MASK_SIZE
from worldmodel.perception.decoder import Decoder
from worldmodel.slots import Slots

SIZE = 64  # Of the masks that are compared.
MARGIN = 0.12  # Beyond the share of its area that an object must keep.
MOST_TRADES = 3
PER_PIXEL = 2e-4  # A longer way only settles ties.


def _every_placement(decoder: Decoder, objects: Slots, centres: Tensor) -> Tensor:
    """The silhouette (M, M, pixels) of each object, alone, at each of the centres (M, 2)."""
    count = len(objects)
    everywhere = Slots.stack([objects] * count, 1).with_centres(centres.expand(count, -1, -1))
    behind_a_background = Slots.stack([everywhere, everywhere], 2)
    return decoder.silhouettes(behind_a_background, SIZE)[:, :, 1].flatten(2)


def make_room(decoder: Decoder, slots: Slots, targets: Targets) -> Targets:
    """Swap the targets of up to three pairs of the slots (K,), if that keeps more objects in view."""
    objects = slots[targets.ids]
    rows = torch.arange(len(objects), device=targets.ids.device)
    placements = _every_placement(decoder, objects, targets.centres)
    areas = (decoder.masks(slots, SIZE).flatten() == targets.ids[:, None]).sum(-1)
    needed = ((KEPT_AREA + MARGIN) * areas).clamp(min=1)
    ways = torch.cdist(objects.centres, targets.centres) * MASK_SIZE / 2

    def shortfall(order: Tensor) -> Tensor:
        strength, winner = placements[rows, order].max(0)
        return (1 - winner[strength > 0].bincount(minlength=len(rows)) / needed).relu().sum()

    def badness(order: Tensor) -> float:
        return float(shortfall(order) + PER_PIXEL * ways[rows, order].sum())

    order = rows
    for _ in range(MOST_TRADES):
        if not shortfall(order):
            break
        trades = [order.index_put((pair,), order[pair.flip(0)]) for pair in torch.combinations(rows)]
        order = min([order, *trades], key=badness)
    return targets._replace(points=targets.points[order])
