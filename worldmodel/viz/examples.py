"""The video of `eval`: the beginnings of clips, each beside the masks that the model found."""

from collections.abc import Sequence

import numpy as np

from worldmodel.frames import MODEL_FPS
from worldmodel.perception.tracker import Observation
from worldmodel.timing import times_of
from worldmodel.viz.drawing import PAPER, overlay, panel_size, resized_frames, resized_masks
from worldmodel.viz.video import frames_to_show

LONGEST_EXAMPLE = 8  # Seconds.


def beside_masks(frames: np.ndarray, seen: Observation) -> np.ndarray:
    """Return pages (P, H, W, 3) that show frames beside their masks, in the input's proportions and at 12 fps."""
    size = panel_size(seen.input_size)
    panels = resized_frames(frames, size)
    tinted = overlay(panels, resized_masks(seen.masks.cpu().numpy(), size))
    shown = frames_to_show(times_of(frames), MODEL_FPS)[: LONGEST_EXAMPLE * MODEL_FPS]
    return np.concatenate([panels, tinted], 2)[shown]


def one_after_another(examples: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Join runs of pages (P, H, W, 3) of any sizes. Each is centred on a page that is large enough for all."""
    page_height, page_width = np.max([example.shape[1:3] for example in examples], 0)
    pages: list[np.ndarray] = []
    for example in examples:
        count, height, width, _ = example.shape
        top = (page_height - height) // 2
        left = (page_width - width) // 2
        padded = np.full((count, page_height, page_width, 3), PAPER, np.uint8)
        padded[:, top : top + height, left : left + width] = example
        pages.extend(padded)
    return pages
