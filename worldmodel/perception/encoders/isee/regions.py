"""From the foreground's logits to its connected regions. An object is taken to lie within one."""

import cv2
import numpy as np
import torch
from torch import Tensor

from worldmodel.errors import WorldModelError
from worldmodel.perception.encoders.config import MOST_SLOTS

MOST_OBJECTS = MOST_SLOTS - 1  # On one frame.
SMALLEST_REGION = 8  # Pixels. Smaller regions are dropped.
LARGEST_HOLE = 48  # Pixels. Holes up to this size are filled.
DOUBTFUL, LIKELY, SURE = -1.0, 0.9, 2.6  # Grades of the foreground logit.
BROAD = np.ones((5, 5), np.uint8)  # A doubtful area counts only where this fits in it.


def connected_regions(logits: Tensor) -> Tensor:
    """Label the foreground's connected regions.

    Args:
        logits: That each pixel (B, S, S) is foreground.

    Returns:
        Each pixel's region (B, S, S), numbered from 1, the largest first. The background, specks and regions with no
        sure pixel have 0.

    Raises:
        WorldModelError: A frame has more than `MOST_OBJECTS` regions.
    """
    regions = np.stack([_ranked_regions(frame) for frame in logits.float().cpu().numpy()])
    return torch.from_numpy(regions).to(logits.device)


def region_count(regions: Tensor | np.ndarray) -> int:
    """The number of labels that these regions use, the background's included."""
    return int(regions.max()) + 1


def too_many_objects() -> WorldModelError:
    """The error for a frame that needs more slots than there can be."""
    return WorldModelError(f"a frame shows more than {MOST_OBJECTS} objects, which is the limit; crop the video")


def _components(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A mask's connected components: labels from 1, and each one's area."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=4)
    return labels, stats[1:, cv2.CC_STAT_AREA]


def _foreground_mask(logits: np.ndarray) -> np.ndarray:
    """One frame's likely foreground (S, S), with small holes filled."""
    # Thin doubt is an object's rim. Broad doubt beside a sure part is more of the object, such as a black side.
    doubtful = (logits > DOUBTFUL) & (logits < SURE)
    broadly_doubtful = cv2.morphologyEx(doubtful.view(np.uint8), cv2.MORPH_OPEN, BROAD) > 0
    mask = (logits > LIKELY) | broadly_doubtful

    gaps, gap_areas = _components(~mask)
    is_hole = np.append(False, gap_areas <= LARGEST_HOLE)
    return mask | is_hole[gaps]


def _ranked_regions(logits: np.ndarray) -> np.ndarray:
    """`connected_regions` of one frame."""
    labels, areas = _components(_foreground_mask(logits))
    has_sure_pixel = np.isin(np.arange(1, len(areas) + 1), labels[logits >= SURE])
    areas = areas * has_sure_pixel
    count = int((areas >= SMALLEST_REGION).sum())
    if count > MOST_OBJECTS:
        raise too_many_objects()
    largest_first = np.argsort(-areas, kind="stable")[:count]
    rank = np.zeros(len(areas) + 1, np.int64)
    rank[largest_first + 1] = np.arange(1, count + 1)
    return rank[labels]
