"""What a real camera and codec do to a clean render."""

import io

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image


def degrade(frames: np.ndarray, rng: Generator, strength: float) -> np.ndarray:
    """Blur, colour changes, vignetting, noise and JPEG compression, the same through the clip. `strength` is 0 to 1."""
    height, width = frames.shape[1:3]
    blur, gamma = 0.4 + strength * rng.uniform(0, 0.6), np.exp(strength * rng.normal(0, 0.2))
    gamma *= (
        np.clip(np.log(0.42) / np.log(np.clip(frames[0].mean() / 255, 0.01, 0.99)), 0.55, 1) ** strength
    )  # Auto-exposure.
    saturation = 1 + strength * rng.uniform(-0.45, 0.15)
    tint = 1 + strength * rng.normal(0, 0.08, 3)
    mix = (tint[:, None] * (saturation * np.eye(3) + (1 - saturation) / 3)).astype(np.float32)
    y, x = np.mgrid[:height, :width] / np.reshape([height, width], (2, 1, 1)) - rng.uniform(0.2, 0.8, (2, 1, 1))
    shading = (1.05 - rng.uniform(0, 0.5) * (x**2 + y**2))[..., None].astype(np.float32)
    noise, quality = strength * rng.uniform(0, 0.008), int(100 - strength * rng.uniform(0, 35))
    result = np.empty_like(frames)
    for index, frame in enumerate(frames):
        image = cv2.GaussianBlur(frame.astype(np.float32) / 255, (0, 0), blur)
        image = cv2.transform(image, mix).clip(0) ** np.float32(gamma) * shading
        image += noise * rng.standard_normal((height, width, 1), np.float32)
        encoded = io.BytesIO()
        Image.fromarray((image.clip(0, 1) * 255).astype(np.uint8)).save(encoded, "JPEG", quality=quality, subsampling=0)
        result[index] = np.asarray(Image.open(encoded))
    return result
