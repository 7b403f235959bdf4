"""What a real camera and codec do to a clean render."""

import io

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image

TARGET_BRIGHTNESS = 0.42  # Auto-exposure lifts a darker clip towards this mean,
MIN_EXPOSURE_GAMMA = 0.55  # but by no more than this gamma.


def degrade(frames: np.ndarray, rng: Generator, strength: float) -> np.ndarray:
    """Apply blur, colour changes, vignetting, noise and JPEG compression, with the same settings throughout a clip.

    Args:
        frames: (T, H, W, 3) uint8.
        rng: Draws the settings and the noise.
        strength: From 0 to 1.

    Returns:
        (T, H, W, 3) uint8.
    """
    height, width = frames.shape[1:3]
    blur_sigma = 0.4 + strength * rng.uniform(0, 0.6)
    gamma = np.exp(strength * rng.normal(0, 0.2)) * _exposure_gamma(frames[0]) ** strength
    colour_matrix = _colour_matrix(rng, strength)
    vignette = random_vignette(rng, height, width)
    noise_level = strength * rng.uniform(0, 0.008)
    jpeg_quality = int(100 - strength * rng.uniform(0, 35))

    degraded = np.empty_like(frames)
    for index, frame in enumerate(frames):
        image = cv2.GaussianBlur(frame.astype(np.float32) / 255, (0, 0), blur_sigma)
        image = cv2.transform(image, colour_matrix).clip(0)
        image = image ** np.float32(gamma) * vignette
        image += noise_level * rng.standard_normal((height, width, 1), np.float32)
        degraded[index] = _jpeg_round_trip((image.clip(0, 1) * 255).astype(np.uint8), jpeg_quality)
    return degraded


def _exposure_gamma(frame: np.ndarray) -> float:
    """The gamma by which auto-exposure would brighten this frame."""
    brightness = np.clip(frame.mean() / 255, 0.01, 0.99)
    return np.clip(np.log(TARGET_BRIGHTNESS) / np.log(brightness), MIN_EXPOSURE_GAMMA, 1)


def _colour_matrix(rng: Generator, strength: float) -> np.ndarray:
    """A random change (3, 3) of saturation and white balance."""
    saturation = 1 + strength * rng.uniform(-0.45, 0.15)
    channel_gains = 1 + strength * rng.normal(0, 0.08, 3)
    saturate = saturation * np.eye(3) + (1 - saturation) / 3
    return (channel_gains[:, None] * saturate).astype(np.float32)


def random_vignette(rng: Generator, height: int, width: int) -> np.ndarray:
    """A gain (H, W, 1) that falls with the distance from a random centre."""
    centre_y, centre_x = rng.uniform(0.2, 0.8, 2)
    falloff = rng.uniform(0, 0.5)
    rows, columns = np.mgrid[:height, :width]
    squared_distance = (columns / width - centre_x) ** 2 + (rows / height - centre_y) ** 2
    return (1.05 - falloff * squared_distance)[..., None].astype(np.float32)


def _jpeg_round_trip(image: np.ndarray, quality: int) -> np.ndarray:
    encoded = io.BytesIO()
    Image.fromarray(image).save(encoded, "JPEG", quality=quality, subsampling=0)
    return np.asarray(Image.open(encoded))
