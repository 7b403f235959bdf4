"""Collages: objects cut out of some frames and pasted in heaps onto others, so that whose each pixel is, is known.

Video alone seldom says where one of two touching objects ends, or that a grey thing on a grey floor is no shadow.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from worldmodel.training.pseudo_labels.cutouts import Cutout

CROWD, UNKNOWN = 128, 255  # Owners from CROWD up may hold several objects. An UNKNOWN pixel may be figure or ground.
LUMA = np.array([0.3, 0.59, 0.11], np.float32)


def _recoloured(rng: Generator, cutout: Cutout, like: np.ndarray | None) -> np.ndarray:
    """Float pixels in other colours; with `like`, near that one."""
    pixels = cutout.pixels[..., rng.permutation(3)].astype(np.float32)
    if like is None:
        return pixels * np.exp(rng.normal(0, 0.2))
    grey = (pixels @ LUMA)[..., None]
    pixels = grey + rng.uniform(0, 0.5) * (pixels - grey) + 8
    return pixels * like * np.exp(rng.normal(0, 0.25)) / pixels[cutout.mask > 0].mean(0)


def _like_a_shadow(rng: Generator, cutout: Cutout, ground: np.ndarray) -> np.ndarray:
    """In the ground's own colour and mostly darker, so that only its shading and outline give it away."""
    grey = cutout.pixels @ LUMA + 8
    shading = (grey / grey[cutout.mask > 0].mean()) ** rng.uniform(0.5, 1.5)
    return shading[..., None] * (ground + 3) * rng.uniform(0.25, 1.1) * rng.normal(1, 0.02, 3)


def printed(rng: Generator, cutout: Cutout, frame: np.ndarray) -> Cutout:
    """The same shape, larger, with part of a frame printed on it. So no look of a ground says "not an object"."""
    size = (np.array(cutout.mask.shape[::-1]) * rng.uniform(1, 1.6)).astype(int).tolist()
    mask = cv2.resize(cutout.mask.astype(np.float32), size) > 0.5
    grey = cv2.resize(cutout.pixels, size) @ LUMA + 8
    top, left = rng.integers(len(frame) - (side := int(len(frame) * rng.uniform(0.3, 0.9))), size=2)
    picture = cv2.resize(frame[top : top + side, left : left + side], size, interpolation=cv2.INTER_AREA)
    picture = (picture - picture.mean((0, 1))) * rng.uniform(1, 2) + picture.mean((0, 1))
    shading = (grey / grey.mean()) ** rng.uniform(0.2, 0.8) * (rng.uniform(0.15, 0.4) if rng.random() < 0.25 else 1)
    return Cutout((picture * shading[..., None]).clip(0, 255).astype(np.uint8), mask.astype(np.uint8))


def _pose(rng: Generator, cutout: Cutout, centre: np.ndarray, radius: float) -> np.ndarray:
    """The affine map (2, 3) that gives a cut-out this centre and about this radius."""
    angle = rng.normal(0, 0.1) if rng.random() < 0.5 else rng.uniform(0, 2 * np.pi)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = turn * [rng.choice([-1, 1]), 1] * np.exp(rng.normal(0, 0.12, 2)) * radius / _radius(cutout)
    return np.column_stack([linear, centre - linear @ cutout.mask.shape[::-1] / 2])


def _radius(cutout: Cutout) -> float:
    return float(np.sqrt(cutout.mask.sum() / np.pi))


def _filmed(rng: Generator, image: np.ndarray) -> np.ndarray:
    """One light, lens and codec for the ground and all that is pasted on it."""
    image = image.clip(0, 255) / 255
    grey = (image @ LUMA)[..., None]
    if rng.random() < 0.3:
        image = (grey + rng.uniform(0.3, 1) * (image - grey)) * np.exp(rng.normal(0, 0.35, 3)).clip(0.3, 1.2)
    image = image ** np.exp(rng.normal(0, 0.2))
    image = image + rng.uniform(-0.3, 1.5) * (image - cv2.GaussianBlur(image, (0, 0), 1.2))
    image = 255 * (image + rng.uniform(0, 0.015) * rng.standard_normal(image.shape, np.float32))
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(70, 101))]
    encoded = cv2.imencode(".jpg", image.clip(0, 255).astype(np.uint8), quality)[1]
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))


def collage(
    rng: Generator, pixels: np.ndarray, owners: np.ndarray, cutouts: Sequence[Cutout], size: int, camouflage: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Paste onto a frame (S, S, 3) with its owners (S, S). Returns the image (size, size, 3) and the owners (S, S)."""
    side, square = len(owners), (size, size)
    image = cv2.resize(pixels, square, interpolation=cv2.INTER_CUBIC).astype(np.float32)
    owners, zoom = owners.copy(), size / side * np.exp(rng.uniform(-0.6, 0.4))
    sun, softness, shade = rng.normal(0, 0.6, 2), rng.uniform(0.7, 7), rng.uniform(-0.2, 0.6)
    placed: list[tuple[np.ndarray, float, np.ndarray]] = []
    for number, cutout in enumerate(cutouts, int(owners[owners < CROWD].max(initial=0)) + 1):
        radius = float(np.clip(_radius(cutout) * zoom * np.exp(rng.normal(0, 0.25)), 0.02 * size, 0.25 * size))
        centre, like = rng.uniform(0.05, 0.95, 2) * size, None
        if placed and rng.random() < 0.75:
            beside, reach, colour = placed[rng.integers(len(placed))]
            way = np.exp(1j * rng.uniform(0, 2 * np.pi)) * rng.uniform(0.55, 1.1) * (radius + reach)
            centre, like = np.add(beside, (way.real, way.imag)), colour if rng.random() < 0.2 else None
        if like is None and rng.random() < 0.15:
            like = image[tuple(centre[::-1].clip(0, size - 1).astype(int))] + 5
        paint, pose = _recoloured(rng, cutout, like), _pose(rng, cutout, centre, radius)
        if camouflage and rng.random() < 0.7:
            paint = _like_a_shadow(rng, cutout, np.median(image[::8, ::8], (0, 1)))
        placed.append((centre, radius, paint[cutout.mask > 0].mean(0)))
        outline = cv2.warpAffine(cv2.GaussianBlur(cutout.mask.astype(np.float32), (0, 0), 0.8), pose, square)
        alpha = ((outline - 0.5) * 2 * radius / _radius(cutout) + 0.5).clip(0, 1) * (outline > 0.1)
        if shade > 0:
            shadow = cv2.warpAffine(alpha, np.column_stack([np.eye(2), sun * radius]), square)
            lit = cv2.resize((owners > 0).astype(np.float32), square)  # Objects catch less of a shadow than the ground.
            image *= 1 - (shade * (1 - 0.7 * lit) * cv2.GaussianBlur(shadow, (0, 0), softness))[..., None]
        paint = cv2.warpAffine(paint, pose, square, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        image += alpha[..., None] * (paint - image)
        owners[cv2.resize(alpha, (side, side), interpolation=cv2.INTER_AREA) > 0.5] = number
    return _filmed(rng, image), owners
