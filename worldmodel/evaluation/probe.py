"""How much of an object's motion a code holds (iSEE, C.3): the within-object R^2 of a two-layer probe."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor, nn

from worldmodel.evaluation.permanence import owner

ObjectPath = tuple[np.ndarray, np.ndarray]  # One object's codes (T, D) and its centres (T, 2).

LEAST_PIXELS = 16  # That an object must show for a frame to count.
WIDTH = 128
STEPS = 600
BATCH = 256
LEARNING_RATE = 5e-3


def object_paths(truth: np.ndarray, masks: np.ndarray, slots: np.ndarray) -> list[ObjectPath]:
    """For each true object, return the slot that owns it and its visible centre, on the frames where it shows.

    Args:
        truth, masks: The true masks and the slots', (T, H, W).
        slots: (T, K, D).
    """
    codes = defaultdict(list)
    centres = defaultdict(list)
    for true_masks, slot_masks, vectors in zip(truth, masks, slots, strict=True):
        areas = np.bincount(true_masks.ravel())
        for index in 1 + np.flatnonzero(areas[1:] >= LEAST_PIXELS):
            visible = true_masks == index
            y, x = ndimage.center_of_mass(visible)
            codes[index].append(vectors[owner(slot_masks, visible)])
            centres[index].append((x, y))
    return [(np.stack(codes[index]), np.array(centres[index])) for index in codes]


def _centred(paths: Sequence[ObjectPath]) -> tuple[Tensor, Tensor]:
    """All codes and centres, without each object's mean, so that recognising the object does not help."""
    codes = np.concatenate([own - own.mean(0) for own, _ in paths])
    centres = np.concatenate([own - own.mean(0) for _, own in paths])
    return torch.tensor(codes).float(), torch.tensor(centres).float()


def fit_probe(codes: Tensor, outputs: int, loss: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    """Train a two-layer network.

    Args:
        codes: (M, D), its inputs.
        outputs: How many values it gives.
        loss: Takes its outputs for a batch, and the rows of `codes` that they are for.

    Returns:
        A function from other codes to their outputs.
    """
    mean = codes.mean(0)
    spread = codes.std(0, correction=0) + 1e-6
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.manual_seed(0)
        probe = nn.Sequential(nn.Linear(codes.shape[1], WIDTH), nn.ReLU(), nn.Linear(WIDTH, outputs))
        optimiser = torch.optim.AdamW(probe.parameters(), LEARNING_RATE)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, STEPS)
        for rows in torch.randint(len(codes), (STEPS, BATCH)):
            optimiser.zero_grad()
            loss(probe((codes[rows] - mean) / spread), rows).backward()
            optimiser.step()
            schedule.step()
    return lambda others: probe((others - mean) / spread).detach()


def within_object_r2(fitted: Sequence[ObjectPath], scored: Sequence[ObjectPath]) -> float:
    """Fit a probe on some objects, and return its R^2 on others, which should come from other clips."""
    codes, centres = _centred(fitted)
    test_codes, test_centres = _centred(scored)
    unit = centres.std()
    probe = fit_probe(codes, 2, lambda outputs, rows: nn.functional.mse_loss(outputs, centres[rows] / unit))
    residual = (probe(test_codes) * unit - test_centres).square().sum()
    return float(1 - residual / test_centres.square().sum())
