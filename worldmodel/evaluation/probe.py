"""How much of an object's motion a code holds (iSEE, C.3): the within-object R^2 of a two-layer probe."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor, nn

from worldmodel.evaluation.permanence import owner

Path = tuple[np.ndarray, np.ndarray]  # One object's codes (T, D) and its centres (T, 2).
LEAST_PIXELS, STEPS, BATCH = 16, 600, 256


def object_paths(truth: np.ndarray, masks: np.ndarray, slots: np.ndarray) -> list[Path]:
    """For each true object (T, H, W): the slot (T, K, D) that owns it and its modal centre, wherever it shows."""
    rows: dict[int, list[Path]] = {}
    for true, found, codes in zip(truth, masks, slots, strict=True):
        for index in 1 + np.flatnonzero(np.bincount(true.ravel())[1:] >= LEAST_PIXELS):
            centre = np.array(ndimage.center_of_mass(true == index))
            rows.setdefault(int(index), []).append((codes[owner(found, true == index)], centre[::-1]))
    return [(np.stack([code for code, _ in path]), np.stack([centre for _, centre in path])) for path in rows.values()]


def _centred(paths: Sequence[Path]) -> list[torch.Tensor]:
    """Without each object's mean, so that recognising the object does not help."""
    return [torch.tensor(np.concatenate([p[part] - p[part].mean(0) for p in paths])).float() for part in (0, 1)]


def fit_probe(codes: Tensor, outputs: int, loss: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    """A two-layer network on codes (M, D). `loss` takes its outputs, and the rows that they are for."""
    mean, spread = codes.mean(0), codes.std(0, correction=0) + 1e-6
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.manual_seed(0)
        probe = nn.Sequential(nn.Linear(codes.shape[1], 128), nn.ReLU(), nn.Linear(128, outputs))
        optimiser = torch.optim.AdamW(probe.parameters(), 5e-3)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, STEPS)
        for rows in torch.randint(len(codes), (STEPS, BATCH)):
            optimiser.zero_grad()
            loss(probe((codes[rows] - mean) / spread), rows).backward()
            optimiser.step()
            schedule.step()
    return lambda others: probe((others - mean) / spread).detach()


def within_object_r2(fitted: Sequence[Path], scored: Sequence[Path]) -> float:
    """Fit on some objects, and score on others, which should come from other clips."""
    (codes, centres), (test_codes, test_centres) = _centred(fitted), _centred(scored)
    unit = centres.std()
    probe = fit_probe(codes, 2, lambda outputs, rows: nn.functional.mse_loss(outputs, centres[rows] / unit))
    return float(1 - (probe(test_codes) * unit - test_centres).square().sum() / test_centres.square().sum())
