"""An agent's encoder with TEN and the walker."""

import cv2
import numpy as np
import torch
from torch import Tensor

from worldmodel.perception.encoders.color.slot_module import PixelSlots
from worldmodel.perception.maps import coordinates, to_patches
from worldmodel.perception.permanence.inputs import WalkerInput
from worldmodel.perception.permanence.occlusion import OcclusionTracker
from worldmodel.perception.shape import PLACE, SIZE, Sight

CELLS, WALKER_INPUTS = 32, 8


def _cell_means(masks: np.ndarray, frame: np.ndarray, count: int) -> tuple[Tensor, Tensor]:
    """Per cell, as shares of its area: each slot's pixels (1, K, N), and the sums of their x, y, r, g, b (1, 5, N)."""
    side, (rows, columns) = (
        len(masks),
        cv2.findNonZero(masks).reshape(-1, 2).T[::-1] if masks.any() else np.empty((2, 0), int),
    )
    cells, scale = rows * CELLS // side * CELLS + columns * CELLS // side, (CELLS / side) ** 2
    owners = np.bincount((masks[rows, columns].astype(int) - 1) * CELLS**2 + cells, minlength=count * CELLS**2)
    values = [(columns + 0.5) * 2 / side - 1, (rows + 0.5) * 2 / side - 1, *frame[rows, columns].T / 255]
    sums = np.stack([np.bincount(cells, value, CELLS**2) for value in values])
    return torch.tensor(scale * owners).float().view(1, count, -1), torch.tensor(scale * sums).float()[None]


class PixelTracker:
    """Follows one episode. After each `step`, these (K, ...) describe the frame:

    `held`, by TEN; `walked`, where the walker puts each slot; `covered`, whether another slot lies there.
    """

    def __init__(self, encoder: PixelSlots, keeper: OcclusionTracker) -> None:
        self.encoder, self.keeper = encoder, keeper
        self.held = self.covered = self.fresh = np.zeros(encoder.count, bool)
        self.walked, self._sizes = np.zeros((2, encoder.count, 2), np.float32)

    @torch.no_grad()
    def step(self, frame: np.ndarray) -> Sight:
        encoder, keeper = self.encoder, self.keeper

        def hold(sight: Sight) -> np.ndarray:
            self._owners, self._sums = _cell_means(sight.masks, frame, encoder.count)
            presence = (2 * self._owners).clamp(max=1)
            keeper.hold(presence, torch.tensor(encoder.velocity[None]))
            self.fresh = np.isinf(encoder.idle)
            self.held = (
                keeper.settle(presence, fresh := torch.tensor(self.fresh[None]), torch.zeros_like(fresh))
                .held[0]
                .numpy()
            )
            return self.held

        sight = encoder.step(frame, hold)
        mass, sums = to_patches(self._owners.sum(1, keepdim=True)), to_patches(self._sums)
        points = (sums[:, :2] + 0.01 * coordinates(CELLS // 2).T) / (mass + 0.01)
        colours = torch.cat([sums[:, 2:], mass], 1) / (mass + 0.05)
        self._sizes[~self.held] = np.exp(sight.slots[~self.held, SIZE, None]) / 2**0.5
        slots = (
            torch.tensor(part[None])
            for part in (sight.slots[:, PLACE], self._sizes, sight.active, sight.active & ~self.held, self.fresh)
        )
        glance = WalkerInput(torch.cat([colours, 1 - colours], 1).mT, points.mT, self._owners, *slots)
        self.walked, self.covered = keeper.walk(glance)[0].numpy(), keeper.covered()[0].numpy()
        return sight
