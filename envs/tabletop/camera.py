"""Tabletop's camera: where it stands, and what its lens and sensor do to a clean render."""

import cv2
import numpy as np
from numpy.random import Generator
from scipy.special import ndtri

from worldmodel.envs.scenes.builder import SceneBuilder, direction
from worldmodel.envs.scenes.camera_effects import random_vignette

TILT_DEGREES = (30, 50)  # Off vertical.
MAX_YAW_DEGREES = 5
DISTANCE = (27, 29)
AIM_POINT = np.array([0, -0.2, 0])
MAX_AIM_ERROR = 0.25
FOV_DEGREES = 30

BLUR_SIGMA = (0.45, 0.65)  # In pixels.
NOISE_SIGMA = (2, 5)  # In levels of 255.
NORMAL_QUANTILES = ndtri((np.arange(256) + 0.5) / 256)


def add_oblique_camera(builder: SceneBuilder) -> np.ndarray:
    """Add a camera that looks down on the whole table from its near side, and return its position (3,)."""
    rng = builder.rng
    tilt = rng.uniform(*TILT_DEGREES)
    azimuth = np.radians(-90 + rng.uniform(-MAX_YAW_DEGREES, MAX_YAW_DEGREES))
    distance = rng.uniform(*DISTANCE)
    target = AIM_POINT + np.append(rng.uniform(-MAX_AIM_ERROR, MAX_AIM_ERROR, 2), 0)
    position = target + distance * direction(azimuth, elevation_degrees=90 - tilt)
    builder.add_camera(position, target, FOV_DEGREES)
    return position


class Sensor:
    """One episode's blur, vignetting and Gaussian noise. It works in 8 bits throughout, for speed.

    Args:
        rng: Draws the strength of each effect, and the seed of the noise.
        size: The side of the images, in pixels.
    """

    def __init__(self, rng: Generator, size: int) -> None:
        self._blur_sigma = rng.uniform(*BLUR_SIGMA)
        vignette = random_vignette(rng, size, size)
        self._gain = np.rint(255 * vignette / vignette.max()).astype(np.uint8).repeat(3, axis=-1)
        # Looking uniform bytes up in a table of quantiles is much quicker than drawing normal numbers.
        self._noise_table = np.rint(rng.uniform(*NOISE_SIGMA) * NORMAL_QUANTILES).astype(np.int8)
        self._noise_seed = int(rng.integers(2**62))

    def capture(self, image: np.ndarray, exposure: int) -> np.ndarray:
        """Degrade a uint8 image (size, size, 3). Each `exposure` number has its own noise, however often it is used."""
        blurred = cv2.GaussianBlur(image, (3, 3), self._blur_sigma)
        vignetted = cv2.multiply(blurred, self._gain, scale=1 / 255)
        return cv2.add(vignetted, self._noise(exposure), dtype=cv2.CV_8U)

    def _noise(self, exposure: int) -> np.ndarray:
        rng = np.random.default_rng([self._noise_seed, exposure])
        uniform_bytes = np.frombuffer(rng.bytes(self._gain.size), np.uint8).reshape(self._gain.shape)
        return cv2.LUT(uniform_bytes, self._noise_table)
