"""Pictures that show, early in an agent's training, what it takes the objects and its body to be."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from worldmodel.data.episodes import Episode
from worldmodel.files import atomic
from worldmodel.frames import resize
from worldmodel.perception.encoders.base import SlotEncoder
from worldmodel.perception.encoders.embodied.network import CLASSES
from worldmodel.streaming import enlarge
from worldmodel.training.distillation.teacher import TaughtFrame
from worldmodel.training.experience import observe_episode
from worldmodel.viz.drawing import overlay

COLUMNS = 6
SIDE = 224


def _write(path: Path, rows: Sequence[np.ndarray]) -> None:
    """Write rows of images (N, S, S, 3) as one picture."""
    with atomic(path) as partial:
        Image.fromarray(np.vstack([np.hstack(list(row)) for row in rows])).save(partial)
    print(f"{path.stem}: {path}")


def show_labels(path: Path, frames: Sequence[TaughtFrame]) -> None:
    """Write some frames above their pseudo-labels: one colour each for objects, the body and the effector."""
    images = np.stack([frame.image for frame in frames[:COLUMNS]])
    classes = np.stack([frame.classes * (frame.classes < len(CLASSES)) for frame in frames[:COLUMNS]])
    _write(path, [images, overlay(images, classes)])


def show_masks(path: Path, encoder: SlotEncoder, episodes: Iterable[Episode]) -> None:
    """Write a row of frames with the encoder's masks for each episode."""
    rows = []
    for frames, _ in episodes:
        shown = np.linspace(0, len(frames) - 1, COLUMNS).astype(int)
        masks = observe_episode(encoder, frames).masks.numpy()[shown]
        rows.append(overlay(resize(frames[shown], SIDE), np.stack([enlarge(mask, SIDE, SIDE) for mask in masks])))
    _write(path, rows)
