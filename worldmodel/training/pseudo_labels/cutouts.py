"""Which of the figure's connected regions are single objects, told from how they join and part through a clip."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from worldmodel.perception.encoders.isee.regions import MAX_REGIONS

SMALLEST = 50  # Pixels of a cut-out.
ALONE = 1.2  # The count of objects below which a region is taken for one.


class Cutout(NamedTuple):
    pixels: np.ndarray  # (h, w, 3) uint8
    mask: np.ndarray  # (h, w) uint8


def _counts(meetings: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """The least number of objects (T, R) in each region, given the earlier frames. A whole's are shared by area."""
    counts = [np.ones(MAX_REGIONS)]
    for shares in meetings * areas[1:, None]:
        counts.append(np.maximum(1, counts[-1] @ (shares / shares.sum(1, keepdims=True).clip(1))))
    return np.stack(counts)


def singles(regions: np.ndarray) -> np.ndarray:
    """Regions (T, S, S) -> those (T, R) that neither came of several nor will part into several."""

    def tally(values: np.ndarray, bins: int) -> np.ndarray:
        return np.array([np.bincount(frame.ravel(), minlength=bins) for frame in values]).reshape(-1, bins)

    areas = tally(regions, MAX_REGIONS) * (np.arange(MAX_REGIONS) > 0)
    shared = tally(regions[:-1].astype(int) * MAX_REGIONS + regions[1:], MAX_REGIONS**2)
    smaller, larger = (pick(areas[:-1, :, None], areas[1:, None]) for pick in (np.minimum, np.maximum))
    meetings = (shared.reshape(smaller.shape) > 0.1 * smaller) & (smaller > 0.04 * larger)
    later = _counts(meetings[::-1].swapaxes(1, 2), areas[::-1])[::-1]
    return np.maximum(_counts(meetings, areas), later) < ALONE


def whole_objects(regions: np.ndarray, single: np.ndarray, moving: np.ndarray) -> np.ndarray:
    """Rows of frame, region and area, for the single regions that move and lie wholly in the image."""
    rows = []
    for frame, (labels, moves) in enumerate(zip(regions, moving, strict=True)):
        areas, moved = (np.bincount(labels.ravel(), weights, MAX_REGIONS) for weights in (None, moves.ravel()))
        good = single[frame] & (areas >= SMALLEST) & (moved > areas / 2)
        good[0] = good[labels[[0, -1]]] = good[labels[:, [0, -1]]] = False
        rows += [(frame, region, areas[region]) for region in np.flatnonzero(good)]
    return np.array(rows, int).reshape(-1, 3)


def cut_out(pixels: np.ndarray, mask: np.ndarray) -> Cutout:
    """The object's rim is repainted from within, so that no ground comes along."""
    (box,) = ndimage.find_objects(mask.astype(np.uint8))
    pixels, mask = np.pad(pixels[box], [(2, 2), (2, 2), (0, 0)]), np.pad(mask[box], 2)
    inside = ndimage.binary_erosion(mask)
    nearest = ndimage.distance_transform_edt(~(inside if inside.any() else mask), None, False, True)
    return Cutout(pixels[tuple(nearest)], mask.astype(np.uint8))
