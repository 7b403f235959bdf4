"""A colour encoder for the pictures of the `discs` fixture."""

import numpy as np

from worldmodel.perception.encoders.color.encoder import ColorConfig, ColorEncoder
from worldmodel.slots import to_pixels


def grey_table_encoder(slots=7):
    encoder = ColorEncoder(ColorConfig(224, slots))
    encoder.background.fit(np.full((2, 224, 224, 3), 190, np.uint8))
    encoder.background.usual_foreground.fill_(0.05)
    return encoder


def pixel_centres(slots):
    """The centres of slots, in pixels of a 224 px image."""
    return to_pixels(slots.centres.detach(), 224, 224).numpy()
