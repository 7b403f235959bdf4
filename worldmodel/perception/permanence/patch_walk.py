"""The random walk over patches (iSEE, Eq. 7 and A.3), which follows whatever shows at a slot's last position.

    pi_t = pi_{t-1} T_t        T_t(n -> n') = softmax over the window round n of  s <z_{t-1,n}, z_{t,n'}> + beta_{n'-n}

z embeds a patch's appearance, with a convolutional GRU's memory of earlier frames. `PatchWalk.forward` computes only
the windows of each walk's likeliest patches, so its time and memory grow with N, not its square.
"""

import math
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldmodel.perception.maps import as_image, dilated, pooled

SUPPORT = 20  # The patches of a walk that are carried on to the next frame.
READOUT_BLOCK = 3  # A walk's position is read from a block of patches with this side.
TIE_BREAK = 1e-3  # Among blocks that hold equal mass, it picks the one centred on the likeliest patch.
INITIAL_SCALE = 20  # s
INITIAL_STAY = 5.0  # beta of the step that goes nowhere.
BARRED = -1e4  # The logit of a step out of the image.


@cache
def _windows(side: int, window: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the patches (N, window^2) round each patch, and a logit that bars those beyond the image."""
    numbers = torch.arange(1.0, side * side + 1, device=device).view(1, 1, side, side)
    neighbours = F.unfold(numbers, window, padding=window // 2)[0].T.contiguous().long() - 1
    return neighbours.clamp(min=0), BARRED * (neighbours < 0)


def mean_near(mode: Tensor, distribution: Tensor, points: Tensor) -> Tensor:
    """Return the means (B, W, 2) of walks (B, W, N) over the 3 x 3 patches round `mode` (B, W).

    `points` (B, N, 2) are the patches' positions.
    """
    centre = F.one_hot(mode, distribution.shape[-1]).to(distribution)
    near = distribution * dilated(centre, READOUT_BLOCK)
    return near @ points / near.sum(-1, keepdim=True)


def mean_near_mode(distribution: Tensor, points: Tensor) -> Tensor:
    """Read out positions (B, W, 2) from walks (B, W, N): `mean_near` the mode of the smoothed distribution."""
    smoothed = pooled(F.avg_pool2d, distribution, READOUT_BLOCK) + TIE_BREAK * distribution
    return mean_near(smoothed.argmax(-1), distribution, points)


class PatchWalk(nn.Module):
    """The embedding z and the transition T of one walk.

    Args:
        inputs: Values per patch.
        width: Of the embedding.
        memory: The GRU's channels.
        window: The side of the square of patches that one step can reach.
    """

    def __init__(self, inputs: int, width: int, memory: int, window: int) -> None:
        super().__init__()
        self.memory = memory
        self.window = window
        self.norm = nn.LayerNorm(inputs)
        self.embed = nn.Linear(inputs, width)
        self.gates = nn.Conv2d(width + memory, 2 * memory, 3, padding=1)
        self.candidate = nn.Conv2d(width + memory, memory, 3, padding=1)
        self.recalled = nn.Linear(memory, width, bias=False)
        self.mix = nn.Linear(width, width)
        nn.init.orthogonal_(self.embed.weight)
        nn.init.orthogonal_(self.mix.weight)
        nn.init.zeros_(self.recalled.weight)
        stays = torch.arange(window**2) == window**2 // 2
        self.beta = nn.Parameter(INITIAL_STAY * stays)
        self.log_scale = nn.Parameter(torch.tensor(math.log(INITIAL_SCALE)))

    def encode(self, features: Tensor, memory: Tensor | None) -> tuple[Tensor, Tensor]:
        """Embed a frame's patches (B, N, C), given the GRU's state, or None on the first frame.

        Returns:
            The unit vectors z (B, N, width), and the GRU's next state.
        """
        tokens = self.embed(self.norm(features))
        memory = self._remember(as_image(tokens.mT), memory)
        recalled = self.recalled(memory.flatten(2).mT)
        return F.normalize(self.mix(tokens + recalled), dim=-1), memory

    def _remember(self, images: Tensor, memory: Tensor | None) -> Tensor:
        """Take one step of the convolutional GRU."""
        if memory is None:
            memory = images.new_zeros(len(images), self.memory, *images.shape[2:])
        update, reset = self.gates(torch.cat([images, memory], 1)).sigmoid().chunk(2, 1)
        candidate = self.candidate(torch.cat([images, reset * memory], 1)).tanh()
        return memory.lerp(candidate, update)

    def forward(self, distribution: Tensor, earlier: Tensor, later: Tensor) -> Tensor:
        """Advance walks (B, W, N) by one step, between two frames' embeddings (B, N, width)."""
        mass, sources = distribution.topk(min(SUPPORT, distribution.shape[-1]))
        ends, transitions = self._transitions(sources, earlier, later)
        return _spread(distribution, F.normalize(mass, p=1, dim=-1)[..., None] * transitions, ends)

    def all_transitions(self, earlier: Tensor, later: Tensor) -> Tensor:
        """Return T (B, N, window^2) from every patch to its window, between two frames' embeddings (B, N, width)."""
        batch, count, _ = earlier.shape
        sources = torch.arange(count, device=earlier.device).expand(batch, 1, -1)
        return self._transitions(sources, earlier, later)[1][:, 0]

    def _transitions(self, sources: Tensor, earlier: Tensor, later: Tensor) -> tuple[Tensor, Tensor]:
        """For patches (B, W, S), return the patches (B, W, S, window^2) in reach, and the probability of each."""
        neighbours, barred = _windows(math.isqrt(later.shape[1]), self.window, later.device)
        ends = neighbours[sources]
        rows = torch.arange(len(sources), device=sources.device)[:, None]
        similarity = (self.log_scale.exp() * earlier[rows, sources.flatten(1)]) @ later.mT
        logits = similarity.unflatten(1, sources.shape[1:]).gather(-1, ends) + self.beta + barred[sources]
        return ends, logits.softmax(-1)


def walk_all_patches(distribution: Tensor, transitions: Tensor) -> Tensor:
    """Advance walks (B, W, N) by one step of `PatchWalk.all_transitions`, dropping none of their mass."""
    _, count, reach = transitions.shape
    neighbours, _ = _windows(math.isqrt(count), math.isqrt(reach), transitions.device)
    flow = distribution[..., None] * transitions[:, None]
    return _spread(distribution, flow, neighbours.expand_as(flow))


def _spread(like: Tensor, flow: Tensor, ends: Tensor) -> Tensor:
    """Sum the mass `flow` (B, W, S, window^2) at the patches where it `ends`, into walks of the shape of `like`."""
    return torch.zeros_like(like).scatter_add(-1, ends.flatten(2), flow.flatten(2))
