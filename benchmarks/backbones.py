"""Compare kinds of patch features on tuning scenes, and draw them on any clips given.

    python -m benchmarks.backbones FEATURE_CACHE OUT.png [CLIP ...]

The student is a small convolutional network, distilled here for two minutes from the debiased features in the cache.
"""

import argparse
from collections.abc import Callable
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
from worldmodel.evaluation.probe import Path as ObjectPath
from worldmodel.evaluation.probe import within_object_r2
from worldmodel.frames import resize
from worldmodel.perception.backbones import BackboneConfig, build_backbone
from worldmodel.perception.backbones.config import nope
from worldmodel.perception.encoders.reducer import Reducer
from worldmodel.perception.maps import coordinates
from worldmodel.training.loop import Objective, Schedule, fit
from worldmodel.training.windows import Windows
from worldmodel.viz.drawing import principal_colours

Features = Callable[[np.ndarray], Tensor]


class Student(Objective):
    def __init__(self, teacher: Reducer) -> None:
        super().__init__()
        self.teacher = teacher
        layers: list[nn.Module] = [nn.Conv2d(3, 32, 4, 4), nn.GELU(), nn.Conv2d(32, 96, 4, 2, 1), nn.GELU()]
        for dilation in (1, 2, 1):
            layers += [nn.Conv2d(96, 96, 3, 1, dilation, dilation), nn.GroupNorm(1, 96), nn.GELU()]
        self.net = nn.Sequential(*layers, nn.Conv2d(96, 128, 1))

    def features(self, pixels: Tensor) -> Tensor:
        return self.net(pixels.permute(0, 3, 1, 2) / 64 - 2).flatten(2).mT

    def forward(self, pixels: Tensor, features: Tensor) -> dict[str, Tensor]:
        return {"distillation": F.mse_loss(self.features(pixels[:, 0]), self.teacher(features[:, 0]))}


def variants(cache: Store) -> dict[str, Features]:
    stock, mean = build_backbone(BackboneConfig()), build_backbone(BackboneConfig(mean_position=True))
    windows, debiased = Windows(cache, 1), Reducer(384, 128)
    sample = windows.draw(np.random.default_rng(0), 256)[1]
    debiased.fit(sample.flatten(0, 2).float(), stock.position_directions()[:32])
    student = Student(debiased)
    with TemporaryDirectory() as folder:
        fit(student, windows.draw, Schedule(steps=1200, batch=12), Path(folder), 0, torch.device("cpu"))
    student.requires_grad_(False)
    found: dict[str, Features] = {
        "stock": stock,
        "debiased": lambda frames: debiased(stock(frames)),
        "mean embedding": mean,
        "student": lambda frames: student.features(torch.from_numpy(resize(frames, 128))),
    }
    try:
        found["NoPE"] = build_backbone(nope(224))
    except WorldModelError as error:
        print(f"NoPE is left out: {error}")
    return found


def paths(features: Tensor, masks: Tensor) -> list[ObjectPath]:
    """For each object of a clip that shows throughout: the mean features under its mask, and its centre."""
    shares = F.avg_pool2d(F.one_hot(masks.long()).permute(0, 3, 1, 2).float(), 14).flatten(2)[:, 1:]
    weights = F.normalize(shares, p=1, dim=-1)
    codes, centres = (weights @ features).numpy(), (weights @ coordinates(16)).numpy()
    return [(codes[:, k], centres[:, k]) for k in np.flatnonzero((shares.sum(-1) > 0.25).all(0))]


def scores(features: Tensor, masks: Tensor) -> str:
    """How well similarity tells objects apart, near and far, and how much position the floor's features still hold."""
    share, owner = F.avg_pool2d(F.one_hot(masks.long()).permute(0, 3, 1, 2).float(), 14).flatten(2).max(1)
    unit, points = F.normalize(features - features.mean(1, keepdim=True), dim=-1), coordinates(16)
    similarity, same, distance = unit @ unit.mT, owner[:, :, None] == owner[:, None], torch.cdist(points, points)
    solid, floor = (share > 0.5) & (owner > 0), (share == 1) & (owner == 0)
    near = (distance > 0) & (distance < 0.4) & solid[:, :, None]
    columns = [
        roc_auc_score(same[pairs], similarity[pairs])
        for pairs in (near & solid[:, None], near & (same | floor[:, None]))
    ]
    half, places = len(unit) // 2, points.expand(len(unit), -1, -1)
    probe = RidgeCV().fit(unit[:half][floor[:half]], places[:half][floor[:half]])
    columns.append(probe.score(unit[half:][floor[half:]], places[half:][floor[half:]]))
    return " | ".join(f"{value:.3f}" for value in columns)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", type=Path)
    parser.add_argument("picture", type=Path)
    parser.add_argument("clips", type=Path, nargs="*")
    arguments = parser.parse_args()
    candidates, shown = variants(Store(arguments.cache, "features")), []
    print("family | features | object-object AUC | object-floor AUC | floor R2 | within-object R2")
    for family in ("tabletop", "thrown"):
        scenes = [generate(family, "tune", seed, frames=12, masks=True) for seed in range(40)]
        frames, masks = (np.stack([part[2::3] for part in parts]) for parts in zip(*scenes, strict=True))
        shown.append(frames[:1, -1])
        for name, features in candidates.items():
            clips, truth = torch.stack([features(clip) for clip in frames]), torch.from_numpy(masks)
            each = [paths(*clip) for clip in zip(clips, truth, strict=True)]
            within = within_object_r2(*([path for clip in half for path in clip] for half in (each[:20], each[20:])))
            print(family, name, scores(clips[:, -1], truth[:, -1]), f"{within:.3f}", sep=" | ")
    frames = np.concatenate(shown + [next(find_clips(path)).read(224, last=1) for path in arguments.clips])
    rows = [frames]
    for features in candidates.values():
        colours = np.stack([principal_colours(frame.numpy()) for frame in features(frames)])
        rows.append(colours.reshape(-1, 16, 16, 3).repeat(14, 1).repeat(14, 2))
    Image.fromarray(np.concatenate([np.concatenate(row, 1) for row in rows])).save(arguments.picture)


if __name__ == "__main__":
    main()
