"""What every transitioner shares: a time embedding for each direction, and RandSF.Q's random slot-feature pairs.

RandSF.Q predicts a frame's queries from slots of one age and features of another, each marked with its age's vector. In
training both ages are drawn at random, for each sample on its own. Otherwise they are 1 and 0.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from worldmodel import ranks
from worldmodel.errors import WorldModelError, check_choice
from worldmodel.perception.encoders.layers import Style

FORWARD, BACKWARD = 0, 1  # The directions of ICC's two streams.
TIME_STD = 0.1  # Of the time vectors, before training.


@dataclass
class TransitionConfig:
    """How slots are carried from one frame to the next."""

    kind: str = "block"  # A transformer block over the slots; or "pairs", RandSF.Q's, which also reads features.
    ages: int = 6  # Of pairs: W, the number of time vectors.
    dropout: float = 0.5  # Of pairs.

    def __post_init__(self) -> None:
        check_choice("perception.transition.kind", self.kind, ("block", "pairs"))
        if self.ages < 2 or not 0 <= self.dropout < 1:
            raise WorldModelError(f"a transitioner needs at least 2 ages, and a dropout from 0 to below 1: {self}")

    def style(self) -> Style:
        """Return the style of this kind's transformer layer."""
        if self.kind == "block":
            return Style(("own",), classic=True)
        return Style(("own", "cross"), norm_first=False, dropout=self.dropout)


class TimeEmbedding(nn.Module):
    """A time embedding (2, ages, W) for each direction and age: all that ICC's backward transitioner does not share.

    Both directions start alike. With one age there is nothing to tell apart, so they start at zero.
    """

    def __init__(self, ages: int, width: int) -> None:
        super().__init__()
        std = TIME_STD if ages > 1 else 0.0
        self.table = nn.Parameter((std * torch.randn(ages, width)).repeat(2, 1, 1))


def mirror_time_embeddings(module: nn.Module) -> None:
    """Copy a module's forward time embeddings over its backward ones.

    A model that was trained without a backward stream then runs one as if the video were played in reverse.
    """
    for name, parameter in module.named_parameters():
        if name.endswith((".table", ".direction")):
            parameter.detach()[BACKWARD] = parameter.detach()[FORWARD]


def draw_ages(batch: int, known: int, config: TransitionConfig, training: bool, device: torch.device) -> Tensor:
    """Return the ages (2, B) of the slots and of the features to predict from, when `known` frames have come before."""
    choices = min(known, config.ages - 1) if training and config.kind == "pairs" else 1
    youngest = torch.tensor([[1], [0]], device=device)
    if choices <= 1:
        return youngest.repeat(1, batch)
    older_by = (choices * ranks.uniform(batch, 2, device=device)).long()
    return youngest + older_by.T


def aged(history: Sequence[Tensor], back: Tensor) -> Tensor:
    """For each sample, return the entry of the history that lies `back` (B,) before the last, without its gradient."""
    recent = torch.stack([entry.detach() for entry in history[-1 - int(back.max()) :]])
    return recent[-1 - back, torch.arange(len(back), device=back.device)]
