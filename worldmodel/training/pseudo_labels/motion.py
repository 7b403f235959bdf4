"""What moves in a clip from a fixed camera: the label-free teacher of the foreground network.

The background model takes each pixel's colour from the frames in which its patch looks most like the patches that never
change. A pixel that differs from that colour is foreground, unless it looks like a shadow.
"""

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel.perception.maps import as_image, full_precision

BACKGROUND, FOREGROUND, UNSURE = 0, 1, 2
NONE, FAINT, CLEAR = 0.012, 0.03, 0.08  # Grades of colour difference, out of 1.
UNLIKE, ALIKE, IDENTICAL = 0.2, 0.65, 0.9  # Grades of a patch's cosine similarity to the background.

STILL_PATCH = 0.02  # A patch is still if less than this share of its pixels ever changes clearly.
LEAST_STILL_SHARE = 0.04  # With fewer still patches than this, the camera is taken to move.
BACKGROUND_FRAMES = 3  # A pixel's background colour is its median over this many frames.

BLACK_LEVEL = 0.02  # Added to colours before their ratio is taken.
DARKEST_SHADOW, LIGHTEST_SHADOW = 0.3, 0.95  # Ratios of a shaded colour to the lit one.
SHADOW_TINT = 0.2  # The most by which that ratio differs between channels.
LEAST_SHADOW_PIXELS = 10  # Per frame. With fewer, the clip is taken to have no shadows.
DEEPEST_SHADE = 1.1  # Times the typical one.


def motion_labels(pixels: Tensor, features: Tensor) -> Tensor:
    """Label a clip's pixels by background subtraction.

    Args:
        pixels: The clip (T, S, S, 3), uint8.
        features: Its patch features (T, N, D).

    Returns:
        `BACKGROUND`, `FOREGROUND` or `UNSURE` for each pixel (T, S, S). All are unsure if the camera moves.
    """
    colours = pixels / 255
    size = pixels.shape[1]
    still = _still_patches(colours, side=round(features.shape[1] ** 0.5))
    if still.float().mean() < LEAST_STILL_SHARE:
        return torch.full(pixels.shape[:3], UNSURE, dtype=torch.uint8)

    like_still, like_background = _background_similarities(features, still)
    like_still = _upsampled(like_still, size)
    like_background = _upsampled(like_background, size)
    background_colours = _background_model(colours, like_still)
    difference = (colours - background_colours).abs().amax(-1)
    maybe_shadow = (difference > CLEAR) & (like_background > ALIKE)
    residual = _difference_without_shadows(colours, background_colours, maybe_shadow)

    # The less a patch looks like the background, the smaller the change of colour that makes a pixel foreground.
    foreground = (residual > FAINT) & (like_background < ALIKE)
    foreground |= (residual > CLEAR) & (like_background < IDENTICAL)
    foreground |= (difference > CLEAR) & (like_background < UNLIKE)
    background = ((residual < NONE) | (difference < FAINT)) & (like_still > UNLIKE)
    background |= (residual < FAINT) & (like_background > ALIKE)
    background |= like_background > IDENTICAL

    labels = torch.full_like(foreground, UNSURE, dtype=torch.uint8)
    labels[background] = BACKGROUND
    labels[_opened(foreground)] = FOREGROUND
    return labels


def _still_patches(colours: Tensor, side: int) -> Tensor:
    """The patches (side * side,) whose colours (T, S, S, 3) never change."""
    changes = (colours.amax(0) - colours.amin(0)).amax(-1) > CLEAR
    return F.adaptive_avg_pool2d(changes[None].float(), side).flatten() < STILL_PATCH


def _background_similarities(features: Tensor, still: Tensor) -> tuple[Tensor, Tensor]:
    """Each patch's best cosine (T, N) with a still patch; and the same, counting also its own emptiest frame."""
    with full_precision(features):
        unit = F.normalize(features.float(), dim=-1)
        still_features = F.normalize(unit[:, still].mean(0), dim=-1)
        like_still = (unit @ still_features.T).amax(-1)
        emptiest = unit[like_still.argmax(0), torch.arange(unit.shape[1])]
        return like_still, torch.maximum((unit * emptiest).sum(-1), like_still)


def _background_model(colours: Tensor, like_still: Tensor) -> Tensor:
    """The empty scene (S, S, 3), from the frames in which each pixel is most `like_still` (T, S, S)."""
    frames = like_still.topk(min(BACKGROUND_FRAMES, len(colours)), dim=0).indices
    return colours.gather(0, frames[..., None].expand(-1, -1, -1, 3)).median(0).values


def _difference_without_shadows(colours: Tensor, background: Tensor, maybe_shadow: Tensor) -> Tensor:
    """Each pixel's distance (T, S, S) from the colours between its lit and its shaded background.

    One light dims every shaded pixel by one ratio, which is read from changed pixels that still look like background.
    """
    ratios = ((colours + BLACK_LEVEL) / (background + BLACK_LEVEL))[maybe_shadow]
    highest = ratios.amax(-1)
    lowest = ratios.amin(-1)
    ratios = ratios[(highest < LIGHTEST_SHADOW) & (lowest > DARKEST_SHADOW) & (highest - lowest < SHADOW_TINT)]
    change = colours - background
    if len(ratios) < LEAST_SHADOW_PIXELS * len(colours):
        return change.abs().amax(-1)

    brightness = ratios.mean(-1)
    full_shadow_ratio = ratios[brightness <= brightness.median()].median(0).values
    shade = (background + BLACK_LEVEL) * (full_shadow_ratio - 1)
    depth = ((change * shade).sum(-1) / shade.square().sum(-1)).clamp(0, DEEPEST_SHADE)
    return (change - depth[..., None] * shade).abs().amax(-1)


def _upsampled(patches: Tensor, size: int) -> Tensor:
    """Patches' values (T, N) as pixels' (T, size, size)."""
    return F.interpolate(as_image(patches)[:, None], size=size, mode="bilinear")[:, 0]


def _opened(masks: Tensor) -> Tensor:
    """Masks (T, S, S) without their parts that are thinner than three pixels."""
    kernel = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    opened = [cv2.morphologyEx(mask, cv2.MORPH_OPEN, kernel) for mask in masks.byte().numpy()]
    return torch.from_numpy(np.stack(opened)).bool()
