"""The walker: where a held slot's object is. The paper's walk over patches is weighed against other guesses."""

from dataclasses import dataclass
from itertools import repeat
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldmodel.errors import WorldModelError
from worldmodel.perception.permanence.hypotheses import Hypotheses, MotionHypotheses
from worldmodel.perception.permanence.inputs import WalkerInput
from worldmodel.perception.permanence.patch_walk import PatchWalk, mean_near_mode
from worldmodel.slots import either

LEAST_SIGMA = 0.02


@dataclass
class WalkerConfig:
    inputs: int = 60  # Values per patch; training sets it to the encoder's.
    width: int = 32
    memory: int = 16  # The ConvGRU's channels.
    window: int = 11
    members: int = 1  # Walks over patches, each with its own weights, whose distributions are averaged.

    def __post_init__(self) -> None:
        if self.window not in range(3, 64, 2):
            raise WorldModelError(f"the walker's window must be odd and from 3 to 63, not {self.window}")


class Walks(NamedTuple):
    chances: Tensor  # (B, W, members, N), pi
    offset: Tensor  # (B, W, 2), from P* of the first patch to the slot's centre
    guesses: Hypotheses

    def where(self, chosen: Tensor, others: "Walks") -> "Walks":
        """These walks where `chosen` (B, W), and the others elsewhere."""
        pairs = zip((*self[:2], *self.guesses), (*others[:2], *others.guesses), strict=True)
        chances, offset, *guesses = (either(chosen, *pair) for pair in pairs)
        return Walks(chances, offset, Hypotheses(*guesses))


class Walker(nn.Module):
    def __init__(self, config: WalkerConfig) -> None:
        super().__init__()
        self.config = config
        sizes = config.inputs, config.width, config.memory, config.window
        self.members, self.guesser = nn.ModuleList(PatchWalk(*sizes) for _ in range(config.members)), MotionHypotheses()
        self.log_sigma = nn.Parameter(torch.tensor(0.05 - LEAST_SIGMA).log())

    @property
    def sigma(self) -> Tensor:
        """How far from the end of its walk an object is seen again."""
        return LEAST_SIGMA + self.log_sigma.exp()

    def see(self, looks: Tensor, memory: Tensor | None) -> tuple[Tensor, Tensor]:
        """`PatchWalk.see`, with a first axis for the members."""
        memories = [None] * len(self.members) if memory is None else memory
        embeddings, states = zip(*map(PatchWalk.see, self.members, repeat(looks), memories), strict=True)  # type: ignore[arg-type]
        return torch.stack(embeddings), torch.stack(states)

    def begin(self, slots: Tensor, before: WalkerInput, now: WalkerInput) -> Walks:
        """Walks of slots (B, W), whose patch is that of the frame before."""
        places = before.of(slots)
        chances = F.one_hot(torch.cdist(places, before.points).argmin(-1), before.points.shape[1]).to(places)
        each = chances[:, :, None].expand(-1, -1, len(self.members), -1)
        return Walks(each, places - chances @ before.points, self.guesser.start(before, now, slots))

    def forward(
        self,
        walks: Walks,
        restart: Tensor,
        slots: Tensor,
        frames: tuple[WalkerInput, WalkerInput],
        seen: tuple[Tensor, Tensor],
    ) -> Walks:
        """One step between two frames, which `see` has embedded. `restart` (B, W) begins walks afresh."""
        new = self.begin(slots, *frames)
        chances, offset, _ = new.where(restart, walks)
        chances = torch.stack(
            [walk(*own) for walk, *own in zip(self.members, chances.unbind(2), *seen, strict=True)], 2
        )
        walked = mean_near_mode(chances.detach().mean(2), frames[1].points) + offset
        guesses = self.guesser(walks.guesses, walked, slots, *frames)
        return Walks(chances, offset, new.guesses).where(restart, Walks(chances, offset, guesses))
