"""Cut-outs of single objects. Which regions are single is told from how they join and part through a clip."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from worldmodel.perception.encoders.isee.regions import region_count

SMALLEST_CUTOUT = 50  # Pixels.
MARGIN = 2  # Pixels round a cut-out's mask.
SINGLE_COUNT = 1.2  # The estimated number of objects below which a region is taken for one.
LEAST_OVERLAP = 0.1  # Regions of consecutive frames are linked if they share this much of the smaller,
LEAST_AREA_RATIO = 0.04  # and that is no mere speck beside the larger.


class Cutout(NamedTuple):
    """An object, in a box just larger than it."""

    pixels: np.ndarray  # (h, w, 3) uint8
    mask: np.ndarray  # (h, w) uint8

    @property
    def radius(self) -> float:
        """That of a disc of the same area, in pixels."""
        return float(np.sqrt(self.mask.sum() / np.pi))


def single_regions(regions: np.ndarray) -> np.ndarray:
    """Which (T, R) of a clip's regions (T, S, S) neither came of several nor will part into several."""
    areas = _histograms(regions, region_count(regions))
    areas[:, 0] = 0
    links = _links(regions, areas)
    from_earlier = _object_counts(links, areas)
    from_later = _object_counts(links[::-1].swapaxes(1, 2), areas[::-1])[::-1]
    return np.maximum(from_earlier, from_later) < SINGLE_COUNT


def whole_objects(regions: np.ndarray, single: np.ndarray, moving: np.ndarray) -> np.ndarray:
    """List the single regions that move and lie wholly in the image.

    Args:
        regions: A clip's regions (T, S, S).
        single: Their `single_regions` (T, R).
        moving: The pixels (T, S, S) that motion labels as foreground.

    Returns:
        Rows (M, 3) of frame, region and area.
    """
    rows = []
    for frame, labels in enumerate(regions):
        areas = np.bincount(labels.ravel(), minlength=single.shape[1])
        moving_areas = np.bincount(labels[moving[frame]], minlength=single.shape[1])
        usable = single[frame] & (areas >= SMALLEST_CUTOUT) & (moving_areas > areas / 2)
        usable[0] = False
        usable[labels[[0, -1]]] = False
        usable[labels[:, [0, -1]]] = False
        rows += [(frame, region, areas[region]) for region in np.flatnonzero(usable)]
    return np.array(rows, int).reshape(-1, 3)


def cut_out(pixels: np.ndarray, mask: np.ndarray) -> Cutout:
    """Cut a mask (S, S) out of a frame (S, S, 3). Its rim is repainted from within, so no background comes along."""
    (box,) = ndimage.find_objects(mask.astype(np.uint8))
    pixels = np.pad(pixels[box], [(MARGIN, MARGIN), (MARGIN, MARGIN), (0, 0)])
    mask = np.pad(mask[box], MARGIN)
    eroded = ndimage.binary_erosion(mask)
    interior = eroded if eroded.any() else mask
    nearest = ndimage.distance_transform_edt(~interior, return_distances=False, return_indices=True)
    return Cutout(pixels[tuple(nearest)], mask.astype(np.uint8))


def _histograms(frames: np.ndarray, bins: int) -> np.ndarray:
    """The count (T, bins) of each value on each frame."""
    return np.array([np.bincount(frame.ravel(), minlength=bins) for frame in frames]).reshape(-1, bins)


def _links(regions: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """Whether (T - 1, R, R) a region of one frame passes into a region of the next."""
    count = areas.shape[1]
    pairs = regions[:-1].astype(int) * count + regions[1:]
    overlaps = _histograms(pairs, count**2).reshape(-1, count, count)
    smaller = np.minimum(areas[:-1, :, None], areas[1:, None])
    larger = np.maximum(areas[:-1, :, None], areas[1:, None])
    return (overlaps > LEAST_OVERLAP * smaller) & (smaller > LEAST_AREA_RATIO * larger)


def _object_counts(links: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """The least number of objects (T, R) in each region, given the earlier frames. Parts share a whole's by area."""
    counts = [np.ones(areas.shape[1])]
    for linked_areas in links * areas[1:, None]:
        shares = linked_areas / linked_areas.sum(1, keepdims=True).clip(1)
        counts.append(np.maximum(1, counts[-1] @ shares))
    return np.stack(counts)
