"""Restoring label images whose edges were smoothed: drawn with anti-aliasing, resized like photographs, or compressed.

Taken as they are, each blended colour on an edge would count as an object. Here a *label* is a colour that fills a
patch somewhere, and a *blend* is a pixel of any other colour that lies between the colours around it. In an exact image
a sliver of an object can pass for a blend. So an image counts as smoothed only if blends are the rule: they line most
of the labels' borders, or they have far more colours than there are labels.
"""

import cv2
import numpy as np

PATCH = np.ones((3, 3), np.uint8)
BLENDS_PER_LABEL = 2  # An exact image does not have this many slivers, each of its own colour, for every label.
CHANNEL_WEIGHTS = np.array([1, 1 << 8, 1 << 16], np.int32)  # They give each colour its own id, and black 0.


def label_ids(colours: np.ndarray, noise: int = 0) -> np.ndarray:
    """The ids (H, W) in a label image, with any smoothed edges made sharp.

    Args:
        colours: Integers (H, W, 1), which are their own ids, or 8-bit RGB (H, W, 3).
        noise: By how much lossy compression may have changed a colour. If above 0, the image is never taken as exact.
    """
    ids = colours @ CHANNEL_WEIGHTS[: colours.shape[-1]]
    least, greatest = _local_range(colours)
    is_on_slope = ((least < colours) & (colours < greatest)).any(-1)
    if not noise and not is_on_slope.any():
        return ids

    is_flat = (greatest - least <= noise // 2).all(-1)
    labels = _label_colours(ids[is_flat], colours[is_flat], noise)
    if noise:
        for value, colour in labels.items():
            ids[(np.abs(colours - colour) <= noise).all(-1)] = value
    is_label = np.isin(ids, list(labels))
    if len(labels) < 2 or is_label.all():
        return ids
    is_blend = is_on_slope & ~is_label
    if not noise and not _are_the_rule(is_blend, ids, is_label & ~is_flat, len(labels)):
        return ids
    return _nearer_label(colours, ids, is_flat, labels)


def _local_range(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest value in the patch around each pixel of (H, W, C)."""
    floats = values.astype(np.float32)
    return cv2.erode(floats, PATCH).reshape(values.shape), cv2.dilate(floats, PATCH).reshape(values.shape)


def _label_colours(ids: np.ndarray, colours: np.ndarray, noise: int) -> dict[int, np.ndarray]:
    """Each label's colour by its id, from the flat pixels' ids (N,) and colours (N, C)."""
    values, first_pixels, areas = np.unique(ids, return_index=True, return_counts=True)
    labels: dict[int, np.ndarray] = {}
    for index in np.argsort(-areas):
        colour = colours[first_pixels[index]]
        if not noise or all(np.abs(colour - larger).max() > noise for larger in labels.values()):
            labels[int(values[index])] = colour
    return labels


def _are_the_rule(is_blend: np.ndarray, ids: np.ndarray, is_border: np.ndarray, label_count: int) -> bool:
    """Whether the blends are too many to be slivers of objects. `is_border` marks the labels' outermost pixels."""
    blend_colours = len(np.unique(ids[is_blend]))
    if blend_colours < 2:
        return False
    is_beside_blend = cv2.dilate(is_blend.astype(np.uint8), PATCH) > 0
    return is_beside_blend[is_border].mean() > 0.5 or blend_colours > BLENDS_PER_LABEL * label_count


def _nearer_label(
    colours: np.ndarray, ids: np.ndarray, is_flat: np.ndarray, labels: dict[int, np.ndarray]
) -> np.ndarray:
    """Give each pixel on an edge to one of the two labels that are closest to it: the one that it is more like.

    Colour alone would not do, since halfway from black to white may be the grey of a third label.
    """
    values = np.array(list(labels), np.int32)
    palette = np.stack(list(labels.values()))
    is_core = is_flat & np.isin(ids, values)
    is_edge = cv2.dilate(is_core.astype(np.uint8), PATCH) == 0

    outsides = ((~is_core | (ids != value)).astype(np.uint8) for value in values)
    distances = np.stack([cv2.distanceTransform(outside, cv2.DIST_L2, 3)[is_edge] for outside in outsides], -1)
    closest = np.argsort(distances, -1)[:, :2]
    differences = np.linalg.norm(palette[closest] - colours[is_edge][:, None], axis=-1)
    chosen = np.where(differences[:, 0] <= differences[:, 1], closest[:, 0], closest[:, 1])

    sharp = ids.copy()
    sharp[is_edge] = values[chosen]
    return sharp
