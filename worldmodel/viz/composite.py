"""A picture of an imagined step, made by cutting each object out of the last real frame and moving it with its slot."""

import cv2
import numpy as np


class Composite:
    def __init__(self, frames: np.ndarray, masks: np.ndarray) -> None:
        """Frames (T, S, S, 3) and the slot of each of their pixels (T, S, S)."""
        self.frame, self.ground = frames[-1], empty_scene(frames, masks)
        slots, areas = np.unique(masks[-1][masks[-1] > 0], return_counts=True)
        self.cutouts = {
            int(slot): cv2.GaussianBlur((masks[-1] == slot).astype(np.float32), (0, 0), 0.8)
            for slot in slots[np.argsort(-areas)]
        }

    def draw(self, shifts: np.ndarray) -> np.ndarray:
        """Each slot moved by its row of `shifts` (K, 2), in pixels. Small objects go in front."""
        image, size = self.ground.astype(np.float32), self.frame.shape[1::-1]
        for slot, cutout in self.cutouts.items():
            move = np.column_stack([np.eye(2), shifts[slot]])
            pixels = cv2.warpAffine(self.frame, move, size, borderMode=cv2.BORDER_REPLICATE)
            image += cv2.warpAffine(cutout, move, size)[..., None] * (pixels - image)
        return image.astype(np.uint8)


def empty_scene(frames: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """Each pixel from the frames on which no object covers it, leaning bright to drop shadows; otherwise painted in."""
    covered = np.stack([cv2.dilate((mask > 0).astype(np.uint8), np.ones((7, 7), np.uint8)) for mask in masks]).astype(
        bool
    )
    clear = (~covered).sum(0)
    ordered = np.sort(np.where(covered[..., None], 255, frames).astype(np.uint8), axis=0)
    typical = np.take_along_axis(ordered, ((2 * clear) // 3).clip(max=len(frames) - 1)[None, ..., None], 0)[0]
    return cv2.inpaint(typical, (clear == 0).astype(np.uint8), 3, cv2.INPAINT_TELEA)
