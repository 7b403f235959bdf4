"""The walker: where a held slot's object is. The paper's walk over patches is weighed against motion hypotheses."""

from dataclasses import dataclass
from typing import NamedTuple, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldmodel.errors import WorldModelError
from worldmodel.perception.permanence.hypotheses import Hypotheses, MotionHypotheses
from worldmodel.perception.permanence.inputs import WalkerInput
from worldmodel.perception.permanence.patch_walk import PatchWalk, mean_near_mode
from worldmodel.schema import added
from worldmodel.slots import either

RESTART = 3  # A walk restarts once its slot has been updated on this many steps in a row, from the middle one.
LEAST_SIGMA = 0.02
INITIAL_SIGMA = 0.05


@dataclass
class WalkerConfig:
    """The walker's sizes."""

    inputs: int = 60  # Values per patch; training sets it to the encoder's.
    width: int = 32
    memory: int = 16  # The ConvGRU's channels.
    window: int = 11
    members: int = 1  # Walks over patches, each with its own weights, whose distributions are averaged.
    # If set, the walker runs as iSEE's authors run it (see `anchored_walk`), and this is their d_max: how far from P*
    # a slot's position may have been for the walk to move it.
    anchor_distance: float | None = added(None)

    def __post_init__(self) -> None:
        if self.window not in range(3, 64, 2):
            raise WorldModelError(f"the walker's window must be odd and from 3 to 63, not {self.window}")
        if self.anchor_distance is not None and not self.anchor_distance >= 0:
            raise WorldModelError(f"the walker's anchor distance must be 0 or more, not {self.anchor_distance}")


class Walks(NamedTuple):
    """The state of W walks, each of which follows one slot."""

    distribution: Tensor  # (B, W, members, N), pi
    offset: Tensor  # (B, W, 2), from P* of the first patch to the slot's centre
    hypotheses: Hypotheses

    def where(self, chosen: Tensor, others: "Walks") -> "Walks":
        """Take these walks where `chosen` (B, W) is true, and the others elsewhere."""
        pairs = zip(self.hypotheses, others.hypotheses, strict=True)
        return Walks(
            either(chosen, self.distribution, others.distribution),
            either(chosen, self.offset, others.offset),
            Hypotheses(*(either(chosen, ours, theirs) for ours, theirs in pairs)),
        )


class Walker(nn.Module):
    """An ensemble of walks over patches, and the motion hypotheses that weigh their result."""

    def __init__(self, config: WalkerConfig) -> None:
        super().__init__()
        self.config = config
        self.members = nn.ModuleList(
            PatchWalk(config.inputs, config.width, config.memory, config.window) for _ in range(config.members)
        )
        self.guesser = MotionHypotheses()
        self.log_sigma = nn.Parameter(torch.tensor(INITIAL_SIGMA - LEAST_SIGMA).log())

    @property
    def ensemble(self) -> list[PatchWalk]:
        """The walks over patches."""
        return cast(list[PatchWalk], list(self.members))

    @property
    def sigma(self) -> Tensor:
        """How far from the end of its walk an object is seen again."""
        return LEAST_SIGMA + self.log_sigma.exp()

    def encode(self, features: Tensor, memory: Tensor | None) -> tuple[Tensor, Tensor]:
        """Run each member's `PatchWalk.encode`. The embeddings and the memory have a first axis for the members."""
        embeddings = []
        memories = []
        for index, member in enumerate(self.ensemble):
            embedding, state = member.encode(features, None if memory is None else memory[index])
            embeddings.append(embedding)
            memories.append(state)
        return torch.stack(embeddings), torch.stack(memories)

    def begin(self, slots: Tensor, before: WalkerInput, now: WalkerInput) -> Walks:
        """Start walks for slots (B, W), each on the patch whose P* was nearest to it on the frame `before`."""
        centres = before.centres_of(slots)
        nearest = torch.cdist(centres, before.points).argmin(-1)
        point_mass = F.one_hot(nearest, before.points.shape[1]).to(centres)
        return Walks(
            distribution=point_mass[:, :, None].expand(-1, -1, len(self.members), -1),
            offset=centres - point_mass @ before.points,
            hypotheses=self.guesser.start(before, now, slots),
        )

    def forward(
        self,
        walks: Walks,
        restart: Tensor,
        slots: Tensor,
        frames: tuple[WalkerInput, WalkerInput],
        embeddings: tuple[Tensor, Tensor],
    ) -> Walks:
        """Advance walks by one frame.

        Args:
            walks: On the earlier frame.
            restart: (B, W), the walks that begin afresh from the earlier frame.
            slots: (B, W), the slot that each walk is for.
            frames: The earlier frame and the later.
            embeddings: Theirs, from `encode`.
        """
        before, now = frames
        restarted = self.begin(slots, before, now)
        distribution, offset, _ = restarted.where(restart, walks)

        per_member = zip(self.members, distribution.unbind(2), *embeddings, strict=True)
        distribution = torch.stack([member(own, earlier, later) for member, own, earlier, later in per_member], 2)
        walked = mean_near_mode(distribution.detach().mean(2), now.points) + offset

        # A walk's hypotheses cost the square of the number of slots, so those that restart in every clip are skipped.
        (going_on,) = (~restart).any(0).nonzero(as_tuple=True)
        earlier = Hypotheses(*(part[:, going_on] for part in walks.hypotheses))
        advanced = self.guesser(earlier, walked[:, going_on], slots[:, going_on], before, now)
        pairs = zip(walks.hypotheses, advanced, strict=True)
        hypotheses = Hypotheses(*(part.index_copy(1, going_on, new_part) for part, new_part in pairs))
        continued = Walks(distribution, offset, hypotheses)
        return continued._replace(hypotheses=restarted.hypotheses).where(restart, continued)
