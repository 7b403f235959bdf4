"""Compare kinds of patch features on tuning scenes, and draw them on any clips given.

    python -m benchmarks.backbones FEATURE_CACHE OUT.png [CLIP ...]

The student is a small convolutional network, distilled here for two minutes from the debiased features in the cache.
"""

import argparse
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from sklearn.linear_model import RidgeCV
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn

from worldmodel.data.readers import find_clips
from worldmodel.data.store import Store
from worldmodel.envs.scenes import generate
from worldmodel.errors import WorldModelError
from worldmodel.evaluation.probe import ObjectPath, within_object_r2
from worldmodel.frames import resize
from worldmodel.perception.backbones import BackboneConfig, build_backbone
from worldmodel.perception.backbones.config import nope
from worldmodel.perception.encoders.reducer import Reducer
from worldmodel.perception.maps import coordinates
from worldmodel.training.loop import Objective, Schedule, fit
from worldmodel.training.windows import Windows
from worldmodel.viz.drawing import principal_colours

Features = Callable[[np.ndarray], Tensor]  # From frames (T, H, W, 3) to patch features (T, 256, D).

PATCH = 14  # In pixels.
SIDE = 16  # In patches.
SCENES = 40  # Of each family.
DISTILLATION = Schedule(steps=1200, batch=12)
NEAR = 0.4  # Patches are compared up to this distance, where the image is 2 wide.


class Student(Objective):
    """A small convolutional network, which learns to give a teacher's features from 128 px frames."""

    def __init__(self, teacher: Reducer) -> None:
        super().__init__()
        self.teacher = teacher
        layers: list[nn.Module] = [nn.Conv2d(3, 32, 4, 4), nn.GELU(), nn.Conv2d(32, 96, 4, 2, 1), nn.GELU()]
        for dilation in (1, 2, 1):
            layers += [nn.Conv2d(96, 96, 3, 1, dilation, dilation), nn.GroupNorm(1, 96), nn.GELU()]
        self.net = nn.Sequential(*layers, nn.Conv2d(96, 128, 1))

    def features(self, pixels: Tensor) -> Tensor:
        """Return the features (B, 256, 128) of frames (B, 128, 128, 3)."""
        return self.net(pixels.permute(0, 3, 1, 2) / 64 - 2).flatten(2).mT

    def forward(self, pixels: Tensor, features: Tensor) -> dict[str, Tensor]:
        """Return the loss on windows of one frame."""
        return {"distillation": F.mse_loss(self.features(pixels[:, 0]), self.teacher(features[:, 0]))}


def variants(cache: Store) -> dict[str, Features]:
    """Build each kind of features. The debiased ones and the student are fitted on a feature cache."""
    stock = build_backbone(BackboneConfig())
    windows = Windows(cache, 1)
    debiased = Reducer(384, 128)
    sample = windows.draw(np.random.default_rng(0), 256)[1]
    debiased.fit(sample.flatten(0, 2).float(), stock.position_directions()[:32])
    student = Student(debiased)
    with TemporaryDirectory() as folder:
        fit(student, windows.draw, DISTILLATION, Path(folder), 0, torch.device("cpu"))
    student.requires_grad_(False)

    found: dict[str, Features] = {
        "stock": stock,
        "debiased": lambda frames: debiased(stock(frames)),
        "mean embedding": build_backbone(BackboneConfig(mean_position=True)),
        "student": lambda frames: student.features(torch.from_numpy(resize(frames, 128))),
    }
    try:
        found["NoPE"] = build_backbone(nope(PATCH * SIDE))
    except WorldModelError as error:
        print(f"NoPE is left out: {error}")
    return found


def _patch_shares(masks: Tensor) -> Tensor:
    """The share (T, objects + 1, 256) of each patch that each value of true masks (T, H, W) covers."""
    return F.avg_pool2d(F.one_hot(masks.long()).permute(0, 3, 1, 2).float(), PATCH).flatten(2)


def paths(features: Tensor, masks: Tensor) -> list[ObjectPath]:
    """For each object of a clip that shows throughout, return the mean features under its mask, and its centre."""
    shares = _patch_shares(masks)[:, 1:]
    weights = F.normalize(shares, p=1, dim=-1)
    codes = (weights @ features).numpy()
    centres = (weights @ coordinates(SIDE)).numpy()
    shows_throughout = (shares.sum(-1) > 0.25).all(0)
    return [(codes[:, index], centres[:, index]) for index in np.flatnonzero(shows_throughout)]


def motion_r2(clips: Tensor, masks: Tensor) -> float:
    """Return the within-object R^2 of a probe that is fitted on the first half of the clips."""
    by_clip = [paths(*clip) for clip in zip(clips, masks, strict=True)]
    middle = len(by_clip) // 2
    return within_object_r2(list(chain(*by_clip[:middle])), list(chain(*by_clip[middle:])))


def frame_scores(features: Tensor, masks: Tensor) -> list[float]:
    """Return how well similarity tells an object from others and from the floor, and the floor's R^2 for position."""
    share, owner = _patch_shares(masks).max(1)
    is_object = (share > 0.5) & (owner > 0)
    is_floor = (share == 1) & (owner == 0)
    units = F.normalize(features - features.mean(1, keepdim=True), dim=-1)
    similarity = units @ units.mT
    same_owner = owner[:, :, None] == owner[:, None]

    points = coordinates(SIDE)
    distance = torch.cdist(points, points)
    near_an_object = (distance > 0) & (distance < NEAR) & is_object[:, :, None]
    among_objects = near_an_object & is_object[:, None]
    against_floor = near_an_object & (same_owner | is_floor[:, None])
    areas = [roc_auc_score(same_owner[pairs], similarity[pairs]) for pairs in (among_objects, against_floor)]

    places = points.expand(len(units), -1, -1)
    in_first_half = torch.arange(len(units))[:, None] < len(units) // 2
    fitted = is_floor & in_first_half
    scored = is_floor & ~in_first_half
    probe = RidgeCV().fit(units[fitted], places[fitted])
    return [*areas, probe.score(units[scored], places[scored])]


def picture(frames: np.ndarray, candidates: dict[str, Features]) -> Image.Image:
    """Draw frames in a row, above a row of each kind of features."""
    rows = [frames]
    for features in candidates.values():
        colours = np.stack([principal_colours(frame.numpy()) for frame in features(frames)])
        rows.append(colours.reshape(-1, SIDE, SIDE, 3).repeat(PATCH, 1).repeat(PATCH, 2))
    return Image.fromarray(np.concatenate([np.concatenate(row, 1) for row in rows]))


def main() -> None:
    """Print the table, and write the picture."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", type=Path)
    parser.add_argument("picture", type=Path)
    parser.add_argument("clips", type=Path, nargs="*")
    arguments = parser.parse_args()
    candidates = variants(Store(arguments.cache, "features"))

    shown = []
    print("family | features | object-object AUC | object-floor AUC | floor R2 | within-object R2")
    for family in ("tabletop", "thrown"):
        scenes = [generate(family, "tune", seed, frames=12, masks=True) for seed in range(SCENES)]
        frames, masks = (np.stack([part[2::3] for part in parts]) for parts in zip(*scenes, strict=True))
        truth = torch.from_numpy(masks)
        shown.append(frames[:1, -1])
        for name, features in candidates.items():
            clips = torch.stack([features(clip) for clip in frames])
            scores = [*frame_scores(clips[:, -1], truth[:, -1]), motion_r2(clips, truth)]
            print(family, name, *(f"{score:.3f}" for score in scores), sep=" | ")
    shown += [next(find_clips(path)).read(PATCH * SIDE, last=1) for path in arguments.clips]
    picture(np.concatenate(shown), candidates).save(arguments.picture)


if __name__ == "__main__":
    main()
