"""The random walk over patches (iSEE, Eq. 7 and A.3), which follows whatever shows at a slot's last place.

    pi_t = pi_{t-1} T_t        T_t(n -> n') = softmax over the window round n of  s <z_{t-1,n}, z_{t,n'}> + beta_{n'-n}

Only the windows of each walk's likeliest patches are ever computed, so time and memory grow with N, not its square.
"""

import math
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldmodel.perception.maps import as_image, dilated, pooled

SUPPORT = 20  # The patches of a walk that are carried on to the next frame.


@cache
def _windows(side: int, window: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The patches (N, window^2) round each patch, and a logit that bars those beyond the image."""
    numbers = torch.arange(1.0, side * side + 1, device=device).view(1, 1, side, side)
    near = F.unfold(numbers, window, padding=window // 2)[0].T.contiguous().long() - 1
    return near.clamp(min=0), -1e4 * (near < 0)


def mean_near_mode(chances: Tensor, points: Tensor) -> Tensor:
    """Walks (B, W, N) -> their means (B, W, 2) over the 3 x 3 patches round the smoothed mode."""
    smooth = pooled(F.avg_pool2d, chances, 3) + 1e-3 * chances
    near = chances * dilated(F.one_hot(smooth.argmax(-1), smooth.shape[-1]).to(smooth), 3)
    return near @ points / near.sum(-1, keepdim=True)


class PatchWalk(nn.Module):
    def __init__(self, inputs: int, width: int, memory: int, window: int) -> None:
        super().__init__()
        self.memory, self.window = memory, window
        self.norm, self.embed = nn.LayerNorm(inputs), nn.Linear(inputs, width)
        self.gates = nn.Conv2d(width + memory, 2 * memory, 3, padding=1)
        self.candidate = nn.Conv2d(width + memory, memory, 3, padding=1)
        self.recalled, self.mix = nn.Linear(memory, width, bias=False), nn.Linear(width, width)
        nn.init.orthogonal_(self.embed.weight)
        nn.init.orthogonal_(self.mix.weight)
        nn.init.zeros_(self.recalled.weight)
        self.beta = nn.Parameter(5.0 * (torch.arange(window**2) == window**2 // 2))
        self.log_scale = nn.Parameter(torch.tensor(math.log(20)))

    def see(self, looks: Tensor, memory: Tensor | None) -> tuple[Tensor, Tensor]:
        """A frame's patches (B, N, C) and the ConvGRU's state -> the embedding z (B, N, W) and the next state."""
        tokens = self.embed(self.norm(looks))
        images = as_image(tokens.mT)
        if memory is None:
            memory = images.new_zeros(len(images), self.memory, *images.shape[2:])
        update, reset = self.gates(torch.cat([images, memory], 1)).sigmoid().chunk(2, 1)
        memory = memory.lerp(self.candidate(torch.cat([images, reset * memory], 1)).tanh(), update)
        return F.normalize(self.mix(tokens + self.recalled(memory.flatten(2).mT)), dim=-1), memory

    def forward(self, chances: Tensor, earlier: Tensor, later: Tensor) -> Tensor:
        """One step of walks (B, W, N), between two frames' embeddings."""
        kept, sources = chances.topk(min(SUPPORT, chances.shape[-1]))
        ends, barred = (part[sources] for part in _windows(as_image(chances).shape[-1], self.window, chances.device))
        rows = torch.arange(len(sources), device=sources.device)[:, None]
        likeness = (self.log_scale.exp() * earlier[rows, sources.flatten(1)]) @ later.mT
        logits = likeness.unflatten(1, sources.shape[1:]).gather(-1, ends) + self.beta + barred
        flow = F.normalize(kept, p=1, dim=-1)[..., None] * logits.softmax(-1)
        return torch.zeros_like(chances).scatter_add(-1, ends.flatten(2), flow.flatten(2))
