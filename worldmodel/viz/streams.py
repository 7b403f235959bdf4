"""The masks of the forward and the backward stream, side by side, after ICC's Figure 1."""

import numpy as np
import torch.nn.functional as F
from PIL import Image, ImageDraw, ImageFont

from worldmodel.perception.encoders.base import Trajectory
from worldmodel.perception.maps import as_image
from worldmodel.viz.drawing import INK, PAPER, overlay

SHOWN_FRAMES = 3
HEADER = 18  # The height of the titles, in pixels.


def _attention_masks(stream: Trajectory, frame: int, size: int) -> np.ndarray:
    """The slot (size, size) that attends most to each pixel of a frame."""
    attention = F.interpolate(as_image(stream.attention[:, frame]), size, mode="bilinear")
    return attention[0].argmax(0).cpu().numpy()


def side_by_side(pixels: np.ndarray, forward: Trajectory, backward: Trajectory) -> np.ndarray:
    """Return a row for one clip (T, S, S, 3): at each of three times, the frame and both streams' attention."""
    size = pixels.shape[1]
    panels = []
    for frame in np.linspace(0, len(pixels) - 2, SHOWN_FRAMES).astype(int):  # The backward stream lacks the last.
        panels.append((f"frame {frame}", pixels[frame]))
        panels.append(("forward", overlay(pixels[frame], _attention_masks(forward, frame, size))))
        panels.append(("backward", overlay(pixels[frame], _attention_masks(backward, frame, size))))

    page = Image.new("RGB", (size * len(panels), HEADER + size), PAPER)
    pen = ImageDraw.Draw(page)
    font = ImageFont.load_default(12)
    for index, (title, panel) in enumerate(panels):
        page.paste(Image.fromarray(panel), (index * size, HEADER))
        pen.text((index * size + 4, 2), title, INK, font)
    return np.asarray(page)
