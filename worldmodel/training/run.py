"""What every stage of training a video model shares."""

from pathlib import Path
from typing import NamedTuple

import torch

from worldmodel.training.config import TrainingConfig
from worldmodel.training.loop import Batches, Objective, Terms, fit


class Run(NamedTuple):
    """The settings, the work folder, the seed and the device of one run."""

    training: TrainingConfig
    work: Path  # Each stage keeps its caches and checkpoints here, and resumes from them.
    seed: int
    device: torch.device

    def fit(self, stage: str, objective: Objective, batches: Batches) -> Terms:
        """Train one stage, and return its last losses. `stage` names both the schedule and the folder."""
        schedule = getattr(self.training, stage)
        precision = self.training.mixed_precision
        return fit(objective, batches, schedule, self.work / stage, self.seed, self.device, precision)
