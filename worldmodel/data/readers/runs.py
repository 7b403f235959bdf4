"""COCO's run-length masks and polygons."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pycocotools import mask as coco

from worldmodel.errors import WorldModelError

LEAST_COORDINATES = 6  # Of a polygon. pycocotools would take a list of four for a box.


def paint(objects: Mapping[int, Any], height: int, width: int, name: object) -> np.ndarray:
    """Ids (H, W) from each id's polygons, list of runs or compressed string. A later one covers an earlier.

    `name` is what errors call the file that they come from.
    """
    ids = np.zeros((height, width), np.int32)
    for number, shape in objects.items():
        try:
            runs = _compressed_runs(shape, height, width)
            if runs:
                ids[coco.decode(runs) > 0] = number
        except (ValueError, KeyError, TypeError, IndexError) as error:
            raise WorldModelError(f"{name} has a mask that is damaged or of the wrong size: {error}") from error
    return ids


def _compressed_runs(shape: Any, height: int, width: int) -> Any:
    """A shape in the form that pycocotools decodes, or None if it is empty."""
    if isinstance(shape, list):
        polygons = [polygon for polygon in shape if len(polygon) >= LEAST_COORDINATES]
        return coco.merge(coco.frPyObjects(polygons, height, width)) if polygons else None
    if isinstance(shape["counts"], list):
        return coco.frPyObjects(shape, *shape["size"])
    return shape
