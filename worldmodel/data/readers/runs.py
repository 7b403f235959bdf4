"""COCO's run-length masks and polygons."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pycocotools import mask as coco

from worldmodel.errors import WorldModelError


def paint(objects: Mapping[int, Any], height: int, width: int, name: object) -> np.ndarray:
    """Ids (H, W) from each id's polygons, list of runs or compressed string. A later one covers an earlier."""
    ids = np.zeros((height, width), np.int32)
    for number, shape in objects.items():
        try:
            if isinstance(shape, list):  # A list of four values would be taken for a box.
                polygons = [polygon for polygon in shape if len(polygon) >= 6]
                shape = polygons and coco.merge(coco.frPyObjects(polygons, height, width))
            elif isinstance(shape["counts"], list):
                shape = coco.frPyObjects(shape, *shape["size"])
            if shape:
                ids[coco.decode(shape) > 0] = number
        except (ValueError, KeyError, TypeError, IndexError) as error:
            raise WorldModelError(f"{name} has a mask that is damaged or of the wrong size: {error}") from error
    return ids
