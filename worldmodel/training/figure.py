"""Training the figure network to tell, from one frame, what `motion.py` tells from a whole clip."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel.data.store import Store
from worldmodel.perception.figure import FigureNet
from worldmodel.perception.reducer import Reducer
from worldmodel.training.loop import Batches, Objective
from worldmodel.training.motion import FIGURE, UNSURE
from worldmodel.viz.drawing import overlay


def _recolour(pixels: Tensor) -> Tensor:
    """Shuffle the channels and change the exposure, so that no colour stands for an object."""
    gain = 1 + 0.15 * torch.randn(len(pixels), 1, 1, 1, device=pixels.device)
    return (pixels[..., torch.randperm(3)] * gain).clamp(0, 255)


class FigureObjective(Objective):
    def __init__(self, reducer: Reducer, figure: FigureNet) -> None:
        super().__init__()
        self.reducer, self.figure = reducer, figure

    def forward(self, features: Tensor, pixels: Tensor, labels: Tensor) -> dict[str, Tensor]:
        logits = self.figure(self.reducer(features), _recolour(pixels))
        target = (labels == FIGURE).float()
        # Frames with little figure count for more, or small objects would hardly matter to the loss.
        weight = (labels != UNSURE) * (0.1 / (target.mean((1, 2), keepdim=True) + 0.01)).sqrt()
        return {
            "fine": F.binary_cross_entropy_with_logits(logits.fine, target, weight),
            "coarse": 0.5 * F.binary_cross_entropy_with_logits(logits.coarse, target, weight),
        }

    def picture(self, *batch: Tensor) -> np.ndarray:
        features, pixels, labels = (part[:8] for part in batch)
        found = self.figure(self.reducer(features), pixels).fine > 0
        rows = [overlay(pixels.cpu().numpy(), masks.long().cpu().numpy()) for masks in (labels == FIGURE, found)]
        return np.concatenate([np.concatenate(row, 1) for row in rows])


def figure_batches(features: Store, motion: Store) -> Batches:
    """Single frames. A clip's chance grows with the root of its length, so that short clips still add their variety."""
    clips = motion.clips()
    lengths = np.array([len(motion.read(clip, "labels")) for clip in clips])
    chances = np.sqrt(lengths) / np.sqrt(lengths).sum()

    def draw(rng: np.random.Generator, size: int) -> list[Tensor]:
        picks = [(clips[index], rng.integers(lengths[index])) for index in rng.choice(len(clips), size, p=chances)]
        fields = ((features, "features"), (features, "pixels"), (motion, "labels"))
        return [torch.from_numpy(np.stack([store.read(c, field)[t] for c, t in picks])) for store, field in fields]

    return draw
