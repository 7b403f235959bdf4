"""The masks of the forward and the backward stream, side by side, after ICC's Figure 1."""

import numpy as np
import torch.nn.functional as F
from PIL import Image, ImageDraw, ImageFont

from worldmodel.perception.encoders.base import Trajectory
from worldmodel.perception.maps import as_image
from worldmodel.viz.drawing import INK, PAPER, overlay

FRAMES, HEADER = 3, 18


def side_by_side(pixels: np.ndarray, forward: Trajectory, backward: Trajectory) -> np.ndarray:
    """A row for one clip (T, S, S, 3): at each of three times, the frame and both streams' attention."""
    size, panels = pixels.shape[1], []
    for frame in np.linspace(0, len(pixels) - 2, FRAMES).astype(int):
        panels.append((f"frame {frame}", pixels[frame]))
        for name, trail in {"forward": forward, "backward": backward}.items():
            shares = F.interpolate(as_image(trail.attention[:, frame]), size, mode="bilinear")
            panels.append((name, overlay(pixels[frame], shares[0].argmax(0).cpu().numpy())))
    page = Image.new("RGB", (size * len(panels), HEADER + size), PAPER)
    for index, (title, panel) in enumerate(panels):
        page.paste(Image.fromarray(panel), (index * size, HEADER))
        ImageDraw.Draw(page).text((index * size + 4, 2), title, INK, ImageFont.load_default(12))
    return np.asarray(page)
