"""Every encoder at a size that takes milliseconds, with a batch for it."""

import torch

from worldmodel.perception.encoders.builtin import build_encoder
from worldmodel.perception.encoders.isee.encoder import ISEEEncoder
from worldmodel.perception.encoders.isee.grid import make_grid
from worldmodel.perception.encoders.isee.regions import connected_regions
from worldmodel.settings import CONFIGS, load_settings
from worldmodel.training.objectives.isee import ISEEObjective
from worldmodel.training.objectives.published import PublishedObjective

ENCODERS = sorted(file.stem for file in (CONFIGS / "encoder").glob("*.yaml") if file.stem != "color")
SMALL = "perception.backbone.size=112 perception.backbone_width=16 perception.feature_width=8 perception.slots=5"


def squares(clips, frames, width):
    """Grids of two squares that move, and of only one in every second clip."""
    parts = []
    for clip in range(clips):
        figure = torch.zeros(frames, 32, 32, dtype=torch.bool)
        for t in range(frames):
            figure[t, 2:10, 2 + t : 10 + t] = True
            figure[t, 20:28, 20 - t : 28 - t] = clip % 2 == 0
        features = torch.randn(64, width).expand(frames, -1, -1) * 0.1 + torch.randn(2, width).repeat_interleave(32, 0)
        blank = torch.zeros(frames, 32, 32, 9)
        parts.append(make_grid(features, blank[..., :3], connected_regions(20 * figure - 10), blank))
    return [torch.stack(part) for part in zip(*parts, strict=True)]


def small(words, clips=2, frames=4):
    """Its perception, its objective and a batch. Heads that start at zero are set at random, so that they count."""
    settings = load_settings(f"{words} {SMALL}".split())
    torch.manual_seed(0)
    perception, weights = build_encoder(settings.perception), settings.training.encoder_loss
    for tensor in (*perception.parameters(), *perception.buffers()):
        if tensor.is_floating_point() and not tensor.any():
            torch.nn.init.normal_(tensor, std=0.1)
    if isinstance(perception, ISEEEncoder):
        return (
            perception,
            ISEEObjective(perception.slot_module, perception.decoder, weights, 64),
            squares(clips, frames, 8),
        )
    boxes = [torch.rand(clips, frames, 3, 4)] * settings.perception.needs_boxes
    return perception, PublishedObjective(perception, weights), [torch.randn(clips, frames, 64, 16), *boxes]
