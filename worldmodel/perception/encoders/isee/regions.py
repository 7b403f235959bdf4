"""From the figure's logits to its connected regions. An object is taken to lie within one."""

import cv2
import numpy as np
import torch
from torch import Tensor

MAX_REGIONS = 32
SMALLEST_REGION, LARGEST_HOLE = 8, 48  # In pixels of the figure mask. Smaller regions are dropped, and holes filled.
DOUBTFUL, LIKELY, SURE = -1.0, 0.9, 2.6  # Logits.
BROAD = np.ones((5, 5), np.uint8)


def _components(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Labels from 1, and each one's area."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=4)
    return labels, stats[1:, cv2.CC_STAT_AREA]


def _regions(logits: np.ndarray) -> np.ndarray:
    # Thin doubt is an object's rim. Broad doubt beside a sure part is more of the object, such as a black side.
    doubt = cv2.morphologyEx(((logits > DOUBTFUL) & (logits < SURE)).view(np.uint8), cv2.MORPH_OPEN, BROAD)
    mask = (logits > LIKELY) | (doubt > 0)
    gaps, areas = _components(~mask)
    labels, areas = _components(mask | np.append(False, areas <= LARGEST_HOLE)[gaps])
    areas = areas * np.isin(np.arange(1, len(areas) + 1), labels[logits >= SURE])
    kept = np.argsort(-areas, kind="stable")[: min(MAX_REGIONS - 1, int((areas >= SMALLEST_REGION).sum()))]
    rank = np.zeros(len(areas) + 1, np.int64)
    rank[kept + 1] = np.arange(1, len(kept) + 1)
    return rank[labels]


def connected_regions(logits: Tensor) -> Tensor:
    """(B, S, S) -> each pixel's region, largest first; 0 for the ground, specks and regions with no sure pixel."""
    return torch.from_numpy(np.stack([_regions(frame) for frame in logits.cpu().numpy()])).to(logits.device)
