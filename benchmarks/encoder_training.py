"""Steps of encoder training: the `paper` preset against its plain form, and the cost of ICC.

python -m benchmarks.encoder_training
"""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import Tensor

from worldmodel import WorldModel
from worldmodel.data.caching import clip_inputs
from worldmodel.devices import choose_device
from worldmodel.envs.scenes import generate
from worldmodel.perception.encoders.isee.encoder import ISEEEncoder
from worldmodel.perception.encoders.published.encoder import PublishedEncoder
from worldmodel.settings import load_settings
from worldmodel.training.loop import Objective, fit
from worldmodel.training.objectives.isee import ISEEObjective
from worldmodel.training.objectives.published import PublishedObjective

DEVICE = choose_device("auto")
BATCH = 2 if DEVICE.type == "cpu" else 64  # Clips. The plain form needs 1 GB for each.


def step_seconds(objective: Objective, batch: list[Tensor], overrides: str, steps: int) -> float:
    """The median, through the training loop, with the batch in memory."""
    training, times = load_settings([*overrides.split(), f"training.encoder.steps={steps + 2}"]).training, []

    def batches(_: np.random.Generator, size: int) -> list[Tensor]:
        times.append(time.perf_counter())
        return batch

    with TemporaryDirectory() as folder:
        fit(objective, batches, training.encoder, Path(folder), 0, DEVICE, training.mixed_precision)
    return float(np.median(np.diff(times)[1:]))


def published(overrides: str, clips: int, steps: int) -> float:
    """Frames per second. The time does not depend on what the features hold."""
    settings = load_settings(overrides.split())
    perception, weights = PublishedEncoder(settings.perception), settings.training.encoder_loss
    if perception.reducer:
        perception.reducer.projection.normal_()
    features = torch.randn(clips, weights.frames, perception.decoder.side**2, settings.perception.backbone_width)
    return clips * weights.frames / step_seconds(PublishedObjective(perception, weights), [features], overrides, steps)


def compact(overrides: str, batch: list[Tensor]) -> float:
    perception, weights = (
        WorldModel.load().perception.requires_grad_(),
        load_settings([overrides]).training.encoder_loss,
    )
    assert isinstance(perception, ISEEEncoder)
    objective = ISEEObjective(perception.slot_module, perception.decoder, weights, batch[0].shape[2])
    return batch[0].shape[:2].numel() / step_seconds(objective, batch, overrides, 7)


def main() -> None:
    plain = "preset=paper training.mixed_precision=no training.encoder_loss.patches=576"
    rates = [published(line, BATCH, 3) for line in (plain, "preset=paper training.mixed_precision=no", "preset=paper")]
    for name, rate in zip(("float32, full decode", "float32, 96 patches", "the preset"), rates, strict=True):
        print(f"paper size, {name}: {rate:.1f} frames/s, {rate / rates[0]:.1f} times the first")

    model = WorldModel.load()
    assert isinstance(model.encoder, ISEEEncoder)
    inputs = [clip_inputs(generate("thrown", "test", seed, 5).frames, model.backbone) for seed in range(8)]
    grids = [model.encoder.clip_grid(*(torch.from_numpy(one[key]) for key in ("features", "pixels"))) for one in inputs]
    batch = [torch.stack(part) for part in zip(*grids, strict=True)]
    pairs = {"the default": [compact(f"cycle={cycle}", batch) for cycle in ("none", "icc")]}
    for line, clips, steps in (
        ("preset=paper", BATCH, 5),
        ("encoder=isee-moments", 8, 15),
        ("encoder=smoothsa", 8, 15),
    ):
        pairs[line] = [published(f"{line} cycle={cycle}", clips, steps) for cycle in ("none", "icc")]
    for name, (without, with_icc) in pairs.items():
        print(
            f"{name}: {without:.0f} frames/s, and {with_icc:.0f} with ICC, which costs {without / with_icc:.2f} times"
        )


if __name__ == "__main__":
    main()
