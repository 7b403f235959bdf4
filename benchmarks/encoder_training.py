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
    """Return the median time of a step through the training loop, with the batch in memory."""
    training = load_settings([*overrides.split(), f"training.encoder.steps={steps + 2}"]).training
    times = []

    def batches(_: np.random.Generator, size: int) -> list[Tensor]:
        times.append(time.perf_counter())
        return batch

    with TemporaryDirectory() as folder:
        fit(objective, batches, training.encoder, Path(folder), 0, DEVICE, training.mixed_precision)
    return float(np.median(np.diff(times)[1:]))


def published_rate(overrides: str, clips: int, steps: int) -> float:
    """Return a published encoder's frames per second. The time does not depend on what the features hold."""
    settings = load_settings(overrides.split())
    encoder = PublishedEncoder(settings.perception)
    weights = settings.training.encoder_loss
    if encoder.reducer:
        encoder.reducer.projection.normal_()
    features = torch.randn(clips, weights.frames, encoder.decoder.side**2, settings.perception.backbone_width)
    return clips * weights.frames / step_seconds(PublishedObjective(encoder, weights), [features], overrides, steps)


def _default_encoder() -> ISEEEncoder:
    encoder = WorldModel.load().encoder
    assert isinstance(encoder, ISEEEncoder)
    return encoder


@torch.no_grad()
def default_batch(clips: int) -> list[Tensor]:
    """Return the default encoder's grids of some short scenes."""
    encoder = _default_encoder()
    grids = []
    for seed in range(clips):
        inputs = clip_inputs(generate("thrown", "test", seed, 5).frames, encoder.backbone())
        grids.append(encoder.clip_grid(torch.from_numpy(inputs["features"]), torch.from_numpy(inputs["pixels"])))
    return [torch.stack(part) for part in zip(*grids, strict=True)]


def default_rate(overrides: str, batch: list[Tensor], steps: int) -> float:
    """Return the default encoder's frames per second."""
    encoder = _default_encoder().requires_grad_()
    weights = load_settings(overrides.split()).training.encoder_loss
    clips, frames, patches = batch[0].shape[:3]
    objective = ISEEObjective(encoder.slot_module, encoder.decoder, weights, patches)
    return clips * frames / step_seconds(objective, batch, overrides, steps)


def main() -> None:
    """Print the gain of each economy at the paper's size, and then each encoder's rate without and with ICC."""
    economies = {
        "float32, full decode": "preset=paper training.mixed_precision=no training.encoder_loss.patches=576",
        "float32, 96 patches": "preset=paper training.mixed_precision=no",
        "the preset": "preset=paper",
    }
    rates = [published_rate(overrides, BATCH, 3) for overrides in economies.values()]
    for name, rate in zip(economies, rates, strict=True):
        print(f"paper size, {name}: {rate:.1f} frames/s, {rate / rates[0]:.1f} times the first")

    batch = default_batch(8)
    cycles = ("cycle=none", "cycle=icc")
    pairs = {"the default": [default_rate(cycle, batch, 7) for cycle in cycles]}
    sizes = {"preset=paper": (BATCH, 5), "encoder=isee-moments": (8, 15), "encoder=smoothsa": (8, 15)}
    for overrides, (clips, steps) in sizes.items():
        pairs[overrides] = [published_rate(f"{overrides} {cycle}", clips, steps) for cycle in cycles]
    for name, (without, with_icc) in pairs.items():
        cost = without / with_icc
        print(f"{name}: {without:.0f} frames/s, and {with_icc:.0f} with ICC, which costs {cost:.2f} times")


if __name__ == "__main__":
    main()
