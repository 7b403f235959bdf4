"""What moves in a clip from a fixed camera: the label-free teacher of the figure network.

Each pixel's empty-scene colour is taken from the frames in which its patch looks most like the patches that never
change. A pixel that differs from that colour is figure, unless it looks like a shadow.
"""

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

BACKGROUND, FOREGROUND, UNSURE = 0, 1, 2
NONE, FAINT, CLEAR = 0.012, 0.03, 0.08  # Grades of colour difference, out of 1.
UNLIKE, ALIKE, IDENTICAL = 0.2, 0.65, 0.9  # Grades of a patch's cosine similarity to the ground.
LEAST_STILL_SHARE = 0.04  # With fewer unchanging patches than this, the camera is taken to move.


def _spread(patches: Tensor, size: int) -> Tensor:
    """Patch values (T, N) -> pixel values (T, size, size)."""
    side = round(patches.shape[1] ** 0.5)
    return F.interpolate(patches.view(-1, 1, side, side), size=size, mode="bilinear")[:, 0]


def _opened(mask: Tensor) -> Tensor:
    """Without parts thinner than three pixels."""
    kernel = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    return torch.from_numpy(np.stack([cv2.morphologyEx(m, cv2.MORPH_OPEN, kernel) for m in mask.byte().numpy()])).bool()


def _off_shadow(colours: Tensor, plate: Tensor, changed_ground: Tensor) -> Tensor:
    """Each pixel's distance from the colours between its lit and its shaded empty scene.

    One light dims every shaded pixel by one ratio, which is read from changed pixels that still look like ground.
    """
    ratios = ((colours + 0.02) / (plate + 0.02))[changed_ground]
    ratios = ratios[(ratios.amax(-1) < 0.95) & (ratios.amin(-1) > 0.3) & (ratios.amax(-1) - ratios.amin(-1) < 0.2)]
    if len(ratios) < 10 * len(colours):
        return (colours - plate).abs().amax(-1)
    shade = (plate + 0.02) * (ratios[ratios.mean(-1) <= ratios.mean(-1).median()].median(0).values - 1)
    depth = (((colours - plate) * shade).sum(-1) / shade.square().sum(-1)).clamp(0, 1.1)
    return (colours - plate - depth[..., None] * shade).abs().amax(-1)


def motion_labels(pixels: Tensor, features: Tensor) -> Tensor:
    """Pixels (T, S, S, 3) uint8 and patch features (T, N, D) -> labels (T, S, S)."""
    colours, unit, size = pixels / 255, F.normalize(features, dim=-1), pixels.shape[1]
    change = (colours.amax(0) - colours.amin(0)).amax(-1)
    side = round(features.shape[1] ** 0.5)
    still = F.adaptive_avg_pool2d((change > CLEAR)[None].float(), side).flatten() < 0.02
    if still.float().mean() < LEAST_STILL_SHARE:
        return torch.full(pixels.shape[:3], UNSURE, dtype=torch.uint8)

    groundness = (unit @ F.normalize(unit[:, still].mean(0), dim=-1).T).amax(-1)
    frames = _spread(groundness, size).topk(min(3, len(pixels)), dim=0).indices
    plate = colours.gather(0, frames[..., None].expand(-1, -1, -1, 3)).median(0).values
    plate_features = unit[groundness.argmax(0), torch.arange(unit.shape[1])]
    likeness = _spread(torch.maximum((unit * plate_features).sum(-1), groundness), size)

    difference = (colours - plate).abs().amax(-1)
    residual = _off_shadow(colours, plate, (difference > CLEAR) & (likeness > ALIKE))
    figure = (residual > FAINT) & (likeness < ALIKE)
    figure |= (residual > CLEAR) & (likeness < IDENTICAL)
    figure |= (difference > CLEAR) & (likeness < UNLIKE)
    ground = ((residual < NONE) | (difference < FAINT)) & (_spread(groundness, size) > UNLIKE)
    ground |= (residual < FAINT) & (likeness > ALIKE) | (likeness > IDENTICAL)
    labels = torch.full_like(figure, UNSURE, dtype=torch.uint8)
    labels[ground], labels[_opened(figure)] = BACKGROUND, FOREGROUND
    return labels
