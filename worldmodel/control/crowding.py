"""Trading targets, where the shortest assignment would hide one object behind another."""

import torch
from torch import Tensor

from worldmodel.control.measures import KEPT_AREA
from worldmodel.frames import MASK_SIZE
from worldmodel.perception.encoders.isee.decoder import ISEEDecoder
from worldmodel.slots import centres, from_pixels

SIZE, MARGIN, MOST_TRADES = 64, 0.12, 3
PER_PIXEL = 2e-4  # A longer way only settles ties.


def make_room(decoder: ISEEDecoder, slots: Tensor, active: Tensor, ids: Tensor, targets: Tensor) -> Tensor:
    """The `targets` (M, 2) of the slots `ids`, with up to three pairs swapped if that keeps more objects in view."""
    count, places = len(ids), from_pixels(targets, MASK_SIZE, MASK_SIZE)
    placed = slots[ids, None].repeat(1, count, 1)
    centres(placed).copy_(places)
    # Each object at each target, (M, M, pixels). Row 0 of a set of slots is its background.
    drawn = decoder.silhouettes(placed[:, :, None].expand(-1, -1, 2, -1), active.new_ones(count, count, 2), SIZE)
    alpha, rows = drawn[:, :, 1].flatten(2), torch.arange(count, device=ids.device)
    needed = (KEPT_AREA + MARGIN) * (decoder.masks(slots, active, SIZE).flatten() == ids[:, None]).sum(-1)
    ways = torch.cdist(centres(slots[ids]), places) * MASK_SIZE / 2

    def shortfall(order: Tensor) -> Tensor:
        strength, winner = alpha[rows, order].max(0)
        return (1 - winner[strength > 0].bincount(minlength=count) / needed.clamp(min=1)).relu().sum()

    order = rows
    for _ in range(MOST_TRADES):
        if not shortfall(order):
            break
        trades = [order.index_put((pair,), order[pair.flip(0)]) for pair in torch.combinations(rows)]
        order = min([order, *trades], key=lambda trade: float(shortfall(trade) + PER_PIXEL * ways[rows, trade].sum()))
    return targets[order]
