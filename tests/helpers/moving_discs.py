"""A clip whose geometry and speed are known, and reading a recording back."""

import av
import numpy as np

COLOURS = [(210, 40, 40), (40, 160, 60), (40, 70, 210), (235, 200, 30)]


def discs_at(centres, width, height, radius):
    """Flat discs at x, y centres, the first one red."""
    image = np.full((height, width, 3), 190, np.uint8)
    y, x = np.mgrid[:height, :width]
    for (centre_x, centre_y), colour in zip(centres, COLOURS, strict=False):
        image[np.hypot(x - centre_x, y - centre_y) < radius] = colour
    return image


def red_pixels(image):
    """The x, y (N, 2) of the red disc."""
    return np.argwhere(np.abs(image - np.array(COLOURS[0])).max(-1) < 45)[:, ::-1]


def played(path):
    """A video's or a GIF's frames, and the times in seconds at which a player shows them."""
    with av.open(str(path)) as container:
        frames = list(container.decode(video=0))
    return [frame.to_ndarray(format="rgb24") for frame in frames], np.array([frame.time for frame in frames])
