"""A picture of an imagined step, made by cutting each object out of the last real frame and moving it with its slot."""

import cv2
import numpy as np

FEATHER = 0.8  # The blur of a cut-out's edge, in pixels.
MARGIN = np.ones((7, 7), np.uint8)  # Masks grow by this, since the pixels beside an object are not plain background.


class Composite:
    """The last of some frames (T, H, W, 3), taken apart by the slot of each of their pixels (T, H, W)."""

    def __init__(self, frames: np.ndarray, masks: np.ndarray) -> None:
        self.frame = frames[-1]
        self.background = empty_scene(frames, masks)
        last_masks = masks[-1]
        slots, areas = np.unique(last_masks[last_masks > 0], return_counts=True)
        largest_first = slots[np.argsort(-areas)]
        self.cutouts = {
            int(slot): cv2.GaussianBlur((last_masks == slot).astype(np.float32), (0, 0), FEATHER)
            for slot in largest_first
        }

    def draw(self, shifts: np.ndarray) -> np.ndarray:
        """Return the frame with each slot moved by its row of `shifts` (K, 2), in pixels. Small objects go in front."""
        image = self.background.astype(np.float32)
        height, width = image.shape[:2]
        for slot, cutout in self.cutouts.items():
            translation = np.column_stack([np.eye(2), shifts[slot]])
            pixels = cv2.warpAffine(self.frame, translation, (width, height), borderMode=cv2.BORDER_REPLICATE)
            opacity = cv2.warpAffine(cutout, translation, (width, height))
            image += opacity[..., None] * (pixels - image)
        return image.astype(np.uint8)


def empty_scene(frames: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """Return the scene (H, W, 3) without its objects, from frames (T, H, W, 3) and their masks (T, H, W).

    Each pixel comes from the frames on which no object covers it. It is two thirds of the way from their darkest value
    to their brightest, which drops shadows. A pixel that never shows is inpainted.
    """
    covered = np.stack([cv2.dilate((mask > 0).astype(np.uint8), MARGIN) for mask in masks]).astype(bool)
    clear_frames = (~covered).sum(0)
    darkest_first = np.sort(np.where(covered[..., None], 255, frames).astype(np.uint8), axis=0)
    rank = (2 * clear_frames // 3).clip(max=len(frames) - 1)
    typical = np.take_along_axis(darkest_first, rank[None, ..., None], 0)[0]
    return cv2.inpaint(typical, (clear_frames == 0).astype(np.uint8), 3, cv2.INPAINT_TELEA)
